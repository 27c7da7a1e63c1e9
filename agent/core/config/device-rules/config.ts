import { patternWarnings } from "../../rules/pattern-warnings.ts";
import { scanNeeds } from "../../rules/rule-set.ts";
import { type Config, ruleSetOf } from "../config.ts";
import { type MergedRules, mergeDeviceRules } from "./merge.ts";
import type { ParsedDeviceRule } from "./object.ts";

const MAX_PROBLEMS_SHOWN = 20;

export interface MergedConfig extends Pick<MergedRules, "accepted" | "problems"> {
  readonly config: Config;
  /** Those about the objects. The file's own are in the config. */
  readonly warnings: readonly string[];
}

/** One config from the file's and the objects. Nothing that uses it needs to know where a rule came from. */
export function withDeviceRules(file: Config, objects: Iterable<ParsedDeviceRule>): MergedConfig {
  const { accepted, problems, ...declared } = mergeDeviceRules(file, objects);
  const rules = ruleSetOf(declared);
  const config = {
    ...file,
    ...declared,
    deviceRuleNames: new Set(accepted),
    scan: { ...file.scan, ...scanNeeds(rules.rules, file.labelling.exclude) },
    labelling: { ...file.labelling, rules },
  };
  const unshown = problems.length - MAX_PROBLEMS_SHOWN;
  const warnings = [
    ...problems.slice(0, MAX_PROBLEMS_SHOWN).map(({ message }) => message),
    ...(unshown > 0 ? ["more DeviceRules have problems; hwlabel status lists them all"] : []),
    ...patternWarnings(declared.ownRules.slice(file.ownRules.length), []),
  ];
  return { config, accepted, problems, warnings };
}
