// Which devices have stayed, arrived and left between two lists, and which departures are kept on record.

import { type Departure, departureItem, type Inventory } from "../core/inventory/annotation.ts";
import { entryKey, type InventoryEntry, saysNoMoreThan, withoutPlace } from "../core/inventory/entry.ts";
import { groupBy } from "../core/inventory/fold.ts";
import { compareText } from "../core/text/compare.ts";
import { printable } from "../core/text/printable.ts";

/** A device that is missing, or says less of itself than it did, as one does while the kernel tears it down. */
export interface Faded {
  readonly before: InventoryEntry;
  readonly now?: InventoryEntry;
}

export interface Comparison {
  /** Devices that were there before, as they are now. */
  readonly stayed: readonly InventoryEntry[];
  readonly arrived: readonly InventoryEntry[];
  readonly faded: readonly Faded[];
}

/** Works out which device is which between two lists. A device that moved to another port has stayed. */
export function compareEntries(before: readonly InventoryEntry[], now: readonly InventoryEntry[]): Comparison {
  const stayed: InventoryEntry[] = [];
  const faded: Faded[] = [];
  let unclaimed = before;
  let arrived = now;
  /** Pairs each new entry with an old one that has the same key and fits, and takes both off their lists. */
  const pairUp = (
    key: (entry: InventoryEntry) => string,
    fits = (_old: InventoryEntry, _entry: InventoryEntry): boolean => true,
  ): void => {
    if (unclaimed.length === 0 || arrived.length === 0) return;
    const candidates = groupBy(unclaimed, key);
    arrived = arrived.filter((entry) => {
      const group = candidates.get(key(entry)) ?? [];
      const index = group.findLastIndex((old) => fits(old, entry));
      const [old] = index < 0 ? [] : group.splice(index, 1);
      if (!old) return true;
      if (saysNoMoreThan(entry, old) && !saysNoMoreThan(old, entry)) faded.push({ before: old, now: entry });
      else stayed.push(entry);
      return false;
    });
    unclaimed = [...candidates.values()].flat();
  };
  const model = (entry: InventoryEntry): string => `${entry.bus} ${entry.vendorId} ${entry.productId}`;
  // From the surest pairing to the least sure. First, entries that have not changed.
  pairUp(entryKey);
  // The same model on the same port, with fields gained or lost.
  pairUp(
    (entry) => `${model(entry)} ${entry.port}`,
    (old, entry) => saysNoMoreThan(old, entry) || saysNoMoreThan(entry, old),
  );
  // A device that was listed in a folded entry, which has no port.
  pairUp(
    (entry) => (entry.port ? entryKey(withoutPlace(entry)) : entryKey(entry)),
    (old) => !old.port,
  );
  // The same model and strings on another port. A device with no IDs is known by its name alone.
  pairUp((entry) =>
    JSON.stringify([model(entry), entry.manufacturer, entry.product, entry.serial, entry.vendorId ?? entry.port]),
  );
  // A folded entry and any device of its model.
  pairUp(model, (old) => !old.port);
  return { stayed, arrived, faded: [...faded, ...unclaimed.map((entry) => ({ before: entry }))] };
}

const MAX_BYTES = 4 * 1024;

/** One departure for each device and port, the latest, and only as many as fit: those of named devices go last. */
export function keepDepartures(departures: readonly Departure[]): Departure[] {
  const newestFirst = departures.toSorted(
    (a, b) => compareText(b.leftAt, a.leftAt) || compareText(seatOf(a.entry), seatOf(b.entry)),
  );
  const latest = new Map<string, Departure>();
  for (const departure of newestFirst)
    if (!latest.has(seatOf(departure.entry))) latest.set(seatOf(departure.entry), departure);

  let room = MAX_BYTES;
  const byWorth = [...latest.values()].sort((a, b) => Number(!a.entry.names) - Number(!b.entry.names));
  const kept = new Set(
    byWorth.filter((departure) => {
      // Counted with its mark, so that the mark never changes which are kept.
      room -= Buffer.byteLength(printable(JSON.stringify(departureItem({ ...departure, unannounced: true })))) + 1;
      return room >= 0;
    }),
  );
  return newestFirst.filter((departure) => kept.has(departure));
}

/** Drops the departures of devices that are back: on their port, or newly on another. A twin that never left is not. */
export function withoutReturned(
  departures: readonly Departure[],
  present: readonly InventoryEntry[],
  arrived: readonly InventoryEntry[],
): Departure[] {
  if (departures.length === 0) return [];
  const taken = new Set(present.map(seatOf));
  const left = new Set(departures.map(({ entry }) => seatOf(entry)));
  const elsewhere = arrived.filter((entry) => !left.has(seatOf(entry)));
  return departures.filter(({ entry }) => {
    if (entry.port && taken.has(seatOf(entry))) return false;
    const index = elsewhere.findIndex((other) => isSameDevice(entry, other));
    if (index >= 0) elsewhere.splice(index, 1);
    return index < 0;
  });
}

/**
 * Marks the departures that share a name with a device which has lost that name without leaving, and keeps earlier
 * marks. Otherwise a spare that left long ago would pass for the reason that the name's label has gone.
 */
export function markRenamed(
  departures: readonly Departure[],
  before: Inventory,
  present: readonly InventoryEntry[],
): Departure[] {
  if (departures.length === 0) return [];
  const namesOf = (entry: InventoryEntry): [string, string][] =>
    (entry.names ?? []).map((name) => [seatOf({ ...entry, port: undefined }) + name, name]);
  const lost = new Map(before.groups.flatMap(({ entry }) => namesOf(entry)));
  for (const [key] of [...present, ...departures.map(({ entry }) => entry)].flatMap(namesOf)) lost.delete(key);
  const lostNames = new Set(lost.values());
  const idOf = ({ entry, leftAt }: Departure): string => leftAt + seatOf(entry);
  const marked = new Set(before.departures.filter(({ renamed }) => renamed).map(idOf));
  return departures.map((departure) =>
    marked.has(idOf(departure)) || departure.entry.names?.some((name) => lostNames.has(name))
      ? { ...departure, renamed: true }
      : departure,
  );
}

/** Which device, on which port. */
export function seatOf({ bus, vendorId, productId, product, serial, port }: InventoryEntry): string {
  return JSON.stringify([bus, vendorId, productId, product, serial, port]);
}

/** A folded entry has no serial to tell by, and a device with no IDs is known only by its name. */
function isSameDevice(gone: InventoryEntry, other: InventoryEntry): boolean {
  const apartFromPort = (entry: InventoryEntry): string =>
    seatOf({ ...entry, port: undefined, serial: gone.port ? entry.serial : undefined });
  return (gone.vendorId !== undefined || !gone.port) && apartFromPort(gone) === apartFromPort(other);
}
