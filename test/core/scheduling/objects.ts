// Kubernetes objects, whole enough for a real API server and for the pure judgement alike.
import { formatAllocations } from "../../../agent/core/inventory/allocations.ts";
import { formatInventory } from "../../../agent/core/inventory/annotation.ts";
import { REQUIRED } from "../../../agent/core/kube/types.ts";
import { formatOwned } from "../../../agent/core/labels/ownership.ts";
import { KINDS, objectKey, SOURCES } from "../../../agent/core/scheduling/cluster/cluster.ts";
import { notInterned } from "../../../agent/core/scheduling/cluster/intern.ts";

export const ZIGBEE = "hwlabel/zigbee";
export const HOSTNAME = "kubernetes.io/hostname";
export const [REGISTERED, PLACED, LEFT] = ["2025-01-01T00:00:00Z", "2025-02-01T00:00:00Z", "2025-03-01T14:02:07Z"];

export const pathOf = (serial: string) => `/dev/serial/by-id/usb-ITead_Dongle_${serial}-if00-port0`;

export function stick(serial: string, more = {}) {
  const model = { bus: "usb", vendorId: "10c4", productId: "ea60", product: "Dongle" };
  return { ...model, serial, port: `1-${serial}`, names: ["zigbee"], serialPaths: [pathOf(serial)], ...more };
}

/** The labels and annotations that an agent leaves on a Node. */
export function reported({
  devices = [],
  left = [],
  prefix = "hwlabel",
  leftAt = LEFT,
  renamed,
  extra = {},
  agentProblems = [],
}) {
  const labels = { ...extra };
  for (const { names = [], bus, vendorId, productId } of devices) {
    for (const key of [...names, ...(bus === "usb" ? [`usb.${vendorId}.${productId}`] : [])]) {
      labels[`${prefix}/${key}`] = "true";
      labels[`${prefix}/${key}.count`] = String(Number(labels[`${prefix}/${key}.count`] ?? 0) + 1);
    }
  }
  const inventory = formatInventory({
    groups: devices.map((entry) => ({ entry, count: 1 })),
    omitted: 0,
    departures: left.map((entry) => ({ entry, leftAt, renamed })),
  });
  const annotations = {
    "hwlabel/owned": formatOwned(Object.keys(labels)),
    "hwlabel/devices": inventory,
    "hwlabel/health": JSON.stringify({ version: 1, problems: agentProblems }),
  };
  return { labels, annotations };
}

/** A device in the plugin's annotation. `holders` are pods' names, and `problem` is a cause. */
export function offered(
  { serialPaths, names, ...entry },
  { holders = [], shares = 1, problem, namespace = "default" } = {},
) {
  const message = problem === "absent" ? "is not plugged in" : `has the problem ${problem}`;
  return {
    ...{ id: `usb-${entry.serial}`, name: names[0], entry, shares, held: holders.length },
    free: problem ? 0 : shares - holders.length,
    problem: problem && { cause: problem, message, since: LEFT },
    holders: holders.map((pod) => ({
      namespace,
      pod,
      container: "app",
      since: PLACED,
    })),
  };
}

/** The status of a pod whose container has run since `startedAt`. */
export const running = (startedAt = PLACED, startTime = PLACED) => ({
  startTime,
  containerStatuses: [{ name: "app", state: { running: { startedAt } } }],
});

/**
 * A Ready Node with an agent. `agent: false` leaves out its annotations, and `list: false` that of the devices.
 * `plugin` has the fields of the plugin's annotation.
 */
export function node(name: string, options = {}) {
  const { labels, offers, spec, ready = true, agent = true, list = true, since = REGISTERED } = options;
  const report = reported(options);
  if (!list) delete report.annotations["hwlabel/devices"];
  if (options.plugin) {
    const defaults = { api: "device-plugin", prefix: "hwlabel", offers: ["zigbee"], omitted: 0, problems: [] };
    report.annotations["hwlabel/allocations"] = formatAllocations({ ...defaults, ...options.plugin });
  }
  const allocatable = { cpu: "4", memory: "8Gi", pods: "110", ...offers };
  return {
    kind: "Node",
    metadata: {
      name,
      creationTimestamp: since,
      labels: Object.fromEntries(
        Object.entries({ [HOSTNAME]: name, ...report.labels, ...labels }).filter(([, value]) => value),
      ),
      annotations: agent ? report.annotations : {},
    },
    spec,
    status: { allocatable, capacity: allocatable, conditions: [{ type: "Ready", status: ready ? "True" : "False" }] },
  };
}

/** `requests` and `ports` go to its one container, and the rest but `metadata` and `status` to its spec. */
export function pod(name: string, nodeName: string | undefined, options = {}) {
  const { requests, ports, labels, metadata, status, ...spec } = options;
  const ownerReferences = [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: "set", uid: "1", controller: true }];
  return {
    kind: "Pod",
    metadata: {
      name,
      namespace: "default",
      uid: name,
      creationTimestamp: PLACED,
      labels,
      ownerReferences,
      ...metadata,
    },
    spec: {
      nodeName,
      terminationGracePeriodSeconds: 0,
      containers: [{ name: "app", image: "example.com/app", ports, resources: { requests, limits: requests } }],
      ...spec,
    },
    status,
  };
}

