import { quoted } from "../text/printable.ts";
import { readDocuments, type TextFile, type Tree } from "../text/yaml-tree.ts";

const REPLACEMENT = "\ufffd";
const MAX_WARNINGS = 10;

/** Warns of each value that held bytes that were not UTF-8, since such a value would silently match nothing. */
export function damageWarnings(file: TextFile): string[] {
  const warnings = new Set<string>();
  const visit = (tree: Tree): void => {
    if (tree.kind === "list") tree.items.forEach(visit);
    if (tree.kind === "map") tree.fields.forEach(visit);
    if (tree.kind !== "text" || !tree.text.includes(REPLACEMENT) || warnings.size >= MAX_WARNINGS) return;
    warnings.add(
      `${file.name}:${tree.line}: ${quoted(tree.text)} holds U+FFFD in place of a letter; save the file as UTF-8`,
    );
  };
  if (file.text.includes(REPLACEMENT)) readDocuments(file).forEach(visit);
  return [...warnings];
}
