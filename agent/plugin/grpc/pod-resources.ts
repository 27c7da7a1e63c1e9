import { status } from "@grpc/grpc-js";
import { Failure } from "../../core/text/errors.ts";
import type { ListedShare } from "../allocation/allocations.ts";
import { type PodList_Container, type PodList_Pod, PodResourcesLister } from "../api/pod_resources_pb.ts";
import { call } from "./grpc.ts";

const TIMEOUT_SECONDS = 3;

export async function listContainers(kubeletDir: string): Promise<PodList_Container[]> {
  return (await listPods(kubeletDir)).flatMap((pod) => pod.containers);
}

/** Each share that each container has. Undefined while the kubelet knows of no pod, not even the plugin's own. */
export async function listShares(kubeletDir: string): Promise<ListedShare[] | undefined> {
  const pods = await listPods(kubeletDir);
  if (pods.length === 0) return undefined;
  const since = new Date().toISOString();
  const shares: ListedShare[] = [];
  for (const { namespace, name: pod, containers } of pods) {
    for (const { name: container, devices, claims } of containers) {
      const holder = { namespace, pod, container, since };
      for (const { resource, ids } of devices)
        for (const id of ids) shares.push({ id, api: "device-plugin", resource, holder });
      for (const claim of claims)
        for (const { name: id } of claim.devices)
          shares.push({ id, api: "dra", resource: "", claimName: nameOfClaim(claim), holder });
    }
  }
  return shares;
}

export function nameOfClaim({ namespace, name }: { readonly namespace: string; readonly name: string }): string {
  return `${namespace}/${name}`;
}

async function listPods(kubeletDir: string): Promise<PodList_Pod[]> {
  const socket = `${kubeletDir}/pod-resources/kubelet.sock`;
  try {
    return (await call(socket, PodResourcesLister.method.list, {}, TIMEOUT_SECONDS * 1000)).pods;
  } catch (error) {
    const hasTimedOut = (error as { cause?: { code?: status } }).cause?.code === status.DEADLINE_EXCEEDED;
    throw new Failure(
      hasTimedOut
        ? `the kubelet's pod-resources socket timed out after ${TIMEOUT_SECONDS} seconds; the node may be overloaded`
        : "the kubelet's pod-resources socket does not answer; check the chart's kubeletDir, or --kubelet-dir",
    );
  }
}
