import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CHART_CONFIG_KEYS } from "../agent/core/config/chart-values.ts";
import { CONFIG_LISTS, catalogNames } from "../agent/core/config/lists.ts";
import { ID_LIST_IN_CHART, MATCH_DEFINITIONS } from "../agent/core/config/match.ts";
import { type JsonSchema, optional } from "../agent/core/config/schema.ts";
import { fallbackOf, SETTINGS, type Setting } from "../agent/core/config/settings.ts";

// `npm run manifests` generates files with these functions. The executable never loads them.

const settings = Object.entries<Setting>(SETTINGS);
const chartSettings = settings.filter(([, { inChart }]) => inChart !== false);
const lists = Object.fromEntries(Object.entries(CONFIG_LISTS).map(([name, { schema }]) => [name, schema]));

/** The files that come from the config's definitions, by path. */
export function generatedFiles(): Map<string, string> {
  const manifests = join(import.meta.dirname, "../manifests");
  const workload = JSON.parse(readFileSync(join(manifests, "workload-values.schema.json"), "utf8"));
  const json = (schema: JsonSchema): string => `${JSON.stringify(schema, null, 2)}\n`;
  return new Map([
    [join(manifests, "config.schema.json"), json(configSchema())],
    [join(manifests, "chart/values.schema.json"), json(valuesSchema(workload))],
    [join(manifests, "chart/templates/_generated.tpl"), chartTemplate()],
  ]);
}

/** The config file's schema, for editors. */
export function configSchema(): JsonSchema {
  const properties = settings.map(([name, setting]) => [name, described(setting, optional(setting.form, "").schema)]);
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    $comment: "Written by `npm run manifests` from agent/core/config.",
    title: "hwlabel config",
    type: ["object", "null"],
    additionalProperties: false,
    properties: { $schema: { type: "string" }, ...lists, ...Object.fromEntries(properties) },
    definitions: MATCH_DEFINITIONS,
  };
}

/** The schema of the chart's other values, with the config added. */
function valuesSchema(workload: JsonSchema & { properties: JsonSchema; definitions: JsonSchema }): JsonSchema {
  const properties = chartSettings.map(([name, setting]) => [
    name,
    described(setting, setting.inChart || setting.form.schema),
  ]);
  return {
    ...workload,
    $comment: "Written by `npm run manifests` from agent/core/config and manifests/workload-values.schema.json.",
    properties: {
      ...workload.properties,
      ...Object.fromEntries(properties),
      ...lists,
      // The templates range over it.
      rules: { ...lists.rules, type: ["array", "null"], else: undefined },
    },
    definitions: { ...workload.definitions, ...MATCH_DEFINITIONS, ids: ID_LIST_IN_CHART.schema },
  };
}

/** The config's keys, the catalog's names and the pattern of an attribute's name, as templates for the chart. */
function chartTemplate(): string {
  const define = (name: string, list: readonly string[]): string =>
    `{{- define "hwlabel.${name}" -}}\n${JSON.stringify(list)}\n{{- end -}}\n`;
  return [
    "{{/* Written by `npm run manifests` from agent/core/config and the catalog. */}}\n",
    define("configKeys", CHART_CONFIG_KEYS),
    define("catalogNames", catalogNames().sort()),
    define("attributePatterns", Object.keys(MATCH_DEFINITIONS.attributes?.patternProperties ?? {})),
  ].join("\n");
}

function described(setting: Setting, schema: JsonSchema): JsonSchema {
  const { help, argument, fallback } = setting;
  const description = schema.description || `${help.charAt(0).toUpperCase()}${help.slice(1)}.`;
  return { ...schema, description, default: argument ? fallback : fallbackOf(setting) };
}