export const selecting = (key = ZIGBEE, more = {}) => ({ nodeSelector: { [key]: "true", ...more } });
export const exists = (key: string) => ({ key, operator: "Exists" });
export const requiring = (...terms) => ({
  nodeSelector: undefined,
  affinity: { nodeAffinity: { [REQUIRED]: { nodeSelectorTerms: terms.map((each) => ({ matchExpressions: each })) } } },
});
export const term = (matchLabels: object, topologyKey = HOSTNAME) => ({ topologyKey, labelSelector: { matchLabels } });
export const near = (...terms) => ({ affinity: { podAffinity: { [REQUIRED]: terms } } });
export const apartFrom = (...terms) => ({ affinity: { podAntiAffinity: { [REQUIRED]: terms } } });
export const mounting = (path: string) => ({ volumes: [{ name: "host", hostPath: { path } }] });
export const storing = (claimName: string) => ({ volumes: [{ name: "data", persistentVolumeClaim: { claimName } }] });

/** A volume and the claim that is bound to it; by default a local one on `nodes`. */
export function volume(name: string, { nodes, namespace = "default", labels, ...source }) {
  const shared = { accessModes: ["ReadWriteOnce"], storageClassName: "" };
  const nodeSelectorTerms = [{ matchExpressions: [{ key: HOSTNAME, operator: "In", values: nodes }] }];
  const local = nodes && { local: { path: "/data" }, nodeAffinity: { required: { nodeSelectorTerms } } };
  return [
    {
      kind: "PersistentVolume",
      metadata: { name, labels },
      spec: { ...shared, capacity: { storage: "1Gi" }, ...local, ...source },
    },
    {
      kind: "PersistentVolumeClaim",
      metadata: { name, namespace, annotations: { "pv.kubernetes.io/bind-completed": "yes" } },
      spec: { ...shared, volumeName: name, resources: { requests: { storage: "1Gi" } } },
    },
  ];
}

const cel = (expression: string) => ({ cel: { expression } });

export const ZIGBEE_CLASS = {
  kind: "DeviceClass",
  metadata: { name: "zigbee.hwlabel" },
  spec: { selectors: [cel('device.driver == "hwlabel" && device.attributes["hwlabel"].name == "zigbee"')] },
};

/** The same class, which also serves the resource where no device plugin does. */
export const SERVING_CLASS = { ...ZIGBEE_CLASS, spec: { ...ZIGBEE_CLASS.spec, extendedResourceName: ZIGBEE } };

export function slice(nodeName: string, serials: string[], generation = 1, shares = 1) {
  const devices = serials.flatMap((serial) =>
    Array.from({ length: shares }, (_, share) => ({
      name: `usb-${serial}-${share}`,
      attributes: { name: { string: "zigbee" }, serial: { string: serial } },
    })),
  );
  const pool = { name: nodeName, generation, resourceSliceCount: 1 };
  return { kind: "ResourceSlice", metadata: { name: nodeName }, spec: { driver: "hwlabel", nodeName, pool, devices } };
}

function claimSpec({ serial, count, expression, adminAccess, deviceClassName = "zigbee.hwlabel" }) {
  const selector = expression ?? (serial && `device.attributes["hwlabel"].serial == "${serial}"`);
  const exactly = { deviceClassName, count, adminAccess, selectors: selector ? [cel(selector)] : undefined };
  return { devices: { requests: [{ name: "stick", exactly }] } };
}

export function template(name: string, { namespace = "default", ...choice } = {}) {
  return { kind: "ResourceClaimTemplate", metadata: { name, namespace }, spec: { spec: claimSpec(choice) } };
}

/** `holds` is a node and a serial. */
export function claim(name: string, { namespace = "default", holds, ...choice } = {}) {
  const [pool, serial] = holds ?? [];
  const allocation = pool && {
    devices: {
      results: [
        { request: "stick", driver: "hwlabel", pool, device: `usb-${serial}-0`, adminAccess: choice.adminAccess },
      ],
    },
    nodeSelector: { nodeSelectorTerms: [{ matchFields: [{ key: "metadata.name", operator: "In", values: [pool] }] }] },
  };
  return { kind: "ResourceClaim", metadata: { name, namespace }, spec: claimSpec(choice), status: { allocation } };
}

export function taintRule(deviceSelector: object, effect = "NoSchedule", name = "taint") {
  return {
    kind: "DeviceTaintRule",
    metadata: { name },
    spec: { deviceSelector, taint: { key: "example.com/broken", effect } },
  };
}

/** A pod's use of a named claim, or of one made from a template. */
export function claiming(name: string, templateName?: string) {
  if (!templateName) return { resourceClaims: [{ name: "stick", resourceClaimName: name }] };
  return {
    resourceClaims: [{ name: "stick", resourceClaimTemplateName: templateName }],
    status: { resourceClaimStatuses: [{ name: "stick", resourceClaimName: name }] },
  };
}

export const kindOf = ({ kind }) => `${kind.toLowerCase().replace(/ss$/, "sse")}s`;

/** The objects as `follow` and `why` keep them. */
export function clusterOf(objects, unread: string[] = []) {
  const kinds = KINDS.filter((kind) => !unread.includes(kind)).map((kind) => {
    const own = objects.filter((object) => kindOf(object) === kind);
    const entries = own.map((object) => [objectKey(object.metadata), SOURCES[kind].keep(object, notInterned)]);
    return [kind, new Map(entries.filter(([, facts]) => facts))];
  });
  return { prefix: "hwlabel", ...Object.fromEntries(kinds) };
}
