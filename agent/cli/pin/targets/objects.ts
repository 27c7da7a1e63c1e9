// The Kubernetes objects in a file.

import type { Metadata, Owner } from "../../../core/kube/types.ts";
import { referenceTo } from "../../../core/scheduling/cluster/pod.ts";
import { didYouMean } from "../../../core/text/compare.ts";
import { UsageError } from "../../../core/text/errors.ts";
import { quoted } from "../../../core/text/printable.ts";
import { type Path, stringOrEmpty, valueAt } from "../yaml/data.ts";
import type { Manifest } from "../yaml/manifest.ts";

/** A document, or an item of a List. A values file has no kind and no name. */
export interface ManifestObject {
  readonly manifest: Manifest;
  readonly path: Path;
  readonly kind: string;
  readonly name: string;
}

export function objectsIn(manifest: Manifest): ManifestObject[] {
  return objectsAt(manifest, []);
}

/** The objects that --name chooses, or all of them. */
export function namedObjects(
  all: readonly ManifestObject[],
  file: string,
  name: string | undefined,
): readonly ManifestObject[] {
  if (name === undefined) return all;
  const named = all.filter((object) => object.name === name || referenceTo(object) === name.toLowerCase());
  if (named.length > 0) return named;
  const names = all.flatMap((object) => [object.name, referenceTo(object)]);
  throw new UsageError(`${file}: nothing is named ${quoted(name)}${didYouMean(name, names)}`);
}

function objectsAt(manifest: Manifest, path: Path, itemKind = ""): ManifestObject[] {
  const field = (...steps: Path): unknown => valueAt(manifest.data, [...path, ...steps]);
  const kind = stringOrEmpty(field("kind") ?? itemKind);
  const items = field("items");
  if (kind.endsWith("List") && Array.isArray(items)) {
    return items.flatMap((_, index) => objectsAt(manifest, [...path, "items", index], kind.slice(0, -4)));
  }
  return [
    { manifest, path, kind, name: stringOrEmpty(field("metadata", "name") ?? field("metadata", "generateName")) },
  ];
}

export function fieldOf({ manifest, path }: ManifestObject, ...steps: Path): unknown {
  return valueAt(manifest.data, [...path, ...steps]);
}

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
