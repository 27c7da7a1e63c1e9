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

/** Reasons for a container not to run that have nothing to do with a device. Any other reason may have. */
const UNRELATED_REASONS = [
  ...STARTING,
  "ErrImagePull",
  "ErrImageNeverPull",
  "ImagePullBackOff",
  "ImageInspectError",
  "InvalidImageName",
  // Why it crashed is in its last state.
  "CrashLoopBackOff",
];
const UNRELATED_MESSAGES = /(secret|configmap) ".*" not found|couldn't find key|runAsNonRoot/i;

/** How containerd and Docker mark a container whose program never ran. */
const NEVER_RAN = ["StartError", "ContainerCannotRun"];

/** The kubelet's reasons for refusing a pod a device: its plugin gave none, or an extended resource has run out. */
const NOT_ADMITTED = /^(UnexpectedAdmissionError|OutOf.+\/.+)$/;

// CRI-O's words.
const PRIVILEGED_CLASH = "privileged container was configured with a device container path that already exists";

const USER_NAMESPACE: Finding = {
  cause: "user-namespace",
  message: "It has `hostUsers: false`, and the container runtime cannot create a device file in a user namespace.",
  remedy: "Remove `hostUsers: false`. The pod can still be non-root and restricted.",
};

/**
 * Why a pod cannot start, unless the reason is known to have nothing to do with a device. It is worded for a pod that
 * has a device from the plugin.
 */
export function startFailureOf(pod: Pod): Finding | undefined {
  const { reason = "", message } = pod.status ?? {};
  if (NOT_ADMITTED.test(reason)) {
    return {
      cause: "not-admitted",
      message: `The kubelet refused it with ${reason}: ${message}`,
      remedy:
        "A refused pod never starts. Once the plugin offers the device, delete it, and recreate it if it has no controller.",
    };
  }
  if (waitsInUserNamespace(pod)) return USER_NAMESPACE;
  const errors = containerErrorsOf(pod);
  const clash = errors.find((error) => error.message?.includes(PRIVILEGED_CLASH));
  if (clash) {
    return {
      cause: "privileged",
      message: `Its container ${clash.container} is privileged, and CRI-O refuses that if one of its device paths exists on the host.`,
      remedy: "Remove `privileged: true`. The container needs no privilege to open its device.",
    };
  }
  const error = errors.find(
    ({ reason, message = "" }) => !UNRELATED_REASONS.includes(reason) && !UNRELATED_MESSAGES.test(message),
  );
  return error && quoteContainer(error);
}

/** The runtime binds the host's own file in place of making one, which works for /dev/net/tun as its path is the same. */
function waitsInUserNamespace(pod: Pod): boolean {
  if (pod.spec.hostUsers !== false || isFinished(pod)) return false;
  const { needs, deviceClaims } = podFactsOf(pod);
  const resources = Object.keys(needs.requests).filter(isExtended);
  if (deviceClaims.length === 0 && resources.every((name) => name.endsWith("/tun"))) return false;
  return !containersOf(pod).some(({ state }) => state?.running) || containerErrorsOf(pod).length > 0;
}

interface ContainerError {
  readonly container: string;
  readonly reason: string;
  readonly message?: string;
}

function containerErrorsOf(pod: Pod): ContainerError[] {
  const errors: ContainerError[] = [];
  for (const { name: container, state, lastState } of containersOf(pod)) {
    const waiting = state?.waiting;
    const ended = waiting ? lastState?.terminated : state?.terminated;
    if (waiting?.reason && !STARTING.includes(waiting.reason))
      errors.push({ container, reason: waiting.reason, message: waiting.message });
    if (ended?.reason && NEVER_RAN.includes(ended.reason))
      errors.push({ container, reason: ended.reason, message: ended.message });
  }
  return errors;
}

function quoteContainer({ container, reason, message }: ContainerError): Finding {
  return { cause: "kubelet", message: `Its container ${container} is in ${reason}${message ? `: ${message}` : "."}` };
}

/** Whether a message of the scheduler's, the kubelet's or the runtime's is about a resource, claim or file of hwlabel's. */
export function namesDevice(message: string, prefix: string): boolean {
  return (
    message.includes(prefix) ||
    /\ballocate all claims|\bresourceclaim|\bdynamic resources|\bCDI\b|\/sys\/dev\//i.test(message)
  );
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
  return [...containerErrorsOf(pod).map(quoteContainer), ...quoteEvents(pod, events)];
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
  const failure = Object.keys(needs.requests).some(isOwn) ? startFailureOf(pod) : undefined;
  if (failure && failure.cause !== "kubelet") findings.push(failure);
  else if (isFinished(pod))
    findings.push({ cause: "finished", message: `It has finished. ${pod.status?.message ?? ""}`.trim() });
  if (!nodeName && !isFinished(pod)) findings.push(quoteScheduler(schedulerMessageOf(pod)));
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
