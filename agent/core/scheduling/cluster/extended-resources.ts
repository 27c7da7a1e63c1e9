// Extended resources that DRA serves: the scheduler turns a container's limit into a claim for a DeviceClass.
import { compareText } from "../../text/compare.ts";
import type { RequestFacts } from "./claim-facts.ts";
import type { Cluster } from "./cluster.ts";
import { perCluster } from "./memo.ts";
import type { NodeFacts } from "./node-facts.ts";
import { matchesOf } from "./pools.ts";
import { type Amounts, DEVICE_CLASS_RESOURCE } from "./resources.ts";

/** The DeviceClass of each resource name. Of two that give one name, the newer wins, and then the first by name. */
export const classesByResource = perCluster(({ deviceclasses = new Map() }): ReadonlyMap<string, string> => {
  const winnersLast = [...deviceclasses].sort(([a, x], [b, y]) => x.createdAt - y.createdAt || compareText(b, a));
  const classes = new Map<string, string>();
  for (const [name, { extendedResourceName }] of winnersLast) {
    classes.set(DEVICE_CLASS_RESOURCE + name, name);
    if (extendedResourceName) classes.set(extendedResourceName, name);
  }
  return classes;
});

/** The DeviceClass that serves a resource on a node. A device plugin there takes precedence. */
export function classServing(cluster: Cluster, node: NodeFacts, resource: string): string | undefined {
  return node.allocatable[resource] ? undefined : classesByResource(cluster).get(resource);
}

/** The requests of the claim that the scheduler would make on a node, for a pod with these resource requests. */
export function requestsForResources(cluster: Cluster, node: NodeFacts, resources: Amounts): RequestFacts[] {
  return Object.entries(resources).flatMap(([request, count]) => {
    const deviceClass = classServing(cluster, node, request);
    return deviceClass ? [{ request, deviceClass, selectors: [], count }] : [];
  });
}

/** Whether a node has any of an extended resource, free or not, through a device plugin or through DRA. */
export function offersResource(cluster: Cluster, node: NodeFacts, resource: string): boolean {
  const deviceClass = classServing(cluster, node, resource);
  if (!deviceClass) return Boolean(node.allocatable[resource]);
  return matchesOf(cluster, { deviceClass, selectors: [] }).has(node.name);
}
