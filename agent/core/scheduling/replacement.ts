import type { Cluster } from "./cluster/cluster.ts";
import type { PodFacts } from "./cluster/pod-facts.ts";

/** Why nothing may replace the pod after an eviction, as a clause. Undefined if its controller will, or it opts in. */
export function whyNotReplaced(cluster: Cluster, pod: PodFacts): string | undefined {
  const { runsOnce, optedIn, owner, ownerKind, workload = "", indexFailures = 0 } = pod.origin;
  if (!runsOnce || optedIn) return undefined;
  const job = ownerKind === "Job" ? cluster.jobs?.get(workload.replace("job", pod.namespace)) : undefined;
  if (!job || job.uid !== owner) return `it runs to completion, and ${workload} may take an eviction for a failure`;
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
