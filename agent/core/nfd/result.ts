import { quoted } from "../text/printable.ts";
import { describeExpression } from "./expression.ts";
import type { Attributes } from "./instances.ts";
import type { Expression, FeatureTerm } from "./rule.ts";

/**
 * Two verdicts say that NFD could decide and we cannot: `unsupported`, because a rule was skipped, and `unseen`,
 * because the scan missed something. In this order, "and" is the least and "or" the greatest.
 */
const ORDER = ["no", "unsupported", "unseen", "yes"] as const;

export type MatchResult = (typeof ORDER)[number];
export type UncertainResult = Exclude<MatchResult, "yes" | "no">;

function allOf(verdicts: readonly MatchResult[]): MatchResult {
  return ORDER.find((verdict) => verdicts.includes(verdict)) ?? "yes";
}

export function anyOf(verdicts: readonly MatchResult[]): MatchResult {
  return ORDER.findLast((verdict) => verdicts.includes(verdict)) ?? "no";
}

export function isUncertain(verdict: MatchResult): verdict is UncertainResult {
  return verdict !== "yes" && verdict !== "no";
}

export function strongest(doubts: readonly (UncertainResult | undefined)[]): UncertainResult | undefined {
  return doubts.includes("unseen") ? "unseen" : doubts.find(Boolean);
}

export interface TermMatch {
  readonly verdict: MatchResult;
  /** What matched, or else what failed. */
  readonly detail: string;
  readonly elements?: readonly Attributes[];
  /** Set if there may be more elements, or other values in them. */
  readonly partial?: UncertainResult;
}

/** How one feature answers the two parts of a term. Either throws a RuleError where NFD fails the rule. */
export interface Matcher {
  readonly byExpressions: (expressions: NonNullable<FeatureTerm["expressions"]>) => TermMatch;
  readonly byName: (name: Expression) => TermMatch;
}

/** Holds if all hold. Otherwise the detail is that of the part which decided. */
export function combine(parts: readonly TermMatch[]): TermMatch {
  const verdict = allOf(parts.map((part) => part.verdict));
  const details = parts.filter((part) => part.verdict === verdict).map((part) => part.detail);
  return {
    verdict,
    detail: (verdict === "yes" ? details.filter(Boolean).join("; ") : details[0]) ?? "",
    elements: parts.flatMap((part) => part.elements ?? []),
    partial: strongest(parts.map((part) => part.partial)),
  };
}

/** A match needs one element. An incomplete scan may have missed it, or others like it. */
export function anyFound(elements: readonly Attributes[], detail: string, complete: boolean): TermMatch {
  const partial = complete ? undefined : "unseen";
  return elements.length > 0 ? { verdict: "yes", detail, elements, partial } : { verdict: partial ?? "no", detail };
}

export function describeValue(name: string, value: string | undefined): string {
  return `${name} is ${value === undefined ? "absent" : quoted(value)}`;
}

export function describeFailure(name: string, value: string | undefined, expression: Expression): string {
  return `${describeValue(name, value)}, which fails ${describeExpression(expression)}`;
}
