import { INVENTORY } from "../../core/inventory/annotation.ts";
import type { NodeMetadata } from "../../core/kube/types.ts";
import { formatOwned, OWNED } from "../../core/labels/ownership.ts";
import type { LabelPlan } from "./labels.ts";

// The API server's limit on the keys and values of all of an object's annotations.
const MAX_BYTES = 256 * 1024;

export interface FittedAnnotations {
  /** The device annotation's new text; null removes it, and undefined leaves it. */
  readonly inventory: string | null | undefined;
  readonly ownedFits: boolean;
  readonly warnings: readonly string[];
}

/** If other annotations leave too little room, the device annotation is left out first, and then the ownership one. */
export function fitAnnotations(
  node: NodeMetadata,
  labels: LabelPlan,
  inventory: string | null | undefined,
): FittedAnnotations {
  const { [INVENTORY]: published, [OWNED]: owned, ...others } = node.annotations ?? {};
  // A patch may hold only some of the changes, so the keys that are to be removed are counted too.
  const list =
    labels.recorded.state === "newer" ? owned : formatOwned(new Set([...labels.ours, ...labels.changes.keys()]));
  const room =
    Object.entries(others).reduce((rest, [key, text]) => rest - bytesOf(key, text), MAX_BYTES) - bytesOf(OWNED, list);
  if (bytesOf(INVENTORY, inventory === undefined ? published : inventory) <= room)
    return { inventory, ownedFits: true, warnings: [] };

  const warning =
    room >= 0
      ? `the Node's other annotations leave no room for ${INVENTORY}, so its devices are labelled but not listed`
      : `the Node's other annotations leave no room for ${OWNED}, so a new label stays if its device leaves while no agent runs`;
  return { inventory: published === undefined ? undefined : null, ownedFits: room >= 0, warnings: [warning] };
}

function bytesOf(key: string, text: string | null | undefined): number {
  return typeof text === "string" ? Buffer.byteLength(key) + Buffer.byteLength(text) : 0;
}
