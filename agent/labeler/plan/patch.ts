import { INVENTORY } from "../../core/inventory/annotation.ts";
import { HEALTH } from "../../core/inventory/health.ts";
import type { NodeMetadata, NodePatch } from "../../core/kube/types.ts";
import { formatOwned, OWNED } from "../../core/labels/ownership.ts";
import type { LabelPlan } from "./labels.ts";

// The API server's limit on the keys and values of all of an object's annotations.
const MAX_ANNOTATION_BYTES = 256 * 1024;

export interface NodeChanges {
  readonly labels: LabelPlan;
  /** The new text of the health and device annotations, where it changes. null removes. */
  readonly annotations: ReadonlyMap<string, string | null>;
  readonly ownedFits: boolean;
  /** Whether these are all the changes that the Node needs. */
  readonly complete: boolean;
  readonly warnings: readonly string[];
}

/**
 * Takes the text that the health and device annotations should have, and works out the changes. If other annotations
 * leave too little room, the device annotation is left out first, then the health, and last the ownership annotation.
 */
export function fitAnnotations(
  node: NodeMetadata,
  labels: LabelPlan,
  { health, inventory }: { readonly health: string; readonly inventory: string | undefined },
): Pick<NodeChanges, "annotations" | "ownedFits" | "warnings"> {
  const published = node.annotations ?? {};
  // A patch may hold only some of the changes, so the keys that are to be removed are counted too.
  const allKeys = new Set([...labels.ours, ...labels.changes.keys()]);
  const owned = labels.recorded.state === "newer" ? published[OWNED] : formatOwned(allKeys);
  let room = MAX_ANNOTATION_BYTES - bytesOf(OWNED, owned);
  for (const [key, text] of Object.entries(published))
    if (key !== OWNED && key !== HEALTH && key !== INVENTORY) room -= bytesOf(key, text);

  const ownedFits = room >= 0;
  const leftOut = ownedFits ? [] : [OWNED];
  const annotations = new Map<string, string | null>();
  for (const [key, wanted] of Object.entries({ [HEALTH]: health, [INVENTORY]: inventory })) {
    room -= bytesOf(key, wanted);
    const text = room >= 0 ? wanted : undefined;
    if (text !== wanted) leftOut.push(key);
    if (text !== published[key]) annotations.set(key, text ?? null);
  }
  const effect = ownedFits ? "" : ", so a new label stays if its device leaves while no agent runs";
  const warning = `the Node's other annotations leave no room for ${leftOut.join(" or ")}${effect}`;
  return { annotations, ownedFits, warnings: leftOut.length > 0 ? [warning] : [] };
}

function bytesOf(key: string, text: string | undefined): number {
  return text === undefined ? 0 : Buffer.byteLength(key) + Buffer.byteLength(text);
}

/** Stands for an annotation among label keys, none of which can look like it. */
export function annotationPart(key: string): string {
  return `annotation ${key}`;
}

/** The parts that can be sent or denied separately: each label that changes or is adopted, and each annotation. */
export function partsOf({ labels, annotations, ownedFits }: NodeChanges): string[] {
  const mayList = ownedFits && labels.recorded.state !== "newer";
  const adopted = mayList ? [...labels.ours].filter((key) => !labels.recorded.labels.has(key)) : [];
  const keys = new Set([...labels.changes.keys(), ...adopted]);
  return [...keys, ...[...annotations.keys()].map(annotationPart)].sort();
}

/** One patch for these parts, with the ownership annotation to match; undefined if there is nothing to send. */
export function patchFor(changes: NodeChanges, parts: ReadonlySet<string>): NodePatch | undefined {
  const { recorded, ours } = changes.labels;
  const labels = [...changes.labels.changes].filter(([key]) => parts.has(key));
  const annotations = [...changes.annotations].filter(([key]) => parts.has(annotationPart(key)));

  const owned = new Set([...ours].filter((key) => recorded.labels.has(key) || parts.has(key)));
  for (const [key, value] of labels) {
    if (value === null) owned.delete(key);
    else owned.add(key);
  }
  const isSameList = owned.size === recorded.labels.size && [...owned].every((key) => recorded.labels.has(key));
  const needsWriting = !isSameList || (recorded.state !== "read" && changes.complete);
  if (needsWriting && changes.ownedFits && recorded.state !== "newer") annotations.unshift([OWNED, formatOwned(owned)]);

  if (labels.length === 0 && annotations.length === 0) return undefined;
  return { labels: Object.fromEntries(labels), annotations: Object.fromEntries(annotations) };
}
