import { ALLOCATIONS, parseAllocations } from "../../core/inventory/allocations.ts";
import { INVENTORY, parseInventory } from "../../core/inventory/annotation.ts";
import { type NodeReport, reportOf } from "../../core/inventory/node-report.ts";
import type { ApiClient } from "../../core/kube/client.ts";
import { listNodes } from "../../core/kube/requests.ts";
import type { Node, Pod } from "../../core/kube/types.ts";
import { type Cluster, type Kind, kindsFor, objectKey } from "../../core/scheduling/cluster/cluster.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import type { PodFacts } from "../../core/scheduling/cluster/pod-facts.ts";
import { Failure } from "../../core/text/errors.ts";
import { quoted } from "../../core/text/printable.ts";
import { ClusterReader } from "../cluster-reader.ts";
import { waitsInUserNamespace } from "../why/pod-status.ts";
import { needsDevice } from "../why/waiting.ts";
import {
  COMPONENT_SELECTOR,
  type ComponentPod,
  type ComponentSet,
  componentPodOf,
  componentSetOf,
} from "./components.ts";
import { type JudgedRules, readRules } from "./device-rules.ts";

export interface StatusScope {
  readonly node?: string;
  readonly selector?: string;
  readonly prefix: string;
}

/** Jobs matter only to an eviction, and DRA to a resource only if a plugin serves it. */
function kindsToPlace(pod: PodFacts): Kind[] {
  return kindsFor(pod, () => false).filter((kind) => kind !== "jobs");
}

const CLAIM_KINDS: readonly Kind[] = ["resourceclaims", "resourceslices", "deviceclasses"];

/** Reads Nodes, pods and DaemonSets, and then only the other kinds that those give a reason to read. */
export async function readStatusInput(client: ApiClient, scope: StatusScope): Promise<StatusInput> {
  const reader = new ClusterReader(client);
  const summaries = new Map<string, NodeSummary>();
  const [chosen, nodes, { pods, ...sorted }, componentSets = []] = await Promise.all([
    chooseNodes(reader, scope),
    reader.listKind("nodes", (node: Node, facts) => summaries.set(facts.name, summaryOf(node, facts))),
    readPods(reader),
    reader.list("daemonsets", "/apis/apps/v1/daemonsets", { labelSelector: COMPONENT_SELECTOR }, componentSetOf),
  ]);
  const base: Cluster = { prefix: prefixInUse(scope.prefix, nodes?.values() ?? []), nodes: nodes ?? new Map(), pods };

  // Until the claims are read, any of them may be for one of hwlabel's devices.
  const waiting = sorted.unscheduled.filter((pod) => pod.deviceClaims.length > 0 || needsDevice(base, pod));
  const kinds = new Set<Kind>(waiting.flatMap(kindsToPlace));
  const usesDra =
    sorted.componentPods.some(({ servesDra }) => servesDra) ||
    [...base.nodes.values()].some(({ allocations }) => allocations?.api === "dra") ||
    [...(pods?.values() ?? [])].some(({ deviceClaims }) => deviceClaims.length > 0);
  if (usesDra) for (const kind of CLAIM_KINDS) kinds.add(kind);
  kinds.delete("pods");
  const [others, rules] = await Promise.all([reader.listKinds(kinds), readRules(reader, componentSets)]);
  const forbidden = [...reader.forbidden].sort();
  return { cluster: { ...others, ...base }, summaries, chosen, componentSets, ...sorted, rules, forbidden };
}

async function chooseNodes(reader: ClusterReader, { node, selector }: StatusScope): Promise<Set<string> | undefined> {
  if (node === undefined && !selector) return undefined;
  return reader.attempt("nodes", async () => {
    const names = new Set<string>();
    for await (const { name } of listNodes(reader.client, node, selector)) names.add(name);
    // A mistyped selector must not pass for a healthy fleet.
    if (names.size === 0)
      throw new Failure(`no Node matches ${quoted(selector ?? "")}; see kubectl get nodes --show-labels`);
    return names;
  });
}

async function readPods(reader: ClusterReader) {
  const componentPods: ComponentPod[] = [];
  const [unscheduled, inUserNamespace]: [PodFacts[], PodFacts[]] = [[], []];
  const pods = await reader.listKind("pods", (pod: Pod, facts) => {
    const component = componentPodOf(pod);
    if (component) componentPods.push(component);
    if (facts.terminating) return;
    if (waitsInUserNamespace(pod)) inUserNamespace.push(facts);
    else if (!facts.nodeName && !pod.spec.schedulingGates?.length) unscheduled.push(facts);
  });
  // A waiting pod must not be in its own way on the node that it is nominated for.
  for (const pod of unscheduled) pods?.delete(objectKey(pod));
  return { pods, componentPods, unscheduled, inUserNamespace };
}

/** All that `status` has read. What it may not read is empty here, and named in `forbidden`. */
export interface StatusInput {
  /** The whole cluster, even with --node, so that a pod is judged as `why` and `follow` judge it. */
  readonly cluster: Cluster;
  readonly summaries: ReadonlyMap<string, NodeSummary>;
  /** The nodes that the flags choose. Undefined if there are no such flags. */
  readonly chosen: ReadonlySet<string> | undefined;
  readonly componentSets: readonly ComponentSet[];
  readonly componentPods: readonly ComponentPod[];
  /** The pods that the scheduler may place, and has not. */
  readonly unscheduled: readonly PodFacts[];
  /** The pods with `hostUsers: false` that have not started. */
  readonly inUserNamespace: readonly PodFacts[];
  /** The resources that the user may not read. */
  readonly forbidden: readonly string[];
  readonly rules: JudgedRules | undefined;
}

/** What `status` needs of a Node, beyond its NodeFacts. */
export interface NodeSummary extends Pick<NodeReport, "stale" | "hasAgent" | "counts" | "unmet"> {
  /** The annotations that are there, but that this version cannot read. */
  readonly badAnnotations: readonly { readonly key: string; readonly state: "damaged" | "newer" }[];
}

export function summaryOf(node: Node, facts: NodeFacts): NodeSummary {
  const { stale, hasAgent, counts, unmet } = reportOf(node);
  const { annotations = {} } = node.metadata;
  // Only what the facts lack is parsed again, to learn why.
  const states = [
    [INVENTORY, facts.devices ?? parseInventory(annotations[INVENTORY])],
    [ALLOCATIONS, facts.allocations ?? parseAllocations(annotations[ALLOCATIONS])],
  ] as const;
  const badAnnotations = states.flatMap(([key, state]) =>
    state === "damaged" || state === "newer" ? [{ key, state }] : [],
  );
  return { stale, hasAgent, counts, unmet, badAnnotations };
}

/** The given prefix, unless the Nodes show that hwlabel runs with another one. */
export function prefixInUse(given: string, nodes: Iterable<NodeFacts>): string {
  const seen = new Set<string>();
  for (const { owned = [], allocations } of nodes) {
    if (allocations) seen.add(allocations.prefix);
    for (const key of owned) if (/\.(count|missing)$/.test(key)) seen.add(key.slice(0, key.indexOf("/")));
  }
  const [first = given] = seen;
  return seen.has(given) ? given : first;
}
