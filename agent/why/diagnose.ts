import type { Pod } from "../kube/types/core.ts";
import { isFinished } from "../scheduling/cluster/pod.ts";
import { diagnoseBound } from "./bound.ts";
import type { Finding, Survey } from "./finding.ts";
import { diagnoseWaiting } from "./waiting.ts";

/** Why a pod waits for hardware or runs without it, the main cause first. */
export function diagnose(pod: Pod, survey: Survey): Finding[] {
  const findings = pod.spec.nodeName || isFinished(pod) ? diagnoseBound(pod, survey) : diagnoseWaiting(pod, survey);
  return [...new Map(findings.map((finding) => [finding.message, finding])).values()];
}
