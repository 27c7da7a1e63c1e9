import type { AnnotationMode } from "../../core/inventory/annotation.ts";
import { compareEntries } from "../../core/inventory/compare.ts";
import { entryKey, type InventoryEntry, withoutSerial } from "../../core/inventory/entry.ts";
import { advanceGrace, type GraceTimer, type GraceTimers, type GraceTiming, releasedLevel } from "./grace.ts";

export interface ObservedEntries {
  readonly entries: readonly InventoryEntry[];
  readonly complete: boolean;
}

export interface GracedEntries {
  readonly entries: readonly InventoryEntry[];
  readonly arrived: readonly InventoryEntry[];
  /** Each with the time at which scans began to miss it. */
  readonly left: readonly { readonly entry: InventoryEntry; readonly since: number }[];
  readonly timers: Map<string, GraceTimer>;
}

/** The devices to list. As with labels, a device is added at once, and removed only after the grace. */
export function applyGrace(
  before: readonly InventoryEntry[],
  seen: ObservedEntries,
  running: GraceTimers,
  timing: GraceTiming,
): GracedEntries {
  const { stayed, arrived, faded } = compareEntries(before, seen.entries);
  const entries = [...stayed, ...arrived];
  const left: GracedEntries["left"][number][] = [];
  const timers = new Map<string, GraceTimer>();
  const twins = new Map<string, number>();
  for (const device of faded) {
    const key = entryKey(device.before);
    twins.set(key, (twins.get(key) ?? 0) + 1);
    const name = `${twins.get(key)}${key}`;
    const timer = advanceGrace(running.get(name) ?? [], 0, 1, seen.complete, timing.now);
    timers.set(name, timer);
    if (!seen.complete || releasedLevel(timer, timing) === undefined) entries.push(device.before);
    else if (device.now) entries.push(device.now);
    else left.push({ entry: device.before, since: timer[0]?.since ?? timing.now });
  }
  return { entries, arrived, left, timers };
}

/** An entry as the cluster may see it. */
export function shownAs(mode: AnnotationMode): (entry: InventoryEntry) => InventoryEntry {
  return mode === "no-serials" ? withoutSerial : (entry) => entry;
}
