import type { ApiClient } from "../core/kube/client.ts";
import type { Node, Pod } from "../core/kube/types.ts";
import { type Cluster, objectKey, SOURCES } from "../core/scheduling/cluster/cluster.ts";
import { nodeFactsOf } from "../core/scheduling/cluster/node-facts.ts";
import { isFinished } from "../core/scheduling/cluster/pod.ts";
import { type PodFacts, podFactsOf } from "../core/scheduling/cluster/pod-facts.ts";
import { couldOvertake, decideEviction, type EvictionDecision } from "../core/scheduling/eviction.ts";

/** Whether `follow` may act on a pod at all. */
export function mayFollow({ nodeName, terminating, origin }: PodFacts): boolean {
  return nodeName !== undefined && !terminating && !origin.exemption;
}

/**
 * Judges again with the pod, its node and a target read afresh, since a watch can lag or go silent. Not the target's
 * pods: to list one node's, the API server may read every pod from etcd.
 * Undefined if the move no longer holds, or must wait until an earlier one is done.
 */
export async function confirmMove(
  client: ApiClient,
  cluster: Cluster,
  known: PodFacts,
  target: string,
  { dryRun, signal }: { readonly dryRun?: boolean; readonly signal?: AbortSignal } = {},
): Promise<EvictionDecision | undefined> {
  const nodes = new Map(cluster.nodes);
  const pods = new Map(cluster.pods);
  for (const name of [target, known.nodeName ?? ""]) {
    const node = await named<Node>(client, SOURCES.nodes.path, name, signal);
    if (!node) return undefined;
    nodes.set(name, nodeFactsOf(node));
  }
  const object = await named<Pod>(client, `/api/v1/namespaces/${known.namespace}/pods`, known.name, signal);
  const pod = object && !isFinished(object) ? podFactsOf(object) : undefined;
  if (pod?.uid !== known.uid || !mayFollow(pod)) return undefined;
  pods.set(objectKey(pod), pod);
  const fresh = { ...cluster, nodes, pods, expected: cluster.expected?.filter(({ of }) => of.uid !== pod.uid) };
  const decision = decideEviction(fresh, pod);
  if (!decision?.targets.some(({ name }) => name === target)) return undefined;
  return dryRun || !couldOvertake(fresh, pod, decision) ? decision : undefined;
}

/** The UID precondition protects a new pod of the same name, such as the next pod of a StatefulSet. */
export async function evict(
  client: ApiClient,
  { namespace, name, uid }: PodFacts,
  signal?: AbortSignal,
): Promise<void> {
  const body = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { namespace, name },
    deleteOptions: { preconditions: { uid } },
  };
  // A disruption budget answers 429, and the next try must be judged anew.
  await client.request("POST", `/api/v1/namespaces/${namespace}/pods/${name}/eviction`, { body, retry: false, signal });
}

/** A list of one, which needs no right to get. */
async function named<Item>(
  client: ApiClient,
  path: string,
  name: string,
  signal?: AbortSignal,
): Promise<Item | undefined> {
  const query = { fieldSelector: `metadata.name=${name}` };
  for await (const item of client.list<Item>(path, { query, signal })) return item;
  return undefined;
}
