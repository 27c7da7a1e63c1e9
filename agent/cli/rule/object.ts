import { DEVICE_RULE, DEVICE_RULE_API_VERSION } from "../../config/device-rules/object.ts";
import { deviceClassName } from "../../labels/claims.ts";
import { isDnsSubdomain } from "../../labels/syntax.ts";
import { UsageError } from "../../text/errors.ts";
import { quoted } from "../../text/printable.ts";

export interface PrintedRule {
  readonly name: string;
  /** The name and the match as YAML. */
  readonly yaml: { readonly name: string; readonly match: string };
  readonly extend: boolean;
  readonly offer: boolean;
}

export function checkObjectName(name: string): void {
  if (isDnsSubdomain(name)) return;
  throw new UsageError(`a DeviceRule's name has only lower-case letters, digits and -, got ${quoted(name)}`);
}

/** A DeviceRule that is ready to apply, and for an offer the DeviceClass that claims need. */
export function deviceRuleText({ name, yaml, extend, offer }: PrintedRule, prefix: string): string {
  const rule = [
    `apiVersion: ${DEVICE_RULE_API_VERSION}`,
    `kind: ${DEVICE_RULE.kind}`,
    "metadata:",
    `  name: ${yaml.name}`,
    "spec:",
    ...(extend ? ["  extend: true"] : []),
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
