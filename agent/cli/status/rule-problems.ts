import { sentence } from "../why/finding.ts";
import type { JudgedRules, NodeSummary } from "./input.ts";
import type { Problem } from "./problem.ts";

const REMEDIES: Readonly<Record<string, string>> = {
  off: "Set deviceRules to names or offers, or delete the object.",
  "offer-ignored": "Set deviceRules to offers, or remove the object's offer.",
  "over-limit": "`kubectl get devicerules` lists them; the oldest are kept.",
};

export function badRules({ problems }: JudgedRules): Problem[] {
  return problems.map(({ name, kind, message }) => ({
    kind: "bad-rule",
    name,
    message: sentence(message),
    remedy: REMEDIES[kind] ?? `Run: kubectl edit devicerule ${name}`,
    foldKey: kind,
  }));
}

export function unmatchedRules({ accepted }: JudgedRules, summaries: Iterable<NodeSummary>): Problem[] {
  const unmatched = new Set(accepted);
  for (const { counts } of summaries) for (const name of counts.keys()) unmatched.delete(name);
  return [...unmatched].map((name) => ({
    kind: "unmatched-rule",
    name,
    message: `DeviceRule ${name} matches no device on any node that reports.`,
    remedy: "Compare its match with what `hwlabel devices` lists, or plug the device in.",
  }));
}
