// hwlabel's own DaemonSets and pods, known by the labels that the chart and install.yaml give them.
import type * as k8s from "@kubernetes/client-node";
import { type Pod, REQUIRED, type Stored, type Toleration } from "../../core/kube/types.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { untolerated } from "../../core/scheduling/cluster/node-facts.ts";
import { fits, type Placement, placementOf } from "../../core/scheduling/cluster/placement.ts";
import type { Problem } from "./problem.ts";

export const COMPONENT_SELECTOR = "app.kubernetes.io/name=hwlabel";
const APP = "app.kubernetes.io/name";
const COMPONENT = "app.kubernetes.io/component";

export type DaemonSet = Stored<k8s.V1DaemonSet>;

export interface ComponentSet {
  /** `agent` or `plugin`. */
  readonly component: string;
  readonly namespace: string;
  readonly name: string;
  readonly placement: Placement;
  readonly tolerations: readonly Toleration[];
  /** Its controller has found nodes for it. Until then, no pod is to be expected. */
  readonly hasNodes: boolean;
  readonly configMap: string | undefined;
}

export interface ComponentPod {
  /** `agent`, `plugin` or `follow`. */
  readonly component: string;
  readonly namespace: string;
  readonly name: string;
  /** Where it runs, or the node that its DaemonSet made it for. */
  readonly node: string | undefined;
  readonly servesDra: boolean;
  /** Undefined if it is ready. */
  readonly notReady: string | undefined;
  /** Its container has run, so there is a log. */
  readonly hasLog: boolean;
}

// Taints that mirror a node's state. The DaemonSet controller tolerates them, or keeps the pod that is already there.
const STATE_TOLERATIONS: readonly Toleration[] = [
  "not-ready",
  "unreachable",
  "disk-pressure",
  "memory-pressure",
  "pid-pressure",
  "unschedulable",
].map((state) => ({ key: `node.kubernetes.io/${state}`, operator: "Exists" }));

export function componentSetOf({ metadata, spec, status }: DaemonSet): ComponentSet {
  const pod = spec?.template.spec;
  return {
    component: metadata.labels?.[COMPONENT] ?? "agent",
    namespace: metadata.namespace ?? "",
    name: metadata.name,
    placement: placementOf(pod ?? {}),
    tolerations: [...(pod?.tolerations ?? []), ...STATE_TOLERATIONS],
    hasNodes: Boolean(status?.desiredNumberScheduled),
    configMap: pod?.volumes?.find(({ name }) => name === "config")?.configMap?.name,
  };
}

/** The agents' DaemonSet says which nodes should report. Without one, every Linux node should. */
export function shouldReport(sets: readonly ComponentSet[], node: NodeFacts): boolean {
  const agents = sets.filter(({ component }) => component === "agent");
  if (agents.length > 0) return agents.some((set) => shouldRunOn(set, node));
  return (node.labels["kubernetes.io/os"] ?? "linux") === "linux";
}

export function agentsRunNowhere(sets: readonly ComponentSet[], nodes: readonly NodeFacts[]): boolean {
  return sets.some(({ component }) => component === "agent") && !nodes.some((node) => shouldReport(sets, node));
}

export function expectsPod(set: ComponentSet, node: NodeFacts): boolean {
  return set.hasNodes && shouldRunOn(set, node);
}

function shouldRunOn({ placement, tolerations }: ComponentSet, node: NodeFacts): boolean {
  return fits(placement, node) && untolerated(node, tolerations).length === 0;
}

/** Undefined for any other pod. */
export function componentPodOf({ metadata, spec, status }: Pod): ComponentPod | undefined {
  if (metadata.labels?.[APP] !== "hwlabel") return undefined;
  const condition = (wanted: string) => status?.conditions?.find(({ type }) => type === wanted);
  const [container] = status?.containerStatuses ?? [];
  const { running, waiting, terminated } = container?.state ?? {};
  const state = spec.nodeName
    ? (waiting?.reason ?? terminated?.reason ?? (running ? "its readiness probe has not passed" : "it has not started"))
    : "it is not scheduled";
  const [pinned] = spec.affinity?.nodeAffinity?.[REQUIRED]?.nodeSelectorTerms[0]?.matchFields?.[0]?.values ?? [];
  return {
    component: metadata.labels[COMPONENT] ?? "agent",
    namespace: metadata.namespace ?? "",
    name: metadata.name,
    node: spec.nodeName ?? pinned,
    servesDra: spec.containers[0]?.args?.includes("--api=dra") ?? false,
    notReady: condition("Ready")?.status === "True" ? undefined : state,
    hasLog: Boolean(running || terminated || container?.restartCount),
  };
}

export function notReady(pod: ComponentPod): Problem[] {
  const { component, namespace, name, node, notReady: reason } = pod;
  if (!reason) return [];
  const message = `The ${component} pod ${name}${node ? ` on ${node}` : ""} is not ready: ${reason}.`;
  const foldKey = `${component} ${reason}`;
  return [{ kind: "not-ready", node, namespace, pod: name, message, remedy: readLog(pod), foldKey }];
}

export function readLog({ namespace, name, hasLog }: ComponentPod): string {
  return `Run: kubectl -n ${namespace} ${hasLog ? "logs" : "describe pod"} ${name}`;
}
