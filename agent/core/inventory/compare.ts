import { entryKey, type InventoryEntry, saysNoMoreThan, withoutPlace } from "./entry.ts";
import { groupBy } from "./fold.ts";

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
  let [unclaimed, arrived] = [before, now];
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
  pairUp(entryKey);
  pairUp(
    (entry) => `${model(entry)} ${entry.port}`,
    (old, entry) => saysNoMoreThan(old, entry) || saysNoMoreThan(entry, old),
  );
  pairUp(
    (entry) => (entry.port ? entryKey(withoutPlace(entry)) : entryKey(entry)),
    (old) => !old.port,
  );
  pairUp((entry) =>
    JSON.stringify([model(entry), entry.manufacturer, entry.product, entry.serial, entry.vendorId ?? entry.port]),
  );
  pairUp(model, (old) => !old.port);
  return { stayed, arrived, faded: [...faded, ...unclaimed.map((entry) => ({ before: entry }))] };
}
