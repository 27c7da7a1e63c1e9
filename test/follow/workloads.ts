import { onTestFinished } from "vitest";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import { startHwlabel } from "../support/product.ts";

export const PODS = "/api/v1/namespaces/default/pods";
export const CONTAINERS = [{ name: "app", image: "example.com/app" }];

/** What the first release's chart granted to follow. */
export const OLD_FOLLOW_RULES = [
  { apiGroups: [""], resources: ["nodes", "pods"], verbs: ["list", "watch"] },
  { apiGroups: [""], resources: ["pods/eviction", "events"], verbs: ["create"] },
];

const reading = (group: string, ...resources: string[]) => ({
  apiGroups: [group],
  resources,
  verbs: ["list", "watch"],
});

/** All that the chart grants to follow. */
export const FOLLOW_RULES = [
  ...OLD_FOLLOW_RULES,
  reading("", "namespaces", "persistentvolumes", "persistentvolumeclaims"),
  reading("storage.k8s.io", "csinodes"),
  reading("batch", "jobs"),
  reading("apps", "statefulsets"),
  reading("resource.k8s.io", "deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"),
  reading("resource.k8s.io", "devicetaintrules"),
];

/** Starts follow for the length of the running test, and waits until it has seen the cluster. */
export async function startFollow(kubeconfig: string, ...flags: string[]) {
  const follow = startHwlabel(["follow", "--kubeconfig", kubeconfig, "--delay=0s", "--interval=0s", ...flags]);
  onTestFinished(async () => void (await follow.stop()));
  await follow.waitForLog(/^watching$/);
  return follow;
}

/** Reports a pod as running and ready, as its kubelet would. */
export function markRunning(cluster: ControlPlane, name: string) {
  const status = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
  const contentType = "application/strategic-merge-patch+json";
  return cluster.request("PATCH", `${PODS}/${name}/status`, { status }, { contentType });
}

/** Creates a pod with a controller, and binds it as the scheduler would. */
export async function runPod(cluster: ControlPlane, name: string, node: string, spec: object, metadata = {}) {
  const ownerReferences = [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: "set", uid: "1", controller: true }];
  await cluster.request("POST", PODS, {
    metadata: { name, ownerReferences, ...metadata },
    spec: { containers: CONTAINERS, terminationGracePeriodSeconds: 0, ...spec },
  });
  if (!("nodeName" in spec)) {
    await cluster.request("POST", `${PODS}/${name}/binding`, { metadata: { name }, target: { name: node } });
  }
  return markRunning(cluster, name);
}

export function setLabels(cluster: ControlPlane, node: string, labels: Record<string, string | null>) {
  return cluster.request("PATCH", `/api/v1/nodes/${node}`, { metadata: { labels } });
}

export async function podsOf(cluster: ControlPlane, selector = "") {
  return (await cluster.request("GET", `${PODS}?labelSelector=${selector}`)).items;
}

export async function eventsOf(cluster: ControlPlane, pod: string) {
  const selector = `involvedObject.name=${pod},source=hwlabel-follow`;
  return (await cluster.request("GET", `/api/v1/namespaces/default/events?fieldSelector=${selector}`)).items;
}
