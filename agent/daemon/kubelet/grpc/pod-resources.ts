import type { Allocation } from "../allocation/allocations.ts";
import { type PodList_Container, PodResourcesLister } from "../api/pod_resources_pb.ts";
import { call } from "./grpc.ts";

const TIMEOUT_MS = 3000;

export async function listContainers(kubeletDir: string): Promise<PodList_Container[]> {
  const socket = `${kubeletDir}/pod-resources/kubelet.sock`;
  const { pods } = await call(socket, PodResourcesLister.method.list, {}, TIMEOUT_MS);
  return pods.flatMap((pod) => pod.containers);
}

/** What the kubelet says that its pods have. Undefined while it knows of no pod, not even the plugin's own. */
export async function listAllocations(kubeletDir: string): Promise<Allocation[] | undefined> {
  const containers = await listContainers(kubeletDir);
  if (containers.length === 0) return undefined;
  return containers.flatMap(({ devices, claims }): Allocation[] => [
    ...devices.flatMap(({ resource, ids }) =>
      ids.map((id) => ({ id, api: "device-plugin" as const, resource, slots: [] })),
    ),
    ...claims.flatMap((claim) =>
      claim.devices.map(({ name }) => ({ id: name, api: "dra" as const, resource: "", slots: [] })),
    ),
  ]);
}
