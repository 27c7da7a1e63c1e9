// The scheduler's DynamicResources.

import type { ClaimFacts, ClaimRequests, PublishedDevice, RequestFacts } from "../cluster/claim-facts.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { type AssignedPod, assignedPodsOn, nodesFitting } from "../cluster/indexes.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import { fits } from "../cluster/placement.ts";
import type { PodFacts } from "../cluster/pod-facts.ts";
import { classesByResource, holdersIn, isWithdrawn, matchesOf, requestsForResources } from "../cluster/pools.ts";
import { describeBlockingPods, type Filter, NONE, type Obstacle, remedyForBlockingPods } from "./obstacle.ts";

/** A claim as the next pod to be scheduled would have it. */
export interface PendingClaim extends Partial<ClaimRequests>, Pick<ClaimFacts, "allocation"> {
  /** Such as `the claim home/stick`. With no `requests`, there is no such object. */
  readonly title: string;
}

/** A scheduled pod's replacement gets a new claim from a template, but reuses a named claim with its allocation. */
export function pendingClaimsOf(cluster: Cluster, { namespace, nodeName, deviceClaims }: PodFacts): PendingClaim[] {
  return deviceClaims.flatMap(({ claim, template, resources }) => {
    if (resources) return [];
    const isNew = template && (nodeName || !claim);
    const key = `${namespace}/${isNew ? template : claim}`;
    return isNew
      ? { title: `the claim template ${key}`, ...cluster.resourceclaimtemplates?.get(key) }
      : { title: `the claim ${key}`, ...cluster.resourceclaims?.get(key) };
  });
}

/** The requests of the pod's claims that the scheduler has yet to find devices for. */
export function unallocatedRequestsOf(cluster: Cluster, pod: PodFacts): RequestFacts[] {
  return pendingClaimsOf(cluster, pod).flatMap(({ allocation, requests = [] }) => (allocation ? [] : requests));
}

/** Those, and the requests for the extended resources that DRA serves on the node. */
function requestsOn(cluster: Cluster, pod: PodFacts, node: NodeFacts): RequestFacts[] {
  return [...unallocatedRequestsOf(cluster, pod), ...requestsForResources(cluster, node, pod.needs.requests)];
}

/** The only nodes that the pod's claims allow, whatever devices are free. Undefined if they rule out none. */
export function nodesAllowedByClaims(cluster: Cluster, pod: PodFacts): readonly NodeFacts[] | undefined {
  const claims = pendingClaimsOf(cluster, pod);
  if (claims.some(({ requests, allocation, unlisted }) => !requests || (unlisted && !allocation))) return [];
  const nodes = claims.find(({ allocation }) => allocation?.nodes)?.allocation?.nodes;
  if (typeof nodes !== "string") return nodes && nodesFitting(cluster, nodes);
  const only = cluster.nodes.get(nodes);
  return only ? [only] : [];
}

export function claimFilter(cluster: Cluster, pod: PodFacts, leaving: PodFacts): Filter | undefined {
  const claims = pendingClaimsOf(cluster, pod);
  const usesDra = claims.length > 0 || Object.keys(pod.needs.requests).some((n) => classesByResource(cluster).has(n));
  if (!usesDra) return undefined;
  return (node) => {
    const obstacles = claims.flatMap((claim) => obstaclesOf(cluster, claim, node));
    return obstacles.length > 0 ? obstacles : allocate(cluster, node, requestsOn(cluster, pod, node), pod, leaving);
  };
}

function obstaclesOf(cluster: Cluster, claim: PendingClaim, node: NodeFacts): readonly Obstacle[] {
  const { title, requests, allocation, unlisted } = claim;
  if (!requests) return [{ cause: "claim", text: `${title} does not exist`, remedy: "Create it." }];
  if (!allocation)
    return unlisted ? [{ cause: "unjudged", text: `${title} has ${unlisted}, which is not judged` }] : NONE;
  // A replacement that is made while the old pod ends would keep the allocation alive, and go to the same node.
  const remedy = "Scale every workload that uses the claim to 0, wait until its pods are gone, and scale it up again.";
  const { nodes } = allocation;
  if (typeof nodes === "string" ? nodes !== node.name : nodes && !fits(nodes, node)) {
    return [{ cause: "claim", text: `${title} stays allocated on another node while any pod uses it`, remedy }];
  }
  if (!allocation.devices.some((device) => isWithdrawn(cluster, node.name, device))) return NONE;
  const text = `${title} is allocated to a device that is no longer there`;
  return [{ cause: "claim", text, remedy, passesScheduler: true }];
}

