import {
  type AnnotationMode,
  type Departure,
  formatInventory,
  parseInventory,
  sameInventory,
  shownAs,
  unfold,
} from "../../core/inventory/annotation.ts";
import type { InventoryEntry } from "../../core/inventory/entry.ts";
import { fold } from "../../core/inventory/fold.ts";
import { NOTHING_UNKNOWN, type Unknown } from "../../core/labels/unknown.ts";
import { keepDepartures, markRenamed, seatOf, withoutReturned } from "../device-changes.ts";
import { advanceGrace, applyGrace, type GraceTimers, type GraceTiming, releasedLevel } from "../grace.ts";

export interface SeenDevices {
  readonly entries: readonly InventoryEntry[];
  readonly departures: readonly Departure[];
  readonly unknown?: Unknown;
}

export interface InventoryPlan {
  /** Undefined for no annotation. If its meaning has not changed, these are the bytes that the Node has. */
  readonly text: string | undefined;
  readonly timers: GraceTimers;
}

/** What the device annotation should become. New departures are added to those that it already lists. */
export function planInventory(
  text: string | undefined,
  seen: SeenDevices,
  mode: AnnotationMode,
  running: GraceTimers,
  timing: GraceTiming,
): InventoryPlan {
  if (mode === "off") return { text: undefined, timers: new Map() };
  const { unknown = NOTHING_UNKNOWN } = seen;
  const parsed = parseInventory(text);
  // An empty list would say that the Node has no devices.
  if (typeof parsed === "string" && unknown.wholeBus && seen.entries.length === 0) return { text, timers: new Map() };

  const published = typeof parsed === "string" ? { groups: [], omitted: 0, departures: [] } : parsed;
  const shown = shownAs(mode);
  const present = seen.entries.map(shown);
  const { entries, arrived, timers } = applyGrace(unfold(published).map(shown), present, unknown, running, timing);

  // Devices that were omitted for lack of room look like arrivals on every pass. Fewer arrivals mean that some have left.
  const omittedTimer = unknown.wholeBus
    ? []
    : advanceGrace(running.get("omitted") ?? [], arrived.length, published.omitted, timing.now);
  timers.set("omitted", omittedTimer);
  const omitted = releasedLevel(omittedTimer, timing) ?? published.omitted;

  const shownAll = (departures: readonly Departure[]): Departure[] =>
    departures.map((departure) => ({ ...departure, entry: shown(departure.entry) }));
  const stillGone = withoutReturned(shownAll(published.departures), present, arrived);
  const unpublished = withoutReturned(shownAll(seen.departures), present, []).filter(
    (departure) => !stillGone.some((other) => isDatedByAnother(departure, other, timing)),
  );
  const departures = keepDepartures(markRenamed([...unpublished, ...stillGone], published, entries));
  const inventory = { ...fold(entries, Math.max(0, omitted - arrived.length)), departures };
  const isUnchanged = typeof parsed !== "string" && sameInventory(parsed, inventory);
  return { text: isUnchanged ? text : formatInventory(inventory), timers };
}

/** Two agents on one Node give one departure slightly different dates. No device can leave twice within one grace. */
function isDatedByAnother(own: Departure, published: Departure, { graceMs }: GraceTiming): boolean {
  if (own.leftAt === published.leftAt) return false;
  const apartMs = Math.abs(Date.parse(own.leftAt) - Date.parse(published.leftAt));
  return apartMs < graceMs && seatOf(own.entry) === seatOf(published.entry);
}
