import { canonical, type Entry, fingerprint, keyOf, LISTS, TEXTS } from "./entry.ts";

export const INVENTORY = "hwlabel/devices";

const VERSION = 1;
// Keeps a damaged count from exhausting memory when it is unfolded.
const MOST_DEVICES = 100_000;

export interface Group {
  readonly entry: Entry;
  readonly count: number;
}

export interface Inventory {
  readonly groups: readonly Group[];
  /** How many devices did not fit. */
  readonly omitted: number;
}

export function parseInventory(text: string | undefined): Inventory | "absent" | "damaged" | "newer" {
  if (text === undefined) return "absent";
  try {
    const { version, devices, omitted = 0 } = JSON.parse(text);
    if (typeof version === "number" && version > VERSION) return "newer";
    if (version !== VERSION || !isCount(omitted) || !devices.every(isItem)) return "damaged";
    const groups: Group[] = devices.map((item: Entry & { count?: number }) => ({
      entry: canonical(item),
      count: item.count ?? 1,
    }));
    return groups.reduce((sum, group) => sum + group.count, omitted) > MOST_DEVICES ? "damaged" : { groups, omitted };
  } catch {
    return "damaged";
  }
}

export function formatInventory({ groups, omitted }: Inventory): string {
  return JSON.stringify({ version: VERSION, devices: groups.map(itemOf), omitted: omitted || undefined });
}

export function itemOf({ entry, count }: Group): object {
  return { fingerprint: fingerprint(entry), ...entry, count: count > 1 ? count : undefined };
}

export function sameInventory(a: Inventory, b: Inventory): boolean {
  const meaning = ({ groups }: Inventory): string =>
    groups
      .map(({ entry, count }) => `${count}${keyOf(entry)}`)
      .sort()
      .join();
  return a.omitted === b.omitted && meaning(a) === meaning(b);
}

export function unfold({ groups }: Inventory): Entry[] {
  return groups.flatMap(({ entry, count }) => Array<Entry>(count).fill(entry));
}

function isItem(item: Record<string, unknown>): boolean {
  const isText = (value: unknown): boolean => typeof value === "string";
  return (
    isText(item.bus) &&
    isCount(item.count ?? 1) &&
    TEXTS.every((field) => isText(item[field] ?? "")) &&
    LISTS.map((field) => item[field] ?? []).every((list) => Array.isArray(list) && list.every(isText))
  );
}

function isCount(value: unknown): boolean {
  return Number.isSafeInteger(value) && Number(value) >= 0;
}
