import { ALLOCATIONS, parseAllocations } from "../../core/inventory/allocations.ts";
import { INVENTORY, parseInventory } from "../../core/inventory/annotation.ts";
import { HEALTH } from "../../core/inventory/health.ts";
import { type NodeReport, reportOf } from "../../core/inventory/node-report.ts";
import type { ApiClient } from "../../core/kube/client.ts";
import { listNodes } from "../../core/kube/requests.ts";
import type { Node, Pod } from "../../core/kube/types.ts";
import { OWNED, parseOwned } from "../../core/labels/ownership.ts";
import { type Cluster, type Kind, kindsFor, objectKey, SOURCES } from "../../core/scheduling/cluster/cluster.ts";
import { createInterner } from "../../core/scheduling/cluster/intern.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { isFinished } from "../../core/scheduling/cluster/pod.ts";
import { type PodFacts, podFactsOf } from "../../core/scheduling/cluster/pod-facts.ts";
import { Failure } from "../../core/text/errors.ts";
import { quoted } from "../../core/text/printable.ts";
import { ClusterReader } from "../cluster-reader.ts";
import type { Finding } from "../why/finding.ts";
import { type PodEvent, schedulerMessageOf, startFailureOf } from "../why/pod-status.ts";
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

/** All that `status` has read. What it may not read is empty here, and named in `forbidden`. */
export interface StatusInput {
  /** The whole cluster, even with --node, so that a pod is judged as `why` and `follow` judge it. */
  readonly cluster: Cluster;
  readonly summaries: ReadonlyMap<string, NodeSummary>;
  /** The nodes that the flags choose. Undefined if there are no such flags. */
  readonly chosen: ReadonlySet<string> | undefined;
  readonly componentSets: readonly ComponentSet[];
  readonly componentPods: readonly ComponentPod[];
  readonly unscheduled: readonly UnscheduledPod[];
  readonly failing: readonly FailingPod[];
  /** The resources that the user may not read. */
  readonly forbidden: readonly string[];
  readonly rules: JudgedRules | undefined;
}

/** What `status` needs of a Node, beyond its NodeFacts. */
export interface NodeSummary extends Pick<NodeReport, "stale" | "hasAgent" | "health" | "counts" | "unmet"> {
  /** The annotations that are there, but that this version cannot read. */
  readonly badAnnotations: readonly { readonly key: string; readonly state: "damaged" | "newer" }[];
  /** Its agent reports, but runs with `deviceAnnotation: off`. */
  readonly listsNoDevices: boolean;
  /** A label that the agent lists as its own, and that the Node does not have. */
  readonly lostLabel: string | undefined;
  readonly kubeletVersion: string;
}

/** One node, and those of hwlabel's pods that are on it. */
export interface NodeState {
  readonly node: NodeFacts;
  readonly summary: NodeSummary;
  readonly pods: readonly ComponentPod[];
  readonly agent: ComponentPod | undefined;
  readonly plugin: ComponentPod | undefined;
}

/** A pod that the scheduler may place, and has not. */
export interface UnscheduledPod {
  readonly pod: PodFacts;
  readonly schedulerSaid: string | undefined;
}

/** A pod that cannot start, for a reason that may be its device. */
export interface FailingPod {
  readonly pod: PodFacts;
  readonly finding: Finding;
  readonly finished: boolean;
}

const CLAIM_KINDS: readonly Kind[] = ["resourceclaims", "resourceslices", "deviceclasses"];

/** Reads Nodes, pods and DaemonSets, and then only the other kinds that those give a reason to read. */
export async function readStatusInput(client: ApiClient, scope: StatusScope): Promise<StatusInput> {
  const reader = new ClusterReader(client);
  const summaries = new Map<string, NodeSummary>();
  const [chosen, nodes, { pods, componentPods, unscheduled, failing, preparing }, componentSets = []] =
    await Promise.all([
      chooseNodes(reader, scope),
      reader.listKind("nodes", (node: Node, facts) => summaries.set(facts.name, summaryOf(node, facts))),
      readPods(reader),
      reader.list("daemonsets", "/apis/apps/v1/daemonsets", { labelSelector: COMPONENT_SELECTOR }, componentSetOf),
    ]);
  const base: Cluster = { prefix: prefixInUse(scope.prefix, nodes?.values() ?? []), nodes: nodes ?? new Map(), pods };

  const kinds = new Set<Kind>();
  for (const { pod } of unscheduled) {
    // Until the claims are read, any of them may be for one of hwlabel's devices.
    if (pod.deviceClaims.length === 0 && !needsDevice(base, pod)) continue;
    // DRA serves a resource only if a plugin says so, which is checked below.
    for (const kind of kindsFor(pod, () => false)) kinds.add(kind);
  }
  const usesDra =
    componentPods.some(({ servesDra }) => servesDra) ||
    [...base.nodes.values()].some(({ allocations }) => allocations?.api === "dra") ||
    [...(pods?.values() ?? [])].some(({ deviceClaims }) => deviceClaims.length > 0);
  if (usesDra) for (const kind of CLAIM_KINDS) kinds.add(kind);
  kinds.delete("pods");
  const [others, rules, unprepared] = await Promise.all([
    reader.listKinds(kinds),
    readRules(reader, componentSets),
    findUnprepared(reader, preparing),
  ]);
  return {
    cluster: { ...others, ...base },
    summaries,
    chosen,
    componentSets,
    componentPods,
    unscheduled,
    failing: [...failing, ...unprepared],
    rules,
    forbidden: [...reader.forbidden].sort(),
  };
}

