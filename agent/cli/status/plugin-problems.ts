// A node's plugin is well only if it says so, and the scheduler sees the very devices that the plugin reports.
import { ALLOCATIONS } from "../../core/inventory/allocations.ts";
import { type Cluster, perCluster } from "../../core/scheduling/cluster/cluster.ts";
import { assignedPodsOn } from "../../core/scheduling/cluster/indexes.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { holdersIn, publishedIn } from "../../core/scheduling/cluster/pools.ts";
import { sentence } from "../why/finding.ts";
import { holderProblemsOn, unusableOn } from "../why/plugin-reasons.ts";
import { type ComponentSet, expectsPod, readLog } from "./components.ts";
import type { Problem } from "./problem.ts";
import type { NodeState } from "./read.ts";

/** How many shares of a name a node offers, and how many of those are held. */
interface OfferCount {
  readonly name: string;
  readonly offered: number;
  readonly held: number;
}

// These stop preparing claims for good once their connection to a driver has been idle for 30 minutes.
const KUBELETS_THAT_DEADLOCK = /^v1\.34\.[01](?!\d)/;

export function pluginProblems(cluster: Cluster, sets: readonly ComponentSet[], state: NodeState): Problem[] {
  const { node, plugin } = state;
  const problems = [...ownProblems(state), ...unusableDevices(node), ...holderProblems(node), ...oldKubelet(state)];
  // A pod that is not ready has a line of its own, which explains the rest.
  if (plugin?.notReady) return problems;
  const set = sets.find((each) => each.component === "plugin" && expectsPod(each, node));
  if (plugin || !set || !cluster.pods) return [...problems, ...noReport(cluster, state), ...notOffered(cluster, state)];
  const message = `${node.name} has no plugin pod, so it hands out no devices.`;
  const remedy = `The DaemonSet's Events say why. Run: kubectl -n ${set.namespace} describe daemonset ${set.name}`;
  return [...problems, { kind: "no-plugin", node: node.name, message, remedy }];
}

/** With `deviceAnnotation: off`, a plugin that is well writes no annotation. */
export function hidesDevices(cluster: Cluster, state: NodeState): boolean {
  return state.summary.listsNoDevices && !state.node.allocations && hasPlugin(cluster, state);
}

/** The plugin's own account if it lists its offers, or else the scheduler's. A name may come several times. */
export function offersOn(cluster: Cluster, node: NodeFacts): OfferCount[] {
  if (!node.allocations?.offers.length && !node.allocations?.devices.length) return schedulableOn(cluster, node);
  const { offers, devices } = node.allocations;
  return [
    ...offers.map((name) => ({ name, offered: 0, held: 0 })),
    ...devices.map(({ name, shares, held, problem }) => ({ name, offered: problem ? 0 : shares, held })),
  ];
}

function ownProblems({ node, plugin }: NodeState): Problem[] {
  return (node.allocations?.problems ?? []).map(({ cause, message }) => ({
    kind: "degraded",
    node: node.name,
    message: sentence(`The plugin on ${node.name} says: ${message}`),
    remedy: plugin ? readLog(plugin) : "Read the plugin's log on that node.",
    foldKey: `plugin ${cause}`,
  }));
}

function unusableDevices(node: NodeFacts): Problem[] {
  // A device that has only just arrived is offered within seconds.
  const lasting = unusableOn(node).filter(({ device }) => device.problem?.cause !== "settling");
  return lasting.map(({ device: { name, problem }, message, remedy }) => ({
    kind: "unusable",
    node: node.name,
    name,
    message,
    remedy,
    foldKey: `${name} ${problem?.cause}`,
  }));
}

function holderProblems(node: NodeFacts): Problem[] {
  return holderProblemsOn(node).map(({ name, holder: { namespace, pod }, cause, message, remedy }) => ({
    kind: cause,
    node: node.name,
    namespace,
    pod,
    name,
    message: `Pod ${namespace}/${pod}: ${message}`,
    remedy,
  }));
}

