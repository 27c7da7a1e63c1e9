import { ApiError } from "../../kube/api-error.ts";
import { type ApiClient, connectToCluster } from "../../kube/client.ts";
import type { ClusterChoice } from "../../kube/kubeconfig/cluster-access.ts";
import { findPods, parseReference } from "../../kube/requests/find-pods.ts";
import type { Metadata, Pod } from "../../kube/types/core.ts";
import { type Cluster, type Kind, kindsFor, objectKey, SOURCES } from "../../scheduling/cluster/cluster.ts";
import { createInterner } from "../../scheduling/cluster/intern.ts";
import { podFactsOf } from "../../scheduling/cluster/pod-facts.ts";
import { withReplacements } from "../../scheduling/eviction.ts";
import { printable } from "../../text/printable.ts";
import { diagnose } from "../../why/diagnose.ts";
import type { Finding } from "../../why/finding.ts";
import type { Host } from "../host.ts";
import { structured } from "../printing/structured.ts";

interface WhyOptions extends ClusterChoice {
  readonly namespace?: string;
  readonly output: "table" | "json" | "yaml";
  readonly prefix: string;
}

interface Report {
  readonly namespace?: string;
  readonly name: string;
  readonly phase: string;
  readonly node?: string;
  readonly cause?: string;
  readonly findings: readonly Finding[];
}

const MAX_FINDINGS_SHOWN = 10;

export async function why(target: string, options: WhyOptions, host: Host): Promise<void> {
  const reference = parseReference(target);
  const client = await connectToCluster(options, host.env);
  try {
    const pods = await findPods(client, options.namespace ?? client.namespace, reference);
    const cluster = await readCluster(client, options.prefix, pods);
    const reports = pods.map((pod) => reportOn(pod, cluster));
    const data = reference.resource === "pods" ? reports[0] : { items: reports };
    host.print(options.output === "table" ? reports.map(asText).join("\n") : structured(data, options.output));
  } finally {
    client.close();
  }
}

/** Reads only the kinds that these pods need. One that the user may not list is left out, and the diagnosis says so. */
async function readCluster(client: ApiClient, prefix: string, pods: readonly Pod[]): Promise<Cluster> {
  const kinds = new Set<Kind>(["nodes", "namespaces", ...pods.flatMap((pod) => kindsFor(podFactsOf(pod)))]);
  const read = await Promise.all([...kinds].map(async (kind) => [kind, await listKind(client, kind)]));
  const cluster = { prefix, ...Object.fromEntries(read) };
  // A waiting pod must not be in its own way on the node that it is nominated for.
  for (const { metadata, spec } of pods) if (!spec.nodeName) cluster.pods?.delete(objectKey(metadata));
  return withReplacements(cluster);
}

async function listKind(client: ApiClient, kind: Kind): Promise<Map<string, unknown> | undefined> {
  const [{ path, query, keep }, share] = [SOURCES[kind], createInterner()];
  const items = new Map<string, unknown>();
  try {
    for await (const item of client.list<{ metadata: Metadata }>(path, { query })) {
      const kept = keep(item, share);
      if (kept) items.set(objectKey(item.metadata), kept);
    }
    return items;
  } catch (error) {
    if (kind !== "nodes" && error instanceof ApiError && [403, 404].includes(error.status)) return undefined;
    throw error;
  }
}

function reportOn(pod: Pod, cluster: Cluster): Report {
  const { namespace, name, deletionTimestamp } = pod.metadata;
  const findings = diagnose(pod, cluster);
  const phase = deletionTimestamp ? "Terminating" : (pod.status?.phase ?? "Pending");
  return { namespace, name, phase, node: pod.spec.nodeName, cause: findings[0]?.cause, findings };
}

function asText({ name, phase, node, findings }: Report): string {
  const shown = findings.slice(0, MAX_FINDINGS_SHOWN);
  const lines = [
    `pod/${name} is ${phase}${node ? ` on ${node}` : ""}.`,
    ...shown.flatMap(({ message, remedy }) => (remedy ? [`  ${message}`, `  ${remedy}`] : [`  ${message}`])),
    ...(shown.length < findings.length ? [`  And ${findings.length - shown.length} more; -o yaml shows all.`] : []),
  ];
  return lines.map((line) => `${printable(line)}\n`).join("");
}
