// A node is well only if its agent says so, and nothing suggests that the agent's word is out of date.
import { HEALTH } from "../../core/inventory/health.ts";
import type { UnmetExpectation } from "../../core/inventory/node-report.ts";
import type { Cluster } from "../../core/scheduling/cluster/cluster.ts";
import type { NodeFacts } from "../../core/scheduling/cluster/node-facts.ts";
import { sentence, wasOn } from "../why/finding.ts";
import { type ComponentSet, expectsPod, notReady, readLog, shouldReport } from "./components.ts";
import { pluginProblems } from "./plugin-problems.ts";
import type { Problem } from "./problem.ts";
import type { NodeState, NodeSummary } from "./read.ts";

export interface NodeVerdict {
  /** It should have an agent, or has had one. */
  readonly expected: boolean;
  /** Its agent has reported, and as far as the cluster shows it still runs. */
  readonly reporting: boolean;
  readonly problems: readonly Problem[];
}

/** The agent's problems that hold labels back. Any other, such as a broken config, leaves it following the devices. */
const FREEZING_CAUSES = ["scan", "device-rules", "label-limit"];

export function judgeNode(cluster: Cluster, sets: readonly ComponentSet[], state: NodeState): NodeVerdict {
  const { node, summary, agent, pods } = state;
  const expected = summary.hasAgent || agent !== undefined || shouldReport(sets, node);
  const missing = summary.unmet.map((unmet) => missingDevice(node, unmet));
  // Its pods and its offers are down because the node is, and need no line of their own.
  if (summary.stale || !node.ready) {
    const matters = expected || node.allocations !== undefined;
    return { expected, reporting: false, problems: matters ? [staleNode(state), ...missing] : [] };
  }
  const silence = expected ? whySilent(cluster, sets, state) : undefined;
  return {
    expected,
    reporting: expected && !silence && !agent?.notReady,
    problems: [
      ...(silence ? [silence] : agentProblems(state)),
      ...pods.flatMap(notReady),
      ...summary.badAnnotations.map((bad) => badAnnotation(node, bad)),
      ...missing,
      ...pluginProblems(cluster, sets, state),
    ],
  };
}

function staleNode({ node: { name }, summary }: NodeState): Problem {
  const state = summary.stale ? "unreachable" : "not ready";
  const effect = summary.hasAgent ? "what it last reported may be out of date" : "its devices are unknown";
  const remedy = `Check the machine, and run: kubectl describe node ${name}`;
  return { kind: "stale", node: name, message: `${name} is ${state}, so ${effect}.`, remedy };
}

/** An agent writes only on a change, so its last word outlives it. Its pod is what shows that the word still holds. */
function whySilent(cluster: Cluster, sets: readonly ComponentSet[], state: NodeState): Problem | undefined {
  const { node, summary, agent } = state;
  const noAgent = (message: string, remedy: string, foldKey: string): Problem => {
    return { kind: "no-agent", node: node.name, message, remedy, foldKey };
  };
  if (!agent && cluster.pods) {
    const set = sets.find((each) => each.component === "agent" && expectsPod(each, node));
    if (set) {
      return noAgent(
        `${node.name} has no agent pod, so nothing keeps its labels up to date.`,
        `The DaemonSet's Events say why. Run: kubectl -n ${set.namespace} describe daemonset ${set.name}`,
        "no pod",
      );
    }
    if (typeof summary.health === "object" && summary.health.inPod) {
      return noAgent(
        `The agent that labelled ${node.name} no longer runs there, so its labels may be out of date.`,
        `Let the agents' DaemonSet select the node, or remove its labels. Run: hwlabel cleanup --node ${node.name}`,
        "left behind",
      );
    }
  }
  if (summary.hasAgent) return undefined;
  return noAgent(
    `No agent has reported from ${node.name}, so its devices are unknown.`,
    agent ? readLog(agent) : "Install hwlabel or start an agent there. If one runs, read its log.",
    "no report",
  );
}

function agentProblems({ node, summary, agent }: NodeState): Problem[] {
  const { health, hasAgent, lostLabel } = summary;
  const remedy = agent ? readLog(agent) : "Read the agent's log on that node.";
  if (health === "absent" && hasAgent) {
    const message = `The agent on ${node.name} has not said that all is well: the Node has no ${HEALTH}.`;
    const upgrade = "Upgrade the agent if it is older than 0.2.0, and otherwise read its log.";
    return [{ kind: "no-report", node: node.name, message, remedy: upgrade, foldKey: "agent" }];
  }
  // One that cannot be read is a `bad-annotation`.
  if (typeof health === "string") return [];
  const problems = health.problems.map(
    ({ cause, message }): Problem => ({
      kind: FREEZING_CAUSES.includes(cause) ? "frozen" : "degraded",
      node: node.name,
      message: sentence(`The agent on ${node.name} says: ${message}`),
      remedy,
      foldKey: `agent ${cause}`,
    }),
  );
  if (!lostLabel) return problems;
  const message = `The label ${lostLabel} was removed from ${node.name}, and its agent has not put it back.`;
  return [...problems, { kind: "drift", node: node.name, message, remedy }];
}

function badAnnotation({ name }: NodeFacts, { key, state }: NodeSummary["badAnnotations"][number]): Problem {
  const problem = { kind: "bad-annotation", node: name, foldKey: `${key} ${state}` } as const;
  if (state === "newer") {
    const message = `The annotation ${key} of ${name} is from a newer hwlabel.`;
    return { ...problem, message, remedy: "Upgrade this command." };
  }
  const remedy = `Remove it, and hwlabel writes it again. Run: kubectl annotate node ${name} ${key}-`;
  return { ...problem, message: `The annotation ${key} of ${name} is damaged.`, remedy };
}

function missingDevice(node: NodeFacts, { name, expected, present, departures: [last] }: UnmetExpectation): Problem {
  const history = last ? ` ${wasOn(node, last).message}` : "";
  return {
    kind: "missing",
    node: node.name,
    name,
    message: `${node.name} should have ${expected} ${name}, and has ${present || "none"}.${history}`,
    remedy: "Plug it in, or change `expect`. `hwlabel devices --missing` lists what was last there.",
    foldKey: name,
  };
}
