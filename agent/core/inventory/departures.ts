import { compareText } from "../text/compare.ts";
import { printable } from "../text/printable.ts";
import { type Departure, departureItem, type Inventory } from "./annotation.ts";
import type { InventoryEntry } from "./entry.ts";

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
  const [taken, left] = [new Set(present.map(seatOf)), new Set(departures.map(({ entry }) => seatOf(entry)))];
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
