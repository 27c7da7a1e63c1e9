import { compareText } from "../text/compare.ts";
import { quoted } from "../text/printable.ts";
import { describeExpression, passes, tryPasses } from "./expression.ts";
import type { Attributes } from "./instances.ts";
import {
  anyOf,
  combine,
  describeFailure,
  describeValue,
  type Matcher,
  strongest,
  type TermMatch,
  type UncertainResult,
} from "./result.ts";
import type { Expression, NfdRule, OutputShape } from "./rule.ts";

/** What a rule may have set, had we been able to decide it. */
export interface Possibility extends OutputShape {
  readonly doubt: UncertainResult;
  readonly rule: NfdRule;
}

/** The labels or vars of the rules so far, during one evaluation. The later rule wins. */
export class EarlierOutputs {
  readonly values = new Map<string, { readonly value: string; readonly rule: NfdRule; readonly turn: number }>();
  readonly #possible = new Map<string, (Possibility & { readonly turn: number })[]>();
  readonly #keyLengths = new Set<number>();
  #turn = 0;

  set(key: string, value: string, rule: NfdRule): void {
    this.values.set(key, { value, rule, turn: this.#turn++ });
  }

  maybeSet(possibility: Possibility): void {
    const list = this.#possible.get(possibility.key) ?? [];
    list.push({ ...possibility, turn: this.#turn++ });
    this.#possible.set(possibility.key, list);
    this.#keyLengths.add(possibility.key.length);
  }

  possibilities(): Possibility[] {
    return [...this.#possible.values()].flat();
  }

  /** What may have given the key another value than the one it has, under the given spelling of it. */
  possibilitiesFor(key: string, spelling = key): Possibility[] {
    const known = this.values.get(key);
    return [...this.#keyLengths]
      .filter((length) => length <= spelling.length)
      .flatMap((length) => this.#possible.get(spelling.slice(0, length)) ?? [])
      .filter((other) => !other.wholeKey || other.key === spelling)
      .filter(({ turn, value }) => !known || (turn > known.turn && value !== known.value));
  }
}

/** rule.matched: the labels and vars of earlier rules. It is undecided where one of those rules was. */
export function earlierMatcher(earlier: EarlierOutputs): Matcher {
  return {
    byExpressions: (expressions) =>
      combine([...expressions].map(([name, expression]) => matchValue(earlier, name, expression))),
    byName: (expression) => matchNames(earlier, expression),
  };
}

function matchValue(earlier: EarlierOutputs, name: string, expression: Expression): TermMatch {
  const value = earlier.values.get(name)?.value;
  const holds = passes(expression, value);
  const possibilities = earlier.possibilitiesFor(name);
  const contrary = possibilities.filter(
    (possibility) =>
      holds !== (possibility.value === undefined ? expression.ifPresent : tryPasses(expression, possibility.value)),
  );
  if (contrary.length > 0) return undecided(quoted(name), contrary);
  const subject = `rule.matched ${quoted(name)}`;
  if (!holds) return { verdict: "no", detail: describeFailure(subject, value, expression) };
  return {
    verdict: "yes",
    detail: describeValue(subject, value),
    elements: [element(name, value ?? "")],
    partial: strongest(possibilities.map((possibility) => possibility.doubt)),
  };
}

function matchNames(earlier: EarlierOutputs, expression: Expression): TermMatch {
  const found = [...earlier.values].filter(([key]) => expression.test(key)).sort(([a], [b]) => compareText(a, b));
  const others = earlier.possibilities().filter(({ key, wholeKey }) => !wholeKey || tryPasses(expression, key));
  const wanted = `a name ${describeExpression(expression)}`;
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

function undecided(what: string, causes: readonly Possibility[]): TermMatch {
  const verdict = anyOf(causes.map((cause) => cause.doubt));
  const rule = causes.find((cause) => cause.doubt === verdict)?.rule;
  return { verdict, detail: `it reads ${what} from rule ${quoted(rule?.name ?? "")}, whose result is unknown` };
}

function element(name: string, value: string): Attributes {
  return new Map(Object.entries({ Name: name, Value: value }));
}
