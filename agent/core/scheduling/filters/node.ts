import type { Toleration } from "../../kube/types.ts";
import { type Cluster, perCluster } from "../cluster/cluster.ts";
import { type AssignedPod, assignedPodsIn, assignedPodsOn } from "../cluster/indexes.ts";
import { CORDON, isTolerated, type NodeFacts, untolerated } from "../cluster/node-facts.ts";
import type { HostPort, PodFacts } from "../cluster/pod-facts.ts";
import { classServing } from "../cluster/pools.ts";
import { type Amounts, formatAmount, isExtended } from "../cluster/resources.ts";
import { describeBlockingPods, type Filter, NONE, type Obstacle, remedyForBlockingPods } from "./obstacle.ts";

const DOWN = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/** What in a node's own state keeps a new pod off it. */
export function obstaclesOn(node: NodeFacts, tolerations: readonly Toleration[] = []): Obstacle[] {
  const obstacles: Obstacle[] = [];
  if (!node.ready) {
    const passesScheduler = DOWN.some((key) => isTolerated({ key, effect: "NoSchedule" }, tolerations));
    const remedy = `See: kubectl describe node ${node.name}`;
    obstacles.push({ cause: "not-ready", text: "is not ready", remedy, passesScheduler });
  }
  if (node.cordoned && !isTolerated(CORDON, tolerations)) obstacles.push(cordonOf(node));
  // The control plane mirrors those states as taints, which would only say the same again.
  const taints = untolerated(node, tolerations)
    .filter(({ key }) => !(node.cordoned && key === CORDON.key) && (node.ready || !DOWN.includes(key)))
    .map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`);
  if (taints.length > 0) {
    const remedy = "Give the pod a toleration, or remove the taint.";
    obstacles.push({ cause: "tainted", text: `is tainted with ${taints.join(" and ")}`, remedy });
  }
  return obstacles;
}

export function cordonOf({ name }: NodeFacts): Obstacle {
  return { cause: "cordoned", text: "is cordoned", remedy: `Run: kubectl uncordon ${name}` };
}

const freeIn = perCluster((cluster) => {
  const free = new Map<string, Record<string, number>>();
  for (const { name, allocatable } of cluster.nodes.values()) free.set(name, { ...allocatable });
  for (const { pod, node } of assignedPodsIn(cluster)) {
    const left = free.get(node.name) ?? {};
    const { requests } = pod.needs;
    for (const name in requests) left[name] = (left[name] ?? 0) - (requests[name] ?? 0);
  }
  return free;
});

/** Below zero where the node has lost some of what its pods hold. */
export function freeOn(cluster: Cluster, node: NodeFacts, resource: string): number {
  return freeIn(cluster).get(node.name)?.[resource] ?? 0;
}

/** The requests of `leaving`, which is about to go, count as free. */
export function fitsResources(cluster: Cluster, node: NodeFacts, requests: Amounts, leaving?: PodFacts): boolean {
  const free = freeIn(cluster).get(node.name) ?? {};
  for (const name in requests) {
    const isEnough = (requests[name] ?? 0) <= (free[name] ?? 0) + freedOn(node, name, leaving);
    if (!isEnough && !classServing(cluster, node, name)) return false;
  }
  return true;
}

function freedOn(node: NodeFacts, resource: string, leaving: PodFacts | undefined): number {
  return leaving?.nodeName === node.name ? (leaving.needs.requests[resource] ?? 0) : 0;
}

/** The scheduler's NodeResourcesFit. No pod is counted on to be preempted. */
export function resourceFitFilter(cluster: Cluster, pod: PodFacts, leaving: PodFacts): Filter {
  const { requests } = pod.needs;
  return (node) => {
    if (fitsResources(cluster, node, requests, leaving)) return NONE;
    return Object.entries(requests)
      .filter(([name, amount]) => !fitsResources(cluster, node, { [name]: amount }, leaving))
      .map(([name, amount]) => shortOf(cluster, pod, node, name, amount));
  };
}

function shortOf(cluster: Cluster, pod: PodFacts, node: NodeFacts, name: string, wanted: number): Obstacle {
  if (name === "pods") return { cause: "no-room", text: "has as many pods as it may", remedy: "Move a pod off it." };
  const total = node.allocatable[name] ?? 0;
  if (!isExtended(name)) {
    const free = Math.max(0, freeOn(cluster, node, name) + freedOn(node, name, pod));
    const text = `has ${formatAmount(name, free)} of ${name} free, and the pod requests ${formatAmount(name, wanted)}`;
    return {
      cause: "no-room",
      text,
      remedy: total < wanted ? "Lower the request." : "Make room, or lower the request.",
    };
  }
  if (total < wanted) return { cause: "too-few", text: `offers ${total} of ${name}, and the pod requests ${wanted}` };
  const holders = assignedPodsOn(cluster, node).filter(
    (assigned) => assigned.pod.needs.requests[name] && assigned.pod.uid !== pod.uid,
  );
  const remedy = remedyForBlockingPods(pod, holders, "Stop a holder, or add a device.");
  return { cause: "held", text: `${name} there is held by ${describeBlockingPods(holders)}`, remedy };
}

/** The scheduler's NodePorts. */
export function portFilter(cluster: Cluster, pod: PodFacts, leaving: PodFacts): Filter | undefined {
  if (pod.needs.ports.length === 0) return undefined;
  return (node) =>
    pod.needs.ports.flatMap((wanted): Obstacle[] => {
      const users = usersOf(cluster, node, wanted).filter((user) => user.pod.uid !== leaving.uid);
      if (users.length === 0) return [];
      const text = `its host port ${wanted.port}/${wanted.protocol} is taken by ${describeBlockingPods(users)}`;
      return [
        { cause: "port-taken", text, remedy: remedyForBlockingPods(pod, users, "Give one of them another port.") },
      ];
    });
}

export function arePortsFree(cluster: Cluster, node: NodeFacts, ports: readonly HostPort[]): boolean {
  return ports.every((port) => usersOf(cluster, node, port).length === 0);
}

export function havePortInCommon(pod: PodFacts, other: PodFacts): boolean {
  return pod.needs.ports.some((wanted) => other.needs.ports.some((used) => clash(used, wanted)));
}

function usersOf(cluster: Cluster, node: NodeFacts, wanted: HostPort): AssignedPod[] {
  return assignedPodsOn(cluster, node).filter(({ pod }) => pod.needs.ports.some((used) => clash(used, wanted)));
}

function clash(a: HostPort, b: HostPort): boolean {
  return a.port === b.port && a.protocol === b.protocol && (!a.address || !b.address || a.address === b.address);
}
