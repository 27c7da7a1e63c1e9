// The scheduler's InterPodAffinity. A pod is ignored when its own replacement is judged, since it will be gone.
import { type AssignedPod, assignedPodsIn, assignedPodsOf, belongsTo } from "../cluster/assigned-pods.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { append, perCluster, perQuery } from "../cluster/memo.ts";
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
const matchingDomainsOf = perQuery((cluster, terms: readonly PodGroup[]): Domains[] => {
  const [first, ...rest] = terms;
  const matching = (first ? assignedPodsOf(cluster, first) : []).filter(({ pod }) =>
    rest.every((term) => belongsTo(cluster, term, pod)),
  );
  return terms.map(({ topologyKey }) => domainsOf(matching, topologyKey));
});

export function affinityFilter(cluster: Cluster, pod: PodFacts): Filter | undefined {
  const terms = pod.needs.affinity;
  if (terms.length === 0) return undefined;
  const matching = matchingDomainsOf(cluster, terms);
  const isOther = (other: AssignedPod): boolean => other.pod.uid !== pod.uid;
  const stays = (other: AssignedPod): boolean => isOther(other) && !other.expected && !other.pod.terminating;
  // The first pod of a group that attracts itself may go anywhere.
  const isFirst =
    terms.every((term) => belongsTo(cluster, term, pod)) &&
    matching.every(({ assignedPods }) => assignedPods.size <= 1 && ![...assignedPods.values()][0]?.some(isOther));
  return ({ labels }) => {
    const unmet = matching.find(({ topologyKey, assignedPods }) =>
      isFirst ? labels[topologyKey] === undefined : !assignedPods.get(labels[topologyKey])?.some(stays),
    );
    if (!unmet) return NONE;
    return [{ cause: "neighbours", text: `no pod in its ${unmet.topologyKey} meets all of the pod's pod affinity` }];
  };
}

const domainsAvoidedBy = perQuery((cluster, term: PodGroup) =>
  domainsOf(assignedPodsOf(cluster, term), term.topologyKey),
);

/** The distinct anti-affinity terms of assigned pods, indexed by a label that a pod must have to match the term. */
const existingAntiAffinityIn = perCluster((cluster) => {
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
    const entry = { term, domains: domainsOf(holders, term.topologyKey) };
    const needed = term.selector?.find(({ operator }) => operator === "In");
    for (const label of needed?.values?.map((value) => `${needed.key}=${value}`) ?? [""]) append(byLabel, label, entry);
  }
  return byLabel;
});

export function antiAffinityFilter(cluster: Cluster, pod: PodFacts): Filter | undefined {
  const existing = existingAntiAffinityIn(cluster);
  const theirs = ["", ...Object.entries(pod.labels).map(([key, value]) => `${key}=${value}`)]
    .flatMap((label) => existing.get(label) ?? [])
    .filter(({ term }) => belongsTo(cluster, term, pod))
    .map(({ domains }) => domains);
  const closed = [...pod.needs.antiAffinity.map((term) => domainsAvoidedBy(cluster, term)), ...theirs];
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
