// The devices that DRA drivers publish, and who holds them.
import type { AllocatedDevice } from "../../kube/types/resource.ts";
import type { PublishedDevice, RequestFacts, SliceFacts } from "./claim-facts.ts";
import type { Cluster } from "./cluster.ts";
import { type Selectable, type SelectorResult, select } from "./device-selector.ts";
import { append, perCluster, perQuery } from "./memo.ts";

export interface PooledDevice extends PublishedDevice {
  readonly driver: string;
  /** Unique in the cluster. */
  readonly id: string;
}

function idOf({ driver, pool, device }: Omit<AllocatedDevice, "request">): string {
  return `${driver}/${pool}/${device}`;
}

/** By node. A pool counts only once all the slices of its newest generation are there. */
export const publishedIn = perCluster(({ resourceslices }) => {
  const pools = new Map<string, SliceFacts[]>();
  for (const slice of resourceslices?.values() ?? []) append(pools, `${slice.driver}/${slice.pool.name}`, slice);
  const devices = new Map<string, PooledDevice[]>();
  for (const slices of pools.values()) {
    const newest = Math.max(...slices.map(({ pool }) => pool.generation));
    const current = slices.filter(({ pool }) => pool.generation === newest);
    for (const { driver, nodeName, pool, devices: listed } of current) {
      if (pool.resourceSliceCount !== current.length) continue;
      for (const device of listed) {
        append(devices, nodeName, { ...device, driver, id: idOf({ driver, pool: pool.name, device: device.name }) });
      }
    }
  }
  return devices;
});

/** Whether one of hwlabel's devices, given to a claim, is no longer published. */
export function isWithdrawn(cluster: Cluster, node: string, device: AllocatedDevice): boolean {
  return (
    device.driver === cluster.prefix &&
    !publishedIn(cluster)
      .get(node)
      ?.some(({ id }) => id === idOf(device))
  );
}

/** The claim, with its namespace, that holds each device. Admin access holds nothing. */
export const holdersIn = perCluster(({ resourceclaims }) => {
  const holders = new Map<string, string>();
  for (const [name, { allocation }] of resourceclaims ?? []) {
    for (const device of allocation?.devices ?? []) if (!device.adminAccess) holders.set(idOf(device), name);
  }
  return holders;
});

export function selects(
  cluster: Cluster,
  { deviceClass, selectors }: Omit<RequestFacts, "request" | "count">,
  device: Selectable,
): SelectorResult {
  const ofClass = cluster.deviceclasses?.get(deviceClass);
  return ofClass !== undefined && select(cluster, [...ofClass, ...selectors], device);
}

export interface Matches {
  readonly devices: readonly PooledDevice[];
  /** One device on which a selector fails is enough to fail the claim. */
  readonly problem?: string;
}

const matchesIn = perQuery((cluster, request: Omit<RequestFacts, "request" | "count">) => {
  const byNode = new Map<string, Matches>();
  for (const [node, published] of publishedIn(cluster)) {
    const answers = published.map((device) => selects(cluster, request, device));
    const problem = answers.find((answer) => typeof answer === "object")?.problem;
    const devices = published.filter((_, index) => answers[index] === true);
    if (problem !== undefined || devices.length > 0) byNode.set(node, { devices, problem });
  }
  return byNode;
});

/** By node, the devices that a request could be given, held or not. */
export function matchesOf(cluster: Cluster, { deviceClass, selectors }: RequestFacts): ReadonlyMap<string, Matches> {
  return matchesIn(cluster, { deviceClass, selectors });
}
