import type { RequestFacts } from "../cluster/claim-facts.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { perQuery } from "../cluster/cluster.ts";
import { nodesFitting } from "../cluster/indexes.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import { fits } from "../cluster/placement.ts";
import type { Needs, PodFacts } from "../cluster/pod-facts.ts";
import { matchesOf, offersResource, requestsForResources } from "../cluster/pools.ts";
import { type Amounts, isExtended } from "../cluster/resources.ts";
import { allocate, claimFilter, nodesAllowedByClaims, unallocatedRequestsOf } from "./claims.ts";
import { affinityFilter, antiAffinityFilter, spreadFilter } from "./neighbours.ts";
import { arePortsFree, cordonOf, fitsResources, obstaclesOn, portFilter, resourceFitFilter } from "./node.ts";
import type { Filter, Obstacle } from "./obstacle.ts";
import { attachFilter, hostPathFilter, volumeFilter } from "./volumes.ts";

/** Where a pending pod, or a scheduled pod's replacement, could run. */
export interface FeasibleNodes {
  /** The nodes that have the labels and devices that it asks for. */
  readonly candidates: readonly NodeFacts[];
  readonly feasible: readonly NodeFacts[];
  /** Where the scheduler might put it, though it would not work there. */
  readonly unsafeNodes: readonly NodeFacts[];
  readonly obstaclesOn: (node: NodeFacts) => Obstacle[];
}

export interface SearchOptions {
  /** The most nodes in each list. */
  readonly limit?: number;
  /** Also try the pod's own node, as it will be once the pod has gone. */
  readonly includeOwnNode?: boolean;
}

/** The hardware that a pod asks for. It names no pod or claim, so that workloads share their cached searches. */
interface HardwareQuery extends Pick<Needs, "placement"> {
  readonly resources: Amounts;
  readonly requests: readonly RequestFacts[];
}

export function findFeasibleNodes(cluster: Cluster, pod: PodFacts, options: SearchOptions = {}): FeasibleNodes {
  const { limit = Number.POSITIVE_INFINITY, includeOwnNode } = options;
  const { placement, tolerations, requests, ports } = pod.needs;
  const hardware: HardwareQuery = {
    placement,
    resources: Object.fromEntries(Object.entries(requests).filter(([name]) => isExtended(name))),
    requests: unallocatedRequestsOf(cluster, pod).map((request) => ({ ...request, request: "" })),
  };
  const prepare = (...makers: ((cluster: Cluster, pod: PodFacts) => Filter | undefined)[]): Filter[] =>
    makers.flatMap((make) => make(cluster, pod) ?? []);
  const kubeletFilters = prepare(hostPathFilter, attachFilter);
  const filters: Filter[] = [
    (node) => obstaclesOn(node, tolerations),
    ...prepare(resourceFitFilter, portFilter, claimFilter),
    ...kubeletFilters,
    ...prepare(volumeFilter, affinityFilter, antiAffinityFilter, spreadFilter),
  ];
  // A cordon that a pod tolerates does not stop the scheduler, but no running pod is sent to such a node.
  const isClosed = ({ cordoned }: NodeFacts): boolean => cordoned && pod.nodeName !== undefined;
  const isClear = (node: NodeFacts): boolean => filters.every((filter) => filter(node).length === 0);
  const isSchedulable = (node: NodeFacts): boolean => filters.every((filter) => filter(node).every(passesScheduler));

  const home = includeOwnNode ? cluster.nodes.get(pod.nodeName ?? "") : undefined;
  const search = (nodes: Iterable<NodeFacts>, test: (node: NodeFacts) => boolean): NodeFacts[] => {
    const found = home && hasHardware(cluster, home, hardware) && test(home) ? [home] : [];
    for (const node of nodes) {
      if (found.length >= limit) break;
      if (node.name !== pod.nodeName && test(node)) found.push(node);
    }
    return found;
  };

  // The filters decide. The rest only narrows down the nodes to run them on, so that a search seldom reads many.
  const allowed = nodesAllowedByClaims(cluster, pod)?.filter((node) => hasHardware(cluster, node, hardware));
  const admitted = allowed ? undefined : nodesAdmitting(cluster, { hardware, tolerations, ports });
  const withRoom = (): Iterable<NodeFacts> => admitted?.withRoom(requests) ?? allowed ?? [];
  const suspects = admitted?.suspects;
  const isSuspect = (node: NodeFacts): boolean =>
    !suspects || node === home || suspects.has(node) || kubeletFilters.some((filter) => filter(node).length > 0);
  return {
    candidates: search(nodesOffering(cluster, hardware), () => true),
    feasible: search(withRoom(), (node) => !isClosed(node) && isClear(node)),
    unsafeNodes: search(
      suspects && kubeletFilters.length === 0 ? suspects : withRoom(),
      (node) => isSuspect(node) && isSchedulable(node) && !isClear(node),
    ),
    obstaclesOn: (node) => {
      const obstacles = filters.flatMap((filter) => filter(node));
      return obstacles.length === 0 && isClosed(node) ? [cordonOf(node)] : obstacles;
    },
  };
}

function hasHardware(cluster: Cluster, node: NodeFacts, { placement, resources, requests }: HardwareQuery): boolean {
  const matches = requests.map((request) => matchesOf(cluster, request).get(node.name));
  return (
    fits(placement, node) &&
    Object.keys(resources).every((name) => offersResource(cluster, node, name)) &&
    // A selector that fails on one node fails the scheduler's whole search, so that node counts too.
    (matches.every(Boolean) || matches.some((each) => each?.problem))
  );
}

const nodesOffering = perQuery((cluster, hardware: HardwareQuery) => {
  const names = new Set(hardware.requests.flatMap((request) => [...matchesOf(cluster, request).keys()]));
  const nodes =
    hardware.requests.length > 0
      ? [...names].flatMap((name) => cluster.nodes.get(name) ?? [])
      : nodesFitting(cluster, hardware.placement);
  return nodes.filter((node) => hasHardware(cluster, node, hardware));
});

/** The checks that many workloads share and that rule out most nodes, so that they are cached. */
const nodesAdmitting = perQuery(
  (cluster, query: { hardware: HardwareQuery } & Pick<Needs, "tolerations" | "ports">) => {
    const { hardware, tolerations, ports } = query;
    const suspects = new Set<NodeFacts>();
    const nodes = nodesOffering(cluster, hardware).filter((node) => {
      const requests = [...hardware.requests, ...requestsForResources(cluster, node, hardware.resources)];
      const obstacles = [...obstaclesOn(node, tolerations), ...allocate(cluster, node, requests)];
      const isAdmitted = obstacles.every(passesScheduler) && arePortsFree(cluster, node, ports);
      if (isAdmitted && obstacles.length > 0) suspects.add(node);
      return isAdmitted;
    });
    const firstWithRoom = new Map<Amounts, number>();
    return {
      /** The admitted nodes that have an obstacle which the scheduler does not see. */
      suspects,
      /** Lazy, since a search seldom needs more than a few. Replicas skip the leading full nodes together. */
      *withRoom(requests: Amounts): Generator<NodeFacts> {
        const first = firstWithRoom.get(requests) ?? nodes.findIndex((node) => fitsResources(cluster, node, requests));
        firstWithRoom.set(requests, first);
        for (let index = first; nodes[index]; index++) {
          const node = nodes[index] as NodeFacts;
          if (fitsResources(cluster, node, requests)) yield node;
        }
      },
    };
  },
);

function passesScheduler(obstacle: Obstacle): boolean {
  return obstacle.passesScheduler === true;
}
