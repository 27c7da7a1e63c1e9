import { append } from "../../core/scheduling/cluster/cluster.ts";
import { describeNodes } from "../../core/scheduling/cluster/node-facts.ts";
import { compareText } from "../../core/text/compare.ts";
import type { ComponentPod } from "./components.ts";
import { badRules, unmatchedRules } from "./device-rules.ts";
import { type NodeState, nodeProblems, notReady, offersOn, shouldReport } from "./node-problems.ts";
import { boundPodProblems, waitingPodProblems } from "./pod-problems.ts";
import { PROBLEM_KINDS, type Problem, unreadable } from "./problem.ts";
import type { StatusInput } from "./read.ts";

export interface StatusReport {
  /** `expected` counts the nodes that should report, and any other that does. */
  readonly nodes: { readonly total: number; readonly expected: number; readonly reporting: number };
  readonly names: readonly NameTotals[];
  /** What the cluster does not show, and so was not checked. No right would help, so these are not problems. */
  readonly notes: readonly string[];
  readonly problems: readonly Problem[];
}

export interface NameTotals {
  readonly name: string;
  devices: number;
  nodes: number;
  missing: number;
  /** Shares. Both are absent for a name that no node offers. */
  offered?: number;
  held?: number;
}

export function statusReport(input: StatusInput): StatusReport {
  const { cluster, summaries, chosen, componentSets, componentPods, rules } = input;
  // Without the Nodes, every pod would seem to lack its device.
  if (input.forbidden.includes("nodes")) {
    const problems = input.forbidden.map(unreadable);
    return { nodes: { total: 0, expected: 0, reporting: 0 }, names: [], notes: [], problems };
  }
  const podsByNode = new Map<string | undefined, ComponentPod[]>();
  for (const pod of componentPods) append(podsByNode, pod.node, pod);
  const states = [...cluster.nodes.values()].flatMap((node): NodeState[] => {
    const summary = summaries.get(node.name);
    return summary && (chosen?.has(node.name) ?? true)
      ? [{ node, summary, pods: podsByNode.get(node.name) ?? [] }]
      : [];
  });

  const perNode = states.map((state) => nodeProblems(cluster, componentSets, state));
  const problems = [
    ...input.forbidden.map(unreadable),
    ...perNode.flat(),
    ...(chosen ? [] : (podsByNode.get(undefined) ?? []).flatMap(notReady)),
    ...(rules ? badRules(rules) : []),
    ...(rules && !chosen ? unmatchedRules(rules, summaries.values()) : []),
    ...boundPodProblems(input),
    ...waitingPodProblems(input),
  ].sort((a, b) => PROBLEM_KINDS.indexOf(a.kind) - PROBLEM_KINDS.indexOf(b.kind));

  const isReporting = ({ summary, pods }: NodeState, index: number): boolean =>
    summary.hasAgent &&
    !pods.some(({ component, notReady }) => component === "agent" && notReady) &&
    !perNode[index]?.some(({ kind }) => kind === "stale" || kind === "no-agent");
  const nodes = {
    total: states.length,
    expected: states.filter(({ node, summary }) => summary.hasAgent || shouldReport(componentSets, node)).length,
    reporting: states.filter(isReporting).length,
  };
  return { nodes, names: totalsByName(input, states), notes: notesOn(input, states), problems };
}

function totalsByName({ cluster }: StatusInput, states: readonly NodeState[]): NameTotals[] {
  const totals = new Map<string, NameTotals>();
  const totalOf = (name: string): NameTotals => {
    const total = totals.get(name) ?? { name, devices: 0, nodes: 0, missing: 0 };
    totals.set(name, total);
    return total;
  };
  for (const { node, summary } of states) {
    for (const [name, count] of summary.counts) {
      totalOf(name).devices += count;
      totalOf(name).nodes++;
    }
    for (const { name, expected, present } of summary.unmet) totalOf(name).missing += expected - present;
    for (const { name, offered, held } of offersOn(cluster, node)) {
      const total = totalOf(name);
      total.offered = (total.offered ?? 0) + offered;
      total.held = (total.held ?? 0) + held;
    }
  }
  return [...totals.values()].sort((a, b) => compareText(a.name, b.name));
}

function notesOn({ cluster, rules }: StatusInput, states: readonly NodeState[]): string[] {
  const hasPlugin = ({ node, pods }: NodeState): boolean =>
    pods.some(({ component, notReady }) => component === "plugin" && !notReady) ||
    offersOn(cluster, node).some(({ offered }) => offered > 0);
  const silent = states.filter((state) => !state.node.allocations && hasPlugin(state)).map(({ node }) => node);
  const cutShort = states.filter(({ node }) => node.allocations?.omitted).map(({ node }) => node);
  return [
    silent.length > 0 &&
      `Unusable and replugged devices cannot be seen on ${describeNodes(silent)}: the plugin writes no hwlabel/allocations there.`,
    cutShort.length > 0 && `hwlabel/allocations had no room for every device and holder on ${describeNodes(cutShort)}.`,
    rules?.withConfig === false && "The agents' config was not read, so a DeviceRule may clash with it unseen.",
  ].filter((note) => typeof note === "string");
}
