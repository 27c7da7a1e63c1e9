import { isLabelKey } from "./syntax.ts";

export const OWNED = "hwlabel/owned";

const VERSION = 1;

export interface Owned {
  readonly state: "read" | "absent" | "damaged" | "newer";
  /** Empty unless read: a list that is not understood gives no right to remove anything. */
  readonly labels: ReadonlySet<string>;
}

export function parseOwned(text: string | undefined): Owned {
  if (text === undefined) return { state: "absent", labels: new Set() };
  try {
    const { version, labels } = JSON.parse(text);
    if (typeof version === "number" && version > VERSION) return { state: "newer", labels: new Set() };
    if (version === VERSION && labels.every((key: unknown) => typeof key === "string" && isLabelKey(key))) {
      return { state: "read", labels: new Set(labels) };
    }
  } catch {
    // Not JSON, or not of this shape.
  }
  return { state: "damaged", labels: new Set() };
}

/** The chart's admission policy reads this text, and relies on its having no spaces or escapes. */
export function formatOwned(labels: Iterable<string>): string {
  return JSON.stringify({ version: VERSION, labels: [...labels].sort() });
}
