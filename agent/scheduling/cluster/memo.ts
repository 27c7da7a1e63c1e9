import type { Cluster } from "./cluster.ts";

// An answer may be as large as the list of nodes, so only this many are kept of each question.
const MAX_ANSWERS = 128;

/** Works a thing out once for each state of the cluster, when it is first asked for. */
export function perCluster<Value>(compute: (cluster: Cluster) => Value): (cluster: Cluster) => Value {
  const known = new WeakMap<Cluster, Value>();
  return (cluster) => {
    if (!known.has(cluster)) known.set(cluster, compute(cluster));
    return known.get(cluster) as Value;
  };
}

/** The same for a question that many pods ask. Questions are alike if their JSON is. */
export function perQuestion<Question, Answer>(
  compute: (cluster: Cluster, question: Question) => Answer,
): (cluster: Cluster, question: Question) => Answer {
  const answersOf = perCluster(() => new Map<string, Answer>());
  return (cluster, question) => {
    const [answers, key] = [answersOf(cluster), JSON.stringify(question)];
    if (answers.has(key)) return answers.get(key) as Answer;
    if (answers.size >= MAX_ANSWERS) answers.clear();
    const answer = compute(cluster, question);
    answers.set(key, answer);
    return answer;
  };
}

export function append<Key, Item>(groups: Map<Key, Item[]>, key: Key, item: Item): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}