export function summaryOf(node: Node, facts: NodeFacts): NodeSummary {
  const { stale, hasAgent, health, counts, unmet } = reportOf(node);
  const { annotations = {} } = node.metadata;
  // Only what the facts lack is parsed again, to learn why.
  const states = {
    [OWNED]: facts.owned?.length ? "read" : parseOwned(annotations[OWNED]).state,
    [HEALTH]: health,
    [INVENTORY]: facts.devices ?? parseInventory(annotations[INVENTORY]),
    [ALLOCATIONS]: facts.allocations ?? parseAllocations(annotations[ALLOCATIONS]),
  };
  return {
    stale,
    hasAgent,
    health,
    counts,
    unmet,
    badAnnotations: Object.entries(states).flatMap(([key, state]) =>
      state === "damaged" || state === "newer" ? [{ key, state }] : [],
    ),
    listsNoDevices: hasAgent && states[INVENTORY] === "absent",
    lostLabel: facts.owned?.find((key) => !Object.hasOwn(facts.labels, key)),
    kubeletVersion: node.status?.nodeInfo?.kubeletVersion ?? "",
  };
}

/** The given prefix, unless the Nodes show that hwlabel runs with another one. */
function prefixInUse(given: string, nodes: Iterable<NodeFacts>): string {
  const seen = new Set<string>();
  for (const { owned = [], allocations } of nodes) {
    if (allocations) seen.add(allocations.prefix);
    for (const key of owned) if (/\.(count|missing)$/.test(key)) seen.add(key.slice(0, key.indexOf("/")));
  }
  const [first = given] = seen;
  return seen.has(given) ? given : first;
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

/** Unlike `follow`, this also reads the pods that have failed, since the kubelet may have refused them a device. */
async function readPods(reader: ClusterReader) {
  const intern = createInterner();
  const placed = new Map<string, PodFacts>();
  const componentPods: ComponentPod[] = [];
  const unscheduled: UnscheduledPod[] = [];
  const failing: FailingPod[] = [];
  const preparing: PodFacts[] = [];
  const query = { fieldSelector: "status.phase!=Succeeded" };
  const listed = await reader.list("pods", SOURCES.pods.path, query, (object: Pod) => {
    const pod = podFactsOf(object, intern);
    const finished = isFinished(object);
    const finding = pod.terminating ? undefined : startFailureOf(object);
    if (finding) failing.push({ pod, finding, finished });
    if (finished) return;

    const component = componentPodOf(object);
    if (component) componentPods.push(component);
    if (!pod.nodeName && !pod.terminating && !object.spec.schedulingGates?.length) {
      // It stays out of `placed`, so that it is not in its own way on the node that it is nominated for.
      unscheduled.push({ pod, schedulerSaid: schedulerMessageOf(object) });
      return;
    }
    placed.set(objectKey(pod), pod);
    if (!finding && object.status?.phase === "Pending" && pod.deviceClaims.length > 0) preparing.push(pod);
  });
  return { pods: listed && placed, componentPods, unscheduled, failing, preparing };
}

/** While the kubelet cannot prepare a claim, the pod's status is that of any starting pod. Only an Event tells. */
async function findUnprepared(reader: ClusterReader, pods: readonly PodFacts[]): Promise<FailingPod[]> {
  if (pods.length === 0) return [];
  const messages = new Map<string | undefined, string | undefined>();
  const query = { fieldSelector: "reason=FailedPrepareDynamicResources" };
  await reader.list("events", "/api/v1/events", query, ({ involvedObject, message }: PodEvent) => {
    messages.set(involvedObject.uid, message);
  });
  return pods
    .filter(({ uid }) => messages.has(uid))
    .map((pod) => {
      const message = `The kubelet cannot prepare its claim: ${messages.get(pod.uid)}`;
      return { pod, finding: { cause: "event", message }, finished: false };
    });
}
