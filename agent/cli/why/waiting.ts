import { formatRequirement, meets } from "../../core/labels/selector.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import { isHardwareIn, nodesFitting } from "../../core/scheduling/cluster/indexes.ts";
import { describeNodes, type NodeFacts, namesOf } from "../../core/scheduling/cluster/node-facts.ts";
import { fits, hardwareIn, type Placement, withoutHardware } from "../../core/scheduling/cluster/placement.ts";
import type { PodFacts } from "../../core/scheduling/cluster/pod-facts.ts";
import { classServing } from "../../core/scheduling/cluster/pools.ts";
import { blockersOn, unreadFor } from "../../core/scheduling/eviction.ts";
import { findFeasibleNodes } from "../../core/scheduling/filters/feasible-nodes.ts";
import { labelsHeld } from "../../core/scheduling/loss/loss.ts";
import { describeNeeds } from "../../core/scheduling/need.ts";
import { type Cause, type Finding, noAgentOn, nodesWhere } from "./finding.ts";
import { explainMissingLabels, misspelling } from "./missing-labels.ts";
import { missingClaims, requestedResources, usesPlugin } from "./missing-resources.ts";
import { explainUnusable } from "./plugin-reasons.ts";
import { namesDevice, quoteScheduler } from "./pod-status.ts";

/** What could keep any pod waiting, with a device or without. */
const NON_HARDWARE_CAUSES: readonly Cause[] = ["no-room", "port-taken", "neighbours", "spread", "volume"];

export function diagnoseWaiting(cluster: Cluster, facts: PodFacts, schedulerSaid?: string): Finding[] {
  const typos = nodesFitting(cluster, facts.needs.placement).length > 0 ? [] : prefixTypos(facts, cluster);
  const offers = requestedResources(cluster, facts);
  const hasClaims = facts.deviceClaims.length > 0;
  if (!selectsHardware(cluster, facts) && offers.length === 0 && !hasClaims) {
    const preamble = typos.length > 0 ? "" : "It requires no label that an agent has on any node. ";
    return [...typos, quoteScheduler(schedulerSaid, preamble)];
  }
  const unread = unreadFor(cluster, facts);
  if (unread && hasClaims) return [quoteScheduler(schedulerSaid), unread];
  const missing = missingClaims(cluster, facts);
  if (missing.length > 0) return missing;

  const feasibleNodes = findFeasibleNodes(cluster, facts);
  const { candidates, feasible } = feasibleNodes;
  if (candidates.length === 0) {
    const absent = explainNoNode(cluster, facts);
    return [...typos, ...absent, ...(absent[0]?.cause === "excluded" ? [quoteScheduler(schedulerSaid)] : [])];
  }
  const has = (node: NodeFacts): string => {
    const names = [labelsHeld(cluster, facts, node), ...offers.map(({ name }) => name)].filter(Boolean);
    return [...new Set(names)].join(" and ") || "what it selects";
  };
  const blockers = feasible.length > 0 ? [] : blockersOn(candidates, feasibleNodes, has);
  const isJudged = ({ cause }: Finding): boolean => cause !== "unjudged" && !(unread && cause === "volume");
  const judged = blockers.filter(isJudged);
  // The devices on offer are taken or too few, so one that the plugin cannot offer may be the one that is needed.
  const isShort = judged.some(({ cause }) => cause === "held" || cause === "too-few");
  const unusable = isShort ? explainUnusable(nodesFitting(cluster, facts.needs.placement), offers) : [];
  if (judged.some(({ cause }) => !NON_HARDWARE_CAUSES.includes(cause))) return [...judged, ...unusable];
  const leftovers = leftoverResources(cluster, facts, feasible, schedulerSaid);
  if (leftovers.length > 0) return [...leftovers, quoteScheduler(schedulerSaid)];
  // The device may be held by a pod that this user may not list.
  if (offers.length > 0 && (unread || judged.length < blockers.length)) {
    return [quoteScheduler(schedulerSaid), ...(unread ? [unread] : blockers)];
  }
  const fact =
    feasible.length > 0 && !unread
      ? `it fits ${describeNodes(feasible)}`
      : `the device is on ${describeNodes(candidates)}`;
  // The scheduler is the judge, and may know better.
  const isBlamed =
    namesDevice(schedulerSaid ?? "", cluster.prefix) || offers.some(({ name }) => schedulerSaid?.includes(name));
  const preamble = isBlamed ? `As far as hwlabel can see, ${fact}. ` : `Hardware is not the cause: ${fact}. `;
  return [quoteScheduler(schedulerSaid, preamble), ...judged];
}

/** After a switch to DRA the kubelet keeps the old resource at 0, and the scheduler of 1.34 then never asks DRA for it. */
function leftoverResources(
  cluster: Cluster,
  { needs }: PodFacts,
  nodes: readonly NodeFacts[],
  schedulerSaid = "",
): Finding[] {
  return Object.keys(needs.requests).flatMap((name): Finding[] => {
    if (!schedulerSaid.includes(`Insufficient ${name}`)) return [];
    const listing = nodes.filter((node) => node.allocatable[name] === 0 && classServing(cluster, node, name));
    const [first] = listing;
    if (!first) return [];
    const patch = JSON.stringify({ status: { capacity: { [name]: null } } });
    return [
      {
        cause: "not-offered",
        message: `${name} is still listed with a count of 0 on ${describeNodes(listing)}, so Kubernetes 1.34 does not serve it through DRA.`,
        remedy: `Five minutes after the switch to DRA, remove it from each Node. Run: kubectl patch node ${first.name} --subresource=status -p '${patch}'`,
        nodes: namesOf(listing),
      },
    ];
  });
}

/** Keys that are not under the prefix, but close to one that is. */
function prefixTypos({ needs }: PodFacts, cluster: Cluster): Finding[] {
  return needs.placement
    .flatMap((term) => term.matchExpressions)
    .filter((requirement) => !isHardwareIn(cluster)(requirement.key) && !meets({}, requirement))
    .map(({ key }) => misspelling(key, cluster)?.finding)
    .filter((finding) => finding !== undefined);
}

const MAX_READABLE_FINDINGS = 3;

/** Says which label or resource keeps a pod from every node: it is nowhere, or only on nodes that the pod excludes. */
export function explainNoNode(cluster: Cluster, pod: PodFacts): Finding[] {
  const { placement } = pod.needs;
  const offers = requestedResources(cluster, pod);
  const absent = offers.filter(({ nodes }) => nodes.length === 0).flatMap((offer) => offer.explainAbsence());
  const fitting = nodesWhere(cluster, (node) => fits(placement, node));
  if (absent.length > 0) return absent;
  if (fitting.length === 0 && selectsHardware(cluster, pod)) return explainLabels(cluster, pod);

  // Other nodes offer the device, so a problem on those that the pod may use would otherwise go unsaid.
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

/** Whether a pod asks for one of hwlabel's devices, by a label, a resource or a claim. */
export function needsDevice(cluster: Cluster, pod: PodFacts): boolean {
  return selectsHardware(cluster, pod) || usesPlugin(cluster, pod);
}

function selectsHardware(cluster: Cluster, { needs }: PodFacts): boolean {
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
