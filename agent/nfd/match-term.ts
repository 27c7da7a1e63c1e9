import { type IdDevice, idOf } from "../devices/device.ts";
import { quoted } from "../text/printable.ts";
import { describeExpression, passes } from "./expression.ts";
import type { Attributes, DeviceFeature, Instance } from "./instances.ts";
import type { Ledger, Possibility } from "./ledger.ts";
import { type Expression, type FeatureTerm, orElse, RuleError, type Term } from "./rule.ts";
import { allOf, anyOf, type Doubt, type Verdict } from "./verdict.ts";

export interface Features {
  readonly instances: Readonly<Record<DeviceFeature, readonly Instance[]>>;
  /** Absent if they could not be read. */
  readonly modules?: ReadonlySet<string>;
  /** Absent until one rule has run. */
  readonly earlier?: Ledger;
  readonly complete: boolean;
}

export interface Match {
  readonly verdict: Verdict;
  /** What matched, or else what failed. */
  readonly detail: string;
  readonly elements?: readonly Attributes[];
  /** Set if there may be more elements, or other values in them. */
  readonly partial?: Doubt;
}

type Expressions = NonNullable<FeatureTerm["expressions"]>;

/** Throws a RuleError where NFD fails the rule. */
export function matchTerm(term: Term, features: Features): Match {
  switch (term.feature) {
    case "unsupported":
      return { verdict: "unsupported", detail: term.reason };
    case "kernel.loadedmodule":
      return matchModules(term, features);
    case "rule.matched":
      return matchEarlier(term, features.earlier);
    default: {
      const instances = features.instances[term.feature];
      return bothParts(
        term,
        (expressions) => matchInstances(term.feature, instances, expressions, features.complete),
        (name) => matchAttributeNames(term.feature, instances, name, features.complete),
      );
    }
  }
}

/** Holds if all hold. The detail is that of the first part to decide otherwise. */
export function combine(parts: readonly Match[]): Match {
  const verdict = allOf(parts.map((part) => part.verdict));
  const details = parts.filter((part) => part.verdict === verdict).map((part) => part.detail);
  return {
    verdict,
    detail: (verdict === "yes" ? details.filter(Boolean).join("; ") : details[0]) ?? "",
    elements: parts.flatMap((part) => part.elements ?? []),
    partial: strongest(parts.map((part) => part.partial)),
  };
}

export function strongest(doubts: readonly (Doubt | undefined)[]): Doubt | undefined {
  return doubts.includes("unseen") ? "unseen" : doubts.find(Boolean);
}

function bothParts(term: FeatureTerm, bySet: (set: Expressions) => Match, byName: (name: Expression) => Match): Match {
  const parts = term.expressions ? [bySet(term.expressions)] : [];
  if (term.matchName && parts[0]?.verdict !== "no") parts.push(byName(term.matchName));
  return combine(parts);
}

function matchInstances(feature: string, instances: readonly Instance[], set: Expressions, complete: boolean): Match {
  const tried = instances.map((instance) => ({ ...instance, failed: failuresOf(set, instance.attributes) }));
  const found = tried.filter(({ failed }) => failed.length === 0);
  const distance = ({ failed }: (typeof tried)[number]): number =>
    failed.reduce((sum, [name]) => sum + (name === "class" ? 1 : 2), 0);
  const [nearest] = found.length > 0 ? [] : tried.toSorted((a, b) => distance(a) - distance(b));
  if (!nearest || nearest.failed.length === set.size) {
    const wanted = [...set].map(([name, expression]) => `${name} ${describeExpression(expression)}`);
    return devicesMatch(found, `no ${feature} has ${wanted.join(" or ") || "been found"}`, complete);
  }
  const failures = nearest.failed.map(([name, expression]) => failure(name, nearest.attributes.get(name), expression));
  return devicesMatch(found, `nearest is ${describeDevice(nearest.device)}: ${failures.join("; ")}`, complete);
}

/** NFD tries expressions in random order up to the first mismatch, so an error is certain only without one. */
function failuresOf(set: Expressions, attributes: Attributes): [string, Expression][] {
  const errors: RuleError[] = [];
  const failed = [...set].filter(([name, expression]) =>
    orElse(
      () => !passes(expression, attributes.get(name)),
      ({ message }) => errors.push(new RuleError(`${name}: ${message}`)) < 0,
    ),
  );
  if (errors[0] && failed.length === 0) throw errors[0];
  return failed;
}

function matchAttributeNames(
  feature: string,
  instances: readonly Instance[],
  name: Expression,
  complete: boolean,
): Match {
  const found = instances.filter(({ attributes }) => [...attributes.keys()].some(name.test));
  return devicesMatch(found, `no ${feature} has an attribute whose name is ${describeExpression(name)}`, complete);
}

