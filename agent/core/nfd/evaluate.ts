import { hasIds, idOf, type Scan } from "../devices/device.ts";
import { compareText } from "../text/compare.ts";
import { printable, quoted } from "../text/printable.ts";
import { adviceOnDevices } from "./advice.ts";
import { EarlierOutputs, earlierMatcher } from "./earlier.ts";
import { instancesOf } from "./instances.ts";
import { fullKey, isDeniedKey, shortKey } from "./labels.ts";
import { deviceMatcher, enabledModuleMatcher, loadedModuleMatcher } from "./match-features.ts";
import { type Features, matchRule, type RuleMatch } from "./match-rule.ts";
import { isUncertain } from "./result.ts";
import { type NfdRule, type NfdRuleSet, type OutputShape, type Outputs, orElse, ruleWarning, termsOf } from "./rule.ts";
import { newTemplateBudget, runTemplate, type TemplateBudget } from "./template-run.ts";

export interface NfdOutcome {
  readonly rule: string;
  readonly matched: boolean;
  readonly detail: string;
}

export interface NfdResult {
  readonly labels: Map<string, string>;
  readonly isUndecided: (key: string) => boolean;
  readonly warnings: string[];
  readonly outcomes: NfdOutcome[];
}

interface Evaluation {
  readonly labels: EarlierOutputs;
  /** Labels and vars together: what rule.matched holds. */
  readonly earlier: EarlierOutputs;
  readonly budget: TemplateBudget;
  readonly warn: Warn;
}

type Warn = (rule: NfdRule, message: string) => void;

const FROM_EARLIER_RULE = "@rule.matched.";
const OPENINGS = {
  yes: "matches: ",
  no: "no match: ",
  unsupported: "skipped: ",
  unseen: "undecided, as the scan is incomplete: ",
};

/** Gives only labels that NFD is certain to give. None rests on a device's absence from a bus not seen in full. */
export function evaluateNfdRules(rules: NfdRuleSet, scan: Scan, sawAllOf: (bus: "usb" | "pci") => boolean): NfdResult {
  const warnings = new Set<string>();
  const warn: Warn = (rule, message) => warnings.add(ruleWarning(rule, message));
  const labels = new EarlierOutputs();
  const earlier = new EarlierOutputs();
  const evaluation = { labels, earlier, budget: newTemplateBudget(), warn };
  // A device known by its IDs alone would pass for one that has no serial.
  const devices = scan.devices.filter(hasIds).filter((device) => !(device.bus === "usb" && device.partial));
  const presentIds = devices.map(idOf).sort();
  const features: Features = {
    "usb.device": deviceMatcher(instancesOf(devices, "usb"), sawAllOf("usb")),
    "pci.device": deviceMatcher(instancesOf(devices, "pci"), sawAllOf("pci")),
    "kernel.loadedmodule": loadedModuleMatcher(scan),
    "kernel.enabledmodule": enabledModuleMatcher(scan),
  };

  const sawEverything = sawAllOf("usb") && sawAllOf("pci") && (scan.modules !== undefined || !rules.needsModules);

  function run(rule: NfdRule): NfdOutcome {
    const match = matchRule(rule, features);
    record(rule, match, evaluation);
    features["rule.matched"] ??= earlierMatcher(earlier);
    const isKnownSkipped = termsOf(rule).some((term) => term.feature === "unsupported");
    if (match.verdict === "unsupported" && !isKnownSkipped) warn(rule, `skipped: ${match.detail}`);
    const detail = OPENINGS[match.verdict] + (match.detail || "the rule has no conditions");
    return { rule: rule.name, matched: match.verdict === "yes", detail: printable(detail) };
  }

  const outcomes = rules.rules.map((rule) => {
    const terms = termsOf(rule).filter((term) => term.feature !== "unsupported");
    for (const advice of terms.flatMap((term) => adviceOnDevices(term, presentIds))) warn(rule, advice);
    return orElse(
      () => run(rule),
      ({ message }) => {
        warn(rule, `failed: ${message}`);
        // With all devices seen, it might not have failed.
        if (!sawEverything) record(rule, { verdict: "unseen", detail: message, groups: [] }, evaluation);
        return { rule: rule.name, matched: false, detail: printable(`failed: ${message}`) };
      },
    );
  });
  return {
    labels: finalLabels(evaluation),
    isUndecided: (key) => isUndecided(key, evaluation),
    warnings: [...warnings],
    outcomes,
  };
}

