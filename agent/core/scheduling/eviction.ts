// The one judgement: `follow` acts on it, and `why` and `status` print it.
import { type Cluster, kindsFor, perCluster, type ReplacementPod } from "./cluster/cluster.ts";
import { describeNodes, type NodeFacts, namesOf } from "./cluster/node-facts.ts";
import type { PodFacts } from "./cluster/pod-facts.ts";
import { classesByResource } from "./cluster/pools.ts";
import { type FeasibleNodes, findFeasibleNodes } from "./filters/feasible-nodes.ts";
import { type Obstacle, OPT_IN } from "./filters/obstacle.ts";
import type { Doubt } from "./loss/departure.ts";
import { healsInPlace, type Loss, labelsHeld, lossOf } from "./loss/loss.ts";
import { whyNotReplaced } from "./owners.ts";

/** What to do about a pod that may have lost its device. Exactly one of the two lists is empty. */
export interface EvictionDecision {
  readonly loss: Loss;
  /** Where its replacement would run. Its own node comes first, if that is one of them. */
  readonly targets: readonly NodeFacts[];
  readonly blockers: readonly Blocker[];
}

/** One reason for a pod to stay. */
export interface Blocker {
  readonly cause: Obstacle["cause"] | Doubt["cause"] | "no-device" | "not-replaced";
  /** A sentence. */
  readonly message: string;
  readonly remedy?: string;
  readonly nodes?: readonly string[];
}

const EVICT_ANYWAY = 'To have it evicted anyway, annotate the pod template with hwlabel/follow: "true".';

// Each reserves resources on every feasible node, which makes it costly to judge.
const MAX_INFERRED_REPLACEMENTS = 16;

/** Undefined if the pod still has its devices. At most `limit` targets or blocked nodes are named. */
export function decideEviction(cluster: Cluster, pod: PodFacts, limit?: number): EvictionDecision | undefined {
  const loss = lossOf(cluster, pod);
  if (!loss) return undefined;
  const stay = (...blockers: Blocker[]): EvictionDecision => ({ loss, targets: [], blockers });
  if (loss.doubt) return stay({ cause: loss.doubt.cause, message: `${loss.summary}.`, remedy: loss.doubt.remedy });
  if (loss.unconfirmed) return stay({ cause: "unconfirmed", message: `An eviction waits while ${loss.unconfirmed}.` });

  // A node that is not ready cannot end the pod, and what it last reported may be out of date.
  if (!cluster.nodes.get(pod.nodeName ?? "")?.ready) {
    return stay({ cause: "not-ready", message: `An eviction waits while ${pod.nodeName} is not ready.` });
  }

  const feasibleNodes = findFeasibleNodes(cluster, pod, { limit, includeOwnNode: healsInPlace(loss) });
  const { candidates, feasible, unsafeNodes } = feasibleNodes;
  const unread = unreadFor(cluster, pod);
  // Which nodes have a claim's device is not known without the slices.
  if (unread && (candidates.length > 0 || pod.deviceClaims.length > 0)) return stay(unread);
  if (candidates.length === 0)
    return stay({ cause: "no-device", message: "No other node that it may use has the device." });
  const has = (node: NodeFacts): string => labelsHeld(cluster, pod, node) ?? "the device";
  if (feasible.length === 0) return { loss, targets: [], blockers: blockersOn(candidates, feasibleNodes, has) };
  if (unsafeNodes.length > 0) return stay(...unsafeNodes.flatMap((node) => blockersOnUnsafeNode(node, feasibleNodes)));
  const blocker = whyNotEvicted(cluster, pod, feasible);
  return blocker ? stay(blocker) : { loss, targets: feasible, blockers: [] };
}