function devicesMatch(found: readonly Instance[], otherwise: string, complete: boolean): Match {
  if (found.length === 0) return { verdict: complete ? "no" : "unseen", detail: otherwise };
  return {
    verdict: "yes",
    detail: [...new Set(found.map(({ device }) => describeDevice(device)))].join(", "),
    elements: found.map(({ attributes }) => attributes),
    partial: complete ? undefined : "unseen",
  };
}

function matchModules(term: FeatureTerm, { modules, complete }: Features): Match {
  if (!modules) return { verdict: "unseen", detail: "the loaded modules could not be read" };
  const bySet = (set: Expressions): Match =>
    combine(
      inNameOrder(set).map(([name, { ifPresent = false, ifAbsent }]) => {
        const isLoaded = modules.has(name);
        const holds = isLoaded ? ifPresent : ifAbsent;
        const isCertain = complete || isLoaded || ifPresent === ifAbsent;
        return {
          verdict: isCertain ? (holds ? "yes" : "no") : "unseen",
          detail: `module ${quoted(name)} is ${isLoaded ? "loaded" : "not loaded"}`,
          elements: [element(name)],
        };
      }),
    );
  const byName = (name: Expression): Match => {
    const found = [...modules].filter(name.test).sort();
    const partial = complete ? undefined : "unseen";
    if (found.length === 0)
      return { verdict: partial ?? "no", detail: `no loaded module is ${describeExpression(name)}` };
    return {
      verdict: "yes",
      detail: `modules ${found.join(", ")}`,
      elements: found.map((each) => element(each)),
      partial,
    };
  };
  return bothParts(term, bySet, byName);
}

function matchEarlier(term: FeatureTerm, earlier: Ledger | undefined): Match {
  if (!earlier) return { verdict: "no", detail: "rule.matched does not exist before the first rule has run" };
  return bothParts(
    term,
    (set) => combine(inNameOrder(set).map(([name, expression]) => matchEarlierValue(earlier, name, expression))),
    (name) => matchEarlierNames(earlier, name),
  );
}

function matchEarlierValue(earlier: Ledger, name: string, expression: Expression): Match {
  const value = earlier.values.get(name)?.value;
  const holds = passes(expression, value);
  const rivals = earlier.rivalsOf(name);
  const resultWith = (other: string | undefined): boolean | undefined =>
    other === undefined
      ? expression.ifPresent
      : orElse<boolean | undefined>(
          () => expression.test(other),
          () => undefined,
        );
  const contrary = rivals.filter((rival) => resultWith(rival.value) !== holds);
  if (contrary.length > 0) return undecided(quoted(name), contrary);
  if (!holds) return { verdict: "no", detail: `rule.matched ${failure(quoted(name), value, expression)}` };
  return {
    verdict: "yes",
    detail: `rule.matched ${quoted(name)} is ${value === undefined ? "absent" : quoted(value)}`,
    elements: [element(name, value ?? "")],
    partial: strongest(rivals.map((rival) => rival.doubt)),
  };
}

function matchEarlierNames(earlier: Ledger, name: Expression): Match {
  const found = inNameOrder(earlier.values).filter(([key]) => name.test(key));
  const others = earlier.possibilities.filter(({ key, wholeKey }) => !wholeKey || name.test(key));
  const wanted = `a name ${describeExpression(name)}`;
  if (found.length === 0) {
    return others.length > 0 ? undecided(wanted, others) : { verdict: "no", detail: `no earlier rule set ${wanted}` };
  }
  return {
    verdict: "yes",
    detail: `rule.matched ${found.map(([key]) => quoted(key)).join(", ")}`,
    elements: found.map(([key, { value }]) => element(key, value)),
    partial: strongest(others.map((other) => other.doubt)),
  };
}

function undecided(what: string, causes: readonly Possibility[]): Match {
  const verdict = anyOf(causes.map((cause) => cause.doubt));
  const rule = causes.find((cause) => cause.doubt === verdict)?.rule;
  return { verdict, detail: `it reads ${what} from rule ${quoted(rule?.name ?? "")}, whose result is unknown` };
}

function failure(name: string, value: string | undefined, expression: Expression): string {
  return `${name} is ${value === undefined ? "absent" : quoted(value)}, which fails ${describeExpression(expression)}`;
}

function describeDevice(device: IdDevice): string {
  return `${device.bus} ${idOf(device)} at ${device.port}`;
}

function element(name: string, value?: string): Attributes {
  return new Map(Object.entries(value === undefined ? { Name: name } : { Name: name, Value: value }));
}

function inNameOrder<Value>(entries: ReadonlyMap<string, Value>): [string, Value][] {
  return [...entries].sort(([a], [b]) => (a < b ? -1 : 1));
}
