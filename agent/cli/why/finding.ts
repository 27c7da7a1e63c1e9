import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { describeNodes, namesOf } from "../../core/scheduling/cluster/node-facts.ts";
import type { Blocker } from "../../core/scheduling/eviction.ts";

export type Cause =
  | Blocker["cause"]
  | "misspelt"
  | "unlabelled"
  | "not-offered"
  | "excluded"
  | "device-left"
  | "device-replaced"
  | "device-unreachable"
  | "device-unusable"
  | "user-namespace"
  | "kubelet"
  | "event"
  | "was-there"
  | "not-preferred"
  | "node-gone"
  | "has-device"
  | "not-pinned"
  | "finished"
  | "scheduler";

export interface Finding extends Omit<Blocker, "cause"> {
  readonly cause: Cause;
}

export function nodesWhere({ nodes }: Cluster, test: (node: NodeFacts) => unknown): NodeFacts[] {
  return [...nodes.values()].filter(test);
}

export function noAgentOn(nodes: readonly NodeFacts[]): Finding {
  return {
    cause: "no-agent",
    message: `No agent has reported from ${describeNodes(nodes)}, so the devices there are unknown.`,
    remedy: "Check that the hwlabel DaemonSet has a pod there, and read its log.",
    nodes: namesOf(nodes),
  };
}

/** An RFC 3339 time, to the minute. */
export function clockTime(time: string): string {
  return `${time.slice(0, 10)} ${time.slice(11, 16)} UTC`;
}

/** Adds a full stop, unless the text already ends a sentence, as the plugin's reasons may. */
export function sentence(text: string): string {
  return /[.?]$/.test(text) ? text : `${text}.`;
}
