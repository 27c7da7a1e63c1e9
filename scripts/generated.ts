import { readFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { deviceRuleDefinition } from "../agent/core/config/device-rules/definition.ts";
import { definitionFile, manifestsDir } from "../test/manifests/helm.ts";
import { chartTemplate, configSchema, valuesSchema } from "./json-schemas.ts";

/** The files that come from the config's definitions, by path. */
export function generatedFiles() {
  const workload = JSON.parse(readFileSync(join(manifestsDir, "workload-values.schema.json"), "utf8"));
  const json = (schema: object) => `${JSON.stringify(schema, null, 2)}\n`;
  const heading = "# Written by `npm run manifests` from agent/core/config.\n";
  const definition = stringify(JSON.parse(json(deviceRuleDefinition())), { lineWidth: 0, compat: "yaml-1.1" });
  return new Map([
    [definitionFile, heading + definition],
    [join(manifestsDir, "config.schema.json"), json(configSchema())],
    [join(manifestsDir, "chart/values.schema.json"), json(valuesSchema(workload))],
    [join(manifestsDir, "chart/templates/_generated.tpl"), chartTemplate()],
  ]);
}
