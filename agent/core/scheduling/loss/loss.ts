import { devicesHeldBy, type ReportedDevice } from "../../inventory/allocations.ts";
import type { InventoryEntry } from "../../inventory/entry.ts";
import { meetsAll } from "../../labels/selector.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { isHardwareIn } from "../cluster/indexes.ts";
import { countListed, type NodeFacts } from "../cluster/node-facts.ts";
import { hardwareIn } from "../cluster/placement.ts";
import type { PodFacts } from "../cluster/pod-facts.ts";
import { publishedIn } from "../cluster/pools.ts";
import { usableShares } from "../filters/hardware.ts";
import { describeNeeds } from "../need.ts";
import { type Doubt, guessLosses } from "./departure.ts";
import type { DeviceMatcher } from "./device-matcher.ts";

/** Hardware that a pod was placed for, and that it may no longer have. It matches the devices in question. */
export interface Loss extends DeviceMatcher {
  readonly state:
    | "left"
    | "replaced" // It has left, and the node has a free device of the same name.
    | "unusable" // It is plugged in, but the plugin reports a problem with it.
    | "doubt"; // The node no longer shows it, but it may not have left.
  /** Completes "the node no longer has ...". */
  readonly what: string;
  /** The whole finding, as a sentence with no full stop. */
  readonly summary: string;
  /** Set in the states `unusable` and `doubt`, in which a pod is never evicted. */
  readonly doubt?: Doubt;
  /** What does not agree with the plugin's report yet, as a clause. An eviction waits for that. */
  readonly unconfirmed?: string;
}

const BY_SEVERITY: readonly Loss["state"][] = ["left", "replaced", "unusable", "doubt"];

/**
 * What is wrong with a scheduled pod's devices; undefined if nothing is. Of several losses it gives one that
 * justifies an eviction, if there is one. The plugin's report is used where it has one, and a guess elsewhere.
 */
export function lossOf(cluster: Cluster, pod: PodFacts): Loss | undefined {
  const home = cluster.nodes.get(pod.nodeName ?? "");
  if (!home) return undefined;
  const { covered, losses } = pluginReportOn(cluster, pod, home);
  const guesses = guessLosses(cluster, pod, home, covered).map((guess): Loss => {
    const { what, doubt } = guess;
    if (!doubt) return { ...guess, state: "left", summary: `${home.name} no longer has ${what}` };
    return { ...guess, state: "doubt", summary: `${home.name} no longer shows ${what}, but ${doubt.text}` };
  });
  const all = [...losses, ...guesses].sort((a, b) => BY_SEVERITY.indexOf(a.state) - BY_SEVERITY.indexOf(b.state));
  return all.find(isCertain) ?? all[0];
}

export function isCertain({ doubt, unconfirmed }: Loss): boolean {
  return !doubt && !unconfirmed;
}

/** Whether a new pod on the same node would have a working device. */
export function healsInPlace({ state }: Loss): boolean {
  return state === "replaced";
}

/** The hardware labels of the first alternative that a node has them all for. */
export function labelsHeld(cluster: Cluster, { needs }: PodFacts, node: NodeFacts): string | undefined {
  const held = needs.placement
    .map((term) => hardwareIn(term, isHardwareIn(cluster)))
    .find((each) => each.length > 0 && meetsAll(node.labels, each));
  return held && describeNeeds(held);
}

/**
 * What the plugin's annotation says of a pod's devices. It stays as last written while the plugin is down, so nothing
 * is evicted on its word until the kubelet and the agent agree with it.
 */
interface PluginReport {
  /** The pod's devices that the annotation speaks for. Any other has to be guessed at. */
  readonly covered: readonly ReportedDevice[];
  readonly losses: readonly Loss[];
}

const NO_REPORT: PluginReport = { covered: [], losses: [] };

function pluginReportOn(cluster: Cluster, pod: PodFacts, home: NodeFacts): PluginReport {
  if (!pod.startTime || home.allocations?.prefix !== cluster.prefix) return NO_REPORT;
  const devices = devicesHeldBy(home.allocations, pod).map(({ device }) => device);
  const losses = devices.map((device) => lossOfDevice(cluster, home, device)).filter((loss) => loss !== undefined);
  const unconfirmed =
    losses.length > 0 ? devices.map((each) => disagreement(cluster, home, each)).find(Boolean) : undefined;
  return {
    covered: devices.filter(({ name }) => !seemsDown(sharesOf(cluster, home, name))),
    losses: losses.map((loss) => ({ ...loss, unconfirmed })),
  };
}

function lossOfDevice(cluster: Cluster, home: NodeFacts, device: ReportedDevice): Loss | undefined {
  const { name, problem } = device;
  // A conflict only keeps new pods from the device.
  if (!problem || problem.cause === "conflict") return undefined;

  const what = `the pod's ${cluster.prefix}/${name}${describeUnit(device)}`;
  const unit = { what, exact: true, matches: (entry: InventoryEntry) => isSameUnit(device, entry) };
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
  const listed = countListed(home, (entry) => isSameUnit(device, entry));
  const twins = home.allocations?.devices.filter(
    ({ name, entry, problem }) =>
      entry && problem?.cause !== "absent" && isSameUnit(device, { ...entry, names: [name] }),
  );
  return listed > (twins?.length ?? 0) ? `the agent on ${home.name} still lists the device` : undefined;
}

interface ShareCounts {
  /** By the annotation. */
  readonly usable: number;
  /** By the Node's `allocatable` or its ResourceSlices; undefined if those cannot be read. */
  readonly offered: number | undefined;
}

function sharesOf(cluster: Cluster, { name: node, allocations, allocatable }: NodeFacts, name: string): ShareCounts {
  const usable = allocations ? usableShares(allocations, name) : 0;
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
