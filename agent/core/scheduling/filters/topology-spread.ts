import { assignedPodsOf, belongsTo, nodesFitting } from "../cluster/assigned-pods.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { perQuery } from "../cluster/memo.ts";
import type { NodeFacts } from "../cluster/node-facts.ts";
import { untolerated } from "../cluster/node-filters.ts";
import type { Needs, PodFacts, Spread } from "../cluster/pod-facts.ts";
import { type Filter, NONE } from "./obstacle.ts";

/** What decides which nodes a constraint counts. */
interface Scope extends Pick<Needs, "placement" | "tolerations"> {
  readonly topologyKey: string;
  readonly allKeys: readonly string[];
  readonly honoursAffinity: boolean;
  readonly honoursTaints: boolean;
}

const countedIn = perQuery((cluster, scope: Scope) => {
  const nodes = (scope.honoursAffinity ? nodesFitting(cluster, scope.placement) : [...cluster.nodes.values()])
    .filter(({ labels }) => scope.allKeys.every((key) => labels[key] !== undefined))
    .filter((node) => !scope.honoursTaints || untolerated(node, scope.tolerations).length === 0);
  return { nodes: new Set(nodes), domains: new Set(nodes.map(({ labels }) => labels[scope.topologyKey])).size };
});

const podCountsOf = perQuery((cluster, { scope, spread }: { scope: Scope; spread: Spread }) => {
  const { nodes, domains } = countedIn(cluster, scope);
  const [placed, expected] = [new Map<string | undefined, number>(), new Map<string | undefined, number>()];
  // Unlike in pod affinity, an empty selector counts no pod.
  const members = (spread.selector?.length ? assignedPodsOf(cluster, spread) : []).filter(
    ({ pod, node }) => nodes.has(node) && !pod.terminating,
  );
  for (const member of members) {
    const [counts, domain] = [member.expected ? expected : placed, member.node.labels[spread.topologyKey]];
    counts.set(domain, (counts.get(domain) ?? 0) + 1);
  }
  const least = placed.size < domains || domains < spread.minDomains ? 0 : Math.min(...placed.values());
  return { placed, expected, least, members: new Map(members.map((member) => [member.pod.uid, member])) };
});

/** The scheduler's PodTopologySpread, with the pod itself taken off its node. */
export function spreadFilter(cluster: Cluster, pod: PodFacts): Filter | undefined {
  const { placement, tolerations, spread: constraints } = pod.needs;
  if (constraints.length === 0) return undefined;
  const allKeys = constraints.map(({ topologyKey }) => topologyKey);
  const limits = constraints.map((spread) => {
    const { topologyKey, honoursAffinity, honoursTaints, maxSkew } = spread;
    const scope = { placement, tolerations, topologyKey, allKeys, honoursAffinity, honoursTaints };
    const { placed, expected, least, members } = podCountsOf(cluster, { scope, spread });
    const self = members.get(pod.uid);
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
