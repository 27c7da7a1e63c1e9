import { type Affinity, type PodSpec, type PodTerm, PREFERRED, REQUIRED } from "../../../core/kube/types.ts";
import {
  formatRequirement,
  isEmptyTerm,
  type LabelSelector,
  type Labels,
  meetsAll,
  type Requirement,
  requirementsOf,
} from "../../../core/labels/selector.ts";
import { placementOf } from "../../../core/scheduling/cluster/placement.ts";
import { describeNeeds, type Need, relate, relatedTo } from "../../../core/scheduling/need.ts";

/** The spec with more affinity and nothing else changed (the same object if it needs none), or why that cannot be. */
export type Merged = { readonly spec: PodSpec } | { readonly refusal: string };

const HOSTNAME = "kubernetes.io/hostname";

/** Terms are alternatives, so the need joins each one; a term of its own would widen the choice of nodes. */
export function requireNeed(spec: PodSpec, need: Need): Merged {
  const placement = placementOf(spec);
  if (placement.length === 0) return NO_TERMS;
  const against = placement.find((term) => relate(term.matchExpressions, need) === "contradicted");
  if (against) return contradiction(need, against.matchExpressions);
  if (placement.every((term) => relate(term.matchExpressions, need) === "implied")) return { spec };

  const selector = requirementsOf({ matchLabels: spec.nodeSelector });
  const required = spec.affinity?.nodeAffinity?.[REQUIRED];
  const nodeSelectorTerms = required?.nodeSelectorTerms?.map((term) => {
    const expressions = term.matchExpressions ?? [];
    if (isEmptyTerm(term) || relate([...selector, ...expressions], need) === "implied") return term;
    return { ...term, matchExpressions: [...expressions, need.requirement] };
  }) ?? [{ matchExpressions: [need.requirement] }];
  return withAffinity(spec, "nodeAffinity", { [REQUIRED]: { ...required, nodeSelectorTerms } });
}

export function preferNeed(spec: PodSpec, need: Need, weight: number): Merged {
  const placement = placementOf(spec);
  const relations = placement.map((term) => relate(term.matchExpressions, need));
  if (!placement[0]) return NO_TERMS;
  if (relations.every((relation) => relation === "contradicted")) {
    return contradiction(need, placement[0].matchExpressions);
  }
  const preferred = spec.affinity?.nodeAffinity?.[PREFERRED] ?? [];
  const alreadyPreferred = preferred.some(({ preference }) => {
    const [only, ...others] = preference?.matchExpressions ?? [];
    if (!only || others.length > 0 || preference?.matchFields?.length) return false;
    return (
      relate([only], need) === "implied" && relate([need.requirement], { ...need, requirement: only }) === "implied"
    );
  });
  if (alreadyPreferred || relations.every((relation) => relation === "implied")) return { spec };
  const added = { weight, preference: { matchExpressions: [need.requirement] } };
  return withAffinity(spec, "nodeAffinity", { [PREFERRED]: [...preferred, added] });
}

/** Keeps the pods that `replicas` selects, which carry `labels`, on different nodes. */
export function separate(spec: PodSpec, replicas: LabelSelector, labels: Labels): Merged {
  const wanted = requirementsOf(replicas).map(formatRequirement);
  const perNode = (terms: readonly PodTerm[] | null | undefined): Requirement[][] =>
    (terms ?? [])
      .filter((term) => term.topologyKey === HOSTNAME && !term.namespaces?.length && !term.namespaceSelector)
      .flatMap(({ labelSelector }) => (labelSelector ? [requirementsOf(labelSelector)] : []));
  const coversReplicas = (selector: Requirement[]): boolean =>
    meetsAll(labels, selector) || selector.every((requirement) => wanted.includes(formatRequirement(requirement)));
  const onlyReplicas = (selector: Requirement[]): boolean =>
    wanted.every((requirement) => selector.map(formatRequirement).includes(requirement));

  if (perNode(spec.affinity?.podAffinity?.[REQUIRED]).some(onlyReplicas)) {
    return { refusal: "its podAffinity keeps the replicas on one node; remove that, or leave out --separate" };
  }
  const apart = spec.affinity?.podAntiAffinity?.[REQUIRED] ?? [];
  if (perNode(apart).some(coversReplicas)) return { spec };
  const added = { labelSelector: replicas, topologyKey: HOSTNAME };
  return withAffinity(spec, "podAntiAffinity", { [REQUIRED]: [...apart, added] });
}

function withAffinity<Kind extends keyof Affinity>(spec: PodSpec, kind: Kind, fields: Affinity[Kind]): Merged {
  return { spec: { ...spec, affinity: { ...spec.affinity, [kind]: { ...spec.affinity?.[kind], ...fields } } } };
}

function contradiction(need: Need, existing: readonly Requirement[]): Merged {
  const against = relatedTo(need, existing).map(formatRequirement).join(" and ");
  return { refusal: `${describeNeeds([need.requirement])} contradicts its requirement ${against}; remove that first` };
}

const NO_TERMS: Merged = {
  refusal: `its required node affinity has no term with a requirement, so no node fits; remove ${REQUIRED} first`,
};
