import { type AssignedPod, assignedPodsOn } from "../cluster/assigned-pods.ts";
import type { ClaimFacts, ClaimRequests, RequestFacts } from "../cluster/claim-facts.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import type { PodFacts } from "../cluster/pod-facts.ts";
import { holdersIn, isWithdrawn, matchesOf, type PooledDevice } from "../cluster/pools.ts";
import { fits } from "../placement.ts";
import { describeBlockingPods, remedyForBlockingPods } from "./blocking-pods.ts";
import { type Filter, NONE, type Obstacle } from "./obstacle.ts";

/** A claim as the next pod to be scheduled would have it. */
export interface PendingClaim extends Partial<ClaimRequests>, Pick<ClaimFacts, "allocation"> {
  /** Such as `the claim home/stick`. With no `requests`, there is no such object. */
  readonly title: string;
}

/** A scheduled pod's replacement gets a new claim from a template, but reuses a named claim with its allocation. */
export function pendingClaimsOf(cluster: Cluster, { namespace, nodeName, deviceClaims }: PodFacts): PendingClaim[] {
  return deviceClaims.map(({ claim, template }) =>
    template && (nodeName || !claim)
      ? {
          title: `the claim template ${namespace}/${template}`,
          ...cluster.resourceclaimtemplates?.get(`${namespace}/${template}`),
        }
      : { title: `the claim ${namespace}/${claim}`, ...cluster.resourceclaims?.get(`${namespace}/${claim}`) },
  );
}

/** The requests that the scheduler has yet to find devices for. */
export function unallocatedRequestsOf(cluster: Cluster, pod: PodFacts): RequestFacts[] {
  return pendingClaimsOf(cluster, pod).flatMap(({ allocation, requests = [] }) => (allocation ? [] : requests));
}

/** The scheduler's DynamicResources. */
export function claimFilter(cluster: Cluster, pod: PodFacts): Filter | undefined {
  const pendingClaims = pendingClaimsOf(cluster, pod);
  if (pendingClaims.length === 0) return undefined;
  const wants = unallocatedRequestsOf(cluster, pod).map((request) => ({
    request,
    matches: matchesOf(cluster, request),
  }));
  return (node) => {
    const obstacles = pendingClaims.flatMap((pendingClaim) => obstaclesOf(cluster, pendingClaim, node));
    if (obstacles.length > 0) return obstacles;
    const problem = wants.map(({ matches }) => matches.get(node.name)?.problem).find(Boolean);
    // It stops the scheduler's whole search, whatever other nodes have.
    if (problem)
      return [{ cause: "unjudged", text: `a selector cannot be judged there: ${problem}`, passesScheduler: true }];
    const onNode = wants.map(({ request, matches }) => ({ request, devices: matches.get(node.name)?.devices ?? [] }));
    return allocate(cluster, pod, node, onNode);
  };
}

function obstaclesOf(
  cluster: Cluster,
  { title, requests, allocation, unknown }: PendingClaim,
  node: NodeFacts,
): readonly Obstacle[] {
  if (!requests) return [{ cause: "claim", text: `${title} does not exist`, remedy: "Create it." }];
  if (!allocation)
    return unknown ? [{ cause: "unjudged", text: `${title} has ${unknown}, which is not judged` }] : NONE;
  // A replacement that is made while the old pod ends would keep the allocation alive, and go to the same node.
  const remedy = "Scale every workload that uses the claim to 0, wait until its pods are gone, and scale it up again.";
  if (allocation.placement && !fits(allocation.placement, node)) {
    return [{ cause: "claim", text: `${title} stays allocated on another node while any pod uses it`, remedy }];
  }
  if (!allocation.devices.some((device) => isWithdrawn(cluster, node.name, device))) return NONE;
  return [
    {
      cause: "claim",
      text: `${title} is allocated to a device that is no longer there`,
      remedy,
      passesScheduler: true,
    },
  ];
}

interface Want {
  readonly request: RequestFacts;
  readonly devices: readonly PooledDevice[];
}

function allocate(cluster: Cluster, pod: PodFacts, node: NodeFacts, wants: readonly Want[]): readonly Obstacle[] {
  const assignedPods = assignedPodsOn(cluster, node).filter((other) => other.pod.uid !== pod.uid);
  const holders = holdersIn(cluster);
  const blockingPodsFor = (device: PooledDevice): AssignedPod[] =>
    assignedPods.filter(({ pod: other, expected }) =>
      expected
        ? unallocatedRequestsOf(cluster, other).some((request) =>
            matchesOf(cluster, request).get(node.name)?.devices.includes(device),
          )
        : other.deviceClaims.some(({ claim }) => `${other.namespace}/${claim}` === holders.get(device.id)),
    );
  const isFree = (device: PooledDevice): boolean => !holders.has(device.id) && blockingPodsFor(device).length === 0;

  const slots: PooledDevice[][] = [];
  for (const { request, devices } of wants) {
    const count = request.count === "all" ? Math.max(1, devices.length) : request.count;
    const free = devices.filter(isFree);
    const usable = free.filter(({ hasConditions }) => !hasConditions);
    if (devices.length < count) {
      const text = `has ${devices.length} of ${request.deviceClass} that the claim selects, and it asks for ${count}`;
      return [{ cause: "too-few", text }];
    }
    if (free.length < count) {
      const claims = [...new Set(devices.flatMap(({ id }) => holders.get(id) ?? []))];
      const blockingPods = [...new Set(devices.flatMap(blockingPodsFor))];
      const by = [
        blockingPods.length > 0 && describeBlockingPods(blockingPods),
        claims.length > 0 && `the claim ${claims.slice(0, 3).join(", ")}`,
      ];
      const text = `${request.deviceClass} there is held by ${by.filter(Boolean).join(" through ")}`;
      return [
        { cause: "held", text, remedy: remedyForBlockingPods(pod, blockingPods, "Stop a holder, or add a device.") },
      ];
    }
    if (usable.length < count) return [{ cause: "unjudged", text: "the device has taints, counters or conditions" }];
    slots.push(...Array<PooledDevice[]>(count).fill(usable));
  }
  return canAssign(slots)
    ? NONE
    : [{ cause: "too-few", text: "has too few free devices for all of the pod's requests" }];
}

/** Bipartite matching: whether each slot can get a device of its own from its choices. */
function canAssign(slots: readonly (readonly PooledDevice[])[]): boolean {
  const taken = new Map<PooledDevice, readonly PooledDevice[]>();
  const assign = (choices: readonly PooledDevice[], tried: Set<PooledDevice>): boolean =>
    choices.some((device) => {
      if (tried.has(device)) return false;
      const earlier = taken.get(device);
      tried.add(device);
      if (earlier && !assign(earlier, tried)) return false;
      taken.set(device, choices);
      return true;
    });
  return slots.every((choices) => assign(choices, new Set()));
}
