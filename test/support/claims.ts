import type { ControlPlane } from "./control-plane/control-plane.ts";

export const SLICES = "/apis/resource.k8s.io/v1/resourceslices";
export const CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";

/** What the chart lets the plugin do. */
export const PLUGIN_RULES = [
  {
    apiGroups: ["resource.k8s.io"],
    resources: ["resourceslices"],
    verbs: ["list", "watch", "create", "update", "delete"],
  },
  { apiGroups: ["resource.k8s.io"], resources: ["resourceclaims"], verbs: ["get"] },
  { apiGroups: [""], resources: ["nodes"], verbs: ["get", "list", "watch", "patch"] },
  { apiGroups: [""], resources: ["nodes/status"], verbs: ["patch"] },
];

export const bySerial = (serial: string) => `device.attributes["hwlabel"].serial == "${serial}"`;

/** A request of a claim, for a device of an offered name. */
export function request(name: string, offer: string, expression?: string, more: object = {}) {
  const selectors = expression ? [{ cel: { expression } }] : undefined;
  return { name, exactly: { deviceClassName: `${offer}.hwlabel`, selectors, ...more } };
}

export async function slicesOf(cluster: ControlPlane, node: string) {
  return (await cluster.request("GET", `${SLICES}?fieldSelector=spec.nodeName=${node}`)).items;
}

/** A node's published devices, with each attribute as a plain value, and the device's name as `id`. */
export async function publishedOn(cluster: ControlPlane, node: string) {
  const devices = (await slicesOf(cluster, node)).flatMap(({ spec }) => spec.devices ?? []);
  return devices.map(({ name, attributes }) => ({
    id: name,
    ...Object.fromEntries(Object.entries<object>(attributes).map(([key, value]) => [key, Object.values(value)[0]])),
  }));
}
