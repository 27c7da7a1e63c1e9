import { nearest } from "../text/compare.ts";
import type { TextFile } from "../text/yaml-tree.ts";
import { CONFIG_LISTS } from "./lists.ts";
import { SETTINGS, type Setting } from "./settings.ts";
import { type Fields, fields, isMap, items, messageAt, mistake, type Value } from "./value.ts";

/** The chart's values that it writes into the config file. */
export const CHART_CONFIG_KEYS: readonly string[] = [
  ...Object.entries<Setting>(SETTINGS)
    .filter(([, { inChart }]) => inChart !== false)
    .map(([name]) => name),
  ...Object.keys(CONFIG_LISTS),
];

export interface ConfigInValues {
  readonly fields: Fields;
  /** The chart takes the NodeFeatureRules themselves, where the config file takes their path. */
  readonly nfdRules: readonly TextFile[];
  readonly warnings: readonly string[];
}

/** The config in a values file of the chart, or in a Flux HelmRelease of it. */
export function configInValues(root: Fields): ConfigInValues {
  const values = root.has("kind") ? valuesOfRelease(root) : root;
  const warnings = [...values].flatMap(([name, value]) => {
    const meant = nearest(name, CHART_CONFIG_KEYS);
    return meant && meant !== name ? [messageAt(value, `this value is ignored; did you mean "${meant}"?`)] : [];
  });
  const nfdRules = values.get("nfdRules");
  return {
    fields: new Map([...values].filter(([name]) => CHART_CONFIG_KEYS.includes(name) && name !== "nfdRules")),
    nfdRules: nfdRules?.content ? [{ name: messageAt(nfdRules, ""), text: textOfRules(nfdRules) }] : [],
    warnings,
  };
}

function valuesOfRelease(root: Fields): Fields {
  const kind = root.get("kind") as Value;
  const spec = root.get("spec");
  const values = spec && fields(spec, "a map").get("values");
  if (kind.content === "HelmRelease" && values) return fields(values, "a map of the chart's values");
  throw mistake(kind, "expected the chart's values, or a HelmRelease with spec.values; give DeviceRules to --config");
}

function textOfRules(rules: Value): string {
  if (typeof rules.content === "string") return rules.content;
  return Array.from(items(rules), (object) => JSON.stringify(dataOf(object))).join("\n---\n");
}

function dataOf({ content }: Value): unknown {
  if (content === null || typeof content === "string") return content;
  if (!isMap(content)) return Array.from(content, dataOf);
  return Object.fromEntries(Array.from(content, ([name, value]) => [name, dataOf(value)]));
}
