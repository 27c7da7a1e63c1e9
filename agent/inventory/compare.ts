import { type Entry, keyOf, saysNoMoreThan, withoutPlace } from "./entry.ts";
import { groupBy } from "./fold.ts";

/** A device that is missing, or says less of itself than it did, as one does while the kernel tears it down. */
export interface Faded {
  readonly before: Entry;
  readonly now?: Entry;
}

export interface Comparison {
  /** Devices that were there before, as they are now. */
  readonly stayed: readonly Entry[];
  readonly arrived: readonly Entry[];
  readonly faded: readonly Faded[];
}

/** Works out which device is which between two lists. A device that moved to another port has stayed. */
export function compareEntries(before: readonly Entry[], now: readonly Entry[]): Comparison {
  const stayed: Entry[] = [];
  const faded: Faded[] = [];
  let [unclaimed, arrived] = [before, now];
  const pairUp = (key: (entry: Entry) => string, fits = (_old: Entry, _entry: Entry): boolean => true): void => {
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
  const model = (entry: Entry): string => `${entry.bus} ${entry.vendorId} ${entry.productId}`;
  pairUp(keyOf);
  pairUp(
    (entry) => `${model(entry)} ${entry.port}`,
    (old, entry) => saysNoMoreThan(old, entry) || saysNoMoreThan(entry, old),
  );
  pairUp(
    (entry) => (entry.port ? keyOf(withoutPlace(entry)) : keyOf(entry)),
    (old) => !old.port,
  );
  pairUp((entry) =>
    JSON.stringify([model(entry), entry.manufacturer, entry.product, entry.serial, entry.vendorId ?? entry.port]),
  );
  pairUp(model, (old) => !old.port);
  return { stayed, arrived, faded: [...faded, ...unclaimed.map((entry) => ({ before: entry }))] };
}
