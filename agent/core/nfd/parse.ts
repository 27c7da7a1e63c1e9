import { compareText, didYouMean } from "../text/compare.ts";
import { UsageError } from "../text/errors.ts";
import { printable, quoted } from "../text/printable.ts";
import { readDocuments, type TextFile, type Tree } from "../text/yaml-tree.ts";
import { newPatternBudget } from "./expression.ts";
import { fieldAt, textAt, treeFields, treeItems } from "./fields.ts";
import { readRule } from "./parse-rule.ts";
import { type NfdRuleSet, orElse, termsOf } from "./rule.ts";

interface RuleObject {
  readonly name: string;
  readonly file: string;
  readonly line: number;
  readonly rules: readonly Tree[];
}

type Warn = (file: string, line: number, message: string) => void;

const KIND = "NodeFeatureRule";
const MAX_RULES = 1000;

/** Throws a UsageError for a file that cannot be read at all. A fault in one rule is a warning. */
export function parseNfdRules(files: readonly TextFile[]): NfdRuleSet {
  const warnings: string[] = [];
  const warn: Warn = (file, line, message) => warnings.push(printable(`${file}:${line}: ${message}`));
  const objects = files.flatMap((file) => readDocuments(file).flatMap((tree) => readObjects(tree, file.name, warn)));
  const trees = inRunningOrder(objects, warn).flatMap(({ file, rules }) => rules.map((tree) => ({ file, tree })));
  const excess = trees[MAX_RULES];
  if (excess) {
    throw new UsageError(`${excess.file}:${excess.tree.line}: more than 1,000 rules (${trees.length}); remove some`);
  }

  const budget = newPatternBudget();
  const read = trees.map(({ file, tree }) => readRule(tree, file, budget));
  const rules = read.map(({ rule }) => rule);
  return {
    rules,
    warnings: [...new Set([...warnings, ...read.flatMap((result) => result.warnings)])],
    needsModules: rules.flatMap(termsOf).some((term) => term.feature.startsWith("kernel.")),
  };
}

function readObjects(tree: Tree, file: string, warn: Warn): RuleObject[] {
  if (tree.kind === "empty") return [];
  const kind = textAt(tree, "kind");
  if (tree.kind === "list" || kind === "List" || kind === `${KIND}List`) {
    const items = treeItems(tree.kind === "list" ? tree : fieldAt(tree, "items"));
    // The API server leaves the kind off the items of a typed list.
    const isTyped = kind === `${KIND}List`;
    return items.flatMap((item) => (isTyped ? readObject(item, file, warn) : readObjects(item, file, warn)));
  }
  if (kind === KIND) return [readObject(tree, file, warn)];
  const got = kind === undefined ? "none" : quoted(kind) + didYouMean(kind, [KIND]);
  warn(file, fieldAt(tree, "kind")?.line ?? tree.line, `skipped a document: expected kind: ${KIND}, got ${got}`);
  return [];
}

function readObject(tree: Tree, file: string, warn: Warn): RuleObject {
  const name = textAt(tree, "metadata", "name") ?? "";
  const rules = treeItems(fieldAt(tree, "spec", "rules"));
  const complain = (line: number, message: string): void => warn(file, line, `${KIND} ${quoted(name)}: ${message}`);
  orElse(
    () => {
      // These two calls throw for an unknown field.
      const fields = treeFields(tree, "the object", ["apiVersion", "kind", "metadata", "spec"]);
      treeFields(fields.get("spec"), "spec", ["rules"]);
      const stray = fieldAt(tree, "metadata", "rules") ?? fieldAt(tree, "metadata", "spec");
      if (stray) complain(stray.line, "rules under metadata are ignored; they go under spec, beside metadata");
      else if (!fieldAt(tree, "spec", "rules")) complain(tree.line, "it has no rules; they go under spec.rules");
    },
    ({ message, line }) => complain(line ?? tree.line, message),
  );
  return { name, file, line: tree.line, rules };
}

/** By name, as in NFD. Of two objects with one name the later stays, as after `kubectl apply`. */
function inRunningOrder(objects: readonly RuleObject[], warn: Warn): RuleObject[] {
  const sorted = objects.toSorted((a, b) => compareText(a.name, b.name));
  return sorted.filter(({ name, file, line }, index) => {
    const next = sorted[index + 1];
    if (name === "" || next?.name !== name) return true;
    warn(file, line, `skipped ${KIND} ${quoted(name)}: the one at ${next.file}:${next.line} has the same name`);
    return false;
  });
}
