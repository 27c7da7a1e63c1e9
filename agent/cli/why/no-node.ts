import { formatRequirement, meets } from "../../core/labels/selector.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import { isHardwareIn } from "../../core/scheduling/cluster/indexes.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { describeNodes, namesOf } from "../../core/scheduling/cluster/node-facts.ts";
import { fits, hardwareIn, type Placement, withoutHardware } from "../../core/scheduling/cluster/placement.ts";
import type { PodFacts } from "../../core/scheduling/cluster/pod-facts.ts";
import { labelsHeld } from "../../core/scheduling/loss/loss.ts";
import { describeNeeds } from "../../core/scheduling/need.ts";
import { type Finding, noAgentOn, nodesWhere } from "./finding.ts";
import { explainMissingLabels } from "./missing-labels.ts";
import { requestedResources } from "./missing-resources.ts";
import { explainUnusable } from "./plugin-reasons.ts";

const MAX_READABLE_FINDINGS = 3;

/** Says which label or resource keeps a pod from every node: it is nowhere, or only on nodes that the pod excludes. */
export function explainNoNode(cluster: Cluster, pod: PodFacts): Finding[] {
  const { placement } = pod.needs;
  const offers = requestedResources(cluster, pod);
  const absent = offers.filter(({ nodes }) => nodes.length === 0).flatMap((offer) => offer.explainAbsence());
  const fitting = nodesWhere(cluster, (node) => fits(placement, node));
  if (absent.length > 0) return absent;
  if (fitting.length === 0 && selectsHardware(cluster, pod)) return explainLabels(cluster, pod);

  // Other nodes offer the device, so a fault on those that the pod may use would otherwise go unsaid.
  const unusable = pod.nodeName ? [] : explainUnusable(fitting, offers);
  const elsewhere = offers.map(({ name, nodes }): Finding => {
    const others = nodes.filter((node) => node.name !== pod.nodeName);
    const [first] = others;
    if (!first) {
      const remedy = "If one of those is free, delete the pod so that its successor takes it.";
      return { cause: "no-device", message: `Only its own node has any ${name}.`, remedy };
    }
    const message = others.some((node) => fits(placement, node))
      ? `No one node has all that it needs: ${name} is on ${describeNodes(others)}.`
      : `${name} is on ${describeNodes(others)}, but ${first.name} does not meet the pod's requirement ${describeUnmet(first, placement)}.`;
    return { cause: "excluded", message, nodes: namesOf(others) };
  });
  return [...unusable, ...elsewhere];
}

export function selectsHardware(cluster: Cluster, { needs }: PodFacts): boolean {
  return needs.placement.some((term) => hardwareIn(term, isHardwareIn(cluster)).length > 0);
}

function explainLabels(cluster: Cluster, pod: PodFacts): Finding[] {
  const { placement } = pod.needs;
  const excluded = [...cluster.nodes.values()].flatMap((node): Finding[] => {
    const held = labelsHeld(cluster, pod, node);
    if (!held) return [];
    const message = `${node.name} has ${held}, but does not meet the pod's requirement ${describeUnmet(node, placement)}.`;
    return [{ cause: "excluded", message, nodes: [node.name] }];
  });
  if (excluded.length === 0) return explainMissingLabels(placement, cluster, Boolean(pod.nodeName));
  const isHardware = isHardwareIn(cluster);
  const otherwise = withoutHardware(placement, isHardware);
  const eligible = nodesWhere(cluster, (node) => fits(otherwise, node));
  const withoutAgent = eligible.filter(({ owned }) => !owned);
  if (withoutAgent.length > 0) return [noAgentOn(withoutAgent), ...excluded];
  if (excluded.length <= MAX_READABLE_FINDINGS || eligible.length === 0) return excluded;
  // In a fleet, the few nodes that the pod may use matter more than the many that it may not.
  const needs = placement.map((term) => describeNeeds(hardwareIn(term, isHardware))).join(" or ");
  const message = `It may run only on ${describeNodes(eligible)}, where there is no ${needs}.`;
  const remedy = "Plug the device in there, or let the pod use other nodes.";
  return [{ cause: "excluded", message, remedy, nodes: namesOf(eligible) }, ...excluded];
}

/** The requirements that a node fails, in the node selector term that it comes closest to meeting. */
export function describeUnmet(node: NodeFacts, placement: Placement): string {
  const unmet = placement.map((term) => [
    ...term.matchExpressions.filter((requirement) => !meets(node.labels, requirement)),
    ...(term.matchFields ?? []).filter((field) => !meets({ "metadata.name": node.name }, field)),
  ]);
  return (
    (unmet.sort((a, b) => a.length - b.length)[0] ?? []).map(formatRequirement).join(" and ") || "of node affinity"
  );
}
