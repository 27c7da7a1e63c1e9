import { groupBy } from "../../core/inventory/fold.ts";
import { connectToCluster } from "../../core/kube/client.ts";
import type { ClusterChoice } from "../../core/kube/kubeconfig/cluster-access.ts";
import { findPods, parseReference } from "../../core/kube/requests.ts";
import type { Pod } from "../../core/kube/types.ts";
import { type Cluster, kindsFor, objectKey } from "../../core/scheduling/cluster/cluster.ts";
import { podFactsOf } from "../../core/scheduling/cluster/pod-facts.ts";
import { withReplacements } from "../../core/scheduling/eviction.ts";
import { printable } from "../../core/text/printable.ts";
import { ClusterReader } from "../cluster-reader.ts";
import type { Host } from "../host.ts";
import { structured } from "../printing/structured.ts";
import { diagnose } from "./diagnose.ts";
import { type Finding, shortened } from "./finding.ts";
import { diagnoseWithoutNodes, isStuckOnNode, type PodEvent } from "./pod-status.ts";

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
const MAX_PODS_NAMED = 3;

export async function why(target: string, options: WhyOptions, host: Host): Promise<void> {
  const reference = parseReference(target);
  const client = await connectToCluster(options, host.env);
  try {
    const reader = new ClusterReader(client);
    const namespace = options.namespace ?? client.namespace;
    const pods = await findPods(client, namespace, reference);
    const cluster = await readCluster(reader, options.prefix, pods);
    const events = !cluster || pods.some(isStuckOnNode) ? await readEvents(reader, namespace, pods) : [];
    const reports = pods.map((pod) =>
      reportOn(pod, cluster ? diagnose(pod, cluster, events) : diagnoseWithoutNodes(pod, events, options.prefix)),
    );
    const data = reference.resource === "pods" ? reports[0] : { items: reports };
    host.print(
      options.output === "table" ? foldAlike(reports).map(asText).join("\n") : structured(data, options.output),
    );
  } finally {
    client.close();
  }
}

/** Reads only the kinds that these pods need. One that the user may not list is left out, and the diagnosis says so. */
async function readCluster(reader: ClusterReader, prefix: string, pods: readonly Pod[]): Promise<Cluster | undefined> {
  const kinds = ["nodes", "namespaces", ...pods.flatMap((pod) => kindsFor(podFactsOf(pod)))] as const;
  const { nodes, pods: all, ...others } = await reader.listKinds(kinds);
  if (!nodes) return undefined;
  // A waiting pod must not be in its own way on the node that it is nominated for.
  const waiting = new Set(pods.filter(({ spec }) => !spec.nodeName).map(({ metadata }) => objectKey(metadata)));
  return withReplacements({
    ...others,
    prefix,
    nodes,
    pods: all && new Map([...all].filter(([key]) => !waiting.has(key))),
  });
}

function readEvents(reader: ClusterReader, namespace: string, pods: readonly Pod[]): Promise<PodEvent[] | undefined> {
  const [only] = pods.length === 1 ? pods : [];
  const fieldSelector = only ? `involvedObject.uid=${only.metadata.uid}` : "involvedObject.kind=Pod";
  return reader.list("events", `/api/v1/namespaces/${namespace}/events`, { fieldSelector }, (event: PodEvent) => event);
}

function reportOn(pod: Pod, findings: readonly Finding[]): Report {
  const { namespace, name, deletionTimestamp } = pod.metadata;
  const phase = deletionTimestamp ? "Terminating" : (pod.status?.phase ?? "Pending");
  return {
    namespace,
    name,
    phase,
    node: pod.spec.nodeName,
    cause: findings[0]?.cause,
    findings: findings.map(shortened),
  };
}

/** Groups the pods of which the same is said. Their Events differ in times and IDs, so only the first pod's are shown. */
function foldAlike(reports: readonly Report[]): Report[][] {
  const keyOf = ({ phase, node, findings }: Report): string => {
    const messages = findings.map(({ cause, message }) => (cause === "event" ? cause : message));
    return JSON.stringify([phase, node, messages]);
  };
  return [...groupBy(reports, keyOf).values()];
}

function asText(alike: readonly Report[]): string {
  const [{ name, phase, node, findings }] = alike as [Report];
  const state = `${phase}${node ? ` on ${node}` : ""}`;
  const names = alike.slice(0, MAX_PODS_NAMED).map((report) => report.name);
  const more = alike.length > names.length ? ` and ${alike.length - names.length} more` : "";
  const shown = findings.slice(0, MAX_FINDINGS_SHOWN);
  const lines = [
    alike.length === 1 ? `pod/${name} is ${state}.` : `${alike.length} pods are ${state}: ${names.join(", ")}${more}.`,
    ...shown.flatMap(({ message, remedy }) => (remedy ? [`  ${message}`, `  ${remedy}`] : [`  ${message}`])),
    ...(shown.length < findings.length ? [`  And ${findings.length - shown.length} more; -o yaml shows all.`] : []),
  ];
  return lines.map((line) => `${printable(line)}\n`).join("");
}
