import type { Pod } from "../kube/types/core.ts";
import type { Cluster } from "../scheduling/cluster/cluster.ts";
import { isFinished } from "../scheduling/cluster/pod.ts";
import { diagnoseBound } from "./bound.ts";
import type { Finding } from "./finding.ts";
import { diagnoseWaiting } from "./waiting.ts";

/** Why a pod waits for hardware or runs without it, the main cause first. */
export function diagnose(pod: Pod, cluster: Cluster): Finding[] {
  const findings = pod.spec.nodeName || isFinished(pod) ? diagnoseBound(pod, cluster) : diagnoseWaiting(pod, cluster);
  return [...new Map(findings.map((finding) => [finding.message, finding])).values()];
}
