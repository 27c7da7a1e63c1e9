import { LRUCache } from "lru-cache";
import { type Metadata, RESOURCE_API } from "../../kube/types.ts";
import type { Labels } from "../../labels/selector.ts";
import {
  type ClaimFacts,
  type ClaimRequests,
  type ClassFacts,
  claimFactsOf,
  classFactsOf,
  type SliceFacts,
  sliceFactsOf,
  type TaintScope,
  taintScopeOf,
  templateFactsOf,
} from "./claim-facts.ts";
import type { Intern } from "./intern.ts";
import { type NodeFacts, nodeFactsOf } from "./node-facts.ts";
import { type JobFacts, jobFactsOf, type StatefulSetFacts, statefulSetFactsOf } from "./owner-facts.ts";
import { type PodFacts, podFactsOf } from "./pod-facts.ts";
import { isExtended } from "./resources.ts";
import { boundVolumeOf, type DriverLimits, driverLimitsOf, type VolumeFacts, volumeFactsOf } from "./volume-facts.ts";

/** What is kept of each kind of object, by the kind's name in an RBAC rule. */
interface FactsByKind {
  readonly nodes: NodeFacts;
  readonly pods: PodFacts;
  readonly namespaces: Labels;
  /** The name of the volume that it is bound to. */
  readonly persistentvolumeclaims: string;
  readonly persistentvolumes: VolumeFacts;
  readonly csinodes: DriverLimits;
  readonly jobs: JobFacts;
  readonly statefulsets: StatefulSetFacts;
  readonly deviceclasses: ClassFacts;
  readonly resourceclaims: ClaimFacts;
  readonly resourceclaimtemplates: ClaimRequests;
  readonly resourceslices: SliceFacts;
  readonly devicetaintrules: TaintScope;
}

export type Kind = keyof FactsByKind;

/** Objects by `objectKey`. A kind that could not be read is absent, which is not the same as empty. */
export type Collections = { readonly [Each in Kind]?: ReadonlyMap<string, FactsByKind[Each]> };

/** A snapshot of the cluster. It must not be mutated, because results are cached by its identity. */
export interface Cluster extends Collections {
  readonly prefix: string;
  readonly nodes: ReadonlyMap<string, NodeFacts>;
  /** Replacements for evicted pods. Each one reserves resources on every node that it might be scheduled to. */
  readonly expected?: readonly ReplacementPod[];
}

/** The pod that will replace an evicted one, and that has no node yet. */
export interface ReplacementPod {
  readonly of: PodFacts;
  readonly targets: readonly string[];
}

export interface KindSource<Facts = unknown> {
  readonly path: string;
  /** Where an older Kubernetes may serve it. A cluster that serves it at no path has no such objects. */
  readonly olderPaths?: readonly string[];
  readonly query?: Readonly<Record<string, string>>;
  // biome-ignore lint/suspicious/noExplicitAny: each reader states the type that its own path serves
  readonly keep: (object: any, intern: Intern) => Facts | undefined;
}

/** Where each kind is listed, and what is kept of it: `follow` and `why` read the same. */
export const SOURCES: { readonly [Each in Kind]: KindSource<FactsByKind[Each]> } = {
  nodes: { path: "/api/v1/nodes", keep: nodeFactsOf },
  pods: {
    path: "/api/v1/pods",
    query: { fieldSelector: "status.phase!=Succeeded,status.phase!=Failed" },
    keep: podFactsOf,
  },
  namespaces: { path: "/api/v1/namespaces", keep: ({ metadata }: { metadata: Metadata }) => metadata.labels ?? {} },
  persistentvolumeclaims: { path: "/api/v1/persistentvolumeclaims", keep: boundVolumeOf },
  persistentvolumes: { path: "/api/v1/persistentvolumes", keep: volumeFactsOf },
  csinodes: { path: "/apis/storage.k8s.io/v1/csinodes", keep: driverLimitsOf },
  jobs: { path: "/apis/batch/v1/jobs", keep: jobFactsOf },
  statefulsets: { path: "/apis/apps/v1/statefulsets", keep: statefulSetFactsOf },
  deviceclasses: { path: `${RESOURCE_API}/deviceclasses`, keep: classFactsOf },
  resourceclaims: { path: `${RESOURCE_API}/resourceclaims`, keep: claimFactsOf },
  resourceclaimtemplates: { path: `${RESOURCE_API}/resourceclaimtemplates`, keep: templateFactsOf },
  resourceslices: { path: `${RESOURCE_API}/resourceslices`, keep: sliceFactsOf },
  devicetaintrules: {
    path: `${RESOURCE_API}/devicetaintrules`,
    olderPaths: ["v1beta2", "v1alpha3"].map((version) => `/apis/resource.k8s.io/${version}/devicetaintrules`),
    keep: taintScopeOf,
  },
};

export const KINDS = Object.keys(SOURCES) as Kind[];

export function objectKey({ namespace, name }: Pick<Metadata, "namespace" | "name">): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** The kinds that judging a pod takes. Until the DeviceClasses are read, DRA may serve any extended resource. */
export function kindsFor(pod: PodFacts, mayUseDra = isExtended): Kind[] {
  const { nodeName, needs, origin, volumeClaims, deviceClaims } = pod;
  const usesDra = deviceClaims.length > 0 || Object.keys(needs.requests).some(mayUseDra);
  const kinds: Kind[] = ["pods"];
  const terms = [...needs.affinity, ...needs.antiAffinity];
  if (terms.some(({ namespaceSelector }) => namespaceSelector?.length)) kinds.push("namespaces");
  if (volumeClaims.length > 0) kinds.push("persistentvolumeclaims", "persistentvolumes", "csinodes");
  if (usesDra) kinds.push("resourceclaims", "resourceslices", "deviceclasses");
  if (deviceClaims.some(({ template }) => template)) kinds.push("resourceclaimtemplates");
  if (!nodeName) return kinds;

  // These matter only to an eviction.
  if (origin.ownerKind === "Job" && !origin.optedIn) kinds.push("jobs");
  if (origin.ownerKind === "StatefulSet") kinds.push("statefulsets");
  if (usesDra) kinds.push("devicetaintrules");
  return kinds;
}

// A result may be as large as the list of nodes, so each function caches only the most recently used.
const MAX_CACHED_QUERIES = 128;

/** Memoizes a function of a cluster snapshot. Use it only where a review would otherwise repeat much work for each pod. */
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
