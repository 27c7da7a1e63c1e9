import { nearest } from "../text/compare.ts";
import { quoted } from "../text/printable.ts";
import type { Tree } from "../text/yaml-tree.ts";
import { fieldAt, textAt, treeFields, treeItems, treeText } from "./fields.ts";
import { type Reading, readTerm } from "./parse-term.ts";
import type { PatternBudget } from "./pattern.ts";
import { type NfdRule, type NfdTerm, type Outputs, orElse, RuleError, ruleWarning } from "./rule.ts";
import { ANY_OUTPUT, parseTemplate, templateShapes } from "./template-parse.ts";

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
      const [labels, vars] = [possibleOutputs(tree, "labels"), possibleOutputs(tree, "vars")];
      return { matchFeatures: [{ feature: "unsupported" as const, reason: message }], matchAny: [], labels, vars };
    },
  );
  return { rule: { ...identity, ...body }, warnings };
}

function readBody(tree: Tree, reading: Reading): Omit<NfdRule, "name" | "place"> {
  const fields = treeFields(tree, "the rule", FIELDS);
  const [labels, vars] = [readOutputs(tree, "labels"), readOutputs(tree, "vars")];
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
