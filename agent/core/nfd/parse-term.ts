import { compareText, didYouMean } from "../text/compare.ts";
import { quoted } from "../text/printable.ts";
import type { Tree } from "../text/yaml-tree.ts";
import { adviceOn } from "./advice.ts";
import { compileExpression, tryPasses } from "./expression.ts";
import { isEmpty, treeFields, treeItems, treeText } from "./fields.ts";
import { UNREAD_PCI_ATTRIBUTES } from "./instances.ts";
import type { PatternBudget } from "./pattern.ts";
import { type Expression, type FeatureTerm, RuleError } from "./rule.ts";
import { splitAtEquals } from "./template-parse.ts";

export interface Reading {
  readonly budget: PatternBudget;
  readonly warn: (line: number, message: string) => void;
}

const FEATURES = ["usb.device", "pci.device", "kernel.loadedmodule", "kernel.enabledmodule", "rule.matched"] as const;

/** Throws a RuleError for a term that is wrong or not supported. */
export function readTerm(tree: Tree, reading: Reading): FeatureTerm {
  const fields = treeFields(tree, "a term of matchFeatures", ["feature", "matchExpressions", "matchName"]);
  const spelling = treeText(fields.get("feature"), "feature");
  const feature = FEATURES.find((known) => known === spelling.toLowerCase());
  if (!feature) throw new RuleError(unsupportedFeature(spelling), fields.get("feature")?.line ?? tree.line);

  const [nameTree, setTree] = [fields.get("matchName"), fields.get("matchExpressions")];
  const matchName = isEmpty(nameTree) ? undefined : readExpression(nameTree, "matchName", reading);
  const expressions = isEmpty(setTree) ? undefined : readExpressions(setTree, feature, reading);
  if (!matchName && !expressions) reading.warn(tree.line, "a term with no matchExpressions always holds");
  if (feature === "pci.device" && matchName) {
    for (const name of UNREAD_PCI_ATTRIBUTES) if (tryPasses(matchName, name)) throw unreadAttribute(name, tree);
  }
  return { feature, spelling, expressions, matchName };
}

function unreadAttribute(name: string, { line }: Tree): RuleError {
  return new RuleError(`the attribute "${name}" of pci.device is not supported`, line);
}

function unsupportedFeature(spelling: string): string {
  if (spelling === "") return `a term needs a feature: one of ${FEATURES.join(", ")}`;
  const likely = didYouMean(spelling, FEATURES);
  return `the feature ${quoted(spelling)} is not supported${likely || `; only ${FEATURES.join(", ")} are`}`;
}

function readExpressions(tree: Tree, feature: FeatureTerm["feature"], reading: Reading): Map<string, Expression> {
  const entries = tree.kind === "list" ? tree.items.map(readListEntry) : treeFields(tree, "matchExpressions");
  const expressions = new Map<string, Expression>();
  for (const [name, entry] of entries) {
    if (feature === "pci.device" && UNREAD_PCI_ATTRIBUTES.includes(name)) throw unreadAttribute(name, entry);
    const expression = readExpression(entry, quoted(name), reading);
    for (const advice of adviceOn(feature, name, expression)) reading.warn(entry.line, advice);
    expressions.set(name, expression);
  }
  return new Map([...expressions].sort(([a], [b]) => compareText(a, b)));
}

/** The short form `[name, name=value]`. */
function readListEntry(item: Tree): [string, Tree] {
  if (item.kind !== "text") {
    throw new RuleError("matchExpressions: expected a map such as vendor: {op: In, value: [10c4]}", item.line);
  }
  const [name, text] = splitAtEquals(item.text);
  return [name, text === undefined ? { kind: "empty", line: item.line } : { ...item, text }];
}

/** In the short forms, nothing means Exists, and a value or a list means In. */
function readExpression(tree: Tree, what: string, { budget }: Reading): Expression {
  const fields = tree.kind === "map" ? treeFields(tree, what, ["op", "value", "type"]) : undefined;
  const op = fields ? treeText(fields.get("op"), "op") : tree.kind === "empty" ? "Exists" : "In";
  const values = treeItems(fields ? fields.get("value") : tree).map((item) => treeText(item, "value"));
  try {
    return compileExpression(op, values, treeText(fields?.get("type"), "type"), budget);
  } catch (error) {
    throw error instanceof RuleError ? new RuleError(`${what}: ${error.message}`, tree.line) : error;
  }
}
