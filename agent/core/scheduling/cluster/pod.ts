import type { Metadata, Owner, Pod } from "../../kube/types.ts";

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

/** An RFC 3339 time in milliseconds; 0 for none. */
export function millisecondsOf(time = ""): number {
  return Date.parse(time) || 0;
}

export const FOLLOW_ANNOTATION = "hwlabel/follow";

/** Why a pod must not be evicted to follow its device, as in "it ...". */
export function exemptionOf(pod: Pod): string | undefined {
  const { metadata } = pod;
  const controller = controllerOf(metadata);
  if (!controller) return "has no controller to replace it";
  if (controller.kind === "DaemonSet") return "belongs to a DaemonSet";
  if (controller.kind === "Node") return "is a static pod";
  // Any value but "true" opts out, so that a pod with "False" or "off" is never evicted.
  const choice = metadata.annotations?.[FOLLOW_ANNOTATION];
  if (choice !== undefined && !isOptedIn(pod)) return `opts out with ${FOLLOW_ANNOTATION}`;
  // A binding adds no managed field, so the template set nodeName, and a replacement would get the same node.
  if (metadata.managedFields?.some(({ fieldsV1 }) => "f:nodeName" in (fieldsV1?.["f:spec"] ?? {}))) {
    return "is tied to its node by nodeName";
  }
  return undefined;
}

export function isOptedIn({ metadata }: Pod): boolean {
  return metadata.annotations?.[FOLLOW_ANNOTATION]?.trim().toLowerCase() === "true";
}
