// How much of each name a node offers, and how much of that is held. Both count shares.

import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import { assignedPodsOn } from "../../core/scheduling/cluster/indexes.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { holdersIn, publishedIn } from "../../core/scheduling/cluster/pools.ts";

export interface OfferCount {
  readonly name: string;
  readonly offered: number;
  readonly held: number;
}

/** The plugin's own account if it gives one, or else the scheduler's. A name may come several times. */
export function offersOn(cluster: Cluster, node: NodeFacts): OfferCount[] {
  if (!node.allocations) return schedulableOn(cluster, node);
  const { offers, devices } = node.allocations;
  return [
    ...offers.map((name) => ({ name, offered: 0, held: 0 })),
    ...devices.map(({ name, shares, held, problem }) => ({ name, offered: problem ? 0 : shares, held })),
  ];
}

/** What the scheduler sees: the Node's allocatable resources, and the devices in its ResourceSlices. */
export function schedulableOn(cluster: Cluster, node: NodeFacts): OfferCount[] {
  const resources = Object.entries(node.allocatable)
    .filter(([key]) => key.startsWith(`${cluster.prefix}/`))
    .map(([key, offered]) => ({
      name: key.slice(cluster.prefix.length + 1),
      offered,
      held: assignedPodsOn(cluster, node).reduce((sum, { pod }) => sum + (pod.needs.requests[key] ?? 0), 0),
    }));
  const published = (publishedIn(cluster).get(node.name) ?? [])
    .filter(({ driver }) => driver === cluster.prefix)
    .map(({ id, attributes }) => ({
      name: attributes?.name?.string ?? "",
      offered: 1,
      held: Number(holdersIn(cluster).has(id)),
    }));
  return [...resources, ...published];
}
