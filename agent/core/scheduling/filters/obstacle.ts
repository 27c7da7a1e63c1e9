import type { AssignedPod } from "../cluster/indexes.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import type { PodFacts } from "../cluster/pod-facts.ts";

/** One thing that keeps a pod off a node. */
export interface Obstacle {
  readonly cause:
    | "not-ready"
    | "cordoned"
    | "tainted"
    | "no-room"
    | "port-taken"
    | "neighbours"
    | "spread"
    | "volume"
    | "host-path"
    | "too-few"
    | "held"
    | "claim"
    | "rival"
    | "unconfirmed"
    | "unjudged";
  /** Completes "the node has the device, but ...". */
  readonly text: string;
  readonly remedy?: string;
  /** The scheduler does not see it: it would put the pod there, and the pod would not work. */
  readonly passesScheduler?: boolean;
}

/** A scheduler filter plugin, or a check of the kubelet's, prepared for one pod. */
export type Filter = (node: NodeFacts) => readonly Obstacle[];

export const NONE: readonly Obstacle[] = [];

export const OPT_IN =
  'If it can start afresh on any node with the device, annotate the pod template with hwlabel/follow: "true".';

/** Names the pods that are in another's way. */
export function describeBlockingPods(blockingPods: readonly AssignedPod[]): string {
  const names = blockingPods
    .slice(0, 3)
    .map(
      ({ pod, expected }) => `${expected && pod.nodeName ? "the replacement for " : ""}${pod.namespace}/${pod.name}`,
    );
  return names.join(", ") + (blockingPods.length > 3 ? ` and ${blockingPods.length - 3} more` : "");
}

/** A rolling update stops the old pod only once the new one runs, so it waits for ever if the old one is in the way. */
export function remedyForBlockingPods(
  pod: PodFacts,
  blockingPods: readonly AssignedPod[],
  otherwise?: string,
): string | undefined {
  const { workload, owner } = pod.origin;
  const isPredecessor = ({ pod: { namespace, origin, terminating } }: AssignedPod): boolean =>
    !terminating && namespace === pod.namespace && origin.workload === workload && origin.owner !== owner;
  if (pod.nodeName || !workload?.startsWith("deployment/") || !blockingPods.some(isPredecessor)) return otherwise;
  const patch = `'{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'`;
  return `A rolling update waits for ever here, and needs the strategy Recreate. Run: kubectl patch -n ${pod.namespace} ${workload} -p ${patch}`;
}
