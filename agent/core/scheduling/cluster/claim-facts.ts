import type {
  AllocatedDevice,
  ClaimSpec,
  DeviceClass,
  DeviceDemand,
  DeviceRequest,
  DeviceSelector,
  DeviceTaintRule,
  ResourceClaim,
  ResourceClaimTemplate,
  ResourceSlice,
  SliceDevice,
} from "../../kube/types.ts";
import type { Term } from "../../labels/selector.ts";
import { DEVICE_CLAIM, SLICE_DEVICE, unlistedIn } from "./allowlist.ts";
import type { Intern } from "./intern.ts";
import { type Placement, placementOfTerms } from "./placement.ts";
import { millisecondsOf } from "./pod.ts";

export interface RequestFacts {
  readonly request: string;
  readonly deviceClass: string;
  readonly selectors: readonly string[];
  readonly count: number | "all";
  /** It takes no share: it gets devices that others hold, and leaves them free for others. */
  readonly adminAccess?: boolean;
}

export interface ClaimRequests {
  readonly requests: readonly RequestFacts[];
  /** A field of the claim that is not on the allowlist. */
  readonly unlisted?: string;
}

export interface ClaimFacts extends ClaimRequests {
  readonly allocation?: {
    readonly devices: readonly ClaimedDevice[];
    /** The nodes that can use the devices; absent for all. Usually one node's name, which takes less memory. */
    readonly nodes?: string | Placement;
  };
}

export interface ClassFacts {
  readonly selectors: readonly string[];
  readonly extendedResourceName: string | undefined;
  readonly createdAt: number;
}

export interface SliceFacts {
  readonly driver: string;
  readonly nodeName: string;
  readonly pool: ResourceSlice["spec"]["pool"];
  readonly devices: readonly PublishedDevice[];
}

/** A device in a ResourceSlice. */
export interface PublishedDevice extends Pick<SliceDevice, "name" | "attributes"> {
  /** Unique in the cluster. */
  readonly id: string;
  readonly driver: string;
  /** It has taints, counters or conditions, so whether a claim would get it is not judged. */
  readonly hasConditions: boolean;
}

/** A device that a claim was given. */
export interface ClaimedDevice
  extends Pick<PublishedDevice, "id" | "name" | "driver">,
    Pick<AllocatedDevice, "request" | "adminAccess"> {}

/** The devices that a DeviceTaintRule keeps new claims from. A field that is absent matches every device. */
export interface TaintScope {
  readonly driver?: string;
  readonly pool?: string;
  readonly device?: string;
}

export function claimFactsOf({ spec, status }: ResourceClaim, intern: Intern): ClaimFacts {
  const terms = status?.allocation?.nodeSelector?.nodeSelectorTerms;
  const { requests, unlisted } = intern(claimRequestsOf(spec));
  return {
    requests,
    unlisted,
    allocation: status?.allocation && {
      devices: (status.allocation.devices?.results ?? []).map(
        ({ driver, pool, device: name, request, adminAccess }) => ({
          id: idOf(driver, pool, name),
          name,
          driver,
          request,
          adminAccess,
        }),
      ),
      nodes: terms && (onlyNodeOf(terms) ?? intern(placementOfTerms(terms))),
    },
  };
}

function onlyNodeOf([term, ...others]: readonly Term[]): string | undefined {
  const [field, ...otherFields] = term?.matchFields ?? [];
  const isAlone = others.length + otherFields.length === 0 && !term?.matchExpressions?.length;
  return isAlone && field?.operator === "In" && field.values?.length === 1 ? field.values[0] : undefined;
}

export function templateFactsOf({ spec }: ResourceClaimTemplate, intern: Intern): ClaimRequests {
  return intern(claimRequestsOf(spec.spec));
}

export function classFactsOf({ metadata, spec }: DeviceClass): ClassFacts {
  const { selectors, extendedResourceName } = spec;
  return {
    selectors: expressionsOf(selectors),
    extendedResourceName,
    createdAt: millisecondsOf(metadata.creationTimestamp),
  };
}

/** Undefined for a slice that is not local to one node. */
export function sliceFactsOf({ spec }: ResourceSlice, intern: Intern): SliceFacts | undefined {
  const { driver, nodeName, pool, devices } = spec;
  // The API server gives null for a slice with no devices.
  const published = (devices ?? []).map((device) => ({
    id: idOf(driver, pool.name, device.name),
    name: device.name,
    driver,
    attributes: intern(device.attributes ?? {}),
    hasConditions: unlistedIn(device, SLICE_DEVICE) !== undefined,
  }));
  return nodeName ? { driver, nodeName, pool, devices: published } : undefined;
}

/** Kubernetes 1.33 and 1.34 can narrow a rule by class and by CEL. Passing over those only makes the scope wider. */
export function taintScopeOf({ spec: { deviceSelector, taint } }: DeviceTaintRule): TaintScope | undefined {
  if (!deviceSelector || taint.effect === "None") return undefined;
  return { driver: deviceSelector.driver, pool: deviceSelector.pool, device: deviceSelector.device };
}

function claimRequestsOf({ devices }: ClaimSpec): ClaimRequests {
  return { requests: (devices?.requests ?? []).flatMap(alternativesOf), unlisted: unlistedIn(devices, DEVICE_CLAIM) };
}

function alternativesOf({ name, exactly, firstAvailable = [] }: DeviceRequest): RequestFacts[] {
  if (exactly) return [{ ...requestFactsOf(name, exactly), adminAccess: exactly.adminAccess }];
  return firstAvailable.map((each) => requestFactsOf(`${name}/${each.name}`, each));
}

function requestFactsOf(
  request: string,
  { deviceClassName, selectors, allocationMode, count = 1 }: DeviceDemand,
): RequestFacts {
  return {
    request,
    deviceClass: deviceClassName,
    selectors: expressionsOf(selectors),
    count: allocationMode === "All" ? "all" : count,
  };
}

function idOf(driver: string, pool: string, device: string): string {
  return [driver, pool, device].join("/");
}

function expressionsOf(selectors: readonly DeviceSelector[] = []): string[] {
  return selectors.map(({ cel }) => cel?.expression ?? "");
}
