import { formatSelector, type LabelSelector } from "../../labels/selector.ts";
import { isDnsSubdomain } from "../../labels/syntax.ts";
import { Failure, UsageError } from "../../text/errors.ts";
import { didYouMean } from "../../text/nearest.ts";
import { quoted } from "../../text/printable.ts";
import { ApiError } from "../api-error.ts";
import { type ApiClient, METADATA_LIST } from "../client.ts";
import type { Pod } from "../types/core.ts";

export interface Reference {
  readonly root: string;
  readonly resource: string;
  readonly name: string;
}

const KINDS = [
  { root: "/api/v1", resource: "pods", short: "po" },
  { root: "/apis/apps/v1", resource: "deployments", short: "deploy" },
  { root: "/apis/apps/v1", resource: "statefulsets", short: "sts" },
  { root: "/apis/apps/v1", resource: "daemonsets", short: "ds" },
  { root: "/apis/apps/v1", resource: "replicasets", short: "rs" },
  { root: "/apis/batch/v1", resource: "jobs", short: "job" },
];

/** `NAME`, `pod/NAME` or `deploy/NAME`, in any spelling that kubectl takes or prints. */
export function parseReference(text: string): Reference {
  const [, kind = "pod", name = ""] = /^(?:([^./]+)(?:\.[^/]+)?\/)?([^/]*)$/.exec(text) ?? [];
  const typed = kind.toLowerCase();
  const found = KINDS.find(({ resource, short }) => [typed, `${typed}s`].includes(resource) || typed === short);
  if (found && isDnsSubdomain(name)) return { root: found.root, resource: found.resource, name };
  throw new UsageError(
    `expected a pod as NAME or pod/NAME, or a workload such as deployment/NAME, got ${quoted(text)}`,
  );
}

/** The pod that is named, or the pods of the workload that is. */
export async function findPods(client: ApiClient, namespace: string, reference: Reference): Promise<Pod[]> {
  if (reference.resource === "pods") return [await get<Pod>(client, namespace, reference)];
  const { spec } = await get<{ spec: { selector: LabelSelector } }>(client, namespace, reference);
  const query = { labelSelector: formatSelector(spec.selector) };
  const pods: Pod[] = [];
  for await (const pod of client.list<Pod>(`/api/v1/namespaces/${namespace}/pods`, { query })) pods.push(pod);
  if (pods.length > 0) return pods;
  const workload = `${reference.resource.slice(0, -1)}/${reference.name}`;
  throw new Failure(`${workload} has no pods; see kubectl describe -n ${namespace} ${workload}`);
}

async function get<Item>(client: ApiClient, namespace: string, { root, resource, name }: Reference): Promise<Item> {
  const path = `${root}/namespaces/${namespace}/${resource}`;
  try {
    return await client.request<Item>("GET", `${path}/${name}`);
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 404)) throw error;
  }
  const others = await client
    .request<{ items: Pod[] | null }>("GET", path, { accept: METADATA_LIST, query: { limit: "500" } })
    .catch(() => ({ items: [] }));
  const names = (others.items ?? []).map(({ metadata }) => metadata.name);
  const generated = names.find((other) => other.startsWith(`${name}-`));
  const hint = generated ? `; did you mean "${generated}"?` : didYouMean(name, names) || "; check the name and -n";
  throw new Failure(`there is no ${resource.slice(0, -1)} ${name} in the namespace ${namespace}${hint}`);
}
