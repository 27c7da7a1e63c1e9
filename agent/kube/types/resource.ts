// The fields of resource.k8s.io/v1 that hwlabel reads or writes. Types and constants only, so pure code may import this.
import type { Term } from "../../labels/selector.ts";
import type { Metadata } from "./core.ts";

export const RESOURCE_API = "/apis/resource.k8s.io/v1";

/** Exactly one field is set. */
export interface DeviceAttribute {
  readonly string?: string;
  readonly int?: number;
  readonly bool?: boolean;
  readonly version?: string;
}

export interface SliceDevice {
  readonly name: string;
  /** A key with no `domain/` belongs to the domain of the slice's driver. */
  readonly attributes?: Readonly<Record<string, DeviceAttribute>>;
}

export interface ResourceSlice {
  readonly metadata: Metadata;
  readonly spec: {
    readonly driver: string;
    readonly nodeName?: string;
    /** Only the slices of a pool's highest generation count, and only once all `resourceSliceCount` are there. */
    readonly pool: { readonly name: string; readonly generation: number; readonly resourceSliceCount: number };
    readonly devices?: readonly SliceDevice[];
  };
}

export interface DeviceSelector {
  readonly cel?: { readonly expression: string };
}

export interface DeviceClass {
  readonly metadata: Metadata;
  readonly spec: { readonly selectors?: readonly DeviceSelector[] };
}

export interface DeviceDemand {
  readonly deviceClassName: string;
  readonly selectors?: readonly DeviceSelector[];
  readonly allocationMode?: "ExactCount" | "All";
  readonly count?: number;
}

/** Has either `exactly` or `firstAvailable`. */
export interface DeviceRequest {
  readonly name: string;
  readonly exactly?: DeviceDemand & { readonly adminAccess?: boolean };
  readonly firstAvailable?: readonly (DeviceDemand & { readonly name: string })[];
}

export interface ClaimSpec {
  readonly devices?: {
    readonly requests?: readonly DeviceRequest[];
    readonly constraints?: readonly { readonly requests?: readonly string[]; readonly matchAttribute?: string }[];
  };
}

export interface AllocatedDevice {
  /** A request's name, or `request/alternative` for one of `firstAvailable`. */
  readonly request: string;
  readonly driver: string;
  readonly pool: string;
  readonly device: string;
  /** The scheduler gives such a device whoever holds it, and still counts it as free. */
  readonly adminAccess?: boolean;
}

export interface ResourceClaim {
  readonly metadata: Metadata;
  readonly spec: ClaimSpec;
  readonly status?: {
    readonly allocation?: {
      readonly devices?: { readonly results?: readonly AllocatedDevice[] };
      readonly nodeSelector?: { readonly nodeSelectorTerms: readonly Term[] };
    };
    /** The allocation lasts until this is empty. */
    readonly reservedFor?: readonly { readonly resource: string; readonly name: string; readonly uid: string }[];
  };
}

export interface ResourceClaimTemplate {
  readonly metadata: Metadata;
  readonly spec: { readonly spec: ClaimSpec };
}
