import { type PodSpec, PREFERRED, REQUIRED } from "../../../core/kube/types.ts";
import type { Labels } from "../../../core/labels/selector.ts";
import { describeNeeds, type Need } from "../../../core/scheduling/need.ts";
import { Failure, UsageError } from "../../../core/text/errors.ts";
import {
  type Change,
  checkOptionsMapping,
  headingOf,
  optionOf,
  type Replicas,
  setOption,
  type Target,
} from "../targets/target.ts";
import { formatPath, hasEntries, type Path, valueAt } from "../yaml/data.ts";
import { POD_SPEC } from "../yaml/shape.ts";
import { type Merged, preferNeed, requireNeed, separate } from "./merge.ts";

export interface AffinityRequest {
  readonly need?: Need;
  /** The weight of a preference; without one, the need is required. */
  readonly weight?: number;
  readonly separate?: boolean;
  /** The labels of the replicas, where the manifest does not give them. */
  readonly selector?: Labels;
}

/** The lists below `affinity` that a request adds to. Neither Kustomize nor Helm merges any of them. */
export function listsOf({ need, weight, separate }: AffinityRequest): Path[] {
  const forNeed = weight ? ["nodeAffinity", PREFERRED] : ["nodeAffinity", REQUIRED, "nodeSelectorTerms"];
  return [...(need ? [forNeed] : []), ...(separate ? [["podAntiAffinity", REQUIRED]] : [])];
}

export function addAffinity(target: Target, request: AffinityRequest): Change {
  const { manifest } = target.object;
  checkOptionsMapping(manifest, target.pod, POD_SPEC);
  const before = {
    nodeSelector: optionOf(manifest, target.pod, "nodeSelector"),
    affinity: optionOf(manifest, target.pod, "affinity"),
  } as PodSpec;
  const after = mergeInto(target, before, request);
  const state = [
    request.need && `${request.weight ? "prefers" : "requires"} ${describeNeeds([request.need.requirement])}`,
    request.separate && "one replica a node",
  ]
    .filter(Boolean)
    .join(", ");
  if (after === before) return { state, edits: [], warnings: [] };

  const isNew = (list: Path): boolean =>
    !hasEntries(valueAt(before.affinity, list)) && hasEntries(valueAt(after.affinity, list));
  const warnings = (target.isPatch ? listsOf(request).filter(isNew) : []).map(
    (list) =>
      `this looks like a patch, and a patch replaces any ${formatPath(list)} of its base; pin the base, or copy its terms here first`,
  );
  return { state, edits: [setOption(manifest, target.pod, "affinity", after.affinity)], warnings };
}

function mergeInto(target: Target, spec: PodSpec, request: AffinityRequest): PodSpec {
  const accepted = (merged: Merged): PodSpec => {
    if ("spec" in merged) return merged.spec;
    throw new Failure(`${headingOf(target)}: ${merged.refusal}`);
  };
  const { need, weight } = request;
  const pinned = need ? accepted(weight ? preferNeed(spec, need, weight) : requireNeed(spec, need)) : spec;
  if (!request.separate) return pinned;
  const { selector, labels } = replicasOf(target, request.selector);
  return accepted(separate(pinned, selector, labels));
}

function replicasOf(target: Target, given: Labels | undefined): Replicas {
  const replicas = given ? { selector: { matchLabels: given }, labels: given } : target.replicas();
  if (replicas) return replicas;
  throw new UsageError(`${headingOf(target)}: --separate needs the pods' labels; give them as in --selector app=web`);
}
