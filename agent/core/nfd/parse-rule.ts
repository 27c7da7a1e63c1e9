import { compareText, didYouMean, nearest } from "../text/compare.ts";
import { quoted } from "../text/printable.ts";
import type { Tree } from "../text/yaml-tree.ts";
import { adviceOn } from "./advice.ts";
import { compileExpression, type PatternBudget, tryPasses } from "./expression.ts";
import { fieldAt, isEmpty, textAt, treeFields, treeItems, treeText } from "./fields.ts";
import { UNREAD_PCI_ATTRIBUTES } from "./instances.ts";
import {
  type Expression,
  type FeatureTerm,
  type NfdRule,
  type NfdTerm,
  type Outputs,
  orElse,
  RuleError,
  ruleWarning,
} from "./rule.ts";
import { ANY_OUTPUT, parseTemplate, splitAtEquals, templateShapes } from "./template-parse.ts";

type OutputField = "labels" | "vars";

const IGNORED_FIELDS = ["annotations", "taints", "extendedResources"];
const FIELDS = [
  "name",
  "labels",
  "labelsTemplate",
  "vars",
  "varsTemplate",
  "matchFeatures",
  "matchAny",
  ...IGNORED_FIELDS,
];
const ANYTHING: Outputs = { fixed: new Map(), templateShapes: [ANY_OUTPUT] };

/** Never fails: a rule that cannot run is kept as one whose result is unknown. */
export function readRule(tree: Tree, file: string, budget: PatternBudget): { rule: NfdRule; warnings: string[] } {
  const name = textAt(tree, "name") ?? "(unnamed)";
  const warnings: string[] = [];
  const warn = (line: number, message: string): void => {
    warnings.push(ruleWarning({ name, place: `${file}:${line}` }, message));
  };
  const identity = { name, place: `${file}:${tree.line}` };
  const body = orElse(
    () => readBody(tree, { budget, warn }),
    ({ message, line }) => {
      warn(line ?? tree.line, `skipped: ${message}`);
      const labels = possibleOutputs(tree, "labels");
      const vars = possibleOutputs(tree, "vars");
      return { matchFeatures: [{ feature: "unsupported" as const, reason: message }], matchAny: [], labels, vars };
    },
  );
  return { rule: { ...identity, ...body }, warnings };
}

function readBody(tree: Tree, reading: Reading): Omit<NfdRule, "name" | "place"> {
  const fields = treeFields(tree, "the rule", FIELDS);
  const labels = readOutputs(tree, "labels");
  const vars = readOutputs(tree, "vars");
  // An unsupported term spoils only its own group: it cannot undo a match by another alternative.
  const readTerms = (terms: Tree | undefined, effect: string): NfdTerm[] =>
    treeItems(terms).map((term) =>
      orElse<NfdTerm>(
        () => readTerm(term, reading),
        ({ message, line }) => {
          reading.warn(line ?? term.line, `${effect}: ${message}`);
          return { feature: "unsupported", reason: message };
        },
      ),
    );
  const matchFeatures = readTerms(fields.get("matchFeatures"), "skipped");
  const matchAny = treeItems(fields.get("matchAny")).map((alternative) => {
    const terms = treeFields(alternative, "an alternative of matchAny", ["matchFeatures"]).get("matchFeatures");
    return readTerms(terms, "one alternative of matchAny is skipped");
  });
  for (const [field, value] of fields) {
    if (IGNORED_FIELDS.includes(field) && treeItems(value).length > 0) {
      reading.warn(value.line, `${field} are not supported; only the rule's labels and vars apply`);
    }
  }
  if (matchFeatures.length + matchAny.length === 0 && (labels.template || vars.template)) {
    reading.warn(tree.line, "a template runs only on what matchFeatures or matchAny found, and the rule has neither");
  }
  return { matchFeatures, matchAny, labels, vars };
}

function readOutputs(rule: Tree, field: OutputField): Outputs {
  const outputs = declaredOutputs(rule, field);
  const name = `${field}Template`;
  const source = textAt(rule, name);
  return orElse(
    () => (source ? { ...outputs, template: parseTemplate(source) } : outputs),
    ({ message }) => {
      throw new RuleError(`${name}: ${message}`, fieldAt(rule, name)?.line);
    },
  );
}

function declaredOutputs(rule: Tree, field: OutputField): Outputs {
  const entries = [...treeFields(fieldAt(rule, field), field)];
  return {
    fixed: new Map(entries.map(([key, value]) => [key, treeText(value, `${field} ${quoted(key)}`)])),
    templateShapes: templateShapes(treeText(fieldAt(rule, `${field}Template`), `${field}Template`)),
  };
}

/** What a skipped rule was meant to set. Behind a misspelt or malformed field, that could be anything. */
function possibleOutputs(rule: Tree, field: OutputField): Outputs {
  const typed = rule.kind === "map" ? [...rule.fields.keys()] : [];
  if (typed.some((name) => !FIELDS.includes(name) && nearest(name, FIELDS)?.startsWith(field))) return ANYTHING;
  return orElse(
    () => declaredOutputs(rule, field),
    () => ANYTHING,
  );
}

interface Reading {
  readonly budget: PatternBudget;
  readonly warn: (line: number, message: string) => void;
}

const FEATURES = ["usb.device", "pci.device", "kernel.loadedmodule", "kernel.enabledmodule", "rule.matched"] as const;

/** Throws a RuleError for a term that is wrong or not supported. */
function readTerm(tree: Tree, reading: Reading): FeatureTerm {
  const fields = treeFields(tree, "a term of matchFeatures", ["feature", "matchExpressions", "matchName"]);
  const spelling = treeText(fields.get("feature"), "feature");
  const feature = FEATURES.find((known) => known === spelling.toLowerCase());
  if (!feature) throw new RuleError(unsupportedFeature(spelling), fields.get("feature")?.line ?? tree.line);

  const nameTree = fields.get("matchName");
  const setTree = fields.get("matchExpressions");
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
