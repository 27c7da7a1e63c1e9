/**
 * Two verdicts say that NFD could decide and we cannot: `unsupported`, because a rule was skipped, and `unseen`,
 * because the scan missed something. In this order, "and" is the least and "or" the greatest.
 */
const ORDER = ["no", "unsupported", "unseen", "yes"] as const;

export type Verdict = (typeof ORDER)[number];
export type Doubt = Exclude<Verdict, "yes" | "no">;

export function allOf(verdicts: readonly Verdict[]): Verdict {
  return ORDER.find((verdict) => verdicts.includes(verdict)) ?? "yes";
}

export function anyOf(verdicts: readonly Verdict[]): Verdict {
  return ORDER.findLast((verdict) => verdicts.includes(verdict)) ?? "no";
}

export function isDoubt(verdict: Verdict): verdict is Doubt {
  return verdict !== "yes" && verdict !== "no";
}

export function strongest(doubts: readonly (Doubt | undefined)[]): Doubt | undefined {
  return doubts.includes("unseen") ? "unseen" : doubts.find(Boolean);
}
