import type { FeatureRuleResult } from "../../core/labels/device-labels.ts";
import type { Explanation } from "../../core/rules/explain.ts";
import type { Miss } from "../../core/rules/match.ts";
import { printable, quoted } from "../../core/text/printable.ts";

export function explanationText(rules: readonly Explanation[], nfdRules: FeatureRuleResult["outcomes"]): string {
  const isIdle = (rule: Explanation): boolean => rule.origin === "catalog" && findings(rule).length === 0;
  const idle = rules.filter(isIdle).map(({ rule }) => rule);
  const lines = [
    "RULES",
    ...rules
      .filter((rule) => !isIdle(rule))
      .flatMap((rule) => [
        `${rule.rule} (${rule.origin}${rule.catalog ? `, ${rule.catalog} the catalog's entry` : ""})`,
        ...(findings(rule).length > 0 ? findings(rule) : ["  no match: no device of this kind is here"]),
      ]),
    ...nfdRules.flatMap(({ rule, detail }) => [`${rule} (NodeFeatureRule)`, `  ${detail}`]),
    ...(idle.length > 0 ? [`catalog names with no device here: ${idle.join(", ")}`] : []),
  ];
  return lines.map((line) => `${printable(line)}\n`).join("");
}

function findings({ matched, excluded, passedOver = [], nearest }: Explanation): string[] {
  return [
    ...matched.map((device) => `  matches ${device}`),
    ...excluded.map((device) => `  would match ${device}, but it is excluded`),
    ...passedOver.map(({ device, reason }) => `  would match ${device}, but ${reason}`),
    ...(nearest ? [`  no match; nearest is ${nearest.device}`, ...nearest.misses.map(missLine)] : []),
  ];
}

function missLine({ field, wanted, found, reason }: Miss): string {
  if (field === "not") return `    not: the rule rules out ${wanted.join()}`;
  const wants = reason ? wanted.join() : wanted.map(quoted).join(" or ");
  const has = found.length > 0 ? `${found.map(quoted).join(", ")}${reason ? `, which ${reason}` : ""}` : "none";
  return `    ${field}: the rule wants ${wants}, the device has ${has}`;
}
