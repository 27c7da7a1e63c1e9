import { append } from "../../core/scheduling/cluster/cluster.ts";
import { describeNodes } from "../../core/scheduling/cluster/node-facts.ts";
import { compareText } from "../../core/text/compare.ts";
import { shortened } from "../why/finding.ts";
import { agentsRunNowhere, type ComponentPod, notReady } from "./components.ts";
import { badRules, unmatchedRules } from "./device-rules.ts";
import { judgeNode } from "./node-problems.ts";
import { hidesDevices, offersOn } from "./plugin-problems.ts";
import { podProblems } from "./pod-problems.ts";
import { PROBLEM_KINDS, type Problem, unreadable } from "./problem.ts";
import type { NodeState, StatusInput } from "./read.ts";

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

const NO_AGENTS: Problem = {
  kind: "no-agent",
  message: "No node is meant to have an agent, so nothing keeps the labels up to date.",
  remedy: "Install hwlabel, or check the nodeSelector and tolerations of its DaemonSet.",
};

/** There is no problem only if at least one agent says that all is well, and so does every other that should report. */
export function statusReport(input: StatusInput): StatusReport {
  const { cluster, summaries, chosen, componentSets, componentPods, rules } = input;
  // Without the Nodes, every pod would seem to lack its device.
  if (input.forbidden.includes("nodes")) {
    const problems = input.forbidden.map(unreadable);
    return { nodes: { total: 0, expected: 0, reporting: 0 }, names: [], notes: [], problems };
  }
  const podsByNode = new Map<string | undefined, ComponentPod[]>();
  for (const pod of componentPods) append(podsByNode, pod.node, pod);
  const states: NodeState[] = [];
  for (const node of cluster.nodes.values()) {
    const summary = summaries.get(node.name);
    if (!summary || (chosen && !chosen.has(node.name))) continue;
    const pods = podsByNode.get(node.name) ?? [];
    const podOf = (wanted: string) => pods.find(({ component }) => component === wanted);
    states.push({ node, summary, pods, agent: podOf("agent"), plugin: podOf("plugin") });
  }

  const verdicts = states.map((state) => judgeNode(cluster, componentSets, state));
  const nodes = {
    total: states.length,
    expected: verdicts.filter(({ expected }) => expected).length,
    reporting: verdicts.filter(({ reporting }) => reporting).length,
  };
  const hasNoAgents = nodes.expected === 0 || agentsRunNowhere(componentSets, [...cluster.nodes.values()]);
  const problems = [
    ...input.forbidden.map(unreadable),
    ...(hasNoAgents ? [NO_AGENTS] : []),
    ...verdicts.flatMap((verdict) => verdict.problems),
    ...(chosen ? [] : (podsByNode.get(undefined) ?? []).flatMap(notReady)),
    ...(rules ? badRules(rules) : []),
    ...(rules && !chosen ? unmatchedRules(rules, summaries.values()) : []),
    ...podProblems(input),
  ].sort((a, b) => PROBLEM_KINDS.indexOf(a.kind) - PROBLEM_KINDS.indexOf(b.kind));
  return {
    nodes,
    names: totalsByName(input, states),
    notes: notesOn(input, states),
    problems: problems.map(shortened),
  };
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
  const hidden = states.filter((state) => hidesDevices(cluster, state)).map(({ node }) => node);
  const cutShort = states
    .filter(({ node }) => node.allocations?.omitted && node.allocations.offers.length > 0)
    .map(({ node }) => node);
  return [
    hidden.length > 0 &&
      `The plugin's devices cannot be seen on ${describeNodes(hidden)}: deviceAnnotation is off there.`,
    cutShort.length > 0 && `hwlabel/allocations had no room for every device and holder on ${describeNodes(cutShort)}.`,
    rules?.withConfig === false && "The agents' config was not read, so a DeviceRule may clash with it unseen.",
  ].filter((note) => typeof note === "string");
}
