import { INVENTORY } from "../../inventory/annotation.ts";
import type { NodePatch } from "../../kube/types/core.ts";
import { formatOwned, OWNED } from "../../labels/ownership.ts";
import type { FittedAnnotations } from "./annotation-size.ts";
import type { LabelPlan } from "./plan.ts";

export interface Changes extends FittedAnnotations {
  readonly labels: LabelPlan;
  readonly complete: boolean;
}

/** Stands for the device annotation among label keys, none of which can look like it. */
export const INVENTORY_PART = `annotation ${INVENTORY}`;

/** The parts of a change that can be sent, or denied, one without the other. */
export function partsOf({ labels, inventory, ownedFits }: Changes): string[] {
  const adopted = [...labels.ours].filter(
    (key) => ownedFits && labels.recorded.state !== "newer" && !labels.recorded.labels.has(key),
  );
  const keys = new Set([...labels.changes.keys(), ...adopted]);
  return [...keys, ...(inventory === undefined ? [] : [INVENTORY_PART])].sort();
}

/** One patch for the chosen parts, with the list of owned keys to match; undefined if there is nothing to send. */
export function patchFor(
  { labels, inventory, ownedFits, complete }: Changes,
  chosen: (part: string) => boolean,
): NodePatch | undefined {
  const { recorded } = labels;
  const changed = [...labels.changes].filter(([key]) => chosen(key));
  const owned = new Set([...labels.ours].filter((key) => recorded.labels.has(key) || chosen(key)));
  for (const [key, value] of changed) value === null ? owned.delete(key) : owned.add(key);

  const annotations: Record<string, string | null> = {};
  const sameList = owned.size === recorded.labels.size && [...owned].every((key) => recorded.labels.has(key));
  if (ownedFits && recorded.state !== "newer" && (!sameList || (recorded.state !== "read" && complete)))
    annotations[OWNED] = formatOwned(owned);
  if (inventory !== undefined && chosen(INVENTORY_PART)) annotations[INVENTORY] = inventory;
  if (changed.length === 0 && Object.keys(annotations).length === 0) return undefined;
  return { labels: Object.fromEntries(changed), annotations };
}
