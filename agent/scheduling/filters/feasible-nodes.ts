import { nodesFitting } from "../cluster/assigned-pods.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { perQuery } from "../cluster/memo.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import type { Needs, PodFacts } from "../cluster/pod-facts.ts";
import { matchesOf } from "../cluster/pools.ts";
import { type Amounts, isExtended } from "../cluster/resources.ts";
import { claimFilter, unallocatedRequestsOf } from "./claims.ts";
import { hostPathFilter } from "./host-paths.ts";
import { cordonOf, obstaclesOn } from "./node.ts";
import { arePortsFree, fitsResources, portFilter, resourceFitFilter } from "./node-resources.ts";
import type { Filter, Obstacle } from "./obstacle.ts";
import { affinityFilter, antiAffinityFilter } from "./pod-affinity.ts";
import { spreadFilter } from "./topology-spread.ts";
import { attachFilter, volumeFilter } from "./volumes.ts";

/** Where a pending pod, or a scheduled pod's replacement, could run. Each list holds at most `limit` nodes. */
export interface FeasibleNodes {
  /** The nodes that have the labels and devices that it asks for. */
  readonly candidates: readonly NodeFacts[];
  readonly feasible: readonly NodeFacts[];
  /** Where the scheduler might put it, though it would not work there. */
  readonly unsafeNodes: readonly NodeFacts[];
  readonly obstaclesOn: (node: NodeFacts) => Obstacle[];
}

interface Wanted extends Pick<Needs, "placement"> {
  readonly resources: readonly string[];
}

const nodesOffering = perQuery((cluster, { placement, resources }: Wanted) =>
  nodesFitting(cluster, placement).filter(({ allocatable }) => resources.every((name) => allocatable[name])),
);

/** The checks that many workloads share and that rule out most nodes, so that they are cached. */
const nodesAdmitting = perQuery((cluster, asked: Wanted & Pick<Needs, "tolerations" | "ports">) => {
  const nodes = nodesOffering(cluster, { placement: asked.placement, resources: asked.resources }).filter(
    (node) => obstaclesOn(node, asked.tolerations).every(passesScheduler) && arePortsFree(cluster, node, asked.ports),
  );
  const firstWithRoom = new Map<Amounts, number>();
  return {
    allReady: nodes.every(({ ready }) => ready),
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

export function findFeasibleNodes(cluster: Cluster, pod: PodFacts, limit = Number.POSITIVE_INFINITY): FeasibleNodes {
  const { placement, tolerations, requests, ports } = pod.needs;
  const wanted = { placement, resources: Object.keys(requests).filter(isExtended) };
  const made = (...makers: ((cluster: Cluster, pod: PodFacts) => Filter | undefined)[]): Filter[] =>
    makers.flatMap((make) => make(cluster, pod) ?? []);
  const schedulerFilters = made(volumeFilter, affinityFilter, antiAffinityFilter, spreadFilter);
  const kubeletFilters = made(claimFilter, hostPathFilter, attachFilter);

  // A cordon that a pod tolerates does not stop the scheduler, but no running pod is sent to such a node.
  const isClosed = ({ cordoned }: NodeFacts): boolean => cordoned && pod.nodeName !== undefined;

  const { withRoom, allReady } = nodesAdmitting(cluster, { ...wanted, tolerations, ports });
  const mayBeUnsafe = kubeletFilters.length > 0 || !allReady;
  const [feasible, unsafeNodes]: [NodeFacts[], NodeFacts[]] = [[], []];
  for (const node of withRoom(requests)) {
    if (unsafeNodes.length >= limit || (feasible.length >= limit && !mayBeUnsafe)) break;
    if (node.name === pod.nodeName) continue;
    const obstacles = kubeletFilters.flatMap((filter) => filter(node));
    const isUsable = obstacles.length === 0 && node.ready;
    if (isUsable ? feasible.length >= limit : !obstacles.every(passesScheduler)) continue;
    if (isUsable && isClosed(node)) continue;
    if (schedulerFilters.every((filter) => filter(node).length === 0)) (isUsable ? feasible : unsafeNodes).push(node);
  }

  const filters = [...made(resourceFitFilter, portFilter), ...kubeletFilters, ...schedulerFilters];
  const matches = unallocatedRequestsOf(cluster, pod).map((demand) => matchesOf(cluster, demand));
  const candidates: NodeFacts[] = [];
  for (const node of nodesOffering(cluster, wanted)) {
    if (candidates.length >= limit) break;
    if (node.name !== pod.nodeName && matches.every((byNode) => byNode.has(node.name))) candidates.push(node);
  }
  return {
    candidates,
    feasible,
    unsafeNodes,
    obstaclesOn: (node) => {
      const obstacles = [...obstaclesOn(node, tolerations), ...filters.flatMap((filter) => filter(node))];
      return obstacles.length === 0 && isClosed(node) ? [cordonOf(node)] : obstacles;
    },
  };
}

function passesScheduler({ passesScheduler }: Obstacle): boolean {
  return passesScheduler === true;
}
