// Pods that wait for a node are ahead of a replacement in the scheduler's queue, and an eviction may free just what
// they wait for. So a node is no target if the replacement would not fit beside all the waiting pods that could go there.
import { type Cluster, perCluster, perQuery } from "../cluster/cluster.ts";
import { belongsTo, nodesFitting } from "../cluster/indexes.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import { fits } from "../cluster/placement.ts";
import type { PodFacts, PodGroup } from "../cluster/pod-facts.ts";
import { claimsCompeting } from "./claims.ts";
import { fitsResources, havePortInCommon } from "./node.ts";
import { describeBlockingPods, type Filter, NONE } from "./obstacle.ts";

/** Whether the scheduler might put a waiting pod on a node, once the pod that is judged has gone. */
export type MayLand = (waiting: PodFacts, node: NodeFacts) => boolean;

const waitingIn = perCluster(({ pods }) =>
  [...(pods?.values() ?? [])].filter(({ nodeName, terminating }) => !nodeName && !terminating),
);

/** Most waiting pods fail these two cheap checks, and need no closer look. */
function waitingWithRoomOn(cluster: Cluster, node: NodeFacts, leaving?: PodFacts): PodFacts[] {
  return waitingIn(cluster).filter(
    ({ needs }) => fitsResources(cluster, node, needs.requests, leaving) && fits(needs.placement, node),
  );
}

const waitingWithRoomNow = perQuery((cluster, name: string) =>
  waitingWithRoomOn(cluster, cluster.nodes.get(name) as NodeFacts),
);

export function rivalFilter(cluster: Cluster, pod: PodFacts, mayLand: MayLand): Filter {
  if (waitingIn(cluster).length === 0) return () => NONE;
  // It makes no difference to an owner which of its pods gets the device.
  const isStranger = ({ origin }: PodFacts): boolean => origin.owner !== pod.origin.owner;
  const strangers = waitingIn(cluster).filter(isStranger);
  return (node) => {
    const withRoom =
      node.name === pod.nodeName ? waitingWithRoomOn(cluster, node, pod) : waitingWithRoomNow(cluster, node.name);
    const landing = withRoom.filter((other) => isStranger(other) && mayLand(other, node));
    const rivals = new Set([
      ...resourcesCompeting(cluster, pod, node, landing),
      ...claimsCompeting(cluster, pod, node, landing),
      ...landing.filter((other) => havePortInCommon(pod, other)),
      ...neighboursCompeting(cluster, pod, node, strangers, mayLand),
    ]);
    if (rivals.size === 0) return NONE;
    const names = describeBlockingPods([...rivals].map((rival) => ({ pod: rival, node, expected: true })));
    const remedy = "Add a device or room for both, or delete the waiting pod.";
    return [{ cause: "rival", text: `${names}, already waiting, could take its place there`, remedy }];
  };
}

/** Those that ask for a resource of which the node has too little for all of them and the pod. */
function resourcesCompeting(cluster: Cluster, pod: PodFacts, node: NodeFacts, others: readonly PodFacts[]): PodFacts[] {
  return Object.entries(pod.needs.requests).flatMap(([name, amount]) => {
    const total = others.reduce((sum, { needs }) => sum + (needs.requests[name] ?? 0), amount);
    return fitsResources(cluster, node, { [name]: total }, pod)
      ? []
      : others.filter(({ needs }) => needs.requests[name]);
  });
}

/** Those that could close the node's whole domain to the pod by anti-affinity or spread, from any node in it. */
function neighboursCompeting(
  cluster: Cluster,
  pod: PodFacts,
  node: NodeFacts,
  others: readonly PodFacts[],
  mayLand: MayLand,
): PodFacts[] {
  const mayLandInDomain = (other: PodFacts, { topologyKey }: PodGroup): boolean =>
    nodesFitting(cluster, other.needs.placement).some(
      (each) => each.labels[topologyKey] === node.labels[topologyKey] && mayLand(other, each),
    );
  const ownTerms = [...pod.needs.antiAffinity, ...pod.needs.spread];
  return others.filter(
    (other) =>
      ownTerms.some((term) => belongsTo(cluster, term, other) && mayLandInDomain(other, term)) ||
      other.needs.antiAffinity.some((term) => belongsTo(cluster, term, pod) && mayLandInDomain(other, term)),
  );
}
