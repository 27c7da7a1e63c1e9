import type * as k8s from "@kubernetes/client-node";
import type { Stored } from "../../kube/types.ts";
import { JOB_SPEC, STATEFUL_SET_SPEC, unlistedIn } from "./allowlist.ts";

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
  /** A field of its spec that is not on the allowlist. */
  readonly unlisted: string | undefined;
}

export function jobFactsOf({ metadata, spec, status = {} }: Job): JobFacts {
  const failed = (status.failed ?? 0) + (status.uncountedTerminatedPods?.failed?.length ?? 0);
  return {
    uid: metadata.uid,
    onEviction: actionOnEviction(spec?.podFailurePolicy?.rules ?? []),
    retriesLeft: (spec?.backoffLimit ?? 0) - failed - (status.terminating ?? 0),
    retriesPerIndex: spec?.backoffLimitPerIndex,
    isDraining: spec?.completions === undefined && Boolean(status.succeeded),
    unlisted: unlistedIn(spec, JOB_SPEC),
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

/** What decides whether a StatefulSet makes an evicted pod again, and from which template. */
export interface StatefulSetFacts {
  readonly uid: string | undefined;
  readonly firstOrdinal: number;
  /** 0 while it is being deleted. */
  readonly replicas: number;
  /** It makes a pod only while all those before it are Ready. */
  readonly isOrdered: boolean;
  /** This many of its first pods are made from `currentRevision`, and the others from `updateRevision`. */
  readonly partition: number;
  readonly currentRevision: string | undefined;
  /** Undefined until its controller has seen its latest spec. */
  readonly updateRevision: string | undefined;
  /** A field of its spec that is not on the allowlist. */
  readonly unlisted: string | undefined;
}

export function statefulSetFactsOf({ metadata, spec, status }: Stored<k8s.V1StatefulSet>): StatefulSetFacts {
  return {
    uid: metadata.uid,
    firstOrdinal: spec?.ordinals?.start ?? 0,
    replicas: metadata.deletionTimestamp ? 0 : (spec?.replicas ?? 1),
    isOrdered: spec?.podManagementPolicy !== "Parallel",
    partition: spec?.updateStrategy?.rollingUpdate?.partition ?? 0,
    currentRevision: status?.currentRevision,
    updateRevision: status?.observedGeneration === metadata.generation ? status?.updateRevision : undefined,
    unlisted: unlistedIn(spec, STATEFUL_SET_SPEC),
  };
}
