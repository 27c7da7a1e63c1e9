// Kubernetes' core objects. Types and constants only, so pure code may import this.
import type * as k8s from "@kubernetes/client-node";
import type { Json, Nullable, With } from "./json.ts";

export const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
export const PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution";

export type Metadata = With<Json<k8s.V1ObjectMeta>, "name">;
export type Owner = With<Partial<k8s.V1OwnerReference>, "kind" | "name">;
/** An object that the API server has stored, and so has a name. */
export type Stored<Model> = Omit<Json<Model>, "metadata"> & { readonly metadata: Metadata };

export type Pod = With<Stored<k8s.V1Pod>, "spec">;
/** A stored pod's spec, or the part of one that a manifest gives. */
export type PodSpec = Partial<Omit<Pod["spec"], "affinity" | "nodeSelector">> &
  Nullable<Pick<k8s.V1PodSpec, "affinity" | "nodeSelector">>;
export type Affinity = Nullable<k8s.V1Affinity>;
export type PodTerm = Nullable<k8s.V1PodAffinityTerm>;
export type Toleration = Json<k8s.V1Toleration>;
export type SpreadConstraint = Json<k8s.V1TopologySpreadConstraint>;
export type Container = Json<k8s.V1Container>;
export type ContainerStatus = Json<k8s.V1ContainerStatus>;
export type Volume = Json<k8s.V1Volume>;
/** Such as `{cpu: "250m"}`. */
export type Quantities = Readonly<Record<string, string>>;

export type Node = Stored<k8s.V1Node>;
export type Taint = Json<k8s.V1Taint>;
export type CsiNode = Stored<k8s.V1CSINode>;
export type PersistentVolume = With<Stored<k8s.V1PersistentVolume>, "spec">;
export type PersistentVolumeClaim = With<Stored<k8s.V1PersistentVolumeClaim>, "spec">;

/** What the agent knows of its own Node. */
export type NodeMetadata = Pick<Metadata, "uid" | "labels" | "annotations">;

/** A JSON merge patch of a Node's metadata, where null removes a key. */
export interface NodePatch {
  readonly labels: Readonly<Record<string, string | null>>;
  readonly annotations: Readonly<Record<string, string | null>>;
}
