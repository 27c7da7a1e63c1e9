import type { Taint, Toleration } from "../../kube/types.ts";
import { missingName } from "../../labels/hwlabel.ts";
import type { Obstacle } from "../filters/obstacle.ts";
import type { NodeFacts } from "./node-facts.ts";

export type IsHardware = (key: string) => boolean;

export const CORDON: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };
const DOWN = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/** A hardware label is one under the prefix, or one that an agent wrote on any node, except `NAME.missing`. */
export function hardwareKeys(prefix: string, nodes: Iterable<Pick<NodeFacts, "owned">>): IsHardware {
  const owned = new Set<string>();
  for (const node of nodes) for (const key of node.owned ?? []) owned.add(key);
  return (key) => (key.startsWith(`${prefix}/`) || owned.has(key)) && missingName(key) === undefined;
}

/** What in a node's own state keeps a new pod off it. */
export function obstaclesOn(node: NodeFacts, tolerations: readonly Toleration[] = []): Obstacle[] {
  const obstacles: Obstacle[] = [];
  if (!node.ready) {
    const passesScheduler = DOWN.some((key) => isTolerated({ key, effect: "NoSchedule" }, tolerations));
    const remedy = `See: kubectl describe node ${node.name}`;
    obstacles.push({ cause: "not-ready", text: "is not ready", remedy, passesScheduler });
  }
  if (node.cordoned && !isTolerated(CORDON, tolerations)) obstacles.push(cordonOf(node));
  // The control plane mirrors those states as taints, which would only say the same again.
  const taints = untolerated(node, tolerations)
    .filter(({ key }) => !(node.cordoned && key === CORDON.key) && (node.ready || !DOWN.includes(key)))
    .map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`);
  if (taints.length > 0) {
    const remedy = "Give the pod a toleration, or remove the taint.";
    obstacles.push({ cause: "tainted", text: `is tainted with ${taints.join(" and ")}`, remedy });
  }
  return obstacles;
}

export function cordonOf({ name }: NodeFacts): Obstacle {
  return { cause: "cordoned", text: "is cordoned", remedy: `Run: kubectl uncordon ${name}` };
}

export function untolerated({ taints }: NodeFacts, tolerations: readonly Toleration[]): Taint[] {
  return taints.filter((taint) => taint.effect !== "PreferNoSchedule" && !isTolerated(taint, tolerations));
}

function isTolerated(taint: Taint, tolerations: readonly Toleration[]): boolean {
  return tolerations.some((toleration) => tolerates(toleration, taint));
}

export function tolerates({ key, operator, value = "", effect }: Toleration, taint: Taint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  const actual = taint.value ?? "";
  if (operator !== "Gt" && operator !== "Lt") {
    return operator === "Exists" || ((!operator || operator === "Equal") && value === actual);
  }
  if (![value, actual].every((text) => /^(0|-?[1-9]\d*)$/.test(text))) return false;
  return operator === "Gt" ? BigInt(actual) > BigInt(value) : BigInt(actual) < BigInt(value);
}

export function namesOf(nodes: readonly NodeFacts[]): string[] {
  return nodes.map(({ name }) => name);
}

export function describeNodes(nodes: readonly NodeFacts[]): string {
  const more = nodes.length > 3 ? ` and ${nodes.length - 3} more` : "";
  return namesOf(nodes.slice(0, 3)).join(", ") + more;
}