/** What keeps a pod where it is, although the same pod would run on `targets`. */
function whyNotEvicted(cluster: Cluster, pod: PodFacts, targets: readonly NodeFacts[]): Blocker | undefined {
  // follow passes over such a pod anyway, and `why` tells its user where it could run.
  if (pod.origin.exemption) return undefined;
  const but = (cause: Blocker["cause"], text: string, remedy?: string): Blocker => ({
    cause,
    message: `It fits ${describeNodes(targets)}, but ${text}.`,
    remedy,
  });
  const notReplaced = whyNotReplaced(cluster, pod);
  if (notReplaced?.isCertain) return but("not-replaced", notReplaced.text);
  if (pod.origin.optedIn) return undefined;
  if (notReplaced) return but("not-replaced", notReplaced.text, EVICT_ANYWAY);
  const { unlisted } = pod.needs;
  if (unlisted === "volumes.emptyDir") return but("unjudged", "the data in its emptyDir would be lost", OPT_IN);
  if (unlisted) return but("unjudged", `it has ${unlisted}, which is not judged`, OPT_IN);
  if (!mayPreempt(cluster, pod, targets)) return undefined;
  return but("unjudged", "its replacement could preempt a pod of lower priority while the old one ends", EVICT_ANYWAY);
}

/** A replacement that has to wait for the old pod to end fits nowhere at first, and the scheduler then looks for victims. */
function mayPreempt(cluster: Cluster, { nodeName, needs }: PodFacts, targets: readonly NodeFacts[]): boolean {
  const mayWait = targets[0]?.name === nodeName || needs.antiAffinity.length > 0;
  return mayWait && needs.preempts && lowestPriorityIn(cluster) < needs.priority;
}

const lowestPriorityIn = perCluster(({ pods }) => {
  let lowest = Number.POSITIVE_INFINITY;
  for (const { needs } of pods?.values() ?? []) lowest = Math.min(lowest, needs.priority);
  return lowest;
});

/**
 * Whether the pod's replacement, if it were scheduled first, could take what an earlier eviction counts on, or go to
 * a node where it would not work.
 */
export function couldOvertake(cluster: Cluster, pod: PodFacts, { loss, targets }: EvictionDecision): boolean {
  if (!cluster.expected?.length) return false;
  const alone = findFeasibleNodes({ ...cluster, expected: [] }, pod, { includeOwnNode: healsInPlace(loss) });
  return alone.feasible.length > targets.length || alone.unsafeNodes.length > 0;
}

export function unreadFor(cluster: Cluster, pod: PodFacts): Blocker | undefined {
  const kinds = kindsFor(pod, (name) => classesByResource(cluster).has(name)).filter((kind) => !cluster[kind]);
  if (kinds.length === 0) return undefined;
  const message = `Whether another node could run it cannot be judged without reading ${kinds.join(", ")}.`;
  return { cause: "unjudged", message, remedy: "Grant list on those in all namespaces; `follow` needs watch too." };
}

export function blockersOn(
  nodes: readonly NodeFacts[],
  feasibleNodes: FeasibleNodes,
  has: (node: NodeFacts) => string,
): Blocker[] {
  return nodes.flatMap((node) =>
    feasibleNodes.obstaclesOn(node).map(({ cause, text, remedy }) => ({
      cause,
      message: `${node.name} has ${has(node)}, but ${text}.`,
      remedy,
      nodes: [node.name],
    })),
  );
}

function blockersOnUnsafeNode(node: NodeFacts, { feasible, obstaclesOn }: FeasibleNodes): Blocker[] {
  return obstaclesOn(node).map(({ cause, text, remedy }) => ({
    cause,
    message: `It fits ${describeNodes(feasible)}. The scheduler may as well choose ${node.name}, which has the device, but ${text}.`,
    remedy,
    nodes: [node.name],
  }));
}

/**
 * The cluster with the pods that are about to come. Only a ReplicaSet replaces a pod while it ends, so any other
 * stranded pod that is ending has its replacement still to come, whoever ended it.
 */
export function withReplacements(cluster: Cluster, known: readonly ReplacementPod[] = []): Cluster {
  const inferred: ReplacementPod[] = [];
  for (const pod of cluster.pods?.values() ?? []) {
    if (inferred.length >= MAX_INFERRED_REPLACEMENTS) break;
    if (!pod.terminating || pod.origin.exemption || pod.origin.ownerKind === "ReplicaSet") continue;
    const loss = known.some(({ of }) => of.uid === pod.uid) ? undefined : lossOf(cluster, pod);
    if (!loss) continue;
    const { feasible } = findFeasibleNodes(cluster, pod, { includeOwnNode: healsInPlace(loss) });
    inferred.push({ of: pod, targets: namesOf(feasible) });
  }
  return known.length + inferred.length === 0 ? cluster : { ...cluster, expected: [...known, ...inferred] };
}
