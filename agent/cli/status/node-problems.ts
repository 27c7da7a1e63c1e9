import { ALLOCATIONS } from "../../core/inventory/allocations.ts";
import type { UnmetExpectation } from "../../core/inventory/node-report.ts";
import { type Cluster, perCluster } from "../../core/scheduling/cluster/cluster.ts";
import { assignedPodsOn } from "../../core/scheduling/cluster/indexes.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { holdersIn, publishedIn } from "../../core/scheduling/cluster/pools.ts";
import { wasOn } from "../why/finding.ts";
import { unusableOn } from "../why/plugin-reasons.ts";
import { type ComponentPod, type ComponentSet, shouldRunOn } from "./components.ts";
import type { Problem } from "./problem.ts";
import type { NodeSummary } from "./read.ts";

/** One node, and those of hwlabel's pods that are on it. */
export interface NodeState {
  readonly node: NodeFacts;
  readonly summary: NodeSummary;
  readonly pods: readonly ComponentPod[];
}

/** The agents' DaemonSet says which nodes should report. Without one, every Linux node should. */
export function shouldReport(sets: readonly ComponentSet[], node: NodeFacts): boolean {
  const agents = sets.filter(({ component }) => component === "agent");
  if (agents.length > 0) return agents.some((set) => shouldRunOn(set, node));
  return (node.labels["kubernetes.io/os"] ?? "linux") === "linux";
}

export function nodeProblems(cluster: Cluster, sets: readonly ComponentSet[], state: NodeState): Problem[] {
  const { node, summary, pods } = state;
  const missing = summary.unmet.map((unmet) => missingDevice(node, unmet));
  // Its pods and its offers are down because the node is, and need no line of their own.
  if (summary.stale) return summary.hasAgent || shouldReport(sets, node) ? [staleNode(node), ...missing] : [];
  return [
    ...(node.ready ? [...missingComponents(cluster, sets, state), ...notOffered(cluster, state)] : []),
    ...pods.flatMap(notReady),
    ...summary.badAnnotations.map((bad) => badAnnotation(node, bad)),
    ...missing,
    ...unusableDevices(node),
  ];
}

function unusableDevices(node: NodeFacts): Problem[] {
  return unusableOn(node).flatMap(({ device: { name, problem }, message, remedy }): Problem[] =>
    // A device that has only just arrived is offered within seconds.
    problem?.cause === "settling"
      ? []
      : [{ kind: "unusable", node: node.name, name, message, remedy, foldKey: `${name} ${problem?.cause}` }],
  );
}

export function notReady({ component, namespace, name, node, notReady, hasLog }: ComponentPod): Problem[] {
  if (!notReady) return [];
  const message = `The ${component} pod ${name}${node ? ` on ${node}` : ""} is not ready: ${notReady}.`;
  const remedy = `Run: kubectl -n ${namespace} ${hasLog ? "logs" : "describe pod"} ${name}`;
  return [{ kind: "not-ready", node, namespace, pod: name, message, remedy, foldKey: `${component} ${notReady}` }];
}

function staleNode({ name }: NodeFacts): Problem {
  const message = `${name} is unreachable, so what it last reported may be out of date.`;
  return { kind: "stale", node: name, message, remedy: `Check the machine, and run: kubectl describe node ${name}` };
}

function missingComponents(
  cluster: Cluster,
  sets: readonly ComponentSet[],
  { node, summary, pods }: NodeState,
): Problem[] {
  const podOf = (component: string) => pods.find((pod) => pod.component === component);
  const problems = sets
    .filter((set) => cluster.pods && set.lacksPods && !podOf(set.component) && shouldRunOn(set, node))
    .map(({ component, namespace, name }): Problem => {
      const isPlugin = component === "plugin";
      const effect = isPlugin ? "it hands out no devices" : "nothing keeps its labels up to date";
      return {
        kind: isPlugin ? "no-plugin" : "no-agent",
        node: node.name,
        message: `${node.name} has no ${component} pod, so ${effect}.`,
        remedy: `The DaemonSet's Events say why. Run: kubectl -n ${namespace} describe daemonset ${name}`,
        foldKey: "no pod",
      };
    });
  if (summary.hasAgent || !shouldReport(sets, node) || problems.some(({ kind }) => kind === "no-agent"))
    return problems;
  const agent = podOf("agent");
  const remedy = agent
    ? `Run: kubectl -n ${agent.namespace} ${agent.hasLog ? "logs" : "describe pod"} ${agent.name}`
    : "Install hwlabel or start an agent there. If one runs, read its log.";
  const message = `No agent has reported from ${node.name}, so its devices are unknown.`;
  return [{ kind: "no-agent", node: node.name, message, remedy }, ...problems];
}

