import type { AnnotationMode, Departure } from "../../core/inventory/annotation.ts";
import { formatInventory, parseInventory, sameInventory, unfold } from "../../core/inventory/annotation.ts";
import { keepDepartures, markRenamed, seatOf, withoutReturned } from "../../core/inventory/departures.ts";
import { fold } from "../../core/inventory/fold.ts";
import { applyGrace, type ObservedEntries, shownAs } from "./entry-grace.ts";
import { advanceGrace, type GraceTimers, type GraceTiming, releasedLevel } from "./grace.ts";

export interface InventoryPlan {
  /** null removes the annotation, and undefined keeps its bytes. */
  readonly text: string | null | undefined;
  readonly timers: GraceTimers;
}

/** What the device annotation should become. New departures are added to those that it already lists. */
export function planInventory(
  text: string | undefined,
  seen: ObservedEntries & { readonly departures: readonly Departure[] },
  mode: AnnotationMode,
  running: GraceTimers,
  timing: GraceTiming,
): InventoryPlan {
  if (mode === "off") return { text: text === undefined ? undefined : null, timers: new Map() };
  const parsed = parseInventory(text);
  if (typeof parsed === "string" && !seen.complete && seen.entries.length === 0)
    return { text: undefined, timers: new Map() };

  const published = typeof parsed === "string" ? { groups: [], omitted: 0, departures: [] } : parsed;
  const shown = shownAs(mode);
  const present = seen.entries.map(shown);
  const observed = { entries: present, complete: seen.complete };
  const { entries, arrived, timers } = applyGrace(unfold(published).map(shown), observed, running, timing);

  // Devices that were omitted for lack of room look like arrivals on every pass. Fewer arrivals mean that some have left.
  const before = running.get("omitted") ?? [];
  const timer = advanceGrace(before, arrived.length, published.omitted, seen.complete, timing.now);
  if (timer.length > 0) timers.set("omitted", timer);
  const omitted = (seen.complete ? releasedLevel(timer, timing) : undefined) ?? published.omitted;

  const shownAll = (departures: readonly Departure[]): Departure[] =>
    departures.map((departure) => ({ ...departure, entry: shown(departure.entry) }));
  const stillGone = withoutReturned(shownAll(published.departures), present, arrived);
  const unpublished = withoutReturned(shownAll(seen.departures), present, []).filter(
    (departure) => !stillGone.some((other) => isDatedByAnother(departure, other, timing)),
  );
  const departures = keepDepartures(markRenamed([...unpublished, ...stillGone], published, entries));
  const inventory = { ...fold(entries, Math.max(0, omitted - arrived.length)), departures };
  return {
    text: typeof parsed !== "string" && sameInventory(parsed, inventory) ? undefined : formatInventory(inventory),
    timers,
  };
}

/** Two agents on one Node give one departure slightly different dates. No device can leave twice within one grace. */
function isDatedByAnother(own: Departure, published: Departure, { graceMs }: GraceTiming): boolean {
  if (own.leftAt === published.leftAt) return false;
  const apartMs = Math.abs(Date.parse(own.leftAt) - Date.parse(published.leftAt));
  return apartMs < graceMs && seatOf(own.entry) === seatOf(published.entry);
}
