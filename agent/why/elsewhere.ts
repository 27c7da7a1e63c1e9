import { formatRequirement, meets } from "../labels/selector.ts";
import { isHardwareIn } from "../scheduling/cluster/assigned-pods.ts";
import type { NodeFacts } from "../scheduling/cluster/node-facts.ts";
import type { PodFacts } from "../scheduling/cluster/pod-facts.ts";
import { describeNodes, namesOf } from "../scheduling/filters/node.ts";
import { labelsHeld } from "../scheduling/loss/loss.ts";
import { fits, hardwareIn, type Placement, withoutHardware } from "../scheduling/placement.ts";
import { explainAbsence } from "./absence.ts";
import { type Finding, noAgentOn, nodesWhere, type Survey } from "./finding.ts";
import { offersFor } from "./offers.ts";

/** Given that no node has all that a pod selects and requests: what is on no node, or on none that it may use. */
export function explainNoHolder(survey: Survey, pod: PodFacts): Finding[] {
  const { placement } = pod.needs;
  const offers = offersFor(survey, pod);
  const absent = offers.filter(({ nodes }) => nodes.length === 0).flatMap((offer) => offer.explainAbsence());
  const fitting = nodesWhere(survey, (node) => fits(placement, node));
  if (absent.length > 0) return absent;
  if (fitting.length === 0 && selectsHardware(survey, pod)) return explainLabels(survey, pod);

  return offers.map(({ name, nodes }): Finding => {
    const others = nodes.filter((node) => node.name !== pod.nodeName);
    const [first] = others;
    if (!first) {
      const remedy = "If one of those is free, delete the pod so that its successor takes it.";
      return { cause: "no-device", message: `Only its own node has any ${name}.`, remedy };
    }
    const message = others.some((node) => fits(placement, node))
      ? `No one node has all that it needs: ${name} is on ${describeNodes(others)}.`
      : `${name} is on ${describeNodes(others)}, but ${first.name} does not meet the pod's requirement ${unmetOn(first, placement)}.`;
    return { cause: "excluded", message, nodes: namesOf(others) };
  });
}

export function selectsHardware(survey: Survey, { needs }: PodFacts): boolean {
  return needs.placement.some((term) => hardwareIn(term, isHardwareIn(survey)).length > 0);
}

function explainLabels(survey: Survey, pod: PodFacts): Finding[] {
  const { placement } = pod.needs;
  const excluded = [...survey.nodes.values()].flatMap((node): Finding[] => {
    const held = labelsHeld(survey, pod, node);
    if (!held) return [];
    const message = `${node.name} has ${held}, but does not meet the pod's requirement ${unmetOn(node, placement)}.`;
    return [{ cause: "excluded", message, nodes: [node.name] }];
  });
  if (excluded.length === 0) return explainAbsence(placement, survey, Boolean(pod.nodeName));
  const eligible = withoutHardware(placement, isHardwareIn(survey));
  const unwatched = nodesWhere(survey, (node) => !node.owned && fits(eligible, node));
  return unwatched.length > 0 ? [noAgentOn(unwatched), ...excluded] : excluded;
}

/** What a node lacks for the alternative that it comes closest to. */
export function unmetOn(node: NodeFacts, placement: Placement): string {
  const unmet = placement.map((term) => [
    ...term.matchExpressions.filter((requirement) => !meets(node.labels, requirement)),
    ...(term.matchFields ?? []).filter((field) => !meets({ "metadata.name": node.name }, field)),
  ]);
  return (
    (unmet.sort((a, b) => a.length - b.length)[0] ?? []).map(formatRequirement).join(" and ") || "of node affinity"
  );
}
