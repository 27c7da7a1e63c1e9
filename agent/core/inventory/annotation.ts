import { printable } from "../text/printable.ts";
import {
  canonical,
  ENTRY_LIST_FIELDS,
  ENTRY_TEXT_FIELDS,
  entryKey,
  fingerprint,
  type InventoryEntry,
  withoutSerial,
} from "./entry.ts";

export const INVENTORY = "hwlabel/devices";

export const ANNOTATION_MODES = ["full", "no-serials", "off"] as const;
export type AnnotationMode = (typeof ANNOTATION_MODES)[number];

const VERSION = 1;
// Keeps a damaged count from exhausting memory when it is unfolded.
const MAX_DEVICES = 100_000;
const TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?Z$/;

export interface Group {
  readonly entry: InventoryEntry;
  readonly count: number;
}

export interface Inventory {
  readonly groups: readonly Group[];
  /** How many devices did not fit. */
  readonly omitted: number;
  /** Newest first. Readers that do not know the field pass over it, so the version stays 1. */
  readonly departures: readonly Departure[];
}

/** A device that scans missed for a whole grace, and that has not come back to this Node. */
export interface Departure {
  readonly entry: InventoryEntry;
  /** When a scan first missed it, in RFC 3339. */
  readonly leftAt: string;
  /** It left while no agent ran, and so at some time before `leftAt`. */
  readonly unobserved?: true;
  /** Its Event was held up when this was written, so an agent that starts soon after must try it again. */
  readonly unannounced?: true;
  /** A config change has since taken one of its names from another device, so it does not explain that name's absence. */
  readonly renamed?: true;
}

/** An entry as the cluster may see it. */
export function shownAs(mode: AnnotationMode): (entry: InventoryEntry) => InventoryEntry {
  return mode === "no-serials" ? withoutSerial : (entry) => entry;
}

export function parseInventory(text: string | undefined): Inventory | "absent" | "damaged" | "newer" {
  if (text === undefined) return "absent";
  try {
    const { version, devices, omitted = 0, departures } = JSON.parse(text);
    if (typeof version === "number" && version > VERSION) return "newer";
    if (version !== VERSION || !isCount(omitted) || !devices.every(isItem)) return "damaged";
    const groups: Group[] = devices.map((item: InventoryEntry & { count?: number }) => ({
      entry: canonical(item),
      count: item.count ?? 1,
    }));
    if (groups.reduce((sum, group) => sum + group.count, omitted) > MAX_DEVICES) return "damaged";
    return { groups, omitted, departures: readDepartures(departures) };
  } catch {
    return "damaged";
  }
}

export function formatInventory({ groups, omitted, departures }: Inventory): string {
  const json = JSON.stringify({
    version: VERSION,
    devices: groups.map(annotationItem),
    omitted: omitted || undefined,
    departures: departures.length > 0 ? departures.map(departureItem) : undefined,
  });
  return printable(json);
}

export function departureItem({ entry, ...fields }: Departure): object {
  return { ...entry, ...fields };
}

function annotationItem({ entry, count }: Group): object {
  return { fingerprint: fingerprint(entry), ...entry, count: count > 1 ? count : undefined };
}

export function sameInventory(a: Inventory, b: Inventory): boolean {
  const meaning = ({ groups }: Inventory): string =>
    groups
      .map(({ entry, count }) => `${count}${entryKey(entry)}`)
      .sort()
      .join();
  const history = ({ departures }: Inventory): string =>
    departures.map(({ entry, leftAt }) => leftAt + entryKey(entry)).join();
  return a.omitted === b.omitted && meaning(a) === meaning(b) && history(a) === history(b);
}

export function unfold({ groups }: Pick<Inventory, "groups">): InventoryEntry[] {
  return groups.flatMap(({ entry, count }) => Array<InventoryEntry>(count).fill(entry));
}

/** A damaged departure is passed over, as it says nothing of the devices that are there. */
function readDepartures(items: unknown): Departure[] {
  return (Array.isArray(items) ? items : [])
    .filter((item) => item && isItem(item) && typeof item.leftAt === "string" && TIME.test(item.leftAt))
    .map((item) => ({
      entry: canonical(item),
      leftAt: item.leftAt,
      ...(item.unobserved && { unobserved: true }),
      ...(item.unannounced && { unannounced: true }),
      ...(item.renamed && { renamed: true }),
    }));
}

function isItem(item: Record<string, unknown>): boolean {
  const isText = (value: unknown): boolean => typeof value === "string";
  return (
    isText(item.bus) &&
    isCount(item.count ?? 1) &&
    ENTRY_TEXT_FIELDS.every((field) => isText(item[field] ?? "")) &&
    ENTRY_LIST_FIELDS.map((field) => item[field] ?? []).every((list) => Array.isArray(list) && list.every(isText))
  );
}

function isCount(value: unknown): boolean {
  return Number.isSafeInteger(value) && Number(value) >= 0;
}
