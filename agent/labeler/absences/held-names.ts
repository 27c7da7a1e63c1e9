import type { Config } from "../../core/config/config.ts";
import { countNames, type Snapshot } from "../../core/daemon/snapshot.ts";
import { INVENTORY, parseInventory, unfold } from "../../core/inventory/annotation.ts";
import { entriesOf, entryOf, type InventoryEntry } from "../../core/inventory/entry.ts";
import type { NodeMetadata } from "../../core/kube/types.ts";
import { missingKey } from "../../core/labels/hwlabel.ts";
import { OWNED, parseOwned } from "../../core/labels/ownership.ts";
import { expectedCounts } from "./shortfalls.ts";

/**
 * What the Node says of names that the known rules do not account for, while other rules cannot be read. It stands in
 * for those rules until they are back, so that nothing that they gave is removed.
 */
export interface HeldNames {
  /** The least number of devices that each name has. */
  readonly counts: ReadonlyMap<string, number>;
  /** The least number that is expected of each name. */
  readonly expected: ReadonlyMap<string, number>;
  /** The published devices, each with only its held names. */
  readonly entries: readonly InventoryEntry[];
  /** True once a complete scan has shown what the known rules give. */
  readonly settled: boolean;
}

/** Undefined while every rule is known. */
export function holdNames(
  before: HeldNames | undefined,
  snapshot: Snapshot,
  config: Config,
  node: NodeMetadata,
): HeldNames | undefined {
  const { certainNames } = config;
  if (!certainNames) return undefined;
  const held = before?.settled ? before : unexplained(snapshot, config, node);
  const uncertain = (numbers: ReadonlyMap<string, number>): Map<string, number> =>
    new Map([...numbers].filter(([name]) => !certainNames.has(name)));
  const counts = uncertain(held.counts);
  const entries = held.entries
    .map((entry) => ({ ...entry, names: entry.names?.filter((name) => counts.has(name)) }))
    .filter(({ names }) => names?.length);
  return { counts, expected: uncertain(held.expected), entries, settled: held.settled };
}

/** A name's labels are explained if the known rules alone give as much. From then on they follow the devices. */
function unexplained(snapshot: Snapshot, config: Config, node: NodeMetadata): HeldNames {
  const { prefix } = config.labelling;
  const labels = new Map(Object.entries(node.labels ?? {}));
  const owned = parseOwned(node.annotations?.[OWNED]).labels;
  const numberAt = (key: string): number => (owned.has(key) && Math.max(0, Math.trunc(Number(labels.get(key))))) || 0;
  const [seen, known] = [countNames(snapshot), expectedCounts(config.expectations, labels)];
  const [counts, expected] = [new Map<string, number>(), new Map<string, number>()];
  for (const key of owned) {
    const name = /^[^/]+\/([^.]+)\.(?:count|missing)$/.exec(key)?.[1];
    if (!name) continue;
    const [count, missing] = [numberAt(`${prefix}/${name}.count`), numberAt(missingKey(prefix, name))];
    if (count > (seen.get(name) ?? 0)) counts.set(name, count);
    if (missing > 0 && count + missing > (known.get(name) ?? 0)) expected.set(name, count + missing);
  }
  const inventory = parseInventory(node.annotations?.[INVENTORY]);
  const entries = typeof inventory === "string" ? [] : unfold(inventory);
  return { counts, expected, entries, settled: snapshot.complete };
}

/** The devices to publish. Each keeps its held names, and one that only an unknown rule would look for stays listed. */
export function entriesWithHeld({ devices }: Snapshot, held: HeldNames | undefined): InventoryEntry[] {
  if (!held?.entries.length) return entriesOf(devices);
  const found = devices.map(({ device, names }) => ({ device, entry: entryOf(device), names: new Set(names) }));
  const unseen: InventoryEntry[] = [];
  for (const old of held.entries) {
    const alike = found.filter(({ entry }) => isAlike(old, entry));
    const inPlace = alike.filter(({ entry }) => entry.port === old.port);
    // A USB bus can have another number after a reboot, and like devices are published with no port.
    const same = inPlace.length > 0 || !old.vendorId ? inPlace : alike.filter(() => old.serial || !old.port);
    for (const { names } of same) for (const name of old.names ?? []) names.add(name);
    if (same.length === 0 && !old.vendorId) unseen.push(old);
  }
  return [...entriesOf(found.map(({ device, names }) => ({ device, names: [...names] }))), ...unseen];
}

function isAlike(old: InventoryEntry, entry: InventoryEntry): boolean {
  const sameModel = old.bus === entry.bus && old.vendorId === entry.vendorId && old.productId === entry.productId;
  return sameModel && (!old.serial || old.serial === entry.serial);
}
