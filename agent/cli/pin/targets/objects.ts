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

/** All of a file's resources, or those with a name. */
export function findObjects(manifests: readonly Manifest[], file: string, name: string | undefined): ManifestObject[] {
  const all = manifests.flatMap((manifest) => resourcesAt(manifest, []));
  if (name === undefined) return all;
  const named = all.filter((resource) => resource.name === name || referenceTo(resource) === name.toLowerCase());
  if (named.length > 0) return named;
  const names = all.flatMap((resource) => [resource.name, referenceTo(resource)]);
  throw new UsageError(`${file}: nothing is named ${quoted(name)}${didYouMean(name, names)}`);
}

function resourcesAt(manifest: Manifest, path: Path, itemKind = ""): ManifestObject[] {
  const field = (...steps: Path): unknown => valueAt(manifest.data, [...path, ...steps]);
  const kind = stringOrEmpty(field("kind") ?? itemKind);
  const items = field("items");
  if (kind.endsWith("List") && Array.isArray(items)) {
    return items.flatMap((_, index) => resourcesAt(manifest, [...path, "items", index], kind.slice(0, -4)));
  }
  return [
    { manifest, path, kind, name: stringOrEmpty(field("metadata", "name") ?? field("metadata", "generateName")) },
  ];
}

export function fieldOf({ manifest, path }: ManifestObject, ...steps: Path): unknown {
  return valueAt(manifest.data, [...path, ...steps]);
}
