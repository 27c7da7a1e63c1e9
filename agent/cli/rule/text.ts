import { DEVICE_RULE, DEVICE_RULE_API_VERSION } from "../../core/config/device-rules/object.ts";
import { catalogNames } from "../../core/config/lists.ts";
import type { Suggestion } from "../../core/inventory/select.ts";
import { deviceClassName } from "../../core/labels/claims.ts";
import { isDnsSubdomain } from "../../core/labels/syntax.ts";
import { UsageError } from "../../core/text/errors.ts";
import { printable, quoted } from "../../core/text/printable.ts";

export interface PrintedRule {
  readonly name: string;
  readonly match: Suggestion["match"];
  readonly offer: boolean;
}

/** A part of the config file, or of the chart's values. */
export function configText(rule: PrintedRule): string {
  const { name, match, extend } = asYaml(rule);
  const offer = rule.offer ? `offer:\n  - ${name}\n` : "";
  return `rules:\n  - name: ${name}\n${extend ? "    extend: true\n" : ""}    match: ${match}\n${offer}`;
}

export function checkObjectName(name: string): void {
  if (isDnsSubdomain(name)) return;
  throw new UsageError(`a DeviceRule's name has only lower-case letters, digits and -, got ${quoted(name)}`);
}

/** A DeviceRule that is ready to apply, and for an offer the DeviceClass that claims need. */
export function objectText(printed: PrintedRule, prefix: string): string {
  const { name, offer } = printed;
  const yaml = asYaml(printed);
  const rule = [
    `apiVersion: ${DEVICE_RULE_API_VERSION}`,
    `kind: ${DEVICE_RULE.kind}`,
    "metadata:",
    `  name: ${yaml.name}`,
    "spec:",
    ...(yaml.extend ? ["  extend: true"] : []),
    "  match:",
    `    - ${yaml.match}`,
  ];
  const deviceClass = [
    "---",
    "# Needed only with plugin.api: dra. Leave it out before Kubernetes 1.34.",
    "apiVersion: resource.k8s.io/v1",
    "kind: DeviceClass",
    "metadata:",
    `  name: "${deviceClassName(name, prefix)}"`,
    "spec:",
    "  # Lets a pod ask for the device in its limits. A cluster without that feature drops the field.",
    `  extendedResourceName: ${prefix}/${name}`,
    "  selectors:",
    "    - cel:",
    `        expression: device.driver == "${prefix}" && device.attributes["${prefix}"].name == "${name}"`,
  ];
  return `${[...rule, ...(offer ? ["  offer: {}", ...deviceClass] : [])].join("\n")}\n`;
}

function asYaml({ name, match }: PrintedRule): { name: string; match: string; extend: boolean } {
  // Every value is quoted, so that Helm and kubectl do not take an ID or a serial for a number.
  const fields = Object.entries(match).map(([field, value]) => `${field}: ${printable(JSON.stringify(value))}`);
  const isPlain = /^[a-z][\w-]*$/i.test(name) && !/^(true|false|yes|no|on|off|y|n|null)$/i.test(name);
  return {
    name: isPlain ? name : `"${name}"`,
    match: `{${fields.join(", ")}}`,
    // Without this the rule would take the name from every device that the catalog gives it.
    extend: catalogNames().includes(name),
  };
}
