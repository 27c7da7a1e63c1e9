// Indexes of the cluster: nodes by their labels, and pods by their node and labels.
import { type Labels, meetsAll, meetsFields, type Requirement } from "../../labels/selector.ts";
import { append, type Cluster, perCluster } from "./cluster.ts";
import { hardwareKeys, type NodeFacts } from "./node-facts.ts";
import type { Placement } from "./placement.ts";
import type { PodFacts, PodGroup } from "./pod-facts.ts";

/** A pod whose requests count against a node. */
export interface AssignedPod {
  readonly pod: PodFacts;
  readonly node: NodeFacts;
  /** Nominated or about to be created. It takes resources there, but cannot satisfy another pod's affinity. */
  readonly expected: boolean;
}

export const isHardwareIn = perCluster(({ prefix, nodes }) => hardwareKeys(prefix, nodes.values()));

export const nodesMeeting = perCluster(({ nodes }) => indexByLabels([...nodes.values()], ({ labels }) => labels));

export function nodesFitting(cluster: Cluster, placement: Placement): readonly NodeFacts[] {
  const byTerm = placement.map((term) =>
    nodesMeeting(cluster)(term.matchExpressions).filter(({ name }) => meetsFields(name, term)),
  );
  return byTerm.length === 1 ? (byTerm[0] ?? []) : [...new Set(byTerm.flat())];
}

export function assignedPodsIn({ nodes, pods, expected = [] }: Cluster): AssignedPod[] {
  const assignedPods: AssignedPod[] = [];
  const add = (pod: PodFacts, nodeName: string | undefined, isExpected: boolean): void => {
    const node = nodes.get(nodeName ?? "");
    if (node) assignedPods.push({ pod, node, expected: isExpected });
  };
  for (const pod of pods?.values() ?? []) add(pod, pod.nodeName ?? pod.nominatedNode, !pod.nodeName);
  for (const { of, targets } of expected) for (const name of targets) add(of, name, true);
  return assignedPods;
}

const byNode = perCluster((cluster) => {
  const groups = new Map<string, AssignedPod[]>();
  for (const assigned of assignedPodsIn(cluster)) append(groups, assigned.node.name, assigned);
  return groups;
});

export function assignedPodsOn(cluster: Cluster, node: NodeFacts): readonly AssignedPod[] {
  return byNode(cluster).get(node.name) ?? [];
}

const assignedPodsMeeting = perCluster((cluster) => indexByLabels(assignedPodsIn(cluster), ({ pod }) => pod.labels));

export function assignedPodsOf(cluster: Cluster, group: PodGroup): AssignedPod[] {
  if (!group.selector) return [];
  return assignedPodsMeeting(cluster)(group.selector).filter(({ pod }) => coversNamespace(cluster, group, pod));
}

export function belongsTo(cluster: Cluster, group: PodGroup, pod: PodFacts): boolean {
  return group.selector !== undefined && coversNamespace(cluster, group, pod) && meetsAll(pod.labels, group.selector);
}

/** Where namespaces cannot be read, another pod's anti-affinity is taken to reach them all. */
function coversNamespace(cluster: Cluster, { namespaces, namespaceSelector }: PodGroup, pod: PodFacts): boolean {
  if (namespaces.includes(pod.namespace)) return true;
  if (!namespaceSelector) return false;
  return !cluster.namespaces || meetsAll(cluster.namespaces.get(pod.namespace) ?? {}, namespaceSelector);
}

/** Finds the items whose labels meet some requirements. */
type LabelIndex<Item> = (requirements: readonly Requirement[]) => Item[];

/** A search reads only the items that have the rarest of the labels it needs. */
function indexByLabels<Item>(items: readonly Item[], labelsOf: (item: Item) => Labels): LabelIndex<Item> {
  const byKey = new Map<string, Item[]>();
  for (const item of items) for (const key of Object.keys(labelsOf(item))) append(byKey, key, item);
  const byValue = new Map<string, Map<string | undefined, Item[]>>();

  const narrowedBy = ({ key, operator, values }: Requirement): readonly Item[] => {
    if (operator === "NotIn" || operator === "DoesNotExist") return items;
    const carriers = byKey.get(key) ?? [];
    if (operator !== "In" || values?.length !== 1) return carriers;
    if (!byValue.has(key)) {
      const groups = new Map<string | undefined, Item[]>();
      for (const item of carriers) append(groups, labelsOf(item)[key], item);
      byValue.set(key, groups);
    }
    return byValue.get(key)?.get(values[0]) ?? [];
  };
  return (requirements) =>
    requirements
      .map(narrowedBy)
      .reduce((fewest, each) => (each.length < fewest.length ? each : fewest), items)
      .filter((item) => meetsAll(labelsOf(item), requirements));
}
