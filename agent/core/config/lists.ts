import { catalogRules } from "../rules/catalog.ts";
import type { Match, Rule } from "../rules/rule.ts";
import { didYouMean } from "../text/compare.ts";
import { MATCH } from "./match.ts";
import { OFFERS } from "./offer.ts";
import { BOOLEAN, converted, count, listOf, optional, record, type Schema, withSchema } from "./schema.ts";
import type { Settings } from "./settings.ts";
import { mistake, type Placed, placedAt } from "./value.ts";
import { LABELS, NAME, orItsName } from "./words.ts";

export const MAX_RULES = 1000;

const RULE = converted(
  record(
    "a rule with name and match",
    {
      name: withSchema(NAME, { description: "Replaces a catalog entry of the same name, unless it extends it." }),
      match: withSchema(listOf(MATCH, { notEmpty: true }), {
        description: "All fields on one device; a list means any of these.",
      }),
      labels: optional(LABELS, "Extra labels, under any prefix."),
      extend: optional(BOOLEAN, "Adds to the catalog's entry of this name."),
    },
    { name: "a rule needs a name", match: "a rule needs a match, such as {usb: 10c4:ea60}" },
  ),
  (rule, value) => placedAt<Rule>({ ...rule, labels: rule.labels ?? new Map(), origin: value.origin }, value),
);

const RULES: Schema<Placed<Rule>[]> = converted(listOf(RULE, { most: MAX_RULES }), (rules) => {
  const origins = new Map<string, string>();
  for (const rule of rules) {
    const { name } = rule.item;
    const earlier = origins.get(name);
    if (earlier) throw mistake(rule, `the name ${name} is taken at ${earlier}; list alternatives under one match`);
    origins.set(name, rule.origin);
  }
  return rules;
});

const EXCLUDE: Schema<Match[]> = listOf(MATCH, { most: MAX_RULES });

/** How many devices of a name some Nodes should have. A name may have several, for different Nodes. */
export interface Expectation {
  readonly name: string;
  readonly atLeast: number;
  /** The labels that a Node must all have; empty for every Node. */
  readonly nodes: ReadonlyMap<string, string>;
}

export const MAX_EXPECTATIONS = 1000;
const MAX_EXPECTED = 10_000;
export const MAX_EXPECTED_NAME = 63 - ".missing".length;

const SHORT_NAME = converted(withSchema(NAME, { maxLength: MAX_EXPECTED_NAME }), (name, value) => {
  if (name.length <= MAX_EXPECTED_NAME) return name;
  throw mistake(
    value,
    `the label NAME.missing has room for a name of ${MAX_EXPECTED_NAME} characters; shorten the name`,
  );
});

const EXPECTATION = converted(
  orItsName(
    record(
      "a name, or a map with a name",
      {
        name: SHORT_NAME,
        atLeast: optional(count(MAX_EXPECTED), "How many each of those Nodes should have."),
        nodes: optional(LABELS, "Only on the Nodes that have all these labels."),
      },
      { name: "an expectation needs a name" },
    ),
    SHORT_NAME,
  ),
  ({ name, atLeast = 1, nodes = new Map() }, value) => placedAt<Expectation>({ name, atLeast, nodes }, value),
);

export const EXPECTATIONS: Schema<Placed<Expectation>[]> = listOf(EXPECTATION, { most: MAX_EXPECTATIONS });

/** The lists of the config file, which are also values of the chart. They have no flag or variable. */
export const CONFIG_LISTS = {
  rules: withSchema(RULES, { description: "Names for devices. Each gives the labels NAME and NAME.count." }),
  exclude: withSchema(EXCLUDE, { description: "Devices that get no labels of any kind." }),
  offer: withSchema(OFFERS, { description: "The names whose devices pods may ask for." }),
  expect: withSchema(EXPECTATIONS, { description: "Which Nodes should have how many of a name." }),
};

// A schema cannot compare one field with another, so the chart's _config.tpl repeats these checks.

export function catalogNames(): string[] {
  return catalogRules().map(({ name }) => name);
}

export function checkExtensions(rules: readonly Placed<Rule>[]): void {
  const extensions = rules.filter(({ item }) => item.extend);
  const known = extensions.length > 0 ? catalogNames() : [];
  const unknown = extensions.find(({ item }) => !known.includes(item.name));
  if (!unknown) return;
  const { name } = unknown.item;
  throw mistake(unknown, `the catalog has no ${name} to extend${didYouMean(name, known) || "; leave out extend"}`);
}

/** Refuses a name that no rule or catalog entry defines: it would never be offered, and would always be missing. */
export function checkNamesAreGiven(
  uses: readonly Placed<{ readonly name: string }>[],
  rules: readonly Rule[],
  { formats }: Settings,
): void {
  const known = new Set(rules.map(({ name }) => name));
  const unknown = uses.find(({ item }) => !known.has(item.name));
  if (!unknown) return;
  const { name } = unknown.item;
  if (!formats.includes("hwlabel"))
    throw mistake(unknown, `no device is named ${name} unless formats includes hwlabel`);
  if (catalogNames().includes(name)) throw mistake(unknown, `${name} is a name of the catalog, which is turned off`);
  throw mistake(unknown, `no rule or catalog entry is named ${name}${didYouMean(name, known)}`);
}
