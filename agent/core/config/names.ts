import { catalogRules } from "../rules/catalog.ts";
import type { Rule } from "../rules/rule.ts";
import { didYouMean } from "../text/compare.ts";
import type { Settings } from "./settings.ts";
import { mistake, type Placed } from "./value.ts";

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
