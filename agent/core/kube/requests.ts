import { createHash } from "node:crypto";
import { formatSelector, type LabelSelector } from "../labels/selector.ts";
import { isDnsSubdomain } from "../labels/syntax.ts";
import { didYouMean } from "../text/compare.ts";
import { Failure, UsageError } from "../text/errors.ts";
import { printable, quoted } from "../text/printable.ts";
import { ApiError } from "./api-error.ts";
import { type ApiClient, METADATA_LIST } from "./client.ts";
import type { Metadata, Node, Pod } from "./types.ts";

export interface NodeChoice {
  readonly name?: string;
  /** As `kubectl -l` takes it; the server reads it. */
  readonly labelSelector?: string;
}

/** Whole Nodes, in the order of their names. Only one page of them is held at a time. */
export function streamNodes<Item extends Node = Node>(
  client: ApiClient,
  choice: NodeChoice = {},
): AsyncGenerator<Item> {
  return chosenNodes<Item>(client, choice, undefined);
}

/** The same, but only their metadata, which is a fraction of a Node. */
export async function* listNodes(client: ApiClient, name?: string, labelSelector?: string): AsyncGenerator<Metadata> {
  for await (const { metadata } of chosenNodes(client, { name, labelSelector }, METADATA_LIST)) yield metadata;
}

async function* chosenNodes<Item extends Node>(
  client: ApiClient,
  { name, labelSelector }: NodeChoice,
  accept: string | undefined,
): AsyncGenerator<Item> {
  const query = {
    ...(name !== undefined && { fieldSelector: `metadata.name=${name.replace(/[\\,=]/g, "\\$&")}` }),
    ...(labelSelector && { labelSelector }),
  };
  let found = false;
  for await (const node of client.list<Item>("/api/v1/nodes", { query, accept })) {
    found = true;
    yield node;
  }
  if (found || name === undefined) return;
  const names: string[] = [];
  for await (const node of listNodes(client)) names.push(node.name);
  if (names.includes(name)) return;
  throw new Failure(`the Node "${name}" does not exist${didYouMean(name, names) || "; see kubectl get nodes"}`);
}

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

export type InvolvedObject =
  | { readonly kind: "Node"; readonly name: string }
  | { readonly kind: "Pod"; readonly namespace: string; readonly name: string; readonly uid: string };

export interface EventRecord {
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly message: string;
  /** When it happened, in RFC 3339; by default now. */
  readonly at?: string;
  /** Notices of one subject, reason and key are one Event, so that a retry or a restart cannot repeat it. */
  readonly key?: string;
}

/** The one writer of Events. It makes one request, and leaves retries to the caller. */
export async function recordEvent(
  client: Pick<ApiClient, "request">,
  component: string,
  subject: InvolvedObject,
  { type, reason, message, at = new Date().toISOString(), key }: EventRecord,
): Promise<void> {
  // A Node's Events live in `default`, and `kubectl describe node` finds them by its name given as its UID.
  const isNode = subject.kind === "Node";
  const involvedObject = { apiVersion: "v1", uid: subject.name, ...subject };
  const stem = `${subject.name.slice(0, 50).replace(/[.-]+$/, "")}-`;
  const digest = createHash("sha256").update(JSON.stringify([involvedObject.uid, reason, key]));
  const body = {
    metadata: key === undefined ? { generateName: stem } : { name: stem + digest.digest("hex").slice(0, 16) },
    involvedObject,
    source: { component, host: isNode ? subject.name : undefined },
    type,
    reason,
    message: printable(message),
    firstTimestamp: at,
    lastTimestamp: at,
    count: 1,
  };
  try {
    const path = `/api/v1/namespaces/${isNode ? "default" : subject.namespace}/events`;
    await client.request("POST", path, { body, retry: false });
  } catch (error) {
    if (key === undefined || !(error instanceof ApiError && error.status === 409)) throw error;
  }
}