/** Why a node has no free devices for these requests. The claims that would be deleted with `leaving` hold nothing. */
export function allocate(
  cluster: Cluster,
  node: NodeFacts,
  requests: readonly RequestFacts[],
  pod?: PodFacts,
  leaving?: PodFacts,
): readonly Obstacle[] {
  if (requests.length === 0) return NONE;
  const matches = requests.map((request) => matchesOf(cluster, request).get(node.name));
  const problem = matches.find((each) => each?.problem)?.problem;
  // It stops the scheduler's whole search, whatever other nodes have.
  if (problem)
    return [{ cause: "unjudged", text: `a selector cannot be judged there: ${problem}`, passesScheduler: true }];

  const others = assignedPodsOn(cluster, node).filter((other) => other.pod.uid !== leaving?.uid);
  const holderOf = holdersAfter(cluster, leaving);
  const mayTake = ({ pod: other, expected }: AssignedPod, device: PublishedDevice): boolean =>
    expected && devicesWantedBy(cluster, other, node).includes(device);
  const isFree = (device: PublishedDevice): boolean =>
    !holderOf(device) && !others.some((each) => mayTake(each, device));

  const slots: PublishedDevice[][] = [];
  for (const [index, { deviceClass, count: asked, adminAccess }] of requests.entries()) {
    const devices = matches[index]?.devices ?? [];
    const count = asked === "all" ? Math.max(1, devices.length) : asked;
    if (devices.length < count) {
      const text = `has ${devices.length} of ${deviceClass} that the claim selects, and it asks for ${count}`;
      return [{ cause: "too-few", text }];
    }
    const free = adminAccess ? devices : devices.filter(isFree);
    if (free.length < count) {
      const claims = [...new Set(devices.map(holderOf))].filter((claim) => claim !== undefined);
      const holds = ({ pod: other, expected }: AssignedPod): boolean =>
        !expected && other.deviceClaims.some((each) => claims.includes(claimKey(other, each)));
      const blocking = others.filter((other) => holds(other) || devices.some((device) => mayTake(other, device)));
      const by = [describeBlockingPods(blocking), claims.length > 0 && `the claim ${claims.slice(0, 3).join(", ")}`];
      const text = `${deviceClass} there is held by ${by.filter(Boolean).join(" through ")}`;
      const remedy = pod && remedyForBlockingPods(pod, blocking, "Stop a holder, or add a device.");
      return [{ cause: "held", text, remedy }];
    }
    const usable = free.filter(({ hasConditions }) => !hasConditions);
    if (usable.length < count) return [{ cause: "unjudged", text: "the device has taints, counters or conditions" }];
    if (!adminAccess) slots.push(...Array<PublishedDevice[]>(count).fill(usable));
  }
  if (canAssign(slots)) return NONE;
  return [{ cause: "too-few", text: "has too few free devices for all of the pod's requests" }];
}

/** Those of some other pods that could be given a device which the pod counts on. */
export function claimsCompeting(
  cluster: Cluster,
  pod: PodFacts,
  node: NodeFacts,
  others: readonly PodFacts[],
): PodFacts[] {
  const wanted = devicesWantedBy(cluster, pod, node);
  return others.filter((other) => devicesWantedBy(cluster, other, node).some((device) => wanted.includes(device)));
}

/** The devices of a node of which the pod might take a share. */
function devicesWantedBy(cluster: Cluster, pod: PodFacts, node: NodeFacts): PublishedDevice[] {
  return requestsOn(cluster, pod, node)
    .filter(({ adminAccess }) => !adminAccess)
    .flatMap((request) => matchesOf(cluster, request).get(node.name)?.devices ?? []);
}

/** Which claim will hold a device once a pod has gone, and with it the claims that were made for it. */
function holdersAfter(
  cluster: Cluster,
  leaving: PodFacts | undefined,
): (device: PublishedDevice) => string | undefined {
  const released = leaving?.nodeName
    ? leaving.deviceClaims
        .filter(({ template, resources }) => template ?? resources)
        .map((each) => claimKey(leaving, each))
    : [];
  return ({ id }) => {
    const claim = holdersIn(cluster).get(id);
    return claim && released.includes(claim) ? undefined : claim;
  };
}

function claimKey({ namespace }: PodFacts, { claim }: PodFacts["deviceClaims"][number]): string {
  return `${namespace}/${claim}`;
}

/** Bipartite matching: whether each slot can get a device of its own from its choices. */
function canAssign(slots: readonly (readonly PublishedDevice[])[]): boolean {
  const taken = new Map<PublishedDevice, readonly PublishedDevice[]>();
  const assign = (choices: readonly PublishedDevice[], tried: Set<PublishedDevice>): boolean =>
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
