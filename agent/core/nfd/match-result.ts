/**
 * Two verdicts say that NFD could decide and we cannot: `unsupported`, because a rule was skipped, and `unseen`,
 * because the scan missed something. In this order, "and" is the least and "or" the greatest.
 */
const ORDER = ["no", "unsupported", "unseen", "yes"] as const;

export type MatchResult = (typeof ORDER)[number];
export type UncertainResult = Exclude<MatchResult, "yes" | "no">;

export function allOf(verdicts: readonly MatchResult[]): MatchResult {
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
