import type { Attributes } from "./instances.ts";
import { anyOf, combine, isUncertain, type Matcher, strongest, type TermMatch } from "./result.ts";
import type { FeatureTerm, NfdRule, NfdTerm } from "./rule.ts";
import type { Matched } from "./template-run.ts";

/** As in NFD, rule.matched is missing until one rule has run. */
export type Features = Partial<Record<FeatureTerm["feature"], Matcher>>;

export interface RuleMatch extends TermMatch {
  /** What templates run on: each alternative that held, then matchFeatures. */
  readonly groups: readonly Matched[];
}

/** Stops where NFD stops, so that a term which it never reaches cannot fail the rule. */
export function matchRule(rule: NfdRule, features: Features): RuleMatch {
  const parts = rule.matchAny.length > 0 ? [matchAlternatives(rule, features)] : [];
  if (rule.matchFeatures.length > 0 && parts[0]?.verdict !== "no") parts.push(matchGroup(rule.matchFeatures, features));
  return { ...combine(parts), groups: parts.flatMap((part) => part.groups) };
}

function matchAlternatives(rule: NfdRule, features: Features): RuleMatch {
  const tried: RuleMatch[] = [];
  for (const terms of rule.matchAny) {
    const match = matchGroup(terms, features);
    tried.push(match);
    if (match.verdict === "yes" && !rule.labels.template && !rule.vars.template) break;
  }
  const verdict = anyOf(tried.map((match) => match.verdict));
  const deciding = tried.filter((match) => match.verdict === verdict);
  return {
    verdict,
    detail: [...new Set(deciding.map((match) => match.detail))].join(verdict === "yes" ? "; " : "; or "),
    groups: deciding.flatMap((match) => match.groups),
    partial: strongest(tried.map((match) => (isUncertain(match.verdict) ? match.verdict : match.partial))),
  };
}

function matchGroup(terms: readonly NfdTerm[], features: Features): RuleMatch {
  const parts: TermMatch[] = [];
  const matched = new Map<string, readonly Attributes[]>();
  for (const term of terms) {
    const match = matchTerm(term, features);
    parts.push(match);
    if (match.verdict === "no") return { verdict: "no", detail: match.detail, groups: [] };
    if (term.feature !== "unsupported") {
      matched.set(term.spelling, [...(matched.get(term.spelling) ?? []), ...(match.elements ?? [])]);
    }
  }
  return { ...combine(parts), groups: [matched] };
}

function matchTerm(term: NfdTerm, features: Features): TermMatch {
  if (term.feature === "unsupported") return { verdict: "unsupported", detail: term.reason };
  const matcher = features[term.feature];
  if (!matcher) return { verdict: "no", detail: `${term.feature} does not exist before the first rule has run` };
  const parts = term.expressions ? [matcher.byExpressions(term.expressions)] : [];
  if (term.matchName && parts[0]?.verdict !== "no") parts.push(matcher.byName(term.matchName));
  return combine(parts);
}
