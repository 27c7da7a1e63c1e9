// Nodes and pods of a real cluster's size and shape, written straight to etcd: the API would take many minutes.
import { objectKey } from "../../agent/core/scheduling/cluster/cluster.ts";
import { apartFrom, kindOf, node, PLACED, pod, selecting, stick, term, ZIGBEE } from "../core/scheduling/objects.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";

export const PODS_PER_NODE = 6;
const REPLICAS = 10;
const ZONE = "topology.kubernetes.io/zone";
const AT_ONCE = 25;

const times = <T>(length: number, make: (index: number) => T) => Array.from({ length }, (_, index) => make(index));
const conditions = (...types: string[]) =>
  types.map((type) => ({ type, status: type.endsWith("Pressure") ? "False" : "True", lastTransitionTime: PLACED }));
const managedFields = (count: number) => [
  {
    ...{ manager: "kubelet", operation: "Update", apiVersion: "v1", time: PLACED, fieldsType: "FieldsV1" },
    fieldsV1: { "f:status": Object.fromEntries(times(count, (n) => [`f:field${n}`, { ".": {}, "f:value": {} }])) },
  },
];

/** The sticks have left each even Node if `pulled`. */
export function largeNode(index: number, pulled: boolean, sticks = [stick(`s${index}`)]) {
  const onBoard = times(8, (n) => ({
    bus: "pci",
    vendorId: "8086",
    productId: `a10${n}`,
    class: "020000",
    port: `0000:00:0${n}.0`,
  }));
  const gone = pulled && index % 2 === 0;
  const { metadata, status, ...rest } = node(`node-${index}`, {
    devices: gone ? onBoard : [...sticks, ...onBoard],
    left: gone ? sticks : [],
    labels: {
      [ZONE]: `zone-${index % 3}`,
      ...Object.fromEntries(times(10, (n) => [`example.com/label-${n}`, "value"])),
    },
    offers: { cpu: "16", memory: `${64_000_000 + index}Ki`, [ZIGBEE]: gone ? "0" : "8" },
  });
  const images = times(25, (n) => ({ names: [`example.com/image-${n}@sha256:${"0".repeat(64)}`], sizeBytes: 1e8 }));
  return {
    ...rest,
    metadata: { ...metadata, uid: `node-${index}`, managedFields: managedFields(50) },
    status: { ...status, images, conditions: conditions("MemoryPressure", "DiskPressure", "PIDPressure", "Ready") },
  };
}

/** Workloads of ten replicas, each with its own requests, take turns at what is dear to judge. */
export function largePod(index: number, nodes: number) {
  const workload = Math.floor(index / REPLICAS);
  const app = `app-${String(workload).padStart(5, "0")}`;
  const requests = { cpu: `${100 + (workload % 900)}m`, memory: `${128 + workload}Mi` };
  const kinds = [
    {},
    { nodeSelector: undefined, requests: { ...requests, [ZIGBEE]: "1" } },
    apartFrom(term({ app })),
    { topologySpreadConstraints: [{ ...term({ app }, ZONE), maxSkew: 1, whenUnsatisfiable: "DoNotSchedule" }] },
    { requests: { ...requests, cpu: "15" } },
  ];
  // The first pod of every node has the same host port, and only its last may be too large for any other node.
  const ports = index < nodes ? [{ containerPort: 80, hostPort: 80, protocol: "TCP" }] : undefined;
  const ownerReferences = [
    { apiVersion: "apps/v1", kind: "ReplicaSet", name: `${app}-5d8f7`, uid: app, controller: true },
  ];
  const made = pod(`${app}-5d8f7-${index}`, `node-${index % nodes}`, {
    ...{ ...selecting(), requests, ports, ...kinds[workload % (index < nodes * (PODS_PER_NODE - 1) ? 4 : 5)] },
    labels: { app, "pod-template-hash": "5d8f7" },
    metadata: { ownerReferences, managedFields: managedFields(60) },
    tolerations: ["not-ready", "unreachable"].map((state) => ({
      key: `node.kubernetes.io/${state}`,
      operator: "Exists",
      effect: "NoExecute",
      tolerationSeconds: 300,
    })),
    volumes: [{ name: `token-${index}`, projected: { sources: [{ serviceAccountToken: { path: "token" } }] } }],
  });
  const [container] = made.spec.containers;
  container.env = times(10, (n) => ({ name: `SETTING_${n}`, value: `a value of ${app}` }));
  const running = { name: "app", ready: true, image: container.image, state: { running: { startedAt: PLACED } } };
  made.status = {
    phase: "Running",
    conditions: conditions("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"),
    containerStatuses: [
      { ...running, resources: container.resources, allocatedResources: container.resources.requests },
    ],
  };
  return made;
}

/** Gives the mean size of the objects. */
export async function store(
  cluster: ControlPlane,
  count: number,
  make: (index: number) => { kind: string; metadata: { name: string } },
) {
  let bytes = 0;
  for (let from = 0; from < count; from += AT_ONCE) {
    const objects = times(Math.min(AT_ONCE, count - from), (n) => make(from + n));
    // The API server takes one revision for one change, so each object has a request of its own.
    await Promise.all(
      objects.map(async (object) => {
        const key = `/registry/${object.kind === "Node" ? "minions" : kindOf(object)}/${objectKey(object.metadata)}`;
        const apiVersion = object.kind.startsWith("Resource") ? "resource.k8s.io/v1" : "v1";
        const value = JSON.stringify({ apiVersion, ...object });
        bytes += value.length;
        const reply = await fetch(`${cluster.etcdUrl}/v3/kv/put`, {
          method: "POST",
          body: JSON.stringify({ key: btoa(key), value: btoa(value) }),
        });
        const said = await reply.text();
        if (!reply.ok) throw new Error(`etcd answered ${reply.status}: ${said}`);
      }),
    );
  }
  return bytes / count;
}
