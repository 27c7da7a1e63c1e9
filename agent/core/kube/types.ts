import type * as k8s from "@kubernetes/client-node";

/**
 * A model of @kubernetes/client-node as the API server sends it. The library parses times into Dates, and puts `_`
 * before a field whose name is a reserved word; plain JSON has neither.
 */
export type Json<Model> = Model extends Date
  ? string
  : Model extends readonly (infer Item)[]
    ? readonly Json<Item>[]
    : Model extends object
      ? { readonly [Field in keyof Model as Field extends `_${infer Name}` ? Name : Field]: Json<Model[Field]> }
      : Model;

/** Marks fields that the schema leaves optional, but that the API server always sets. */
export type With<Model, Field extends keyof Model> = Model & Required<Pick<Model, Field>>;

/** The same in a manifest, where a person or a template may leave an optional field null. */
export type Nullable<Model> = Model extends readonly (infer Item)[]
  ? readonly Nullable<Item>[]
  : Model extends object
    ? { readonly [Field in keyof Model]: Nullable<Model[Field]> | (undefined extends Model[Field] ? null : never) }
    : Model;

// Kubernetes' core objects. Types and constants only, so pure code may import this.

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
export type Container = Json<k8s.V1Container>;
export type ContainerStatus = Json<k8s.V1ContainerStatus>;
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

// The objects of resource.k8s.io/v1. Types and constants only, so pure code may import this.

export const RESOURCE_API = "/apis/resource.k8s.io/v1";

export type ResourceSlice = Stored<k8s.V1ResourceSlice>;
export type SliceDevice = Json<k8s.V1Device>;
export type DeviceAttribute = Json<k8s.V1DeviceAttribute>;
export type DeviceClass = Stored<k8s.V1DeviceClass>;
export type DeviceTaintRule = Stored<k8s.V1alpha3DeviceTaintRule>;
export type DeviceSelector = Json<k8s.V1DeviceSelector>;

export type ResourceClaim = With<Stored<k8s.ResourceV1ResourceClaim>, "spec">;
export type ResourceClaimTemplate = Stored<k8s.V1ResourceClaimTemplate>;
export type ClaimSpec = Json<k8s.V1ResourceClaimSpec>;
export type DeviceRequest = Json<k8s.V1DeviceRequest>;
/** What `exactly` and each item of `firstAvailable` have in common. */
export type DeviceDemand = Omit<Json<k8s.V1DeviceSubRequest>, "name">;
export type AllocatedDevice = Json<k8s.V1DeviceRequestAllocationResult>;
