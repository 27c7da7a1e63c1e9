import { didYouMean } from "../text/compare.ts";
import { quoted } from "../text/printable.ts";
import type { Tree } from "../text/yaml-tree.ts";
import { RuleError } from "./rule.ts";

/** A map's fields, which must be among `known` if that is given. */
export function treeFields(tree: Tree | undefined, what: string, known?: readonly string[]): ReadonlyMap<string, Tree> {
  if (isEmpty(tree)) return new Map();
  if (tree.kind !== "map") throw unexpected(tree, what, "a map");
  for (const [name, { line }] of tree.fields) {
    if (known && !known.includes(name)) {
      throw new RuleError(`unknown field ${quoted(name)} in ${what}${suggestion(name, known)}`, line);
    }
  }
  return tree.fields;
}

/** One value stands for a list of one. */
export function treeItems(tree: Tree | undefined): readonly Tree[] {
  if (isEmpty(tree)) return [];
  return tree.kind === "list" ? tree.items : [tree];
}

export function treeText(tree: Tree | undefined, what: string): string {
  if (isEmpty(tree)) return "";
  if (tree.kind !== "text") throw unexpected(tree, what, "a string");
  return tree.text;
}

/** The field at a path, with no complaint about what lies on the way. */
export function fieldAt(tree: Tree | undefined, ...path: string[]): Tree | undefined {
  return path.reduce((at, name) => (at?.kind === "map" ? at.fields.get(name) : undefined), tree);
}

export function textAt(tree: Tree, ...path: string[]): string | undefined {
  const found = fieldAt(tree, ...path);
  return found?.kind === "text" ? found.text : undefined;
}

export function isEmpty(tree: Tree | undefined): tree is undefined | (Tree & { kind: "empty" }) {
  return tree === undefined || tree.kind === "empty";
}

export function suggestion(typed: string, known: readonly string[]): string {
  return didYouMean(typed, known) || `; expected one of ${known.join(", ")}`;
}

function unexpected(tree: Tree, what: string, expected: string): RuleError {
  const got = tree.kind === "text" ? quoted(tree.text) : `a ${tree.kind}`;
  return new RuleError(`${what}: expected ${expected}, got ${got}`, tree.line);
}
