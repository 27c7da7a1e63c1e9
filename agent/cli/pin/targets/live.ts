import type { Metadata, Owner } from "../../../core/kube/types.ts";
import { referenceTo } from "../../../core/scheduling/cluster/pod.ts";

/** Whether an object was read from a cluster, and is no manifest that someone wrote. */
export function isLive(metadata: Metadata): boolean {
  return Boolean(metadata.uid || metadata.resourceVersion || metadata.ownerReferences?.length);
}

/** Says why a live object cannot be pinned, and what to pin in its place. */
export function pinOwnerInstead(kind: string, metadata: Metadata, owner: Owner | undefined, label: string): string {
  const problem = `a live ${kind}'s devices and affinity ${kind === "ReplicaSet" ? "are set by its owner" : "cannot change"}`;
  if (!owner) return `${problem}, and this one has no owner; pin the file that it came from, then create it again`;
  if (owner.kind === "Node") return `${problem}, and this is a static pod, which runs only on ${owner.name}`;
  const reference = referenceTo(owner);
  if (owner.kind === "Job")
    return `${problem}; pin the file of its owner, ${reference}, or that Job's CronJob, instead`;
  const get = `kubectl get ${metadata.namespace ? `-n ${metadata.namespace} ` : ""}${reference} -o yaml`;
  return `${problem}; pin its owner, ${reference}, instead:\n  ${get} | hwlabel pin ${label} -f - | kubectl apply -f -`;
}
