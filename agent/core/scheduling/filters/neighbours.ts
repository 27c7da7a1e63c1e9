// The scheduler's InterPodAffinity and PodTopologySpread. Each filter passes over `leaving`, which will be gone.
import { append, type Cluster, perCluster, perQuery } from "../cluster/cluster.ts";
import { type AssignedPod, assignedPodsIn, assignedPodsOf, belongsTo, nodesFitting } from "../cluster/indexes.ts";
import { type NodeFacts, untolerated } from "../cluster/node-facts.ts";
import type { Needs, PodFacts, PodGroup, Spread } from "../cluster/pod-facts.ts";
import { describeBlockingPods, type Filter, NONE, remedyForBlockingPods } from "./obstacle.ts";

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

export function affinityFilter(cluster: Cluster, pod: PodFacts, leaving: PodFacts): Filter | undefined {
  const terms = pod.needs.affinity;
  if (terms.length === 0) return undefined;
  const matching = matchingDomainsOf(cluster, terms);
  const isOther = (other: AssignedPod): boolean => other.pod.uid !== leaving.uid;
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

export function antiAffinityFilter(cluster: Cluster, pod: PodFacts, leaving: PodFacts): Filter | undefined {
  const existing = existingAntiAffinityIn(cluster);
  const theirs = ["", ...Object.entries(pod.labels).map(([key, value]) => `${key}=${value}`)]
    .flatMap((label) => existing.get(label) ?? [])
    .filter(({ term }) => belongsTo(cluster, term, pod))
    .map(({ domains }) => domains);
  const closed = [...pod.needs.antiAffinity.map((term) => domainsAvoidedBy(cluster, term)), ...theirs];
  if (closed.length === 0) return undefined;
  return ({ labels }) => {
    for (const { topologyKey, assignedPods } of closed) {
      const blockingPods = assignedPods.get(labels[topologyKey])?.filter((other) => other.pod.uid !== leaving.uid);
      if (!blockingPods?.length) continue;
      const text = `anti-affinity keeps the pod out of one ${topologyKey} with ${describeBlockingPods(blockingPods)}`;
      return [{ cause: "neighbours", text, remedy: remedyForBlockingPods(pod, blockingPods) }];
    }
    return NONE;
  };
}

/** What decides which nodes a constraint counts. */
interface Scope extends Pick<Needs, "placement" | "tolerations">, Pick<Spread, "honoursAffinity" | "honoursTaints"> {
  readonly topologyKey: string;
  readonly allKeys: readonly string[];
}

/** Cached apart from the pod counts: each workload has its own selector, but most share a scope, which reads every node. */
const nodesCountedIn = perQuery((cluster, scope: Scope) => {
  const nodes = (scope.honoursAffinity ? nodesFitting(cluster, scope.placement) : [...cluster.nodes.values()])
    .filter(({ labels }) => scope.allKeys.every((key) => labels[key] !== undefined))
    .filter((node) => !scope.honoursTaints || untolerated(node, scope.tolerations).length === 0);
  return { nodes: new Set(nodes), domains: new Set(nodes.map(({ labels }) => labels[scope.topologyKey])).size };
});

const podCountsOf = perQuery((cluster, { scope, spread }: { scope: Scope; spread: Spread }) => {
  const { nodes, domains } = nodesCountedIn(cluster, scope);
  const placed = new Map<string | undefined, number>();
  const expected = new Map<string | undefined, number>();
  // Unlike in pod affinity, an empty selector counts no pod.
  const members = (spread.selector?.length ? assignedPodsOf(cluster, spread) : []).filter(
    ({ pod, node }) => nodes.has(node) && !pod.terminating,
  );
  for (const member of members) {
    const counts = member.expected ? expected : placed;
    const domain = member.node.labels[spread.topologyKey];
    counts.set(domain, (counts.get(domain) ?? 0) + 1);
  }
  const least = placed.size < domains || domains < spread.minDomains ? 0 : Math.min(...placed.values());
  return { placed, expected, least, members: new Map(members.map((member) => [member.pod.uid, member])) };
});

/** The scheduler's PodTopologySpread, with `leaving` taken off its node. */
export function spreadFilter(cluster: Cluster, pod: PodFacts, leaving: PodFacts): Filter | undefined {
  const { placement, tolerations, spread: constraints } = pod.needs;
  if (constraints.length === 0) return undefined;
  const allKeys = constraints.map(({ topologyKey }) => topologyKey);
  const limits = constraints.map((spread) => {
    const { topologyKey, maxSkew, honoursAffinity, honoursTaints } = spread;
    const scope = { placement, tolerations, topologyKey, allKeys, honoursAffinity, honoursTaints };
    const { placed, expected, least, members } = podCountsOf(cluster, { scope, spread });
    const self = members.get(leaving.uid);
    const own = self?.node.labels[topologyKey];
    const floor = self && !self.expected ? Math.min(least, (placed.get(own) ?? 1) - 1) : least;
    const added = Number(belongsTo(cluster, spread, pod));
    const allows = ({ labels: { [topologyKey]: domain } }: NodeFacts): boolean =>
      domain !== undefined &&
      (placed.get(domain) ?? 0) + (expected.get(domain) ?? 0) - Number(domain === own) + added - floor <= maxSkew;
    return { topologyKey, allows };
  });
  return (node) => {
    const broken = limits.find(({ allows }) => !allows(node))?.topologyKey;
    if (broken === undefined) return NONE;
    const text =
      node.labels[broken] === undefined
        ? `lacks the label ${broken}, by which the pod is spread`
        : `the pod would break its topology spread by ${broken} there`;
    return [{ cause: "spread", text }];
  };
}
