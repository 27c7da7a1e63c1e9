// The one judgement: `follow` acts on it, and `why` prints it.
import { type Cluster, kindsFor, type ReplacementPod } from "./cluster/cluster.ts";
import type { NodeFacts } from "./cluster/node-facts.ts";
import type { PodFacts } from "./cluster/pod-facts.ts";
import { type FeasibleNodes, findFeasibleNodes } from "./filters/feasible-nodes.ts";
import { describeNodes, namesOf } from "./filters/node.ts";
import { type Obstacle, OPT_IN } from "./filters/obstacle.ts";
import type { Doubt } from "./loss/departure.ts";
import { type Loss, labelsHeld, lossOf } from "./loss/loss.ts";

/** What to do about a pod whose node no longer shows its hardware. Exactly one of the two lists is empty. */
export interface EvictionDecision {
  readonly loss: Loss;
  /** Where its replacement would run. */
  readonly targets: readonly NodeFacts[];
  readonly blockers: readonly Blocker[];
}

/** One reason for a pod to stay. */
export interface Blocker {
  readonly cause: Obstacle["cause"] | Doubt["cause"] | "no-device";
  /** A sentence. */
  readonly message: string;
  readonly remedy?: string;
  readonly nodes?: readonly string[];
}

// Each reserves resources on every feasible node, which makes it costly to judge.
const MAX_INFERRED_REPLACEMENTS = 16;

/** Undefined if the pod still has its devices. At most `limit` targets or blocked nodes are named. */
export function decideEviction(cluster: Cluster, pod: PodFacts, limit?: number): EvictionDecision | undefined {
  const loss = lossOf(cluster, pod);
  if (!loss) return undefined;
  const stay = (...blockers: Blocker[]): EvictionDecision => ({ loss, targets: [], blockers });
  if (loss.doubt) {
    const { cause, text, remedy } = loss.doubt;
    return stay({ cause, message: `${pod.nodeName} no longer shows ${loss.what}, but ${text}.`, remedy });
  }
  const feasibleNodes = findFeasibleNodes(cluster, pod, limit);
  const { candidates, feasible, unsafeNodes } = feasibleNodes;
  const unread = unreadFor(cluster, pod);
  if (candidates.length === 0)
    return stay({ cause: "no-device", message: "No other node that it may use has the device." });
  if (unread) return stay(unread);
  const has = (node: NodeFacts): string => labelsHeld(cluster, pod, node) ?? "the device";
  if (feasible.length === 0) return { loss, targets: [], blockers: blockersOn(candidates, feasibleNodes, has) };
  if (unsafeNodes.length > 0) return stay(...unsafeNodes.flatMap((node) => blockersOnUnsafeNode(node, feasibleNodes)));
  const [unknown] = pod.origin.optedIn ? [] : pod.needs.unknowns;
  if (unknown) return stay({ cause: "unjudged", message: `It ${unknown}, which is not judged.`, remedy: OPT_IN });
  return { loss, targets: feasible, blockers: [] };
}

/** Whether the pod's replacement, if it were scheduled first, could take what an earlier eviction counts on. */
export function couldOvertake(cluster: Cluster, pod: PodFacts, { targets }: EvictionDecision): boolean {
  return (
    Boolean(cluster.expected?.length) &&
    findFeasibleNodes({ ...cluster, expected: [] }, pod).feasible.length > targets.length
  );
}

export function describeLoss(pod: PodFacts, { what }: Loss): string {
  return `${pod.nodeName} no longer has ${what}`;
}

export function unreadFor(cluster: Cluster, pod: PodFacts): Blocker | undefined {
  const kinds = kindsFor(pod).filter((kind) => !cluster[kind]);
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
    if (known.some(({ of }) => of.uid === pod.uid) || !lossOf(cluster, pod)) continue;
    inferred.push({ of: pod, targets: namesOf(findFeasibleNodes(cluster, pod).feasible) });
  }
  return known.length + inferred.length === 0 ? cluster : { ...cluster, expected: [...known, ...inferred] };
}
