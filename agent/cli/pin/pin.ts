import type { Metadata } from "../../core/kube/types.ts";
import { workloadOf } from "../../core/scheduling/cluster/pod.ts";
import { Failure, UsageError } from "../../core/text/errors.ts";
import { quoted } from "../../core/text/printable.ts";
import { type AffinityRequest, addAffinity, listsOf } from "./edits/affinity.ts";
import { checklistOf } from "./edits/checklist.ts";
import { Evidence, evidenceFor } from "./edits/known-devices.ts";
import { type ClaimObjects, claimAdvice, claimObjectsIn, type OfferedName, requestsOf } from "./edits/old-access.ts";
import { chosenContainer, type DeviceLimit, requestDevice } from "./edits/request.ts";
import { findTargets } from "./targets/find-targets.ts";
import { fieldOf, isLive, type ManifestObject, objectsIn, pinOwnerInstead } from "./targets/objects.ts";
import { type Choice, headingOf, type Target, type TargetContainer, waitingRollout } from "./targets/target.ts";
import { type Edit, valueAt, withEdits } from "./yaml/data.ts";
import { type Manifest, parseManifests } from "./yaml/manifest.ts";
import { type Rewrite, rewrite } from "./yaml/rewrite.ts";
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

interface PinnedTarget {
  readonly target: Target;
  /** The container that gets the device. */
  readonly container?: TargetContainer;
  readonly edits: readonly Edit[];
  readonly notes: readonly string[];
}

/** Pins every chosen workload of a file, or throws and pins none. */
export function pinText(text: string, file: string, request: PinRequest): Pinned {
  const manifests = parseManifests(text, file);
  const objects = manifests.flatMap(objectsIn);
  const claimObjects = claimObjectsIn(objects);
  const offered = request.device?.offered;
  if (offered && claimObjects.size > 0) refuseLoneClaims(objects, offered);

  const choice: Choice = { ...request, key: request.device ? "resources" : "affinity", lists: listsOf(request) };
  const found = findTargets(objects, file, choice);
  const targetsOf = new Map<Manifest, Target[]>();
  for (const target of found.targets) {
    const siblings = targetsOf.get(target.object.manifest) ?? [];
    siblings.push(target);
    targetsOf.set(target.object.manifest, siblings);
  }
  const documents = Array.from(targetsOf, ([manifest, targets]) =>
    pinDocument(manifest, targets, request, claimObjects),
  );
  const splices = documents.flatMap((document) => document.splices);
  const notes = [...documents.flatMap((document) => document.notes), ...found.notes];
  return { text: applySplices(text, splices), splices, notes };
}

/** Gives splices that index the whole file. */
function pinDocument(
  manifest: Manifest,
  targets: readonly Target[],
  request: PinRequest,
  claimObjects: ClaimObjects,
): Rewrite {
  const pinned = targets.map((target) => pinTarget(target, request, claimObjects));
  const edits = pinned.flatMap((each) => each.edits);
  const edited = { ...manifest, data: withEdits(manifest.data, edits) };
  const device = request.device?.offered;
  const notes = pinned.flatMap(({ target, container, notes }) => {
    if (!device || !container) return notes;
    // The list is of the edited document, in which a container may have its own copy of a default.
    const object = { ...target.object, manifest: edited };
    return [...notes, ...checklistOf({ target: { ...target, object }, container, device }, claimObjects)];
  });
  if (edits.length === 0) return { splices: [], notes };

  const rewritten = rewrite(manifest, edited.data);
  const { offset } = manifest;
  const splices = rewritten.splices.map(({ start, end, text }) => ({ start: start + offset, end: end + offset, text }));
  return { splices, notes: [...notes, ...rewritten.notes] };
}

function pinTarget(target: Target, request: PinRequest, claimObjects: ClaimObjects): PinnedTarget {
  const { device } = request;
  const container = device && chosenContainer(target, request.container, device, claimObjects);
  const changes = [
    ...(device && container ? [requestDevice(target, container, device, claimObjects)] : []),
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
  const { title } = target;
  const notes = [
    `${title} ${edits.length > 0 ? "now" : "already"} ${changes.map(({ state }) => state).join(", ")}`,
    ...edits.map(({ note }) => note).filter((note) => note !== undefined),
    ...warnings.map((warning) => `warning: ${title}: ${warning}`),
  ];
  return { target, container, edits, notes };
}

/** A claim is often kept in a file of its own, which has no container to give a limit. */
function refuseLoneClaims(objects: readonly ManifestObject[], device: OfferedName): void {
  const filled = objects.filter(({ manifest }) => manifest.data !== null);
  if (!filled.every(({ kind }) => kind.startsWith("ResourceClaim"))) return;
  const claim = filled.find((each) =>
    requestsOf(each).some(({ className }) => evidenceFor(device.name, className) === Evidence.certain),
  );
  if (!claim) return;
  const advice = `With plugin.api: dra, the ${claim.kind} ${quoted(claim.name)} ${claimAdvice(claim, device)}`;
  throw new UsageError(`${claim.manifest.name} has no workload. ${advice}. To use a limit instead, pin the workload`);
}

function refuseLive(target: Target, label: string): void {
  const { kind, manifest, path } = target.object;
  if (!["Pod", "ReplicaSet", "Job"].includes(kind)) return;
  checkShape(manifest, [...path, "metadata", "ownerReferences"], [{ kind: "string", name: "string", "*": "any" }]);
  const metadata = (fieldOf(target.object, "metadata") ?? {}) as Metadata;
  const owner = workloadOf(metadata);
  if (isLive(metadata) && (kind === "Pod" || owner)) {
    throw new Failure(`${headingOf(target)}: ${pinOwnerInstead(kind, metadata, owner, label)}`);
  }
}

function editWarnings({ object, pod }: Target): string[] {
  const warnings: string[] = [];
  if (valueAt(object.manifest.data, [...pod.path, "nodeName"])) {
    warnings.push("nodeName bypasses the scheduler; remove it, so that the pod can go where the device is");
  }
  if (object.kind === "Job" && fieldOf(object, "metadata", "uid")) {
    warnings.push("a live Job's template cannot change; delete the Job and create it again");
  }
  return warnings;
}

function rolloutWarnings(target: Target, { device, separate }: PinRequest): string[] {
  const rollout = waitingRollout(target);
  // For one of hwlabel's own devices, the checklist has this.
  const holdsDevice = device && !device.offered;
  if (!rollout || !(holdsDevice || separate)) return [];
  const wait = holdsDevice ? "for ever while the old pod holds the only device" : "for a spare node with the device";
  return [`a rolling update will wait ${wait}; ${rollout.remedy}`];
}
