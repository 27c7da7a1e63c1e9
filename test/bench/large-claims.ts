// The large cluster again, with a claim for every pod and the plugin's annotation on every Node.
import { formatAllocations } from "../../agent/core/inventory/allocations.ts";
import { TEXT_ATTRIBUTES } from "../../agent/core/labels/claims.ts";
import {
  claim,
  claiming,
  offered,
  PLACED,
  SERVING_CLASS,
  slice,
  stick,
  template,
  ZIGBEE,
} from "../core/scheduling/objects.ts";
import { largeNode, largePod, PODS_PER_NODE } from "./large-cluster.ts";

const SHARES = 8;
const METER_CLASS = JSON.parse(JSON.stringify(SERVING_CLASS).replaceAll("zigbee", "meter"));
export const CLASSES = [SERVING_CLASS, METER_CLASS];

/** How each of a node's pods asks for its device. A node has one meter, so every meter in the cluster is held. */
const WAYS = ["own-serial", "meter", "resource", "class", "class", "class"];

const nameOf = (index: number) => `app-${String(Math.floor(index / 10)).padStart(5, "0")}-5d8f7-${index}`;
const wayOf = (index: number, nodes: number) => WAYS[Math.floor(index / nodes)];
/** Most replicas share their workload's template. */
const templateOf = (index: number, nodes: number) =>
  wayOf(index, nodes) === "own-serial" ? nameOf(index) : nameOf(index).replace(/-5d8f7.*/, "");
const classOf = (way: string) => `${way === "meter" ? "meter" : "zigbee"}.hwlabel`;

function devicesOn(node: number, nodes: number) {
  const pods = Array.from({ length: PODS_PER_NODE }, (_, slot) => node + slot * nodes);
  const holders = (isMeter: boolean) => pods.filter((pod) => (wayOf(pod, nodes) === "meter") === isMeter).map(nameOf);
  return [
    { entry: stick(`s${node}`), shares: SHARES, holders: holders(false) },
    { entry: stick(`m${node}`, { names: ["meter"] }), shares: 1, holders: holders(true) },
  ];
}

/** Both devices have left if `pulled`, which only an even Node may be. */
export function claimsNode(index: number, nodes: number, pulled: boolean) {
  const object = largeNode(
    index,
    pulled,
    devicesOn(index, nodes).map(({ entry }) => entry),
  );
  const problem = pulled ? "absent" : undefined;
  const devices = devicesOn(index, nodes).map(({ entry, ...use }) => offered(entry, { ...use, problem }));
  const report = { api: "dra", prefix: "hwlabel", offers: ["zigbee", "meter"], omitted: 0, problems: [], devices };
  object.metadata.annotations["hwlabel/allocations"] = formatAllocations(report);
  delete object.status.allocatable[ZIGBEE];
  return object;
}

export function claimsSlice(index: number, nodes: number, pulled: boolean) {
  const object = slice(`node-${index}`, [], pulled ? 2 : 1);
  object.spec.devices = (pulled ? [] : devicesOn(index, nodes)).flatMap(({ entry, shares }) => {
    const texts = { ...entry, name: entry.names[0] };
    const attributes = Object.fromEntries(TEXT_ATTRIBUTES.map((key) => [key, { string: texts[key] ?? "" }]));
    return Array.from({ length: shares }, (_, share) => ({ name: `usb-${entry.serial}-${share}`, attributes }));
  });
  return object;
}

export function claimsPod(index: number, nodes: number) {
  const object = largePod(index, nodes);
  const [name, [{ resources }]] = [nameOf(index), object.spec.containers];
  const { [ZIGBEE]: _, ...requests } = resources.requests;
  const isResource = wayOf(index, nodes) === "resource";
  resources.requests = resources.limits = isResource ? { ...requests, [ZIGBEE]: "1" } : requests;
  object.status.containerStatuses[0].allocatedResources = resources.requests;
  const requestMappings = [{ containerName: "app", resourceName: ZIGBEE, requestName: "stick" }];
  const { resourceClaims, status } = isResource
    ? { status: { extendedResourceClaimStatus: { resourceClaimName: name, requestMappings } } }
    : claiming(name, templateOf(index, nodes));
  Object.assign(object.spec, { nodeSelector: undefined, resourceClaims });
  Object.assign(object.status, { startTime: PLACED, ...status });
  return object;
}

export function claimOfPod(index: number, nodes: number) {
  const [node, way] = [index % nodes, wayOf(index, nodes)];
  const serial = way === "own-serial" ? `s${node}` : undefined;
  const object = claim(nameOf(index), { holds: [`node-${node}`, ""], serial, deviceClassName: classOf(way) });
  const device = way === "meter" ? `usb-m${node}-0` : `usb-s${node}-${Math.floor(index / nodes)}`;
  object.status.allocation.devices.results[0].device = device;
  return object;
}

export function templatesOf(nodes: number) {
  const templates = new Map();
  for (let index = 0; index < nodes * PODS_PER_NODE; index++) {
    const [name, way] = [templateOf(index, nodes), wayOf(index, nodes)];
    const serial = way === "own-serial" ? `s${index}` : undefined;
    if (way !== "resource") templates.set(name, template(name, { serial, deviceClassName: classOf(way) }));
  }
  return [...templates.values()];
}
