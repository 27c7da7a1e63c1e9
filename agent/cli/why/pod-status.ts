// What a pod and its Events say by themselves. It takes no right outside the pod's namespace.
import type * as k8s from "@kubernetes/client-node";
import type { Pod, Stored } from "../../core/kube/types.ts";
import { hardwareIn } from "../../core/scheduling/cluster/placement.ts";
import { isFinished } from "../../core/scheduling/cluster/pod.ts";
import { podFactsOf } from "../../core/scheduling/cluster/pod-facts.ts";
import { isExtended } from "../../core/scheduling/cluster/resources.ts";
import { describeNeeds } from "../../core/scheduling/need.ts";
import { compareText } from "../../core/text/compare.ts";
import { clockTime, type Finding } from "./finding.ts";

export type PodEvent = Stored<k8s.CoreV1Event>;

const MAX_EVENTS = 3;
const STARTING = ["ContainerCreating", "PodInitializing"];

export const USER_NAMESPACE = {
  cause: "user-namespace",
  message: "It has `hostUsers: false`, and the container runtime cannot create a device file in a user namespace.",
  remedy: "Remove `hostUsers: false`. The pod can still be non-root and restricted.",
} as const satisfies Finding;

export function waitsInUserNamespace(pod: Pod): boolean {
  const isRunning = containersOf(pod).length > 0 && containersOf(pod).every(({ state }) => state?.running);
  return pod.spec.hostUsers === false && pod.status?.phase !== "Succeeded" && !isRunning;
}

export function schedulerMessageOf({ status }: Pod): string | undefined {
  return status?.conditions?.find(({ type }) => type === "PodScheduled")?.message;
}

export function quoteScheduler(said: string | undefined, preamble = ""): Finding {
  const quote = said ? `The scheduler says: ${said}` : "The scheduler has said nothing about it yet.";
  return { cause: "scheduler", message: preamble + quote };
}

/** It has a node, but one of its containers does not run. */
export function isStuckOnNode(pod: Pod): boolean {
  const isWaiting = pod.status?.phase === "Pending" || containersOf(pod).some(({ state }) => state?.waiting);
  return Boolean(pod.spec.nodeName) && !isFinished(pod) && isWaiting;
}

/** Why its containers do not run. A plugin's error reaches the user in one of these two places. */
export function quoteKubelet(pod: Pod, events: readonly PodEvent[]): Finding[] {
  const waiting = containersOf(pod).flatMap(({ name, state }): Finding[] => {
    const { reason = "", message } = state?.waiting ?? {};
    if (!reason || STARTING.includes(reason)) return [];
    return [{ cause: "kubelet", message: `Its container ${name} is in ${reason}${message ? `: ${message}` : "."}` }];
  });
  return [...waiting, ...quoteEvents(pod, events)];
}

/** For a user who may not list Nodes. */
export function diagnoseWithoutNodes(pod: Pod, events: readonly PodEvent[] | undefined, prefix: string): Finding[] {
  const { needs, deviceClaims, unhealthy, nodeName } = podFactsOf(pod);
  const isOwn = (key: string): boolean => key.startsWith(`${prefix}/`);
  const asked = new Set([
    ...needs.placement.flatMap((term) => hardwareIn(term, isOwn)).map((need) => describeNeeds([need])),
    ...Object.keys(needs.requests).filter(isExtended),
    ...deviceClaims.map(({ claim, template }) => (claim ? `the claim ${claim}` : `a claim from ${template}`)),
  ]);
  const findings: Finding[] = [];
  if (isFinished(pod))
    findings.push({ cause: "finished", message: `It has finished. ${pod.status?.message ?? ""}`.trim() });
  else if (!nodeName) findings.push(quoteScheduler(schedulerMessageOf(pod)));
  if (waitsInUserNamespace(pod) && Object.keys(needs.requests).some(isOwn)) findings.unshift(USER_NAMESPACE);
  for (const name of unhealthy)
    findings.push({ cause: "kubelet", message: `The kubelet marks its ${name} as unhealthy.` });

  const asks = asked.size > 0 ? `It asks for ${[...asked].join(" and ")}.` : `It asks for nothing under ${prefix}/.`;
  const rights = events ? "nodes" : "nodes, or the events of this namespace,";
  const unjudged: Finding = {
    cause: "unjudged",
    message: `${asks} You may not list nodes, so where the devices are, and their state, cannot be seen.`,
    remedy: `The right to list ${rights} would tell more. The chart's rbac.viewerRole grants all that \`why\` reads.`,
  };
  return [...findings, ...quoteKubelet(pod, events ?? []), unjudged];
}

/** The latest warning of each reason. The scheduler's are left out, since the pod's status has its last word. */
function quoteEvents({ metadata }: Pod, events: readonly PodEvent[]): Finding[] {
  const timeOf = (event: PodEvent): string => event.lastTimestamp ?? event.metadata.creationTimestamp ?? "";
  const own = events
    .filter(({ involvedObject }) => involvedObject.uid === metadata.uid)
    .filter(
      ({ type, reason = "" }) => (type === "Warning" || reason.startsWith("Follow")) && reason !== "FailedScheduling",
    )
    .sort((a, b) => compareText(timeOf(b), timeOf(a)));
  return own
    .filter((event, index) => own.findIndex(({ reason }) => reason === event.reason) === index)
    .slice(0, MAX_EVENTS)
    .map((event) => ({ cause: "event", message: `${event.reason} at ${clockTime(timeOf(event))}: ${event.message}` }));
}

function containersOf({ status }: Pod) {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}
