import type { AnnotationMode } from "../../inventory/annotation.ts";
import { compareEntries } from "../../inventory/compare.ts";
import { entryKey, type InventoryEntry, withoutSerial } from "../../inventory/entry.ts";
import { advanceGrace, type GraceTimer, type GraceTimers, releasedLevel, type Timing } from "./grace.ts";

export interface ObservedEntries {
  readonly entries: readonly InventoryEntry[];
  readonly complete: boolean;
}

export interface Settled {
  readonly entries: readonly InventoryEntry[];
  readonly arrived: readonly InventoryEntry[];
  /** Each with the time at which scans began to miss it. */
  readonly left: readonly { readonly entry: InventoryEntry; readonly since: number }[];
  readonly holds: Map<string, GraceTimer>;
}

/** The devices to show: arrivals at once, and departures only after the grace, like labels. */
export function settleEntries(
  before: readonly InventoryEntry[],
  seen: ObservedEntries,
  held: GraceTimers,
  timing: Timing,
): Settled {
  const { stayed, arrived, faded } = compareEntries(before, seen.entries);
  const entries = [...stayed, ...arrived];
  const left: Settled["left"][number][] = [];
  const holds = new Map<string, GraceTimer>();
  const twins = new Map<string, number>();
  for (const device of faded) {
    const key = entryKey(device.before);
    twins.set(key, (twins.get(key) ?? 0) + 1);
    const name = `${twins.get(key)}${key}`;
    const hold = advanceGrace(held.get(name) ?? [], 0, 1, seen.complete, timing.now);
    holds.set(name, hold);
    if (!seen.complete || releasedLevel(hold, timing) === undefined) entries.push(device.before);
    else if (device.now) entries.push(device.now);
    else left.push({ entry: device.before, since: hold[0]?.since ?? timing.now });
  }
  return { entries, arrived, left, holds };
}

/** An entry as the cluster may see it. */
export function shownAs(mode: AnnotationMode): (entry: InventoryEntry) => InventoryEntry {
  return mode === "no-serials" ? withoutSerial : (entry) => entry;
}
