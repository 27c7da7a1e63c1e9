// The Node annotation in which the plugin says what it offers, who holds it, and whether it is doing its job. All times
// are in RFC 3339, by the node's clock. Compare them only with times that the same node's kubelet stamped.
import { printable } from "../text/printable.ts";
import { canonical, ENTRY_TEXT_FIELDS, type InventoryEntry } from "./entry.ts";

export const ALLOCATIONS = "hwlabel/allocations";
export const MAX_ALLOCATIONS_BYTES = 32 * 1024;

const VERSION = 1;

export const PROBLEM_CAUSES = [
  "absent", // It is not plugged in.
  "unmatched", // Its rule no longer matches it, or its name is no longer offered.
  "blocked", // The kernel has not authorized it.
  "settling", // It has just arrived, and its drivers may still be creating files.
  "unreadable", // sysfs could not be read.
  "no-files", // It has none of the files that the offer gives.
  "missing-with", // A name in the offer's `with` has no device.
  "write-failed", // Its device node, or the checkpoint, could not be written.
  "conflict", // Pods still hold it under another name, prefix or API.
  "unconfirmed", // The checkpoint was lost, and a pod may hold this device or its twin.
  "no-cdi", // The container runtime cannot serve claims.
  "withheld", // It can be unplugged, and the plugin can neither follow nor end a container on this node.
  "other", // A cause that a newer plugin wrote.
] as const;
export type ProblemCause = (typeof PROBLEM_CAUSES)[number];

export const HOLDER_CAUSES = [
  "unguarded", // It runs, and the plugin can neither keep it on its device through a replug nor end it.
  "no-device-in-container", // Its claim was prepared, but the runtime started it without the device.
  "other", // A cause that a newer plugin wrote.
] as const;
export type HolderCause = (typeof HOLDER_CAUSES)[number];

export interface NodeAllocations {
  readonly api: "device-plugin" | "dra";
  /** An offer's resource is `PREFIX/NAME`, and the prefix is also the DRA driver's name. */
  readonly prefix: string;
  /** An empty list is the plugin's word that it is doing its job. A plugin older than 0.2.0 gives no list. */
  readonly problems?: readonly PluginProblem[];
  /** Every offered name, including those that have no device here. */
  readonly offers: readonly string[];
  readonly devices: readonly ReportedDevice[];
  /** How many offers, devices and holders did not fit. Unless it is 0, what is not listed may still exist. */
  readonly omitted: number;
}

/** Something that keeps the plugin as a whole from doing its job. */
export interface PluginProblem {
  /** A word such as `config`, `device-rules`, `scan`, `kubelet` or `checkpoint`. Any word is a problem. */
  readonly cause: string;
  /** A whole clause, such as "the config is broken, so the last good one stays in force". */
  readonly message: string;
}

export interface ReportedDevice {
  /** The kubelet and the ResourceSlices call its shares `ID-0`, `ID-1` and so on. */
  readonly id: string;
  /** The name that it is offered under. */
  readonly name: string;
  /** Where it is, or was last seen. Its `bus` and `port` find it in `hwlabel/devices` while it is plugged in. */
  readonly entry?: InventoryEntry;
  readonly shares: number;
  /** How many shares are held, whether or not their holders are listed. */
  readonly held: number;
  /** How many shares a new pod could get now. */
  readonly free: number;
  /** Absent if the device is usable. */
  readonly problem?: DeviceProblem;
  readonly holders: readonly DeviceHolder[];
}

export interface DeviceProblem {
  readonly cause: ProblemCause;
  /** The end of a sentence about the device, such as "is not plugged in". */
  readonly message: string;
  readonly since: string;
}

export interface DeviceHolder {
  readonly namespace: string;
  readonly pod: string;
  readonly container: string;
  /** When the plugin first saw this pod hold it. The kubelet tells no UID, so this tells it from a later pod of its name. */
  readonly since: string;
  /** Absent if nothing is wrong with the container itself. */
  readonly problem?: HolderProblem;
}

export interface HolderProblem {
  readonly cause: HolderCause;
  /** The reason, as a whole clause, such as "an earlier release of the plugin admitted it". */
  readonly message: string;
}

export interface HeldDevice {
  readonly device: ReportedDevice;
  readonly holder: DeviceHolder;
}

// The kubelet admits a pod a moment before it stamps `startTime`.
const MAX_ADMISSION_MS = 10_000;

/** What this very pod holds. `startTime` is its `status.startTime`; a pod that has none yet holds nothing. */
export function devicesHeldBy(
  { devices }: NodeAllocations,
  pod: { readonly namespace: string; readonly name: string; readonly startTime: string | undefined },
): HeldDevice[] {
  const startedAt = Date.parse(pod.startTime ?? "");
  const isThisPod = ({ namespace, pod: name, since }: DeviceHolder): boolean =>
    name === pod.name && namespace === pod.namespace && startedAt <= Date.parse(since) + MAX_ADMISSION_MS;
  return devices.flatMap((device) => device.holders.filter(isThisPod).map((holder) => ({ device, holder })));
}

