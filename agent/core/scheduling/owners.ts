// Whether a pod's controller would make the same pod again after an eviction.
import { type Cluster, objectKey } from "./cluster/cluster.ts";
import type { PodFacts } from "./cluster/pod-facts.ts";
import { lossOf } from "./loss/loss.ts";

/** Why the pod may not be replaced. */
export interface NotReplaced {
  /** Completes "it fits the node, but ...". */
  readonly text: string;
  /** No new pod would come for certain, so opting in makes no difference. */
  readonly isCertain?: boolean;
}

/** Undefined if its controller will replace it. */
export function whyNotReplaced(cluster: Cluster, pod: PodFacts): NotReplaced | undefined {
  switch (pod.origin.ownerKind) {
    case "ReplicaSet":
      return undefined;
    case "StatefulSet":
      return whyNotByStatefulSet(cluster, pod);
    case "Job": {
      const text = whyNotByJob(cluster, pod);
      return text === undefined ? undefined : { text };
    }
    case undefined:
      return { text: `what ${pod.origin.workload} does after an eviction is not known` };
  }
}

function whyNotByStatefulSet(cluster: Cluster, pod: PodFacts): NotReplaced | undefined {
  const { namespace, origin } = pod;
  const name = ownerNameOf(pod);
  const set = cluster.statefulsets?.get(objectKey({ namespace, name }));
  if (!set || set.uid !== origin.owner) return { text: `${origin.workload} is gone`, isCertain: true };
  const ordinal = Number(pod.name.slice(name.length + 1));
  const index = ordinal - set.firstOrdinal;
  if (!(index >= 0 && index < set.replicas)) return { text: `${origin.workload} no longer wants it`, isCertain: true };

  for (let lower = ordinal - 1; set.isOrdered && lower >= set.firstOrdinal; lower--) {
    if (staysReady(cluster, cluster.pods?.get(objectKey({ namespace, name: `${name}-${lower}` })))) continue;
    const text = `${origin.workload} would make no new pod until ${name}-${lower} is Ready and has its device`;
    return { text, isCertain: true };
  }

  if (set.unlisted) return { text: `${origin.workload} has ${set.unlisted}, which is not judged` };
  const revision = index < set.partition ? set.currentRevision : set.updateRevision;
  if (revision !== undefined && revision === pod.labels["controller-revision-hash"]) return undefined;
  return { text: `the template of ${origin.workload} has changed, so the new pod may need something else` };
}

/** An app that has lost its device may stop being Ready before the pods after it are made again. */
function staysReady(cluster: Cluster, pod: PodFacts | undefined): boolean {
  return pod?.ready === true && !pod.terminating && !lossOf(cluster, pod);
}

function whyNotByJob(cluster: Cluster, pod: PodFacts): string | undefined {
  const { owner, workload, indexFailures = 0 } = pod.origin;
  const job = cluster.jobs?.get(objectKey({ namespace: pod.namespace, name: ownerNameOf(pod) }));
  if (!job || job.uid !== owner) return `${workload} is gone`;
  if (job.unlisted) return `${workload} has ${job.unlisted}, which is not judged`;
  if (job.isDraining) return `${workload} creates no more pods, since one has succeeded`;
  if (job.onEviction === "ignore") return undefined;
  if (job.onEviction === "may-fail") return `an eviction may match a rule that fails ${workload}`;
  if (indexFailures >= (job.retriesPerIndex ?? Number.POSITIVE_INFINITY)) {
    return `an eviction would exceed the backoffLimitPerIndex of ${workload}`;
  }
  // The Job's status may not show the latest evictions yet.
  const inFlight = cluster.expected?.filter(({ of }) => of.origin.owner === owner).length ?? 0;
  return job.retriesLeft > inFlight ? undefined : `an eviction would exceed the backoffLimit of ${workload}`;
}

function ownerNameOf({ origin: { workload = "" } }: PodFacts): string {
  return workload.slice(workload.indexOf("/") + 1);
}
