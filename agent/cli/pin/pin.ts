import type { Metadata } from "../../core/kube/types.ts";
import { workloadOf } from "../../core/scheduling/cluster/pod.ts";
import { Failure } from "../../core/text/errors.ts";
import { type AffinityRequest, addAffinity, listsOf } from "./edits/affinity.ts";
import { type DeviceLimit, requestDevice } from "./edits/request.ts";
import { startsNewPodFirst } from "./edits/rollout.ts";
import { findTargets } from "./targets/find-targets.ts";
import { isLive, pinOwnerInstead } from "./targets/live.ts";
import { fieldOf } from "./targets/objects.ts";
import { type Choice, headingOf, type Target } from "./targets/target.ts";
import { type Edit, valueAt, withEdits } from "./yaml/data.ts";
import { type Manifest, parseManifests } from "./yaml/manifest.ts";
import { rewrite } from "./yaml/rewrite.ts";
import { checkShape } from "./yaml/shape.ts";
import { applySplices, type Splice } from "./yaml/splice.ts";

export interface PinRequest extends AffinityRequest, Pick<Choice, "path" | "name" | "controller"> {
  /** As the user typed it. */
  readonly label: string;
  readonly device?: DeviceLimit;
  /** The container that gets the device. */
  readonly container?: string;
}

export interface Pinned {
  readonly text: string;
  /** What leads from the old text to the new. */
  readonly splices: readonly Splice[];
  /** What was done to each workload, and any warnings. */
  readonly notes: readonly string[];
}

/** Pins every chosen workload of a file, or throws and pins none. */
export function pinText(text: string, file: string, request: PinRequest): Pinned {
  const choice: Choice = { ...request, key: request.device ? "resources" : "affinity", lists: listsOf(request) };
  const found = findTargets(parseManifests(text, file), file, choice);
  const editsOf = new Map<Manifest, Edit[]>();
  const notes = found.targets.flatMap((target) => {
    const { edits, notes } = pinTarget(target, request);
    const { manifest } = target.resource;
    if (edits.length > 0 && !editsOf.has(manifest)) editsOf.set(manifest, []);
    editsOf.get(manifest)?.push(...edits);
    return notes;
  });

  const rewrites = [...editsOf].map(([manifest, edits]) => ({
    offset: manifest.offset,
    ...rewrite(manifest, withEdits(manifest.data, edits)),
  }));
  const splices = rewrites.flatMap(({ offset, splices }) =>
    splices.map(({ start, end, text }) => ({ start: start + offset, end: end + offset, text })),
  );
  return {
    text: applySplices(text, splices),
    splices,
    notes: [...notes, ...rewrites.flatMap((each) => each.notes), ...found.notes],
  };
}

function pinTarget(target: Target, request: PinRequest): { edits: readonly Edit[]; notes: readonly string[] } {
  const changes = [
    ...(request.device ? [requestDevice(target, request.device, request.container)] : []),
    ...(request.need || request.separate ? [addAffinity(target, request)] : []),
  ];
  const edits = changes.flatMap((change) => change.edits);
  if (edits.length > 0) refuseLive(target, request.label);
  const warnings = [
    ...changes.flatMap((change) => change.warnings),
    ...(target.warnings ?? []),
    ...(edits.length > 0 ? editWarnings(target) : []),
    ...rolloutWarnings(target, request),
  ];
  const leftovers = changes.flatMap((change) => change.leftovers ?? []);
  const { title } = target;
  const notes = [
    `${title} ${edits.length > 0 ? "now" : "already"} ${changes.map(({ state }) => state).join(", ")}`,
    ...edits.flatMap(({ note }) => note ?? []),
    ...warnings.map((warning) => `warning: ${title}: ${warning}`),
    ...(leftovers.length > 0 ? [`${title} still has the following. Remove what was only for this device:`] : []),
    ...leftovers.map((leftover) => `  - ${leftover}`),
  ];
  return { edits, notes };
}

function refuseLive(target: Target, label: string): void {
  const { kind, manifest, path } = target.resource;
  if (!["Pod", "ReplicaSet", "Job"].includes(kind)) return;
  checkShape(manifest, [...path, "metadata", "ownerReferences"], [{ kind: "string", name: "string", "*": "any" }]);
  const metadata = (fieldOf(target.resource, "metadata") ?? {}) as Metadata;
  const owner = workloadOf(metadata);
  if (isLive(metadata) && (kind === "Pod" || owner)) {
    throw new Failure(`${headingOf(target)}: ${pinOwnerInstead(kind, metadata, owner, label)}`);
  }
}

function editWarnings({ resource, pod }: Target): string[] {
  const warnings: string[] = [];
  if (valueAt(resource.manifest.data, [...pod.path, "nodeName"])) {
    warnings.push("nodeName bypasses the scheduler; remove it, so that the pod can go where the device is");
  }
  if (resource.kind === "Job" && fieldOf(resource, "metadata", "uid")) {
    warnings.push("a live Job's template cannot change; delete the Job and create it again");
  }
  return warnings;
}

function rolloutWarnings({ rollout }: Target, { device, separate }: PinRequest): string[] {
  if (!rollout || !(device || separate) || !startsNewPodFirst(rollout)) return [];
  const wait = device ? "for ever while the old pod holds the only device" : "for a spare node with the device";
  return [`a rolling update will wait ${wait}; ${rollout.remedy}`];
}
