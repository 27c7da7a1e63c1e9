// Which nodes have the hardware that a pod asks for, by what the scheduler sees and by what their plugins say.
import type { NodeAllocations } from "../../inventory/allocations.ts";
import { withoutShare } from "../../labels/claims.ts";
import { meets } from "../../labels/selector.ts";
import type { RequestFacts } from "../cluster/claim-facts.ts";
import { type Cluster, perQuery } from "../cluster/cluster.ts";
import { nodesFitting } from "../cluster/indexes.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import { fits, type Placement } from "../cluster/placement.ts";
import type { PodFacts } from "../cluster/pod-facts.ts";
import { matchesOf, offersResource, requestsForResources } from "../cluster/pools.ts";
import { type Amounts, isExtended } from "../cluster/resources.ts";
import { unallocatedRequestsOf } from "./claims.ts";
import { NONE, type Obstacle } from "./obstacle.ts";

/** What a pod asks for. It names no pod or claim, so that workloads share their cached searches. */
export interface Hardware {
  readonly placement: Placement;
  readonly resources: Amounts;
  readonly requests: readonly RequestFacts[];
}

export function hardwareOf(cluster: Cluster, pod: PodFacts): Hardware {
  return {
    placement: pod.needs.placement,
    resources: Object.fromEntries(Object.entries(pod.needs.requests).filter(([name]) => isExtended(name))),
    requests: unallocatedRequestsOf(cluster, pod).map((request) => ({ ...request, request: "" })),
  };
}

export function hasHardware(cluster: Cluster, node: NodeFacts, { placement, resources, requests }: Hardware): boolean {
  const matches = requests.map((request) => matchesOf(cluster, request).get(node.name));
  return (
    fits(placement, node) &&
    Object.keys(resources).every((name) => offersResource(cluster, node, name)) &&
    // A selector that fails on one node fails the scheduler's whole search, so that node counts too.
    (matches.every(Boolean) || matches.some((each) => each?.problem))
  );
}

export const nodesOffering = perQuery((cluster, hardware: Hardware) => {
  const names = new Set(hardware.requests.flatMap((request) => [...matchesOf(cluster, request).keys()]));
  const nodes =
    hardware.requests.length > 0
      ? [...names].map((name) => cluster.nodes.get(name)).filter((node) => node !== undefined)
      : nodesFitting(cluster, hardware.placement);
  return nodes.filter((node) => hasHardware(cluster, node, hardware));
});

/**
 * The plugin is the first to know that a device has gone. The kubelet's count, the slices and the agent's label follow
 * seconds later, and until then the scheduler would send a pod to that device.
 */
export function lagBehindPlugin(cluster: Cluster, node: NodeFacts, hardware: Hardware): readonly Obstacle[] {
  const report = node.allocations;
  if (report?.prefix !== cluster.prefix) return NONE;
  const lagging =
    laggingResource(node, report, hardware) ??
    laggingClass(cluster, node, report, hardware) ??
    laggingLabel(node, report, hardware);
  if (!lagging) return NONE;
  const text = `its plugin reports fewer working ${lagging} than the scheduler sees there`;
  const remedy = "That usually passes within a minute. If it does not, check that hwlabel-plugin runs there.";
  return [{ cause: "unconfirmed", text, remedy, passesScheduler: true }];
}

/** How many shares of a name's devices work, by the plugin's report. */
export function usableShares({ devices }: NodeAllocations, name: string): number {
  return devices
    .filter((device) => device.name === name && !device.problem)
    .reduce((sum, { shares }) => sum + shares, 0);
}

function laggingResource(node: NodeFacts, report: NodeAllocations, { resources }: Hardware): string | undefined {
  const ours = Object.keys(resources).filter((key) => key.startsWith(`${report.prefix}/`));
  return ours.find((key) => {
    const usable = report.api === "dra" ? 0 : usableShares(report, key.slice(report.prefix.length + 1));
    return (node.allocatable[key] ?? 0) > usable;
  });
}

function laggingClass(
  cluster: Cluster,
  node: NodeFacts,
  report: NodeAllocations,
  hardware: Hardware,
): string | undefined {
  const isUsable = (share: string): boolean =>
    report.api === "dra" && report.devices.some(({ id, problem }) => !problem && id === withoutShare(share));
  const requests = [...hardware.requests, ...requestsForResources(cluster, node, hardware.resources)];
  return requests.find((request) => {
    const published = matchesOf(cluster, request).get(node.name)?.devices ?? [];
    return published.some(({ driver, name }) => driver === report.prefix && !isUsable(name));
  })?.deviceClass;
}

function laggingLabel(node: NodeFacts, report: NodeAllocations, { placement }: Hardware): string | undefined {
  for (const { name, problem } of report.devices) {
    if (problem?.cause !== "absent") continue;
    const key = `${report.prefix}/${name}`;
    const count = report.devices.filter((device) => device.name === name && device.problem?.cause !== "absent").length;
    const labels = count > 0 ? { [key]: "true", [`${key}.count`]: String(count) } : {};
    const requirements = placement.flatMap((term) => term.matchExpressions);
    const aboutName = requirements.filter((each) => each.key === key || each.key === `${key}.count`);
    if (aboutName.some((each) => meets(node.labels, each) && !meets(labels, each))) return key;
  }
  return undefined;
}
