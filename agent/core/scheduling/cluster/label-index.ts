import { type Labels, meetsAll, type Requirement } from "../../labels/selector.ts";
import { append } from "./memo.ts";

/** Finds the items whose labels meet some requirements. */
export type LabelIndex<Item> = (requirements: readonly Requirement[]) => Item[];

/** A search reads only the items that have the rarest of the labels it needs. */
export function indexByLabels<Item>(items: readonly Item[], labelsOf: (item: Item) => Labels): LabelIndex<Item> {
  const byKey = new Map<string, Item[]>();
  for (const item of items) for (const key of Object.keys(labelsOf(item))) append(byKey, key, item);
  const byValue = new Map<string, Map<string | undefined, Item[]>>();

  const narrowedBy = ({ key, operator, values }: Requirement): readonly Item[] => {
    if (operator === "NotIn" || operator === "DoesNotExist") return items;
    const carriers = byKey.get(key) ?? [];
    if (operator !== "In" || values?.length !== 1) return carriers;
    if (!byValue.has(key)) {
      const groups = new Map<string | undefined, Item[]>();
      for (const item of carriers) append(groups, labelsOf(item)[key], item);
      byValue.set(key, groups);
    }
    return byValue.get(key)?.get(values[0]) ?? [];
  };
  return (requirements) =>
    requirements
      .map(narrowedBy)
      .reduce((fewest, each) => (each.length < fewest.length ? each : fewest), items)
      .filter((item) => meetsAll(labelsOf(item), requirements));
}
