import type { Metadata, Owner, Pod } from "../../kube/types/core.ts";

export function isFinished(pod: Pod): boolean {
  return pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";
}

export function controllerOf(metadata: Metadata): Owner | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

/** The workload that a user edits. A Deployment names each ReplicaSet after itself and the template's hash. */
export function workloadOf(metadata: Metadata): Owner | undefined {
  const owner = controllerOf(metadata);
  const suffix = `-${metadata.labels?.["pod-template-hash"]}`;
  if (owner?.kind !== "ReplicaSet" || !owner.name.endsWith(suffix)) return owner;
  return { kind: "Deployment", name: owner.name.slice(0, -suffix.length) };
}

/** As kubectl names an object: `deployment/web`. */
export function referenceTo({ kind, name }: Pick<Owner, "kind" | "name">): string {
  return `${kind.toLowerCase()}/${name}`;
}
