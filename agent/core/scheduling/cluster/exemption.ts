import type { Pod } from "../../kube/types/core.ts";
import { controllerOf } from "./pod.ts";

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
