// The devices that DRA drivers publish, and who holds them.
import { compareText } from "../../text/compare.ts";
import type { ClaimedDevice, PublishedDevice, RequestFacts, SliceFacts, TaintScope } from "./claim-facts.ts";
import { append, type Cluster, perCluster, perQuery } from "./cluster.ts";
import { attributesByDomain, compileSelectors, equalitiesIn } from "./device-selector.ts";
import type { NodeFacts } from "./node-facts.ts";
import { type Amounts, DEVICE_CLASS_RESOURCE } from "./resources.ts";

/** By node. A pool counts only once all the slices of its newest generation are there. */
export const publishedIn = perCluster(({ resourceslices, devicetaintrules }) => {
  const scopes = [...(devicetaintrules?.values() ?? [])];
  const pools = new Map<string, SliceFacts[]>();
  for (const slice of resourceslices?.values() ?? []) append(pools, `${slice.driver}/${slice.pool.name}`, slice);
  const devices = new Map<string, PublishedDevice[]>();
  for (const slices of pools.values()) {
    const newest = Math.max(...slices.map(({ pool }) => pool.generation));
    const current = slices.filter(({ pool }) => pool.generation === newest);
    for (const { nodeName, pool, devices: listed } of current) {
      if (pool.resourceSliceCount !== current.length) continue;
      for (const device of listed) {
        const isTainted = scopes.some((scope) => covers(scope, pool.name, device));
        append(devices, nodeName, isTainted ? { ...device, hasConditions: true } : device);
      }
    }
  }
  return devices;
});

function covers(scope: TaintScope, pool: string, { driver, name }: PublishedDevice): boolean {
  return (scope.driver ?? driver) === driver && (scope.pool ?? pool) === pool && (scope.device ?? name) === name;
}

/** Whether one of hwlabel's devices, given to a claim, is no longer published. */
export function isWithdrawn(cluster: Cluster, node: string, device: ClaimedDevice): boolean {
  return (
    device.driver === cluster.prefix &&
    !publishedIn(cluster)
      .get(node)
      ?.some(({ id }) => id === device.id)
  );
}

/** The claim, with its namespace, that holds each device. Admin access holds nothing. */
export const holdersIn = perCluster(({ resourceclaims }) => {
  const holders = new Map<string, string>();
  for (const [name, { allocation }] of resourceclaims ?? []) {
    for (const device of allocation?.devices ?? []) if (!device.adminAccess) holders.set(device.id, name);
  }
  return holders;
});

export interface DeviceMatches {
  readonly devices: readonly PublishedDevice[];
  /** One device on which a selector fails is enough to fail the claim. */
  readonly problem?: string;
}

type Selection = Pick<RequestFacts, "deviceClass" | "selectors">;

/** By node, the devices that a request could be given, held or not. */
export function matchesOf(cluster: Cluster, { deviceClass, selectors }: Selection): ReadonlyMap<string, DeviceMatches> {
  return selectors.length > 0
    ? matchesOfSelectors(cluster, { deviceClass, selectors })
    : matchesOfClass(cluster, deviceClass);
}

const matchesOfClass = perQuery((cluster, deviceClass: string) => {
  const selectors = cluster.deviceclasses?.get(deviceClass)?.selectors;
  const published = selectors ? [...publishedIn(cluster)] : [];
  return narrow(
    published.map(([node, devices]) => [node, { devices }]),
    selectors ?? [],
  );
});

/** Each pod may select its own serial, so an equality is looked up in an index, and not tried on every node. */
const matchesOfSelectors = perQuery((cluster, { deviceClass, selectors }: Selection) => {
  const ofClass = matchesOfClass(cluster, deviceClass);
  // Only the first selector can rule a device out unseen: it might fail on a device that a later one rejects.
  const [fewest] = equalitiesIn(selectors[0] ?? "")
    .map(({ value, ...attribute }) => {
      const index = nodesByAttribute(cluster, { deviceClass, ...attribute });
      return [index.get(value) ?? [], index.get(undefined) ?? []] as const;
    })
    .sort((a, b) => a[0].length - b[0].length);
  const nodes = fewest?.flat() ?? [...ofClass.keys()];
  return narrow(
    nodes.map((node) => [node, ofClass.get(node) as DeviceMatches]),
    selectors,
  );
});

/** The nodes of a class's devices by an attribute's text. Under `undefined` are those on which a selector may fail. */
const nodesByAttribute = perQuery((cluster, query: { deviceClass: string; domain: string; name: string }) => {
  const index = new Map<string | undefined, string[]>();
  for (const [node, { devices, problem }] of matchesOfClass(cluster, query.deviceClass)) {
    const values = mapShares(devices, (device) => attributesByDomain(device).get(query.domain)?.get(query.name));
    const keys = values.map((value) => (typeof value === "string" ? value : undefined));
    for (const key of new Set(problem ? [undefined] : keys)) append(index, key, node);
  }
  return index;
});

function narrow(
  byNode: readonly (readonly [string, DeviceMatches])[],
  selectors: readonly string[],
): Map<string, DeviceMatches> {
  const narrowed = new Map<string, DeviceMatches>();
  const select = compileSelectors(selectors);
  for (const [node, before] of byNode) {
    const results = mapShares(before.devices, select);
    const problem = before.problem ?? results.find((result) => typeof result === "object")?.problem;
    const devices = before.devices.filter((_, index) => results[index] === true);
    if (problem !== undefined || devices.length > 0) narrowed.set(node, { devices, problem });
  }
  return narrowed;
}

/** A device's shares are listed together and have one interned set of attributes, so it is read once for them all. */
function mapShares<Result>(devices: readonly PublishedDevice[], read: (device: PublishedDevice) => Result): Result[] {
  let result: Result;
  return devices.map((device, index) => {
    const previous = devices[index - 1];
    if (previous?.attributes !== device.attributes || previous?.driver !== device.driver) result = read(device);
    return result;
  });
}

// Extended resources that DRA serves: the scheduler turns a container's limit into a claim for a DeviceClass.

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
