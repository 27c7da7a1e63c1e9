import { INVENTORY } from "../../core/inventory/annotation.ts";
import type { NodePatch } from "../../core/kube/types.ts";
import { formatOwned, OWNED } from "../../core/labels/ownership.ts";
import type { FittedAnnotations } from "./annotation-size.ts";
import type { LabelPlan } from "./labels.ts";

export interface NodeChanges extends FittedAnnotations {
  readonly labels: LabelPlan;
  /** Whether these are all the changes that the Node needs. */
  readonly complete: boolean;
}

/** Stands for the device annotation among label keys, none of which can look like it. */
export const INVENTORY_PART = `annotation ${INVENTORY}`;

/** The parts that can be sent or denied separately: each label that changes or is adopted, and the device annotation. */
export function partsOf({ labels, inventory, ownedFits }: NodeChanges): string[] {
  const adopted = [...labels.ours].filter(
    (key) => ownedFits && labels.recorded.state !== "newer" && !labels.recorded.labels.has(key),
  );
  const keys = new Set([...labels.changes.keys(), ...adopted]);
  return [...keys, ...(inventory === undefined ? [] : [INVENTORY_PART])].sort();
}

/** One patch for these parts, with the ownership annotation to match; undefined if there is nothing to send. */
export function patchFor(
  { labels, inventory, ownedFits, complete }: NodeChanges,
  parts: ReadonlySet<string>,
): NodePatch | undefined {
  const { recorded } = labels;
  const changed = [...labels.changes].filter(([key]) => parts.has(key));
  const owned = new Set([...labels.ours].filter((key) => recorded.labels.has(key) || parts.has(key)));
  for (const [key, value] of changed) value === null ? owned.delete(key) : owned.add(key);

  const annotations: Record<string, string | null> = {};
  const sameList = owned.size === recorded.labels.size && [...owned].every((key) => recorded.labels.has(key));
  if (ownedFits && recorded.state !== "newer" && (!sameList || (recorded.state !== "read" && complete)))
    annotations[OWNED] = formatOwned(owned);
  if (inventory !== undefined && parts.has(INVENTORY_PART)) annotations[INVENTORY] = inventory;
  if (changed.length === 0 && Object.keys(annotations).length === 0) return undefined;
  return { labels: Object.fromEntries(changed), annotations };
}
