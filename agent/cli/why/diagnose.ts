import type { Pod } from "../../core/kube/types.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import { isFinished } from "../../core/scheduling/cluster/pod.ts";
import { type PodFacts, podFactsOf } from "../../core/scheduling/cluster/pod-facts.ts";
import { diagnoseBound } from "./bound.ts";
import type { Finding } from "./finding.ts";
import { usesPlugin } from "./missing-resources.ts";
import { holderProblemsOn } from "./plugin-reasons.ts";
import {
  isStuckOnNode,
  namesDevice,
  type PodEvent,
  quoteKubelet,
  schedulerMessageOf,
  startFailureOf,
} from "./pod-status.ts";
import { diagnoseWaiting } from "./waiting.ts";

/** Why a pod waits for hardware or runs without it, the main cause first. */
export function diagnose(pod: Pod, cluster: Cluster, events: readonly PodEvent[] = []): Finding[] {
  const facts = podFactsOf(pod);
  const failure = usesPlugin(cluster, facts) ? startFailureOf(pod) : undefined;
  if (failure && isFinished(pod)) return [failure];

  const isPlaced = facts.nodeName || isFinished(pod);
  const findings = [
    // The kubelet's own words come last, after what may explain them.
    ...(failure && failure.cause !== "kubelet" ? [failure] : []),
    ...(isFinished(pod) ? [] : holderProblems(cluster, facts)),
    ...(isPlaced ? diagnoseBound(pod, cluster) : diagnoseWaiting(cluster, facts, schedulerMessageOf(pod))),
    ...(isStuckOnNode(pod) ? quoteKubelet(pod, events) : []),
  ];
  // That the node has the device would read as an all-clear.
  const lacksDevice = findings.some((finding) => showsNoDevice(finding, cluster.prefix));
  const kept = findings.filter(({ cause }) => !(lacksDevice && cause === "has-device"));
  return [...new Map(kept.map((finding) => [finding.message, finding])).values()];
}

function holderProblems(cluster: Cluster, { namespace, name, nodeName = "" }: PodFacts): Finding[] {
  const node = cluster.nodes.get(nodeName);
  return (node ? holderProblemsOn(node) : [])
    .filter(({ holder }) => holder.namespace === namespace && holder.pod === name)
    .map(({ cause, message, remedy }) => ({ cause, message, remedy }));
}

function showsNoDevice({ cause, message }: Finding, prefix: string): boolean {
  if (cause === "kubelet" || cause === "event") return namesDevice(message, prefix);
  return cause === "no-device-in-container" || cause === "privileged";
}