function oldKubelet(state: NodeState): Problem[] {
  const { node, summary } = state;
  if (!servesDra(state) || !KUBELETS_THAT_DEADLOCK.test(summary.kubeletVersion)) return [];
  const message = `The kubelet on ${node.name} is ${summary.kubeletVersion}, which stops starting pods with claims after 30 idle minutes.`;
  const remedy = "Upgrade the kubelet to 1.34.2 or later, or set plugin.api=device-plugin.";
  return [{ kind: "old-kubelet", node: node.name, message, remedy }];
}

function noReport(cluster: Cluster, state: NodeState): Problem[] {
  const { node, summary } = state;
  if (node.allocations?.problems || !hasPlugin(cluster, state) || hidesDevices(cluster, state)) return [];
  if (summary.badAnnotations.some(({ key }) => key === ALLOCATIONS)) return [];
  const message = `The plugin on ${node.name} has not said that all is well, so its devices and their holders are unchecked.`;
  const remedy = `Upgrade the plugin if it is older than 0.2.0. ${checkPlugin(state)}`;
  return [{ kind: "no-report", node: node.name, message, remedy, foldKey: "plugin" }];
}

const nodesWithSlices = perCluster(({ prefix, resourceslices }) => {
  const own = [...(resourceslices?.values() ?? [])].filter(({ driver }) => driver === prefix);
  return new Set(own.map(({ nodeName }) => nodeName));
});

/** The kubelet withdraws a plugin's devices when it stops, so this also finds a report that has outlived its plugin. */
function notOffered(cluster: Cluster, state: NodeState): Problem[] {
  const { node } = state;
  const isDra = servesDra(state);
  if (isDra && !cluster.resourceslices) return [];
  const problem = { kind: "not-offered", node: node.name, remedy: checkPlugin(state) } as const;
  // A plugin with no device still publishes an empty slice.
  if (isDra && !nodesWithSlices(cluster).has(node.name))
    return [{ ...problem, message: `${node.name} has no ResourceSlice, so no claim can get a device there.` }];
  if (!node.allocations) return [];

  const { devices, omitted } = node.allocations;
  const reported = sharesByName(devices.map(({ name, shares, problem }) => ({ name, offered: problem ? 0 : shares })));
  const free = sharesByName(devices.map(({ name, free }) => ({ name, offered: free })));
  const schedulable = sharesByName(schedulableOn(cluster, node));
  const place = isDra ? "its ResourceSlices list" : "its kubelet reports";
  const problems: Problem[] = [];
  for (const name of new Set([...reported.keys(), ...schedulable.keys()])) {
    const usable = reported.get(name) ?? 0;
    const seen = schedulable.get(name) ?? 0;
    // After `shares` is lowered under running holders, the plugin keeps back some shares that are not free.
    const tooFew = seen < (free.get(name) ?? 0) || (seen === 0 && usable > 0);
    const tooMany = seen > usable && omitted === 0;
    if (!tooFew && !tooMany) continue;
    const difference =
      seen === 0 ? `a usable ${name}, but ${place} none` : `${usable} usable shares of ${name}, but ${place} ${seen}`;
    problems.push({ ...problem, name, message: `The plugin on ${node.name} has ${difference}.`, foldKey: name });
  }
  return problems;
}

function checkPlugin({ node, plugin }: NodeState): string {
  if (plugin) return `If this lasts more than 30 s, run: kubectl -n ${plugin.namespace} logs ${plugin.name}`;
  return `Check that the plugin runs there. If you removed it, run: kubectl annotate node ${node.name} ${ALLOCATIONS}-`;
}

function hasPlugin(cluster: Cluster, { node, plugin }: NodeState): boolean {
  return Boolean(plugin ?? node.allocations) || schedulableOn(cluster, node).some(({ offered }) => offered > 0);
}

function servesDra({ node, plugin }: NodeState): boolean {
  return plugin?.servesDra || node.allocations?.api === "dra";
}

/** What the scheduler sees: the Node's allocatable resources, and the devices in its ResourceSlices. */
function schedulableOn(cluster: Cluster, node: NodeFacts): OfferCount[] {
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

function sharesByName(counts: readonly Omit<OfferCount, "held">[]): Map<string, number> {
  const shares = new Map<string, number>();
  for (const { name, offered } of counts) shares.set(name, (shares.get(name) ?? 0) + offered);
  return shares;
}
