import type { Metadata, Node } from "../kube/types.ts";
import { missingName } from "../labels/hwlabel.ts";
import { OWNED, parseOwned } from "../labels/ownership.ts";
import { ALLOCATIONS, parseAllocations, type ReportedDevice } from "./allocations.ts";
import { type Departure, type Group, INVENTORY, parseInventory } from "./annotation.ts";
import type { InventoryEntry } from "./entry.ts";
import { HEALTH, type Health, type MissingName, parseHealth } from "./health.ts";

/** What a Node's agent and plugin have published, as a reader of the cluster finds it. */
export interface NodeReport {
  readonly node: string;
  /** The Node is unreachable, so this data may be out of date. */
  readonly stale: boolean;
  /** An agent has written to this Node. It may have stopped since. */
  readonly hasAgent: boolean;
  /** The agent's word on whether it is doing its job. */
  readonly health: Health | "absent" | "damaged" | "newer";
  readonly groups: readonly Group[];
  /** Why `groups` is incomplete, if it is. */
  readonly gap: string | undefined;
  /** How many devices have each name. */
  readonly counts: ReadonlyMap<string, number>;
  readonly unmet: readonly UnmetExpectation[];
  /** The devices that the plugin offers; none if it has not said. */
  readonly offered: readonly ReportedDevice[];
}

export interface UnmetExpectation extends MissingName {
  /** The latest departures of devices with that name, at most one for each missing device. */
  readonly departures: readonly Departure[];
}

export function reportOf(node: Node): NodeReport {
  const { metadata } = node;
  const inventory = parseInventory(metadata.annotations?.[INVENTORY]);
  const { groups, departures } = typeof inventory === "string" ? { groups: [], departures: [] } : inventory;
  const numbers = numericLabels(metadata);

  const counts = new Map<string, number>();
  for (const { entry, count } of groups)
    for (const name of entry.names ?? []) counts.set(name, (counts.get(name) ?? 0) + count);
  // The labels also count the devices that the annotation leaves out.
  for (const [key, count] of numbers) {
    const name = /^[^/]+\/([^.]+)\.count$/.exec(key)?.[1];
    if (name) counts.set(name, count);
  }

  const health = parseHealth(metadata.annotations?.[HEALTH]);
  // A shortfall is in that annotation if its label was left out at the label limit.
  const shortfalls = typeof health === "string" ? [] : [...health.missing];
  for (const [key, missing] of numbers) {
    const name = missingName(key);
    if (!name) continue;
    const present = counts.get(name) ?? 0;
    shortfalls.push({ name, expected: present + missing, present });
  }
  const unmet = shortfalls.map(({ name, expected, present }) => {
    const left = departures.filter(({ entry }) => entry.names?.includes(name));
    return { name, expected, present, departures: left.slice(0, expected - present) };
  });

  let gap: string | undefined;
  if (typeof inventory === "string") gap = whyNoInventory(metadata, inventory);
  else if (inventory.omitted > 0) gap = `${inventory.omitted} more devices did not fit in the annotation`;
  const hasAgent = inventory !== "absent" || health !== "absent" || metadata.annotations?.[OWNED] !== undefined;
  const allocations = parseAllocations(metadata.annotations?.[ALLOCATIONS]);
  const offered = typeof allocations === "string" ? [] : allocations.devices;
  return { node: metadata.name, stale: isUnreachable(node), hasAgent, health, groups, gap, counts, unmet, offered };
}

/** What the plugin offers of one of the agent's entries: several, if it offers the device's interfaces apart. */
export function offersOf(offered: readonly ReportedDevice[], entry: InventoryEntry): ReportedDevice[] {
  // An entry that stands for several like devices has no port or serial.
  const agrees = (a: string | undefined, b: string | undefined): boolean => !a || !b || a === b;
  return offered.filter(
    ({ name, entry: other }) =>
      entry.names?.includes(name) &&
      other?.bus === entry.bus &&
      (["vendorId", "productId", "product", "serial", "port"] as const).every((key) => agrees(entry[key], other[key])),
  );
}

/** The agent's labels that hold a number. If `hwlabel/owned` cannot be read, those under the default prefix. */
function numericLabels({ labels = {}, annotations }: Metadata): Map<string, number> {
  const owned = parseOwned(annotations?.[OWNED]);
  const isOwn = (key: string): boolean => (owned.state === "read" ? owned.labels.has(key) : key.startsWith("hwlabel/"));
  const numbers = Object.entries(labels).filter(([key, value]) => isOwn(key) && /^[1-9]\d{0,8}$/.test(value));
  return new Map(numbers.map(([key, value]) => [key, Number(value)]));
}

function whyNoInventory({ annotations }: Metadata, state: "absent" | "damaged" | "newer"): string {
  if (state === "damaged") return "no data: the annotation is damaged";
  if (state === "newer") return "no data: the annotation is from a newer hwlabel; upgrade this command";
  return annotations?.[OWNED] === undefined
    ? "no data: no agent has run here"
    : "no data: the agent's device annotation is off";
}

function isUnreachable({ spec, status }: Node): boolean {
  return (
    (status?.conditions ?? []).some(({ type, status }) => type === "Ready" && status === "Unknown") ||
    (spec?.taints ?? []).some(({ key }) => key === "node.kubernetes.io/unreachable")
  );
}
