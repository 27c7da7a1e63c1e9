import { meets } from "../../core/labels/selector.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import { isHardwareIn, nodesFitting } from "../../core/scheduling/cluster/indexes.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { describeNodes } from "../../core/scheduling/cluster/node-facts.ts";
import type { PodFacts } from "../../core/scheduling/cluster/pod-facts.ts";
import { blockersOn, unreadFor } from "../../core/scheduling/eviction.ts";
import { findFeasibleNodes } from "../../core/scheduling/filters/feasible-nodes.ts";
import { labelsHeld } from "../../core/scheduling/loss/loss.ts";
import type { Cause, Finding } from "./finding.ts";
import { misspelling } from "./missing-labels.ts";
import { missingClaims, requestedResources } from "./missing-resources.ts";
import { explainNoNode, selectsHardware } from "./no-node.ts";
import { explainUnusable } from "./plugin-reasons.ts";
import { quoteScheduler } from "./pod-status.ts";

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
  const has = (node: NodeFacts): string =>
    [...new Set([labelsHeld(cluster, facts, node) ?? [], offers.map(({ name }) => name)].flat())].join(" and ") ||
    "what it selects";
  const blockers = feasible.length > 0 ? [] : blockersOn(candidates, feasibleNodes, has);
  const isJudged = ({ cause }: Finding): boolean => cause !== "unjudged" && !(unread && cause === "volume");
  const judged = blockers.filter(isJudged);
  // The devices on offer are taken or too few, so one that the plugin cannot offer may be the one that is needed.
  const isShort = judged.some(({ cause }) => cause === "held" || cause === "too-few");
  const unusable = isShort ? explainUnusable(nodesFitting(cluster, facts.needs.placement), offers) : [];
  if (judged.some(({ cause }) => !NON_HARDWARE_CAUSES.includes(cause))) return [...judged, ...unusable];
  // The device may be held by a pod that this user may not list.
  if (offers.length > 0 && (unread || judged.length < blockers.length)) {
    return [quoteScheduler(schedulerSaid), ...(unread ? [unread] : blockers)];
  }
  const fact =
    feasible.length > 0 && !unread
      ? `it fits ${describeNodes(feasible)}`
      : `the device is on ${describeNodes(candidates)}`;
  return [quoteScheduler(schedulerSaid, `Hardware is not the cause: ${fact}. `), ...judged];
}

/** Keys that are not under the prefix, but close to one that is. */
function prefixTypos({ needs }: PodFacts, cluster: Cluster): Finding[] {
  return needs.placement
    .flatMap((term) => term.matchExpressions)
    .filter((requirement) => !isHardwareIn(cluster)(requirement.key) && !meets({}, requirement))
    .flatMap(({ key }) => misspelling(key, cluster)?.finding ?? []);
}
