// hwlabel's own DaemonSets and pods, known by the labels that the chart and install.yaml give them.
import type * as k8s from "@kubernetes/client-node";
import { type Pod, REQUIRED, type Stored, type Toleration } from "../../core/kube/types.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { untolerated } from "../../core/scheduling/cluster/node-facts.ts";
import { fits, type Placement, placementOf } from "../../core/scheduling/cluster/placement.ts";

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
  /** Its controller says that some node has no pod yet. */
  readonly lacksPods: boolean;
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

// The DaemonSet controller adds these to every pod.
const BUILT_IN_TOLERATIONS: readonly Toleration[] = [
  ...["not-ready", "unreachable"].map((state) => [state, "NoExecute"]),
  ...["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].map((state) => [state, "NoSchedule"]),
].map(([state, effect]) => ({ key: `node.kubernetes.io/${state}`, operator: "Exists", effect }));

export function componentSetOf({ metadata, spec, status }: DaemonSet): ComponentSet {
  const pod = spec?.template.spec;
  return {
    component: metadata.labels?.[COMPONENT] ?? "agent",
    namespace: metadata.namespace ?? "",
    name: metadata.name,
    placement: placementOf(pod ?? {}),
    tolerations: [...(pod?.tolerations ?? []), ...BUILT_IN_TOLERATIONS],
    lacksPods: (status?.currentNumberScheduled ?? 0) < (status?.desiredNumberScheduled ?? 0),
    configMap: pod?.volumes?.find(({ name }) => name === "config")?.configMap?.name,
  };
}

export function shouldRunOn({ placement, tolerations }: ComponentSet, node: NodeFacts): boolean {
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
    : `it is not scheduled`;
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
