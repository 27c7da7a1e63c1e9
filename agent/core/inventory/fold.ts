import { compareText } from "../text/compare.ts";
import { printable } from "../text/printable.ts";
import type { Group, Inventory } from "./annotation.ts";
import { entryKey, type InventoryEntry, withoutPlace } from "./entry.ts";

const MAX_BYTES = 16 * 1024;
const ENVELOPE_BYTES = 64;
const FINGERPRINT_BYTES = '"fingerprint":"0123456789ab",,'.length;

/** Fits the entries under the size limit: first by folding the most numerous kinds, then by leaving out the least useful. */
export function fold(entries: readonly InventoryEntry[], alreadyOmitted: number): Omit<Inventory, "departures"> {
  const kinds = [...groupBy(entries, (entry) => entryKey(withoutPlace(entry)))]
    .sort(([keyA, a], [keyB, b]) => b.length - a.length || compareText(keyA, keyB))
    .map(([, members]) => members);
  let excess = kinds.flat().reduce((sum, entry) => sum + bytesOf({ entry, count: 1 }), ENVELOPE_BYTES) - MAX_BYTES;

  const groups: Group[] = [];
  for (const members of kinds) {
    const apart = members.map((entry) => ({ entry, count: 1 }));
    const [first] = members;
    // An entry with no port stands for a folded device that is waiting out its grace.
    if (first && members.length > 1 && (excess > 0 || members.some((entry) => !entry.port))) {
      const folded = { entry: withoutPlace(first), count: members.length };
      excess -= apart.reduce((sum, group) => sum + bytesOf(group), 0) - bytesOf(folded);
      groups.push(folded);
    } else groups.push(...apart);
  }

  groups.sort((a, b) => usefulness(b.entry) - usefulness(a.entry) || compareText(entryKey(a.entry), entryKey(b.entry)));
  let omitted = alreadyOmitted;
  while (excess > 0) {
    const dropped = groups.pop();
    if (!dropped) break;
    excess -= bytesOf(dropped);
    omitted += dropped.count;
  }
  return { groups, omitted };
}

export function groupBy<Item>(items: Iterable<Item>, keyOfItem: (item: Item) => string): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const key = keyOfItem(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

function usefulness(entry: InventoryEntry): number {
  return (entry.names ? 2 : 0) + (entry.bus === "usb" ? 1 : 0);
}

function bytesOf({ entry, count }: Group): number {
  return (
    Buffer.byteLength(printable(entryKey(entry))) + FINGERPRINT_BYTES + (count > 1 ? `,"count":${count}`.length : 0)
  );
}
