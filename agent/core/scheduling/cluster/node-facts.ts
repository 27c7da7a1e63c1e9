import { ALLOCATIONS, type NodeAllocations, parseAllocations } from "../../inventory/allocations.ts";
import { type Departure, type Group, INVENTORY, parseInventory } from "../../inventory/annotation.ts";
import type { InventoryEntry } from "../../inventory/entry.ts";
import { HEALTH, parseHealth } from "../../inventory/health.ts";
import type { Node, Taint, Toleration } from "../../kube/types.ts";
import { missingName } from "../../labels/hwlabel.ts";
import { OWNED, parseOwned } from "../../labels/ownership.ts";
import type { Labels } from "../../labels/selector.ts";
import { type Intern, notInterned } from "./intern.ts";
import { type Amounts, amountsOf } from "./resources.ts";

/** What placement needs to know of a Node. */
export interface NodeFacts {
  readonly name: string;
  readonly labels: Labels;
  readonly ready: boolean;
  readonly cordoned: boolean;
  readonly taints: readonly Taint[];
  readonly allocatable: Amounts;
  /** The keys that its agent wrote; undefined where no agent has been. */
  readonly owned: readonly string[] | undefined;
  /** Undefined where the device annotation is off, or cannot be read. */
  readonly devices: readonly Group[] | undefined;
  /** Its agent says that it is not doing its job, for instance because it cannot scan a bus. */
  readonly hasAgentProblem: boolean;
  readonly departures: readonly Departure[];
  /** What its plugin reports. Undefined where there is no such annotation, or it cannot be read. */
  readonly allocations: NodeAllocations | undefined;
}

export function nodeFactsOf({ metadata, spec, status }: Node, intern: Intern = notInterned): NodeFacts {
  const owned = parseOwned(metadata.annotations?.[OWNED]);
  const parsed = parseInventory(metadata.annotations?.[INVENTORY]);
  const inventory = typeof parsed === "string" ? undefined : parsed;
  const allocations = parseAllocations(metadata.annotations?.[ALLOCATIONS]);
  const health = parseHealth(metadata.annotations?.[HEALTH]);
  return {
    name: metadata.name,
    labels: metadata.labels ?? {},
    ready: status?.conditions?.find(({ type }) => type === "Ready")?.status === "True" && !metadata.deletionTimestamp,
    cordoned: spec?.unschedulable ?? false,
    taints: intern(spec?.taints ?? []),
    allocatable: intern(amountsOf(status?.allocatable)),
    owned: owned.state === "absent" ? undefined : intern([...owned.labels]),
    devices: inventory?.groups.map(intern),
    hasAgentProblem: typeof health === "string" ? health !== "absent" : health.problems.length > 0,
    departures: inventory?.departures ?? [],
    allocations: typeof allocations === "string" ? undefined : allocations,
  };
}

/** How many of the devices that the node's agent lists are of some kind. */
export function countListed({ devices = [] }: NodeFacts, matches: (entry: InventoryEntry) => boolean): number {
  return devices.reduce((sum, { entry, count }) => sum + (matches(entry) ? count : 0), 0);
}

export type IsHardware = (key: string) => boolean;

export const CORDON: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

/** A hardware label is one under the prefix, or one that an agent wrote on any node, except `NAME.missing`. */
export function hardwareKeys(prefix: string, nodes: Iterable<Pick<NodeFacts, "owned">>): IsHardware {
  const owned = new Set<string>();
  for (const node of nodes) for (const key of node.owned ?? []) owned.add(key);
  return (key) => (key.startsWith(`${prefix}/`) || owned.has(key)) && missingName(key) === undefined;
}

export function untolerated({ taints }: NodeFacts, tolerations: readonly Toleration[]): Taint[] {
  return taints.filter((taint) => taint.effect !== "PreferNoSchedule" && !isTolerated(taint, tolerations));
}

export function isTolerated(taint: Taint, tolerations: readonly Toleration[]): boolean {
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
