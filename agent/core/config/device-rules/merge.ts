import { patternWarnings } from "../../rules/pattern-warnings.ts";
import { scanNeeds } from "../../rules/rule-set.ts";
import { compareText } from "../../text/compare.ts";
import { type Config, type Declared, ruleSetOf } from "../config.ts";
import { MAX_EXPECTATIONS, MAX_RULES } from "../lists.ts";
import { dnsLabelOf, MAX_OFFERS, type Offer } from "../offer.ts";
import { MAX_SPEC_BYTES, type ParsedDeviceRule, type RuleEntries } from "./object.ts";

export interface DeviceRuleProblem {
  readonly name: string;
  /** With `offer-ignored` the rest of the object is in force. With any other kind, none of it is. */
  readonly kind: "invalid" | "clash" | "over-limit" | "offer-ignored";
  /** A sentence that names the object, the cause and the remedy. */
  readonly message: string;
}

interface MergedRules extends Declared {
  /** The names of the objects that are in force. */
  readonly accepted: readonly string[];
  readonly problems: readonly DeviceRuleProblem[];
}

/**
 * Adds DeviceRules to the config file's lists. Objects are taken oldest first, so every node leaves out the same ones,
 * and a new object never displaces one that works.
 */
export function mergeDeviceRules(file: Declared, objects: Iterable<ParsedDeviceRule>): MergedRules {
  const { settings } = file;
  const ownRules = [...file.ownRules];
  const offers = [...file.offers];
  const expectations = [...file.expectations];
  const accepted: string[] = [];
  const problems: DeviceRuleProblem[] = [];
  const clashWithFile = findClashes(file);
  let bytesLeft = MAX_SPEC_BYTES;

  const limitReached = ({ offer, expectation }: RuleEntries, specBytes: number): string | undefined => {
    if (ownRules.length >= MAX_RULES) return `${MAX_RULES} rules`;
    if (offer && offers.length >= MAX_OFFERS) return `${MAX_OFFERS} offers`;
    if (expectation && expectations.length >= MAX_EXPECTATIONS) return `${MAX_EXPECTATIONS} expectations`;
    return specBytes > bytesLeft ? "1 MiB of specs" : undefined;
  };

  for (const object of [...objects].sort(oldestFirst)) {
    const { name } = object;
    const skip = (kind: DeviceRuleProblem["kind"], reason: string): void => {
      problems.push({ name, kind, message: `DeviceRule ${name} is skipped: ${reason}` });
    };
    if ("error" in object) {
      skip("invalid", object.error);
      continue;
    }
    const { rule, expectation } = object.entries;
    const offer = settings.deviceRules === "offers" ? object.entries.offer : undefined;
    const clash = clashWithFile({ rule, offer });
    const limit = limitReached({ rule, offer, expectation }, object.specBytes);
    if (clash) skip("clash", clash);
    else if (limit) skip("over-limit", `it would pass the limit of ${limit}; delete those that are not needed`);
    else {
      accepted.push(name);
      bytesLeft -= object.specBytes;
      ownRules.push(rule);
      if (offer) offers.push(offer);
      if (expectation) expectations.push(expectation);
      if (object.entries.offer && !offer) {
        const message = `DeviceRule ${name} gives its name, but its offer needs deviceRules: offers`;
        problems.push({ name, kind: "offer-ignored", message });
      }
    }
  }
  return { settings, ownRules, offers, expectations, accepted, problems };
}

/** The names whose devices the file's offers give to pods. No object may extend one. */
export function namesHandedOut(offers: readonly Offer[]): string[] {
  return offers.flatMap((offer) => [offer.name, ...(offer.with ?? [])]);
}

function oldestFirst(a: ParsedDeviceRule, b: ParsedDeviceRule): number {
  return compareText(a.createdAt, b.createdAt) || compareText(a.name, b.name);
}

/** Two objects cannot clash with each other, since their names are unique and already DNS labels. */
function findClashes({ settings, ownRules, offers }: Declared): (entries: RuleEntries) => string | undefined {
  const ruleNames = new Set(ownRules.map(({ name }) => name));
  const handedOut = new Set(namesHandedOut(offers));
  const offersByClass = new Map(offers.map(({ name }) => [dnsLabelOf(name), name]));
  return ({ rule: { name }, offer }) => {
    if (!settings.formats.includes("hwlabel")) return "rules give no names unless formats includes hwlabel";
    if (ruleNames.has(name)) return "the config file has a rule of that name, which wins; rename or delete the object";
    // An extension would put devices of the object's choice into an offer that has none of an object's restrictions.
    if (handedOut.has(name))
      return `the config file hands ${name} to pods, so only the file may extend it; choose another name`;
    const alike = offer && offersByClass.get(name);
    return alike && `the config file offers ${alike}, and a DeviceClass cannot tell ${name} from it; rename the object`;
  };
}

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
