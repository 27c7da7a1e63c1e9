// The scheduler's InterPodAffinity. A pod never counts for its own successor, which waits for it to go if it must.
import { type AssignedPod, assignedPodsIn, assignedPodsOf, belongsTo } from "../cluster/assigned-pods.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { append, perCluster, perQuestion } from "../cluster/memo.ts";
import type { PodFacts, PodGroup } from "../cluster/pod-facts.ts";
import { describeBlockingPods, remedyForBlockingPods } from "./blocking-pods.ts";
import { type Filter, NONE } from "./obstacle.ts";

/** Pods by the value of a label of their nodes. */
interface Domains {
  readonly topologyKey: string;
  readonly assignedPods: ReadonlyMap<string | undefined, readonly AssignedPod[]>;
}

function domainsOf(assignedPods: readonly AssignedPod[], topologyKey: string): Domains {
  const groups = new Map<string | undefined, AssignedPod[]>();
  for (const assigned of assignedPods) append(groups, assigned.node.labels[topologyKey], assigned);
  groups.delete(undefined);
  return { topologyKey, assignedPods: groups };
}

/** Only a pod that meets all the terms counts for any of them. */
const companionsOf = perQuestion((cluster, terms: readonly PodGroup[]): Domains[] => {
  const [first, ...rest] = terms;
  const companions = (first ? assignedPodsOf(cluster, first) : []).filter(({ pod }) =>
    rest.every((term) => belongsTo(cluster, term, pod)),
  );
  return terms.map(({ topologyKey }) => domainsOf(companions, topologyKey));
});

export function affinityFilter(cluster: Cluster, pod: PodFacts): Filter | undefined {
  const terms = pod.needs.affinity;
  if (terms.length === 0) return undefined;
  const companions = companionsOf(cluster, terms);
  const isOther = (other: AssignedPod): boolean => other.pod.uid !== pod.uid;
  const stays = (other: AssignedPod): boolean => isOther(other) && !other.expected && !other.pod.terminating;
  // The first pod of a group that attracts itself may go anywhere.
  const isFirst =
    terms.every((term) => belongsTo(cluster, term, pod)) &&
    companions.every(({ assignedPods }) => assignedPods.size <= 1 && ![...assignedPods.values()][0]?.some(isOther));
  return ({ labels }) => {
    const unmet = companions.find(({ topologyKey, assignedPods }) =>
      isFirst ? labels[topologyKey] === undefined : !assignedPods.get(labels[topologyKey])?.some(stays),
    );
    if (!unmet) return NONE;
    return [{ cause: "neighbours", text: `no pod in its ${unmet.topologyKey} meets all of the pod's pod affinity` }];
  };
}

const shunnedBy = perQuestion((cluster, term: PodGroup) => domainsOf(assignedPodsOf(cluster, term), term.topologyKey));

/** The residents' own anti-affinity, each term once, under a label that a pod must have to be meant by it. */
const aversionsIn = perCluster((cluster) => {
  const byNeeds = new Map<readonly PodGroup[], AssignedPod[]>();
  for (const assigned of assignedPodsIn(cluster)) {
    if (assigned.pod.needs.antiAffinity.length > 0) append(byNeeds, assigned.pod.needs.antiAffinity, assigned);
  }
  const byTerm = new Map<string, { term: PodGroup; holders: AssignedPod[] }[]>();
  for (const [terms, holders] of byNeeds)
    for (const term of terms) append(byTerm, JSON.stringify(term), { term, holders });

  const byLabel = new Map<string, { term: PodGroup; domains: Domains }[]>();
  for (const alike of byTerm.values()) {
    const term = alike[0]?.term as PodGroup;
    const holders = alike.flatMap((each) => each.holders);
    const aversion = { term, domains: domainsOf(holders, term.topologyKey) };
    const needed = term.selector?.find(({ operator }) => operator === "In");
    for (const label of needed?.values?.map((value) => `${needed.key}=${value}`) ?? [""])
      append(byLabel, label, aversion);
  }
  return byLabel;
});

export function antiAffinityFilter(cluster: Cluster, pod: PodFacts): Filter | undefined {
  const aversions = aversionsIn(cluster);
  const theirs = ["", ...Object.entries(pod.labels).map(([key, value]) => `${key}=${value}`)]
    .flatMap((label) => aversions.get(label) ?? [])
    .filter(({ term }) => belongsTo(cluster, term, pod))
    .map(({ domains }) => domains);
  const closed = [...pod.needs.antiAffinity.map((term) => shunnedBy(cluster, term)), ...theirs];
  if (closed.length === 0) return undefined;
  return ({ labels }) => {
    for (const { topologyKey, assignedPods } of closed) {
      const blockingPods = assignedPods.get(labels[topologyKey])?.filter((other) => other.pod.uid !== pod.uid);
      if (!blockingPods?.length) continue;
      const text = `anti-affinity keeps the pod out of one ${topologyKey} with ${describeBlockingPods(blockingPods)}`;
      return [{ cause: "neighbours", text, remedy: remedyForBlockingPods(pod, blockingPods) }];
    }
    return NONE;
  };
}