/** Whether a label, or the var that its value refers to, could be set otherwise by a rule that the scan left open. */
function isUndecided(key: string, { labels, earlier }: Evaluation): boolean {
  const value = labels.values.get(key)?.value;
  const possibilities = [
    ...labels.possibilitiesFor(key),
    ...labels.possibilitiesFor(key, shortKey(key)),
    ...(value?.startsWith(FROM_EARLIER_RULE) ? earlier.possibilitiesFor(value.slice(FROM_EARLIER_RULE.length)) : []),
  ];
  return possibilities.some(({ doubt }) => doubt === "unseen");
}

function record(rule: NfdRule, match: RuleMatch, evaluation: Evaluation): void {
  if (match.verdict === "no") return;
  const { labels, earlier } = evaluation;
  const ownLabels = certainOutputs(rule, "labels", match, evaluation);
  const ownVars = certainOutputs(rule, "vars", match, evaluation);
  const doubt = isUncertain(match.verdict) ? match.verdict : match.partial;
  if (doubt) {
    for (const shape of uncertainOutputs(rule.labels, match)) {
      for (const ledger of [labels, earlier]) ledger.maybeSet({ ...shape, doubt, rule });
    }
    for (const shape of uncertainOutputs(rule.vars, match)) earlier.maybeSet({ ...shape, doubt, rule });
  }
  for (const [key, value] of ownLabels) {
    if (key === fullKey(key) || !ownLabels.has(fullKey(key))) labels.set(fullKey(key), value, rule);
  }
  // Later rules see a key as it was written, with no prefix added.
  for (const [key, value] of [...ownLabels, ...ownVars]) earlier.set(key, value, rule);
}

function certainOutputs(
  rule: NfdRule,
  field: "labels" | "vars",
  match: RuleMatch,
  { budget, warn }: Evaluation,
): Map<string, string> {
  if (match.verdict !== "yes") return new Map();
  const { template, fixed } = rule[field];
  const outputs = new Map<string, string>();
  for (const { key, value, fragile } of template ? runTemplate(template, match.groups, budget) : []) {
    if (fragile && match.partial) outputs.delete(key);
    else outputs.set(key, value);
    if (fragile && match.partial === "unsupported" && !fixed.has(key))
      warn(rule, `left out ${quoted(key)}: it rests on all that NFD would match, and some of that cannot be seen here`);
  }
  return new Map([...outputs, ...fixed]);
}

function uncertainOutputs({ fixed, templateShapes }: Outputs, match: RuleMatch): readonly OutputShape[] {
  if (match.verdict === "yes") return templateShapes;
  return [...templateShapes, ...[...fixed].map(([key, value]) => ({ key, wholeKey: true, value }))];
}

function finalLabels(evaluation: Evaluation): Map<string, string> {
  const { labels, earlier, warn } = evaluation;
  const final = new Map<string, string>();
  for (const [key, { value, rule }] of [...labels.values].sort(([a], [b]) => compareText(a, b))) {
    const leaveOut = (reason: string): void => warn(rule, `left out the label ${quoted(key)}: ${reason}`);
    if (isUndecided(key, evaluation)) continue;
    if (isDeniedKey(key)) {
      leaveOut("under kubernetes.io, NFD allows only feature.node and profile.node and their subdomains");
    } else if (!value.startsWith("@")) {
      final.set(key, value);
    } else if (!value.startsWith(FROM_EARLIER_RULE)) {
      leaveOut(`the value ${quoted(value)} is not supported; only ${FROM_EARLIER_RULE}NAME is`);
    } else {
      const name = value.slice(FROM_EARLIER_RULE.length);
      const found = earlier.values.get(name);
      const skipped = earlier.possibilitiesFor(name)[0]?.rule;
      if (skipped) leaveOut(`its value may come from rule ${quoted(skipped.name)}, whose result is unknown`);
      else if (found) final.set(key, found.value);
      else leaveOut(`no rule set ${quoted(name)}`);
    }
  }
  return final;
}
