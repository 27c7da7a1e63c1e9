// What the plugin's annotation says of a pod's devices. It stays as last written while the plugin is down, so
// nothing is evicted on its word until the kubelet and the agent agree with it.
import { devicesHeldBy, type HeldDevice, isStale, type ReportedDevice } from "../../inventory/allocations.ts";
import type { InventoryEntry } from "../../inventory/entry.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import type { PodFacts } from "../cluster/pod-facts.ts";
import { publishedIn } from "../cluster/pools.ts";
import type { Loss } from "./types.ts";

export interface PluginReport {
  /** The pod's devices that the annotation speaks for. Any other has to be guessed at. */
  readonly covered: readonly ReportedDevice[];
  readonly losses: readonly Loss[];
}

const NO_REPORT: PluginReport = { covered: [], losses: [] };

export function pluginReportOn(cluster: Cluster, pod: PodFacts, home: NodeFacts): PluginReport {
  if (!pod.startTime || home.allocations?.prefix !== cluster.prefix) return NO_REPORT;
  const held = devicesHeldBy(home.allocations, pod);
  const losses = held.flatMap((each) => lossOfDevice(cluster, pod, home, each) ?? []);
  const devices = held.map(({ device }) => device);
  const unconfirmed =
    losses.length > 0 ? devices.map((each) => disagreement(cluster, home, each)).find(Boolean) : undefined;
  return {
    covered: devices.filter(({ name }) => !seemsDown(sharesOf(cluster, home, name))),
    losses: losses.map((loss) => ({ ...loss, unconfirmed })),
  };
}

function lossOfDevice(cluster: Cluster, pod: PodFacts, home: NodeFacts, held: HeldDevice): Loss | undefined {
  const { device, holder } = held;
  const { name, problem } = device;
  // A conflict only keeps new pods from the device.
  const isUsable = !problem || problem.cause === "conflict";
  if (isUsable && !isStale(holder, pod.runningSince?.[holder.container])) return undefined;

  const what = `the pod's ${cluster.prefix}/${name}${describeUnit(device)}`;
  const unit = { what, exact: true, matches: (entry: InventoryEntry) => isSameUnit(device, entry) };
  if (isUsable) {
    const summary = `${what} was replugged on ${home.name}, and the container ${holder.container} can no longer reach it`;
    return { ...unit, state: "stale", summary };
  }
  if (problem.cause !== "absent") {
    const summary = `${what} on ${home.name} ${problem.message}`;
    return { ...unit, state: "unusable", summary, doubt: { cause: "unusable", text: `it ${problem.message}` } };
  }
  const summary = `${home.name} no longer has ${what}`;
  const spare = home.allocations?.devices.find((other) => other.name === name && !other.problem && other.free > 0);
  if (!spare) return { ...unit, state: "left", summary };
  return { ...unit, state: "replaced", summary: `${summary}, but has another that is free${describeUnit(spare)}` };
}

/** What contradicts the annotation, as a clause. */
function disagreement(cluster: Cluster, home: NodeFacts, device: ReportedDevice): string | undefined {
  const shares = sharesOf(cluster, home, device.name);
  const resource = `${cluster.prefix}/${device.name}`;
  if (seemsDown(shares)) return `${home.name} offers no ${resource} at present, so its plugin may be down`;
  // Until then, the scheduler could send the replacement to a device that has gone.
  if ((shares.offered ?? 0) > shares.usable)
    return `${home.name} still offers more ${resource} than the plugin reports`;
  if (device.problem?.cause !== "absent") return undefined;

  // The plugin has no removal grace, so the agent's list is what spares a pod during a short unplug.
  const listed = home.devices?.reduce((sum, { entry, count }) => sum + (isSameUnit(device, entry) ? count : 0), 0);
  const twins = home.allocations?.devices.filter(
    ({ name, entry, problem }) =>
      entry && problem?.cause !== "absent" && isSameUnit(device, { ...entry, names: [name] }),
  );
  return (listed ?? 0) > (twins?.length ?? 0) ? `the agent on ${home.name} still lists the device` : undefined;
}

interface ShareCounts {
  /** By the annotation. */
  readonly usable: number;
  /** By the Node's `allocatable` or its ResourceSlices; undefined if those cannot be read. */
  readonly offered: number | undefined;
}

function sharesOf(cluster: Cluster, { name: node, allocations, allocatable }: NodeFacts, name: string): ShareCounts {
  const devices = allocations?.devices.filter((device) => device.name === name && !device.problem) ?? [];
  const usable = devices.reduce((sum, { shares }) => sum + shares, 0);
  if (allocations?.api !== "dra") return { usable, offered: allocatable[`${cluster.prefix}/${name}`] ?? 0 };
  const published = (publishedIn(cluster).get(node) ?? []).filter(
    ({ driver, attributes }) => driver === cluster.prefix && attributes?.name?.string === name,
  );
  return { usable, offered: cluster.resourceslices && published.length };
}

/** The kubelet withdraws all of a plugin's devices when the plugin goes. */
function seemsDown({ usable, offered }: ShareCounts): boolean {
  return usable > 0 && offered === 0;
}

/** As far as an entry of the agent's can tell: twins with no serial look alike. */
function isSameUnit({ name, entry: own }: ReportedDevice, entry: InventoryEntry): boolean {
  const hasName = entry.names?.includes(name) ?? false;
  if (!own) return hasName;
  const fields = ["bus", "vendorId", "productId", "serial"] as const;
  return (
    fields.every((field) => own[field] === entry[field]) && (Boolean(own.serial) || hasName || own.port === entry.port)
  );
}

function describeUnit({ entry }: ReportedDevice): string {
  const { product, vendorId, productId, serial, port } = entry ?? {};
  const model = product ?? (vendorId && `${vendorId}:${productId}`);
  const words = [model, serial ? `serial ${serial}` : port && `at ${port}`].filter(Boolean);
  return words.length > 0 ? ` (${words.join(", ")})` : "";
}
