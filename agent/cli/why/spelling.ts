import { distance } from "fastest-levenshtein";

export interface NearestKey {
  readonly key: string;
  /** False where the typed key may just as well name another device: a well-formed ID, or `meter2` beside `meter1`. */
  readonly sure: boolean;
}

const WELL_FORMED_ID = /^(usb|pci|pci\.class)(\.[0-9a-f]{4}){2}(\.serial\..+)?$/;
const INDEX_SUFFIX = /[-_]?\d+$|[-_][a-z]$/;

/** The key that the user most likely meant. `known` keys are valid even if no node has them. */
export function nearestKey(typed: string, real: Iterable<string>, known: readonly string[]): NearestKey | undefined {
  const count = typed.endsWith(".count") ? ".count" : "";
  const base = typed.slice(0, typed.length - count.length);
  const name = nameOf(base);
  const isId = WELL_FORMED_ID.test(name);
  const allowed = known.includes(base) ? 0 : isId || name.length < 6 ? 1 : 2;
  const isNear = (key: string): boolean => distance(prefixOf(base), prefixOf(key)) <= 2;
  const [best] = [...real, ...known.filter((key) => isNear(key) || prefixOf(base) === "")]
    .filter((key) => key !== base && !key.endsWith(".count"))
    .map((key) => ({ key, edits: editsBetween(name, nameOf(key)) }))
    .filter(({ key, edits }) => edits === 0 || (edits <= allowed && isNear(key)))
    .filter(({ key }) => !(known.includes(base) && known.includes(key)))
    .sort((a, b) => a.edits - b.edits || distance(base, a.key) - distance(base, b.key));
  if (!best) return undefined;
  const isSibling = isId || name.replace(INDEX_SUFFIX, "") === nameOf(best.key).replace(INDEX_SUFFIX, "");
  return { key: best.key + count, sure: best.edits === 0 || !isSibling };
}

/** The edit distance, ignoring case and the kind of separator. Two swapped letters count as one edit. */
function editsBetween(typed: string, real: string): number {
  const [a = "", b = ""] = [typed, real].map((name) => name.toLowerCase().replace(/[._-]/g, "."));
  const at = [...a].findIndex((character, index) => character !== b[index]);
  const swapped = at >= 0 && a.slice(0, at) + a.charAt(at + 1) + a.charAt(at) + a.slice(at + 2) === b;
  return swapped ? 1 : distance(a, b);
}

function nameOf(key: string): string {
  return key.slice(key.indexOf("/") + 1);
}

function prefixOf(key: string): string {
  return key.slice(0, key.indexOf("/") + 1);
}
