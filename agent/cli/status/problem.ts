/** In the order in which they are shown: a cause comes before what follows from it. */
export const PROBLEM_KINDS = [
  "unreadable",
  "stale",
  "no-agent",
  "no-plugin",
  "not-ready",
  "no-report",
  "bad-annotation",
  "frozen",
  "degraded",
  "drift",
  "old-kubelet",
  "bad-rule",
  "unmatched-rule",
  "missing",
  "unusable",
  "not-offered",
  "no-device-in-container",
  "unguarded",
  "device-left",
  "device-replaced",
  "device-unusable",
  "device-in-doubt",
  "pod-failing",
  "pod-waiting",
] as const;

export interface Problem {
  readonly kind: (typeof PROBLEM_KINDS)[number];
  readonly node?: string;
  readonly namespace?: string;
  readonly pod?: string;
  /** A device's name, a DeviceRule, or a resource that could not be read. */
  readonly name?: string;
  readonly message: string;
  readonly remedy: string;
  /** Problems of one kind that agree in this are folded into one line. It is not printed. */
  readonly foldKey?: string;
}

/** For each resource: its API group, and what cannot be checked without it. */
const RESOURCES: Readonly<Record<string, readonly [string, string]>> = {
  nodes: ["", "no device was checked"],
  pods: ["", "pods that wait for a device or have lost one, and hwlabel's own pods, were not checked"],
  daemonsets: [
    ".apps",
    "nodes that lack an agent or plugin pod were not found, and every Linux node is taken to need an agent",
  ],
  events: ["", "pods whose claims the kubelet cannot prepare were not found"],
  devicerules: [".devices.hwlabel", "DeviceRules were not checked"],
  configmaps: ["", "DeviceRules were not checked against the agents' config"],
  resourceslices: [".resource.k8s.io", "devices that DRA serves were not checked"],
  resourceclaims: [".resource.k8s.io", "pods with claims were not checked"],
  resourceclaimtemplates: [".resource.k8s.io", "pods with claims were not checked"],
  deviceclasses: [".resource.k8s.io", "pods with claims were not checked"],
  devicetaintrules: [".resource.k8s.io", "the reason why a pod waits may be incomplete"],
  csinodes: [".storage.k8s.io", "the reason why a pod waits may be incomplete"],
};

export function unreadable(resource: string): Problem {
  const [group, unchecked] = RESOURCES[resource] ?? ["", "the reason why a pod waits may be incomplete"];
  const right = resource === "configmaps" ? "get the agents' ConfigMap" : `list ${resource}${group} cluster-wide`;
  return {
    kind: "unreadable",
    name: resource + group,
    message: `You may not ${right}, so ${unchecked}.`,
    remedy: "Ask for that right. The chart's rbac.viewerRole makes a ClusterRole with all that `status` reads.",
    foldKey: unchecked,
  };
}
