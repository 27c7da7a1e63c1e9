import type { Match, Rule } from "../rules/rule.ts";
import { EXPECTATIONS } from "./expect.ts";
import { MATCH } from "./match.ts";
import { OFFERS } from "./offer.ts";
import { BOOLEAN, converted, listOf, optional, record, type Schema, withSchema } from "./schema.ts";
import { mistake, type Placed, placedAt } from "./value.ts";
import { LABELS, NAME } from "./words.ts";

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

/** The lists of the config file, which are also values of the chart. They have no flag or variable. */
export const CONFIG_LISTS = {
  rules: withSchema(RULES, { description: "Names for devices. Each gives the labels NAME and NAME.count." }),
  exclude: withSchema(EXCLUDE, { description: "Devices that get no labels of any kind." }),
  offer: withSchema(OFFERS, { description: "The names whose devices pods may ask for." }),
  expect: withSchema(EXPECTATIONS, { description: "Which Nodes should have how many of a name." }),
};
