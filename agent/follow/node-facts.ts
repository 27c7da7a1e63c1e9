import type { NodeFacts, Taint } from "../affinity/node.ts";
import type { Condition, Metadata } from "../affinity/pod.ts";
import { OWNED, parseOwned } from "../reconcile/ownership.ts";

export interface NodeObject {
  readonly metadata: Metadata;
  readonly spec?: { readonly unschedulable?: boolean; readonly taints?: readonly Taint[] };
  readonly status?: { readonly conditions?: readonly Condition[] };
}

export function factsOf({ metadata, spec, status }: NodeObject): NodeFacts {
  const owned = parseOwned(metadata.annotations?.[OWNED]);
  return {
    name: metadata.name,
    labels: metadata.labels ?? {},
    ready: status?.conditions?.find(({ type }) => type === "Ready")?.status === "True" && !metadata.deletionTimestamp,
    cordoned: spec?.unschedulable ?? false,
    taints: spec?.taints ?? [],
    owned: owned.state === "absent" ? undefined : [...owned.labels],
  };
}
