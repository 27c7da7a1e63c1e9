import type { LabelSelector, Labels, Term } from "./selector.ts";

export const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
export const PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution";

export interface PodTerm {
  readonly topologyKey: string;
  readonly labelSelector?: LabelSelector | null;
  readonly namespaces?: readonly string[] | null;
  readonly namespaceSelector?: LabelSelector | null;
}

export interface Affinity {
  readonly nodeAffinity?: {
    readonly [REQUIRED]?: { readonly nodeSelectorTerms?: readonly Term[] | null } | null;
    readonly [PREFERRED]?: readonly { readonly weight: number; readonly preference?: Term | null }[] | null;
  } | null;
  readonly podAffinity?: { readonly [REQUIRED]?: readonly PodTerm[] | null } | null;
  readonly podAntiAffinity?: { readonly [REQUIRED]?: readonly PodTerm[] | null } | null;
}

export interface Toleration {
  readonly key?: string;
  readonly operator?: string;
  readonly value?: string;
  readonly effect?: string;
}

/** The fields of a pod's spec that say where it may run. */
export interface PodSpec {
  readonly nodeName?: string;
  readonly nodeSelector?: Labels | null;
  readonly affinity?: Affinity | null;
  readonly tolerations?: readonly Toleration[];
}

export interface Owner {
  readonly apiVersion?: string;
  readonly kind: string;
  readonly name: string;
  readonly controller?: boolean;
}

export interface Metadata {
  readonly name: string;
  readonly namespace?: string;
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly deletionTimestamp?: string;
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly ownerReferences?: readonly Owner[];
  readonly managedFields?: readonly { readonly fieldsV1?: { readonly "f:spec"?: object } }[];
}

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly message?: string;
}

export interface Pod {
  readonly metadata: Metadata;
  readonly spec: PodSpec;
  readonly status?: {
    readonly phase?: string;
    readonly message?: string;
    readonly conditions?: readonly Condition[];
  };
}

export function isFinished(pod: Pod): boolean {
  return pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";
}

export function controllerOf(metadata: Metadata): Owner | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

/** The workload that a user edits. A Deployment names each ReplicaSet after itself and the template's hash. */
export function workloadOf(metadata: Metadata): Owner | undefined {
  const owner = controllerOf(metadata);
  const suffix = `-${metadata.labels?.["pod-template-hash"]}`;
  if (owner?.kind !== "ReplicaSet" || !owner.name.endsWith(suffix)) return owner;
  return { kind: "Deployment", name: owner.name.slice(0, -suffix.length) };
}

/** As kubectl names an object: `deployment/web`. */
export function referenceTo({ kind, name }: Pick<Owner, "kind" | "name">): string {
  return `${kind.toLowerCase()}/${name}`;
}