function badAnnotation({ name }: NodeFacts, { key, state }: NodeSummary["badAnnotations"][number]): Problem {
  const [what, remedy] =
    state === "newer"
      ? ["from a newer hwlabel", "Upgrade this command."]
      : ["damaged", `Remove it, and hwlabel writes it again. Run: kubectl annotate node ${name} ${key}-`];
  const message = `The annotation ${key} of ${name} is ${what}.`;
  return { kind: "bad-annotation", node: name, message, remedy, foldKey: `${key} ${state}` };
}

function missingDevice(node: NodeFacts, { name, expected, present, departures: [last] }: UnmetExpectation): Problem {
  const history = last ? ` ${wasOn(node, last).message}` : "";
  return {
    kind: "missing",
    node: node.name,
    name,
    message: `${node.name} should have ${expected} ${name}, and has ${present || "none"}.${history}`,
    remedy: "Plug it in, or change `expect`. `hwlabel devices --missing` lists what was last there.",
    foldKey: name,
  };
}

const nodesWithSlices = perCluster(({ prefix, resourceslices }) => {
  const own = [...(resourceslices?.values() ?? [])].filter(({ driver }) => driver === prefix);
  return new Set(own.map(({ nodeName }) => nodeName));
});

/** What the plugin offers, but the scheduler cannot see. */
function notOffered(cluster: Cluster, { node, pods }: NodeState): Problem[] {
  const plugin = pods.find(({ component }) => component === "plugin");
  const servesDra = plugin?.servesDra || node.allocations?.api === "dra";
  if (plugin?.notReady || (servesDra && !cluster.resourceslices)) return [];
  const remedy = plugin
    ? `If this lasts more than 30 s, run: kubectl -n ${plugin.namespace} logs ${plugin.name}`
    : `Check that the plugin runs there. If you removed it, run: kubectl annotate node ${node.name} ${ALLOCATIONS}-`;
  const problem = { kind: "not-offered", node: node.name, remedy } as const;
  // A plugin with no device still publishes an empty slice.
  if (servesDra && !nodesWithSlices(cluster).has(node.name))
    return [{ ...problem, message: `${node.name} has no ResourceSlice, so no claim can get a device there.` }];

  const usable = new Set(node.allocations?.devices.flatMap(({ name, problem }) => (problem ? [] : name)));
  for (const { name, offered } of usable.size > 0 ? schedulableOn(cluster, node) : []) if (offered) usable.delete(name);
  const place = servesDra ? "its ResourceSlices list" : "its kubelet reports";
  return [...usable].map((name) => ({
    ...problem,
    name,
    message: `The plugin on ${node.name} has a usable ${name}, but ${place} none.`,
    foldKey: name,
  }));
}

// How much of each name a node offers, and how much of that is held. Both count shares.

export interface OfferCount {
  readonly name: string;
  readonly offered: number;
  readonly held: number;
}

/** The plugin's own account if it gives one, or else the scheduler's. A name may come several times. */
export function offersOn(cluster: Cluster, node: NodeFacts): OfferCount[] {
  if (!node.allocations) return schedulableOn(cluster, node);
  const { offers, devices } = node.allocations;
  return [
    ...offers.map((name) => ({ name, offered: 0, held: 0 })),
    ...devices.map(({ name, shares, held, problem }) => ({ name, offered: problem ? 0 : shares, held })),
  ];
}

/** What the scheduler sees: the Node's allocatable resources, and the devices in its ResourceSlices. */
export function schedulableOn(cluster: Cluster, node: NodeFacts): OfferCount[] {
  const resources = Object.entries(node.allocatable)
    .filter(([key]) => key.startsWith(`${cluster.prefix}/`))
    .map(([key, offered]) => ({
      name: key.slice(cluster.prefix.length + 1),
      offered,
      held: assignedPodsOn(cluster, node).reduce((sum, { pod }) => sum + (pod.needs.requests[key] ?? 0), 0),
    }));
  const published = (publishedIn(cluster).get(node.name) ?? [])
    .filter(({ driver }) => driver === cluster.prefix)
    .map(({ id, attributes }) => ({
      name: attributes?.name?.string ?? "",
      offered: 1,
      held: Number(holdersIn(cluster).has(id)),
    }));
  return [...resources, ...published];
}
