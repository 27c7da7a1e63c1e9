import type { AnnotationMode, Departure } from "../../inventory/annotation.ts";
import { formatInventory, parseInventory, sameInventory, unfold } from "../../inventory/annotation.ts";
import { keepDepartures, withoutReturned } from "../../inventory/departures.ts";
import { fold } from "../../inventory/fold.ts";
import { advanceGrace, type GraceTimers, releasedLevel, type Timing } from "./grace.ts";
import { type ObservedEntries, settleEntries, shownAs } from "./settle.ts";

export interface InventoryPlan {
  /** null removes the annotation, and undefined keeps its bytes. */
  readonly text: string | null | undefined;
  readonly holds: GraceTimers;
}

/** What the device annotation should become. The departures seen here join those that it has. */
export function planInventory(
  text: string | undefined,
  seen: ObservedEntries & { readonly departures: readonly Departure[] },
  mode: AnnotationMode,
  held: GraceTimers,
  timing: Timing,
): InventoryPlan {
  if (mode === "off") return { text: text === undefined ? undefined : null, holds: new Map() };
  const parsed = parseInventory(text);
  if (typeof parsed === "string" && !seen.complete && seen.entries.length === 0)
    return { text: undefined, holds: new Map() };

  const published = typeof parsed === "string" ? { groups: [], omitted: 0, departures: [] } : parsed;
  const shown = shownAs(mode);
  const present = seen.entries.map(shown);
  const observed = { entries: present, complete: seen.complete };
  const { entries, arrived, holds } = settleEntries(unfold(published).map(shown), observed, held, timing);

  // Devices that did not fit look like arrivals on every pass; when there are fewer, some have gone.
  const hold = advanceGrace(held.get("omitted") ?? [], arrived.length, published.omitted, seen.complete, timing.now);
  if (hold.length > 0) holds.set("omitted", hold);
  const omitted = (seen.complete ? releasedLevel(hold, timing) : undefined) ?? published.omitted;

  const shownAll = (departures: readonly Departure[]): Departure[] =>
    departures.map((departure) => ({ ...departure, entry: shown(departure.entry) }));
  const stillGone = withoutReturned(shownAll(published.departures), present, arrived);
  const departures = keepDepartures([...withoutReturned(shownAll(seen.departures), present, []), ...stillGone]);
  const inventory = { ...fold(entries, Math.max(0, omitted - arrived.length)), departures };
  return {
    text: typeof parsed !== "string" && sameInventory(parsed, inventory) ? undefined : formatInventory(inventory),
    holds,
  };
}
