import { LRUCache } from "lru-cache";
import type { Cluster } from "./cluster.ts";

// A result may be as large as the list of nodes, so each function caches only the most recently used.
const MAX_CACHED_QUERIES = 128;

/** Memoizes a function of a cluster snapshot. */
export function perCluster<Value>(compute: (cluster: Cluster) => Value): (cluster: Cluster) => Value {
  const known = new WeakMap<Cluster, Value>();
  return (cluster) => {
    if (!known.has(cluster)) known.set(cluster, compute(cluster));
    return known.get(cluster) as Value;
  };
}

/** Memoizes a function of a snapshot and a query that many pods share. Queries are compared by their JSON. */
export function perQuery<Query, Answer extends object | boolean>(
  compute: (cluster: Cluster, query: Query) => Answer,
): (cluster: Cluster, query: Query) => Answer {
  const answersOf = perCluster(() => new LRUCache<string, Answer>({ max: MAX_CACHED_QUERIES }));
  return (cluster, query) => {
    const answers = answersOf(cluster);
    const key = typeof query === "string" ? query : JSON.stringify(query);
    if (answers.has(key)) return answers.get(key) as Answer;
    const answer = compute(cluster, query);
    answers.set(key, answer);
    return answer;
  };
}

export function append<Key, Item>(groups: Map<Key, Item[]>, key: Key, item: Item): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}
