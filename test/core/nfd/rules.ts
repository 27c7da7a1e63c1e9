import { stringify } from "yaml";
import { evaluateNfdRules } from "../../../agent/core/nfd/evaluate.ts";
import { shortKey } from "../../../agent/core/nfd/labels.ts";
import { parseNfdRules } from "../../../agent/core/nfd/parse.ts";

function device(id, port) {
  const [vendorId, productId] = id.split(":");
  return { vendorId, productId, port, drivers: [], deviceFiles: [] };
}

export function usb(id, more = {}) {
  return { ...device(id, "1-1"), bus: "usb", class: "ff", interfaceClasses: [], serialPaths: [], ...more };
}

export function pci(id, more = {}) {
  return { ...device(id, "0000:01:00.0"), bus: "pci", class: "030000", virtualFunction: false, ...more };
}

export function ruleObject(name, rules) {
  return { apiVersion: "nfd.k8s-sigs.io/v1alpha1", kind: "NodeFeatureRule", metadata: { name }, spec: { rules } };
}

export function term(feature, matchExpressions) {
  return { feature, matchExpressions };
}

/** A rule that gives a label of its own name when all terms hold. */
export function rule(name, ...matchFeatures) {
  return { name, labels: { [name]: "true" }, matchFeatures };
}

/** Reads and runs rules, given as a file's text or as a list. Labels come without NFD's default prefix. */
export function run(rules, devices = [], { complete = true, modules = [], builtInModules = [] } = {}) {
  const text = typeof rules === "string" ? rules : stringify(ruleObject("test", rules));
  const parsed = parseNfdRules([{ name: "rules.yaml", text }]);
  const result = evaluateNfdRules(
    parsed,
    { devices, problems: [], modules: (complete && modules) || undefined, builtInModules },
    () => complete,
  );
  return {
    labels: Object.fromEntries([...result.labels].map(([key, value]) => [shortKey(key), value])),
    warnings: [...parsed.warnings, ...result.warnings],
    details: result.outcomes.map((outcome) => outcome.detail),
  };
}