/** At most `maxBytes` long. What is in order is left out first, so that problems stay visible. */
export function formatAllocations(all: NodeAllocations, maxBytes = MAX_ALLOCATIONS_BYTES): string {
  const format = (allocations: NodeAllocations): string =>
    printable(JSON.stringify({ version: VERSION, ...allocations, omitted: allocations.omitted || undefined }));
  const whole = format(all);
  if (Buffer.byteLength(whole) <= maxBytes) return whole;

  let room = maxBytes - Buffer.byteLength(format({ ...all, offers: [], devices: [], omitted: 1e9 }));
  const kept = new Set<unknown>();
  const keep = (item: unknown, written = item): void => {
    const bytes = Buffer.byteLength(printable(JSON.stringify(written))) + 1;
    if (kept.has(item) || bytes > room) return;
    room -= bytes;
    kept.add(item);
  };
  const keepDevice = (device: ReportedDevice): void => keep(device, { ...device, holders: [] });
  const held = all.devices.flatMap((device) => device.holders.map((holder) => ({ device, holder })));
  const keepHolder = ({ device, holder }: HeldDevice): void => {
    keepDevice(device);
    if (kept.has(device)) keep(holder);
  };
  for (const name of all.offers) keep(name);
  held.filter(({ device, holder }) => device.problem || holder.problem).forEach(keepHolder);
  all.devices.filter(({ problem }) => problem).forEach(keepDevice);
  all.devices.forEach(keepDevice);
  held.forEach(keepHolder);

  const onlyKept = <Item>(items: readonly Item[]): Item[] => items.filter((item) => kept.has(item));
  return format({
    ...all,
    offers: onlyKept(all.offers),
    devices: onlyKept(all.devices).map((device) => ({ ...device, holders: onlyKept(device.holders) })),
    omitted: all.omitted + all.offers.length + all.devices.length + held.length - kept.size,
  });
}

/** Unknown fields are passed over, and an unknown cause reads as `other`. */
export function parseAllocations(text: string | undefined): NodeAllocations | "absent" | "damaged" | "newer" {
  if (text === undefined) return "absent";
  try {
    const { version, api, prefix, problems, offers, devices, omitted = 0 } = JSON.parse(text);
    if (typeof version === "number" && version > VERSION) return "newer";
    if (version !== VERSION || (api !== "device-plugin" && api !== "dra")) return "damaged";
    return {
      api,
      prefix: asText(prefix),
      ...(problems !== undefined && { problems: problems.map(readPluginProblem) }),
      offers: offers.map(asText),
      devices: devices.map(readDevice),
      omitted: asCount(omitted),
    };
  } catch {
    return "damaged";
  }
}

// Each of these throws if a value is not of its declared type.

function readPluginProblem({ cause, message }: PluginProblem): PluginProblem {
  return { cause: asText(cause), message: asText(message) };
}

function readDevice({ id, name, entry, shares, held, free, problem, holders }: ReportedDevice): ReportedDevice {
  return {
    id: asText(id),
    name: asText(name),
    ...(entry && { entry: readEntry(entry) }),
    shares: asCount(shares),
    held: asCount(held),
    free: asCount(free),
    ...(problem && {
      problem: {
        cause: PROBLEM_CAUSES.includes(problem.cause) ? problem.cause : "other",
        message: asText(problem.message),
        since: asTime(problem.since),
      },
    }),
    holders: holders.map(readHolder),
  };
}

function readEntry(entry: InventoryEntry): InventoryEntry {
  const fields = Object.fromEntries(ENTRY_TEXT_FIELDS.map((field) => [field, asText(entry[field] ?? "")]));
  return canonical({ ...fields, bus: asText(entry.bus) });
}

function readHolder({ namespace, pod, container, since, problem }: DeviceHolder): DeviceHolder {
  return {
    namespace: asText(namespace),
    pod: asText(pod),
    container: asText(container),
    since: asTime(since),
    ...(problem && {
      problem: {
        cause: HOLDER_CAUSES.includes(problem.cause) ? problem.cause : "other",
        message: asText(problem.message),
      },
    }),
  };
}

function asText(value: unknown): string {
  if (typeof value !== "string") throw new TypeError("expected text");
  return value;
}

function asTime(value: unknown): string {
  if (!/^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(asText(value)) || Number.isNaN(Date.parse(asText(value))))
    throw new TypeError("expected a time");
  return asText(value);
}

function asCount(value: unknown): number {
  if (!Number.isSafeInteger(value) || Number(value) < 0) throw new TypeError("expected a count");
  return Number(value);
}
