import { distance } from "fastest-levenshtein";

export interface Respelling {
  readonly key: string;
  /** False where the typed key is a well-formed ID, which may just as well name another device. */
  readonly sure: boolean;
}

const WELL_FORMED_ID = /^(usb|pci|pci\.class)(\.[0-9a-f]{4}){2}(\.serial\..+)?$/;

/** The real key that one on no node was most likely meant to be. `known` keys are right even where no node has them. */
export function respell(typed: string, real: Iterable<string>, known: readonly string[]): Respelling | undefined {
  const count = typed.endsWith(".count") ? ".count" : "";
  const base = typed.slice(0, typed.length - count.length);
  const name = nameOf(base);
  const isId = WELL_FORMED_ID.test(name);
  const allowed = known.includes(base) ? 0 : isId || name.length < 6 ? 1 : 2;
  const [best] = [...real, ...known]
    .filter((key) => key !== base && !key.endsWith(".count"))
    .map((key) => ({ key, edits: editsBetween(name, nameOf(key)) }))
    .filter(({ key, edits }) => edits === 0 || (edits <= allowed && distance(prefixOf(base), prefixOf(key)) <= 2))
    .filter(({ key }) => !(known.includes(base) && known.includes(key)))
    .sort((a, b) => a.edits - b.edits || distance(base, a.key) - distance(base, b.key));
  return best && { key: best.key + count, sure: !isId || best.edits === 0 };
}

/** Case and the kind of separator are free, and two swapped neighbours are one slip. */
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
