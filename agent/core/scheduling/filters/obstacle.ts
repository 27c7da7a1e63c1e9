import type { NodeFacts } from "../cluster/node-facts.ts";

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
  'If it can run on any node with the device, annotate the pod template with hwlabel/follow: "true".';
