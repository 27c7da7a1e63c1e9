import { type Device, hasIds, type Scan } from "../devices/device.ts";
import { matches, mayMatch } from "../rules/match.ts";
import type { Match, Rule } from "../rules/rule.ts";
import { type RuleSet, rulesMatching } from "../rules/rule-set.ts";
import { compareText } from "../text/compare.ts";
import { quoted } from "../text/printable.ts";
import type { Format } from "./formats.ts";
import { countedLabels, countOne, missingName } from "./hwlabel.ts";
import { isLabelKey, isLabelValue } from "./syntax.ts";
import { findUnknown, NOTHING_UNKNOWN, type Unknown } from "./unknown.ts";

export interface FeatureRuleResult {
  readonly labels: ReadonlyMap<string, string>;
  /** Whether a rule might give this label if the scan had seen more. */
  readonly isUndecided: (key: string) => boolean;
  readonly warnings: readonly string[];
  readonly outcomes: readonly { readonly rule: string; readonly matched: boolean; readonly detail: string }[];
}

export interface Labelling {
  readonly prefix: string;
  readonly formats: readonly Format[];
  readonly rules: RuleSet;
  readonly exclude: readonly Match[];
  readonly featureRules?: (scan: Scan, sawAllOf: (bus: "usb" | "pci") => boolean) => FeatureRuleResult;
}

export interface DeviceLabels {
  readonly labels: ReadonlyMap<string, string>;
  /** The keys that rules gave, which are the last to be left out. */
  readonly named: ReadonlySet<string>;
  /** Each device that is not excluded, with the names that it has. */
  readonly devices: ReadonlyMap<Device, readonly string[]>;
  readonly unknown: Unknown;
  readonly warnings: readonly string[];
  readonly featureRules?: FeatureRuleResult;
}

export function labelDevices(scan: Scan, labelling: Labelling): DeviceLabels {
  // A device that is not read in full is kept out if it might turn out to be excluded, or its labels would flap.
  const included = withoutExcluded(scan.devices, labelling.exclude, mayMatch);
  const devices = new Map<Device, string[]>();
  const counts = new Map<string, number>();
  const matched = new Set<Rule>();
  for (const device of included) {
    const rules = rulesMatching(labelling.rules, device);
    devices.set(device, rules.map((rule) => rule.name).sort());
    for (const rule of rules) {
      countOne(counts, rule.name);
      matched.add(rule);
    }
  }

  const unknown = scan.problems.length > 0 ? unknownIn(scan, labelling, devices) : NOTHING_UNKNOWN;
  const featureRules = labelling.featureRules?.({ ...scan, devices: included }, (bus) => !unknown.hasDevice({ bus }));
  const warnings = [...(featureRules?.warnings ?? [])];
  const labels = new Map<string, string>();
  const named = new Set<string>();
  const add = (source: ReadonlyMap<string, string>, isNamed: boolean): void => {
    for (const [key, value] of source) {
      // One invalid label would fail the whole patch.
      if (!isLabelKey(key) || !isLabelValue(value))
        warnings.push(`left out ${quoted(`${key}=${value}`)}: not a valid label`);
      else if ((labels.get(key) ?? value) !== value)
        warnings.push(`two rules disagree on ${key}: kept "${labels.get(key)}", not "${value}"`);
      else {
        labels.set(key, value);
        if (isNamed) named.add(key);
      }
    }
  };
  // NFD lets a rule override a built-in label.
  if (featureRules) add(featureRules.labels, true);
  for (const format of labelling.formats) add(format.labels(included), false);
  add(countedLabels(counts, labelling.prefix), true);
  for (const rule of [...matched].sort((a, b) => compareText(a.name, b.name))) add(rule.labels, true);
  const hasLabel = (key: string): boolean => unknown.hasLabel(key) || (featureRules?.isUndecided(key) ?? false);
  return { labels, named, devices, unknown: { ...unknown, hasLabel }, warnings, featureRules };
}

function unknownIn(scan: Scan, { rules, formats, exclude }: Labelling, names: DeviceLabels["devices"]): Unknown {
  const maybeExcluded = withoutExcluded(scan.devices, exclude, matches).filter((device) => !names.has(device));
  return findUnknown({ scan, names, maybeExcluded, rules: rules.rules, formats });
}

/** An excluded camera takes its video4linux device with it. */
function withoutExcluded(
  devices: readonly Device[],
  exclude: readonly Match[],
  meets: (match: Match, device: Device) => boolean,
): readonly Device[] {
  if (exclude.length === 0) return devices;
  const excluded = new Set(devices.filter((device) => exclude.some((match) => meets(match, device))));
  const ports = new Set([...excluded].filter(hasIds).map((device) => device.port));
  return devices.filter((device) => !excluded.has(device) && (hasIds(device) || !ports.has(device.parent ?? "")));
}

const MAX_LABELS = 256;

export interface LimitedLabels {
  readonly labels: ReadonlyMap<string, string>;
  readonly leftOut: ReadonlySet<string>;
  /** At most one, which says that labels are left out. */
  readonly warnings: readonly string[];
}

/**
 * Keeps the labels that rules give first, then the other labels of devices, and last those of missing devices. Within
 * each group, those already on the Node come first, so that one more device displaces none of its kind.
 */
export function limitLabels(
  { labels, named }: Pick<DeviceLabels, "labels" | "named">,
  onNode: ReadonlySet<string>,
): LimitedLabels {
  if (labels.size + onNode.size <= MAX_LABELS) return { labels, leftOut: new Set(), warnings: [] };
  const groupOf = (key: string): number => {
    if (named.has(key)) return 0;
    return missingName(key) ? 2 : 1;
  };
  // A key that is on the Node but no longer wanted is waiting out its grace, and keeps its place until then.
  const seniorityOf = (key: string): number => {
    if (!onNode.has(key)) return 2;
    return labels.has(key) ? 0 : 1;
  };
  const keys = [...new Set([...labels.keys(), ...onNode])].sort(
    (a, b) => groupOf(a) - groupOf(b) || seniorityOf(a) - seniorityOf(b) || compareText(a, b),
  );
  const kept = new Set(keys.slice(0, MAX_LABELS));
  const leftOut = keys.slice(MAX_LABELS).filter((key) => labels.has(key));
  const remedy = leftOut.every(missingName) ? "expect fewer names" : "exclude the devices that no workload needs";
  const warning = `left out ${leftOut.length} labels past the limit of ${MAX_LABELS}; ${remedy}`;
  return {
    labels: new Map([...labels].filter(([key]) => kept.has(key))),
    leftOut: new Set(leftOut),
    warnings: leftOut.length > 0 ? [warning] : [],
  };
}
