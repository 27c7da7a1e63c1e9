// The objects of resource.k8s.io/v1. Types and constants only, so pure code may import this.
import type * as k8s from "@kubernetes/client-node";
import type { Stored } from "./core.ts";
import type { Json, With } from "./json.ts";

export const RESOURCE_API = "/apis/resource.k8s.io/v1";

export type ResourceSlice = Stored<k8s.V1ResourceSlice>;
export type SliceDevice = Json<k8s.V1Device>;
export type DeviceAttribute = Json<k8s.V1DeviceAttribute>;
export type DeviceClass = Stored<k8s.V1DeviceClass>;
export type DeviceSelector = Json<k8s.V1DeviceSelector>;

export type ResourceClaim = With<Stored<k8s.ResourceV1ResourceClaim>, "spec">;
export type ResourceClaimTemplate = Stored<k8s.V1ResourceClaimTemplate>;
export type ClaimSpec = Json<k8s.V1ResourceClaimSpec>;
export type DeviceRequest = Json<k8s.V1DeviceRequest>;
/** What `exactly` and each item of `firstAvailable` have in common. */
export type DeviceDemand = Omit<Json<k8s.V1DeviceSubRequest>, "name">;
export type AllocatedDevice = Json<k8s.V1DeviceRequestAllocationResult>;
