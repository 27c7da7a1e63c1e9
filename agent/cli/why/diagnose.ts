import type { Pod } from "../../core/kube/types.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import { isFinished } from "../../core/scheduling/cluster/pod.ts";
import { podFactsOf } from "../../core/scheduling/cluster/pod-facts.ts";
import { diagnoseBound } from "./bound.ts";
import type { Finding } from "./finding.ts";
import { usesPlugin } from "./missing-resources.ts";
import {
  isStuckOnNode,
  type PodEvent,
  quoteKubelet,
  schedulerMessageOf,
  USER_NAMESPACE,
  waitsInUserNamespace,
} from "./pod-status.ts";
import { diagnoseWaiting } from "./waiting.ts";

/** Why a pod waits for hardware or runs without it, the main cause first. */
export function diagnose(pod: Pod, cluster: Cluster, events: readonly PodEvent[] = []): Finding[] {
  const facts = podFactsOf(pod);
  const isPlaced = facts.nodeName || isFinished(pod);
  const found = isPlaced ? diagnoseBound(pod, cluster) : diagnoseWaiting(cluster, facts, schedulerMessageOf(pod));
  const findings = [
    ...(waitsInUserNamespace(pod) && usesPlugin(cluster, facts) ? [USER_NAMESPACE] : []),
    ...found,
    ...(isStuckOnNode(pod) ? quoteKubelet(pod, events) : []),
  ];
  return [...new Map(findings.map((finding) => [finding.message, finding])).values()];
}
