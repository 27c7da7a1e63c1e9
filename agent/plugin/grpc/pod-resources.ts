import type { Allocation } from "../allocation/allocations.ts";
import { type PodList_Container, type PodList_Pod, PodResourcesLister } from "../api/pod_resources_pb.ts";
import { call } from "./grpc.ts";

const TIMEOUT_MS = 3000;

export async function listContainers(kubeletDir: string): Promise<PodList_Container[]> {
  return (await listPods(kubeletDir)).flatMap((pod) => pod.containers);
}

/** Each share that each container has. Undefined while the kubelet knows of no pod, not even the plugin's own. */
export async function listAllocations(kubeletDir: string): Promise<Allocation[] | undefined> {
  const pods = await listPods(kubeletDir);
  if (pods.length === 0) return undefined;
  const since = new Date().toISOString();
  return pods.flatMap(({ namespace, name: pod, containers }) =>
    containers.flatMap(({ name: container, devices, claims }): Allocation[] => {
      const common = { slots: [], holders: [{ namespace, pod, container, since }] };
      return [
        ...devices.flatMap(({ resource, ids }) => ids.map((id) => ({ id, api: "device-plugin" as const, resource }))),
        ...claims.flatMap((claim) =>
          claim.devices.map(({ name }) => ({ id: name, api: "dra" as const, resource: "" })),
        ),
      ].map((share) => ({ ...share, ...common }));
    }),
  );
}

async function listPods(kubeletDir: string): Promise<PodList_Pod[]> {
  const socket = `${kubeletDir}/pod-resources/kubelet.sock`;
  return (await call(socket, PodResourcesLister.method.list, {}, TIMEOUT_MS)).pods;
}
