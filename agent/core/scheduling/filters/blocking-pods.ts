import type { AssignedPod } from "../cluster/assigned-pods.ts";
import type { PodFacts } from "../cluster/pod-facts.ts";

/** Names the pods that are in another's way. */
export function describeBlockingPods(blockingPods: readonly AssignedPod[]): string {
  const names = blockingPods
    .slice(0, 3)
    .map(
      ({ pod, expected }) => `${expected && pod.nodeName ? "the replacement for " : ""}${pod.namespace}/${pod.name}`,
    );
  return names.join(", ") + (blockingPods.length > 3 ? ` and ${blockingPods.length - 3} more` : "");
}

/** A rolling update stops the old pod only once the new one runs, so it waits for ever if the old one is in the way. */
export function remedyForBlockingPods(
  pod: PodFacts,
  blockingPods: readonly AssignedPod[],
  otherwise?: string,
): string | undefined {
  const { workload, owner } = pod.origin;
  const isPredecessor = ({ pod: { namespace, origin, terminating } }: AssignedPod): boolean =>
    !terminating && namespace === pod.namespace && origin.workload === workload && origin.owner !== owner;
  if (pod.nodeName || !workload?.startsWith("deployment/") || !blockingPods.some(isPredecessor)) return otherwise;
  const patch = `'{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'`;
  return `A rolling update waits for ever here, and needs the strategy Recreate. Run: kubectl patch -n ${pod.namespace} ${workload} -p ${patch}`;
}
