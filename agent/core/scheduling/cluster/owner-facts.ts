import type * as k8s from "@kubernetes/client-node";
import type { Stored } from "../../kube/types.ts";

type Job = Stored<k8s.V1Job>;
type FailureRule = NonNullable<NonNullable<Job["spec"]>["podFailurePolicy"]>["rules"][number];

/** What decides whether a Job replaces an evicted pod. */
export interface JobFacts {
  readonly uid: string | undefined;
  /** What its pod failure policy does with an evicted pod. */
  readonly onEviction: "count" | "ignore" | "may-fail";
  /** How many more pods may fail before the Job does. */
  readonly retriesLeft: number;
  readonly retriesPerIndex: number | undefined;
  /** A Job with no `completions` creates no more pods once one has succeeded. */
  readonly isDraining: boolean;
}

export function jobFactsOf({ metadata, spec, status = {} }: Job): JobFacts {
  const failed = (status.failed ?? 0) + (status.uncountedTerminatedPods?.failed?.length ?? 0);
  return {
    uid: metadata.uid,
    onEviction: actionOnEviction(spec?.podFailurePolicy?.rules ?? []),
    retriesLeft: (spec?.backoffLimit ?? 0) - failed - (status.terminating ?? 0),
    retriesPerIndex: spec?.backoffLimitPerIndex,
    isDraining: spec?.completions === undefined && Boolean(status.succeeded),
  };
}

/** The first rule that matches applies. An evicted pod has the condition DisruptionTarget, and may exit with any code. */
function actionOnEviction(rules: readonly FailureRule[]): JobFacts["onEviction"] {
  let mayCount = false;
  for (const { action, onExitCodes, onPodConditions } of rules) {
    const matches = onPodConditions?.some(({ type, status }) => type === "DisruptionTarget" && status === "True");
    if (!matches && !onExitCodes) continue;
    if (action.startsWith("Fail")) return "may-fail";
    mayCount ||= action === "Count";
    if (matches) return mayCount ? "count" : "ignore";
  }
  return "count";
}
