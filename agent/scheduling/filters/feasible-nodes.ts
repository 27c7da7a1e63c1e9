import { nodesFitting } from "../cluster/assigned-pods.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { perQuestion } from "../cluster/memo.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import type { Needs, PodFacts } from "../cluster/pod-facts.ts";
import { matchesOf } from "../cluster/pools.ts";
import { type Amounts, isExtended } from "../cluster/resources.ts";
import { claimFilter, openDemandsOf } from "./claims.ts";
import { hostPathFilter } from "./host-paths.ts";
import { cordonOf, obstaclesOn } from "./node.ts";
import { arePortsFree, fitsResources, portFilter, resourceFitFilter } from "./node-resources.ts";
import type { Filter, Obstacle } from "./obstacle.ts";
import { affinityFilter, antiAffinityFilter } from "./pod-affinity.ts";
import { spreadFilter } from "./topology-spread.ts";
import { attachFilter, volumeFilter } from "./volumes.ts";

/** Where a pod could run, or its successor if it is placed already. Each list ends at the number asked for. */
export interface FeasibleNodes {
  /** The nodes that have the labels and devices that it asks for. */
  readonly holders: readonly NodeFacts[];
  readonly open: readonly NodeFacts[];
  /** Where the scheduler might put it, though it would not work there. */
  readonly unsafeNodes: readonly NodeFacts[];
  readonly obstaclesOn: (node: NodeFacts) => Obstacle[];
}

interface Wanted extends Pick<Needs, "placement"> {
  readonly resources: readonly string[];
}

const offering = perQuestion((cluster, { placement, resources }: Wanted) =>
  nodesFitting(cluster, placement).filter(({ allocatable }) => resources.every((name) => allocatable[name])),
);

/** What is the same for many workloads, and rules out most nodes. */
const admitting = perQuestion((cluster, asked: Wanted & Pick<Needs, "tolerations" | "ports">) => {
  const nodes = offering(cluster, { placement: asked.placement, resources: asked.resources }).filter(
    (node) => obstaclesOn(node, asked.tolerations).every(isUnseen) && arePortsFree(cluster, node, asked.ports),
  );
  const firstWithRoom = new Map<Amounts, number>();
  return {
    allReady: nodes.every(({ ready }) => ready),
    /** A search seldom needs more than a few, and replicas pass over the same full nodes only once. */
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

export function findFeasibleNodes(cluster: Cluster, pod: PodFacts, most = Number.POSITIVE_INFINITY): FeasibleNodes {
  const { placement, tolerations, requests, ports } = pod.needs;
  const wanted = { placement, resources: Object.keys(requests).filter(isExtended) };
  const made = (...makers: ((cluster: Cluster, pod: PodFacts) => Filter | undefined)[]): Filter[] =>
    makers.flatMap((make) => make(cluster, pod) ?? []);
  const seen = made(volumeFilter, affinityFilter, antiAffinityFilter, spreadFilter);
  const maybeUnseen = made(claimFilter, hostPathFilter, attachFilter);

  // A cordon that a pod tolerates does not stop the scheduler, but no running pod is sent to such a node.
  const isClosed = ({ cordoned }: NodeFacts): boolean => cordoned && pod.nodeName !== undefined;

  const { withRoom, allReady } = admitting(cluster, { ...wanted, tolerations, ports });
  const mayTrap = maybeUnseen.length > 0 || !allReady;
  const [open, unsafeNodes]: [NodeFacts[], NodeFacts[]] = [[], []];
  for (const node of withRoom(requests)) {
    if (unsafeNodes.length >= most || (open.length >= most && !mayTrap)) break;
    if (node.name === pod.nodeName) continue;
    const obstacles = maybeUnseen.flatMap((filter) => filter(node));
    const isSound = obstacles.length === 0 && node.ready;
    if (isSound ? open.length >= most : !obstacles.every(isUnseen)) continue;
    if (isSound && isClosed(node)) continue;
    if (seen.every((filter) => filter(node).length === 0)) (isSound ? open : unsafeNodes).push(node);
  }

  const filters = [...made(resourceFitFilter, portFilter), ...maybeUnseen, ...seen];
  const matches = openDemandsOf(cluster, pod).map((demand) => matchesOf(cluster, demand));
  const holders: NodeFacts[] = [];
  for (const node of offering(cluster, wanted)) {
    if (holders.length >= most) break;
    if (node.name !== pod.nodeName && matches.every((byNode) => byNode.has(node.name))) holders.push(node);
  }
  return {
    holders,
    open,
    unsafeNodes,
    obstaclesOn: (node) => {
      const obstacles = [...obstaclesOn(node, tolerations), ...filters.flatMap((filter) => filter(node))];
      return obstacles.length === 0 && isClosed(node) ? [cordonOf(node)] : obstacles;
    },
  };
}

function isUnseen({ unseen }: Obstacle): boolean {
  return unseen === true;
}
