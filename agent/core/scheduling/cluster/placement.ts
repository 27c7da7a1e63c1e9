import { type PodSpec, REQUIRED } from "../../kube/types.ts";
import {
  isEmptyTerm,
  meets,
  meetsAll,
  meetsFields,
  type Requirement,
  requirementsOf,
  type Term,
} from "../../labels/selector.ts";
import type { IsHardware, NodeFacts } from "./node-facts.ts";

/** A pod's nodeSelector and required node affinity as one list of alternatives. With none, no node fits. */
export type Placement = readonly Alternative[];

export interface Alternative extends Term {
  readonly matchExpressions: readonly Requirement[];
}

type Labelled = Pick<NodeFacts, "name" | "labels">;

export function placementOf(spec: PodSpec): Placement {
  const selector = requirementsOf({ matchLabels: spec.nodeSelector });
  const required = spec.affinity?.nodeAffinity?.[REQUIRED];
  if (!required) return [{ matchExpressions: selector }];
  return (required.nodeSelectorTerms ?? [])
    .filter((term) => !isEmptyTerm(term))
    .map((term) => ({ ...term, matchExpressions: [...selector, ...(term.matchExpressions ?? [])] }));
}

/** The scheduler's NodeAffinity filter. */
export function fits(placement: Placement, node: Labelled): boolean {
  return placement.some((term) => meetsAll(node.labels, term.matchExpressions) && meetsFields(node.name, term));
}

export function hardwareIn(term: Term, isHardware: IsHardware): Requirement[] {
  return (term.matchExpressions ?? []).filter(({ key }) => isHardware(key));
}

export function withoutHardware(placement: Placement, isHardware: IsHardware): Placement {
  return placement.map((term) => ({
    ...term,
    matchExpressions: term.matchExpressions.filter(({ key }) => !isHardware(key)),
  }));
}

/** For each alternative, the hardware requirements that a node fails; none if it fits, or other labels are to blame. */
export function missingHardware(placement: Placement, node: Labelled, isHardware: IsHardware): Requirement[][] {
  if (fits(placement, node)) return [];
  const otherwiseMet = placement.filter((term) => fits(withoutHardware([term], isHardware), node));
  const missing = (otherwiseMet.length > 0 ? otherwiseMet : placement)
    .map((term) => hardwareIn(term, isHardware).filter((requirement) => !meets(node.labels, requirement)))
    .sort((a, b) => a.length - b.length);
  return missing[0]?.length ? missing : [];
}

/** A volume's or a claim's node selector as a placement. */
export function placementOfTerms(nodeSelectorTerms: readonly Term[]): Placement {
  return placementOf({ affinity: { nodeAffinity: { [REQUIRED]: { nodeSelectorTerms } } } });
}
