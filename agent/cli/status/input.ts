import { ALLOCATIONS, parseAllocations } from "../../core/inventory/allocations.ts";
import { INVENTORY, parseInventory } from "../../core/inventory/annotation.ts";
import { type NodeReport, reportOf } from "../../core/inventory/node-report.ts";
import type { Node } from "../../core/kube/types.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import type { PodFacts } from "../../core/scheduling/cluster/pod-facts.ts";
import type { ComponentPod, ComponentSet } from "./components.ts";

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

/** The DeviceRules, as the agents judge them. */
export interface JudgedRules {
  readonly accepted: readonly string[];
  readonly problems: readonly { readonly name: string; readonly kind: string; readonly message: string }[];
  /** False if the agents' config file was not found, so that a clash with it would go unseen. */
  readonly withConfig: boolean;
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
