import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import { perQuery } from "../../core/scheduling/cluster/cluster.ts";
import { isHardwareIn, nodesFitting } from "../../core/scheduling/cluster/indexes.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { hardwareIn, type Placement, withoutHardware } from "../../core/scheduling/cluster/placement.ts";
import type { PodFacts } from "../../core/scheduling/cluster/pod-facts.ts";
import { isExtended } from "../../core/scheduling/cluster/resources.ts";
import { pendingClaimsOf } from "../../core/scheduling/filters/claims.ts";
import { hasSerialPath, serialPathsOf } from "../../core/scheduling/filters/volumes.ts";
import type { Loss } from "../../core/scheduling/loss/loss.ts";
import { lossOf } from "../../core/scheduling/loss/loss.ts";
import { sortedUnique } from "../../core/text/compare.ts";
import { explainLoss } from "../why/bound.ts";
import type { Finding } from "../why/finding.ts";
import { usesPlugin } from "../why/missing-resources.ts";
import { diagnoseWaiting, needsDevice } from "../why/waiting.ts";
import type { Problem } from "./problem.ts";
import type { FailingPod, StatusInput } from "./read.ts";

const KIND_OF_LOSS: Record<Loss["state"], Problem["kind"]> = {
  left: "device-left",
  replaced: "device-replaced",
  unusable: "device-unusable",
  doubt: "device-in-doubt",
};

// A diagnosis looks at every node. This allows 20 in a cluster of 5,000 Nodes, and 1,000 in one of 100.
const MAX_NODES_VISITED = 100_000;

/** At most one problem for each pod. A lost device comes first, since it is also why a container cannot start. */
export function podProblems(input: StatusInput): Problem[] {
  const problems = [...lostDevices(input), ...failingPods(input), ...waitingPods(input)];
  const seen = new Set<string>();
  return problems.filter(({ namespace, pod }) => {
    const key = `${namespace}/${pod}`;
    const isFirst = !seen.has(key);
    seen.add(key);
    return isFirst;
  });
}

function lostDevices({ cluster, chosen }: StatusInput): Problem[] {
  const problems: Problem[] = [];
  for (const pod of cluster.pods?.values() ?? []) {
    const node = cluster.nodes.get(pod.nodeName ?? "");
    if (!node || pod.terminating || (chosen && !chosen.has(node.name))) continue;
    const problem = lostDevice(cluster, pod, node);
    if (problem) problems.push(problem);
  }
  return problems;
}

function lostDevice(cluster: Cluster, pod: PodFacts, node: NodeFacts): Problem | undefined {
  const loss = lossOf(cluster, pod);
  if (loss) return podProblem(KIND_OF_LOSS[loss.state], pod, explainLoss(pod, node, loss), devicesOf(cluster, pod));
  const path = serialPathsOf(pod).find((each) => hasSerialPath(node, each) === false);
  if (!path) return undefined;
  return podProblem("device-left", pod, { message: `${node.name} has no ${path}, which the pod mounts.` }, "host-path");
}

function failingPods({ cluster, chosen, failing }: StatusInput): Problem[] {
  const isReplaced = replacementCheck(cluster, failing);
  return failing
    .filter(({ pod }) => usesPlugin(cluster, pod) && (chosen?.has(pod.nodeName ?? "") ?? true))
    .filter(({ pod, finished }) => !(finished && isReplaced(pod)))
    .map(({ pod, finding }) => {
      const kind = finding.cause === "user-namespace" ? "pod-waiting" : "pod-failing";
      return podProblem(kind, pod, finding, `${finding.cause} ${devicesOf(cluster, pod)}`);
    });
}

/** A controller leaves a failed pod behind. That is no problem once its workload has a pod that could start. */
function replacementCheck({ pods }: Cluster, failing: readonly FailingPod[]): (pod: PodFacts) => boolean {
  const workloadKey = ({ namespace, origin }: PodFacts): string => `${namespace}/${origin.workload}`;
  const unstarted = new Set(failing.map(({ pod }) => pod));
  const started = new Set<string>();
  for (const pod of pods?.values() ?? []) {
    if (pod.origin.workload && pod.nodeName && !pod.terminating && !unstarted.has(pod)) started.add(workloadKey(pod));
  }
  return (pod) => started.has(workloadKey(pod));
}

/** With --node or -l, a waiting pod counts if it could run on a chosen node that had its device. */
function waitingPods({ cluster, chosen, unscheduled }: StatusInput): Problem[] {
  const mayUseChosen = perQuery(
    (_, placement: Placement) => !chosen || nodesFitting(cluster, placement).some(({ name }) => chosen.has(name)),
  );
  const diagnoses = new Map<string, Finding | undefined>();
  return unscheduled
    .filter(({ pod }) => needsDevice(cluster, pod))
    .filter(({ pod }) => mayUseChosen(cluster, withoutHardware(pod.needs.placement, isHardwareIn(cluster))))
    .flatMap(({ pod, schedulerSaid }): Problem[] => {
      const devices = devicesOf(cluster, pod);
      // Replicas wait for the same reason.
      const claims = pod.deviceClaims.map(({ claim, template }) => template ?? claim);
      const key = JSON.stringify([pod.origin.owner ?? pod.uid, pod.needs, pod.volumeClaims, claims, schedulerSaid]);
      if (!diagnoses.has(key)) {
        if (diagnoses.size * cluster.nodes.size >= MAX_NODES_VISITED)
          return [podProblem("pod-waiting", pod, { message: `It needs ${devices}, and has no node yet.` }, devices)];
        diagnoses.set(key, mainCause(cluster, pod, schedulerSaid));
      }
      const finding = diagnoses.get(key);
      return finding ? [podProblem("pod-waiting", pod, finding, `${finding.cause} ${devices}`)] : [];
    });
}

/** Undefined only if a node could run the pod, and the scheduler has not refused it. Such a pod is merely new. */
function mainCause(cluster: Cluster, pod: PodFacts, schedulerSaid: string | undefined): Finding | undefined {
  const findings = diagnoseWaiting(cluster, pod, schedulerSaid);
  return findings.find(({ cause }) => cause !== "scheduler") ?? (schedulerSaid ? findings[0] : undefined);
}

/** The labels, resources and DeviceClasses that a pod asks for. */
function devicesOf(cluster: Cluster, pod: PodFacts): string {
  const labels = pod.needs.placement.flatMap((term) => hardwareIn(term, isHardwareIn(cluster)).map(({ key }) => key));
  const classes = pendingClaimsOf(cluster, pod).flatMap(({ requests = [] }) =>
    requests.map((each) => each.deviceClass),
  );
  return sortedUnique([...labels, ...Object.keys(pod.needs.requests).filter(isExtended), ...classes]).join(" and ");
}

function podProblem(
  kind: Problem["kind"],
  { namespace, name, nodeName }: PodFacts,
  { message, remedy }: Pick<Finding, "message" | "remedy">,
  foldKey: string,
): Problem {
  return {
    kind,
    node: nodeName,
    namespace,
    pod: name,
    message: `Pod ${namespace}/${name}: ${message}`,
    remedy: remedy ?? `Run: hwlabel why -n ${namespace} ${name}`,
    foldKey,
  };
}
