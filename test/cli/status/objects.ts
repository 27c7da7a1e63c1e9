// Nodes whose plugin reports, the pods that hold their devices, and hwlabel's own workloads.
import { node, PLACED, pod, ZIGBEE } from "../../core/scheduling/objects.ts";

/** A Node whose agent and kubelet agree with its plugin, unless `options` say otherwise. */
export function pluginNode(name: string, devices, { report, ...options } = {}) {
  const allocations = { api: "device-plugin", offers: ["zigbee"], ...report };
  const entries = (isAbsent: boolean) =>
    devices
      .filter(({ problem }) => (problem?.cause === "absent") === isAbsent)
      .map(({ entry, name }) => ({ ...entry, names: [name] }));
  const usable = (offer: string) => devices.reduce((n, d) => n + (d.name === offer && !d.problem ? d.shares : 0), 0);
  const resources = allocations.api === "dra" ? [] : allocations.offers;
  const offers = Object.fromEntries(resources.map((offer) => [`hwlabel/${offer}`, `${usable(offer)}`]));
  return node(name, {
    devices: entries(false),
    left: entries(true),
    offers,
    plugin: { ...allocations, devices },
    ...options,
  });
}

/** A running pod that asks for one device. */
export function holder(name: string, nodeName: string, options = {}) {
  const container = { name: "app", image: "app", imageID: "", ready: true, restartCount: 0 };
  const status = {
    phase: "Running",
    startTime: PLACED,
    containerStatuses: [{ ...container, state: { running: { startedAt: PLACED } } }],
  };
  return pod(name, nodeName, { requests: { [ZIGBEE]: "1" }, status, ...options });
}

/** A pod that asks for one device, and whose container is `waiting`. */
export function stuck(name: string, nodeName: string, waiting: object, lastState?: object) {
  const made = holder(name, nodeName);
  Object.assign(made.status.containerStatuses[0], { ready: false, state: { waiting }, lastState });
  return made;
}

export const CRI_O_REFUSAL =
  "privileged container was configured with a device container path that already exists on the host";

/** A pod that the kubelet did not admit, since the plugin was away. */
export function refused(name: string, nodeName: string, options = {}) {
  const message =
    "Pod was rejected: Allocate failed due to no healthy devices present; cannot allocate unhealthy devices hwlabel/zigbee, which is unexpected";
  return holder(name, nodeName, {
    status: { phase: "Failed", reason: "UnexpectedAdmissionError", message },
    ...options,
  });
}

/** One of the plugin's devices, with this problem for each of its holders. */
export function withHolderProblem(device, cause: string) {
  return {
    ...device,
    holders: device.holders.map((each) => ({ ...each, problem: { cause, message: "of a reason" } })),
  };
}

/** Replaces what a Node's agent says of itself. With no `health`, the Node is as an agent before 0.2.0 leaves it. */
export function withHealth(node, health?: object) {
  node.metadata.annotations["hwlabel/health"] = health && JSON.stringify({ version: 1, problems: [], ...health });
  return node;
}

const labelsOf = (component: string) => ({
  "app.kubernetes.io/name": "hwlabel",
  "app.kubernetes.io/component": component,
});

export function daemonSet(component: string, spec = {}, [scheduled, desired] = [0, 0]) {
  const labels = labelsOf(component);
  const containers = [{ name: component, image: "hwlabel" }];
  return {
    kind: "DaemonSet",
    metadata: { name: component, namespace: "default", labels },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers, ...spec } } },
    status: {
      currentNumberScheduled: scheduled,
      desiredNumberScheduled: desired,
      numberMisscheduled: 0,
      numberReady: 0,
    },
  };
}

/** Ready, unless its container is `waiting` for a reason. */
export function componentPod(component: string, nodeName: string, { waiting, args } = {}) {
  const state = waiting ? { waiting: { reason: waiting } } : { running: { startedAt: PLACED } };
  const restartCount = waiting === "CrashLoopBackOff" ? 3 : 0;
  return pod(`${component}-${nodeName}`, nodeName, {
    labels: labelsOf(component),
    containers: [{ name: component, image: "hwlabel", args }],
    status: {
      phase: "Running",
      conditions: [{ type: "Ready", status: waiting ? "False" : "True" }],
      containerStatuses: [{ name: component, image: "hwlabel", imageID: "", ready: !waiting, restartCount, state }],
    },
  });
}
