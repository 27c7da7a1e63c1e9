import { type Cluster, perQuery } from "../cluster/cluster.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import { fits } from "../cluster/placement.ts";
import type { Needs, PodFacts } from "../cluster/pod-facts.ts";
import { requestsForResources } from "../cluster/pools.ts";
import type { Amounts } from "../cluster/resources.ts";
import { allocate, claimFilter, nodesAllowedByClaims } from "./claims.ts";
import { type Hardware, hardwareOf, hasHardware, lagBehindPlugin, nodesOffering } from "./hardware.ts";
import { affinityFilter, antiAffinityFilter, spreadFilter } from "./neighbours.ts";
import { arePortsFree, cordonOf, fitsResources, obstaclesOn, portFilter, resourceFitFilter } from "./node.ts";
import type { Filter, Obstacle } from "./obstacle.ts";
import { type MayLand, rivalFilter } from "./rivals.ts";
import { attachFilter, hostPathFilter, volumeFilter } from "./volumes.ts";

/** Where a pending pod, or a scheduled pod's replacement, could run. */
export interface FeasibleNodes {
  /** The nodes that have the labels and devices that it asks for. */
  readonly candidates: readonly NodeFacts[];
  readonly feasible: readonly NodeFacts[];
  /** Where the scheduler might put it, though it would not work there. */
  readonly unsafeNodes: readonly NodeFacts[];
  readonly obstaclesOn: (node: NodeFacts) => readonly Obstacle[];
}

export interface SearchOptions {
  /** The most nodes in each list. */
  readonly limit?: number;
  /** Also try the pod's own node, as it will be once the pod has gone. */
  readonly includeOwnNode?: boolean;
}

export function findFeasibleNodes(cluster: Cluster, pod: PodFacts, options: SearchOptions = {}): FeasibleNodes {
  const { limit = Number.POSITIVE_INFINITY, includeOwnNode } = options;
  const { tolerations, requests, ports } = pod.needs;
  const hardware = hardwareOf(cluster, pod);
  const isMoving = pod.nodeName !== undefined;
  const kubeletFilters = [hostPathFilter(cluster, pod), attachFilter(cluster, pod)].filter(
    (each) => each !== undefined,
  );
  const filters = [...schedulerFilters(cluster, pod, pod), ...kubeletFilters];
  if (isMoving) filters.push((node) => lagBehindPlugin(cluster, node, hardware));
  const isClear = (node: NodeFacts): boolean => filters.every((filter) => filter(node).length === 0);
  const isSchedulable = (node: NodeFacts): boolean => filters.every((filter) => filter(node).every(passesScheduler));

  // These do not stop the scheduler, and do no harm if it chooses the node. But no pod is evicted for such a node.
  const rivalsOn = rivalFilter(cluster, pod, mayLandAfter(cluster, pod));
  const risksOn: Filter = (node) => {
    if (!isMoving) return [];
    return node.cordoned ? [cordonOf(node)] : rivalsOn(node);
  };

  const home = cluster.nodes.get(pod.nodeName ?? "");
  const search = (
    nodes: Iterable<NodeFacts>,
    test: (node: NodeFacts) => boolean,
    triesHome = includeOwnNode,
  ): NodeFacts[] => {
    const found = triesHome && home && hasHardware(cluster, home, hardware) && test(home) ? [home] : [];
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
    feasible: search(withRoom(), (node) => isClear(node) && risksOn(node).length === 0),
    unsafeNodes: search(
      suspects && kubeletFilters.length === 0 ? suspects : withRoom(),
      (node) => isSuspect(node) && isSchedulable(node) && !isClear(node),
      // The scheduler may always send the new pod back.
      true,
    ),
    obstaclesOn: (node) => (isClear(node) ? risksOn(node) : filters.flatMap((filter) => filter(node))),
  };
}

/** The scheduler's filters for `pod`, in the cluster as it will be once `leaving` has gone. */
function schedulerFilters(cluster: Cluster, pod: PodFacts, leaving: PodFacts): Filter[] {
  const makers = [
    resourceFitFilter,
    portFilter,
    claimFilter,
    volumeFilter,
    affinityFilter,
    antiAffinityFilter,
    spreadFilter,
  ];
  const filters = makers.map((make) => make(cluster, pod, leaving)).filter((filter) => filter !== undefined);
  return [(node) => obstaclesOn(node, pod.needs.tolerations), ...filters];
}

/** What cannot be judged, such as a volume that is yet to be made, may be no obstacle to the scheduler. */
function mayLandAfter(cluster: Cluster, leaving: PodFacts): MayLand {
  const mayPass = (obstacle: Obstacle): boolean => passesScheduler(obstacle) || obstacle.cause === "unjudged";
  return (waiting, node) =>
    fits(waiting.needs.placement, node) &&
    schedulerFilters(cluster, waiting, leaving).every((filter) => filter(node).every(mayPass));
}

/** The checks that many workloads share and that rule out most nodes, so that they are cached. */
const nodesAdmitting = perQuery((cluster, query: { hardware: Hardware } & Pick<Needs, "tolerations" | "ports">) => {
  const { hardware, tolerations, ports } = query;
  const suspects = new Set<NodeFacts>();
  const nodes = nodesOffering(cluster, hardware).filter((node) => {
    const requests = [...hardware.requests, ...requestsForResources(cluster, node, hardware.resources)];
    const obstacles = [
      ...obstaclesOn(node, tolerations),
      ...allocate(cluster, node, requests),
      ...lagBehindPlugin(cluster, node, hardware),
    ];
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
});

function passesScheduler(obstacle: Obstacle): boolean {
  return obstacle.passesScheduler === true;
}
