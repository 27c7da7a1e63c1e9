import type {
  AllocatedDevice,
  ClaimSpec,
  DeviceClass,
  DeviceSelector,
  ResourceClaim,
  ResourceClaimTemplate,
  ResourceSlice,
  SliceDevice,
} from "../../kube/types.ts";
import type { Term } from "../../labels/selector.ts";
import type { Intern } from "./intern.ts";
import { type Placement, placementOfTerms } from "./placement.ts";
import { millisecondsOf } from "./pod.ts";

export interface RequestFacts {
  readonly request: string;
  readonly deviceClass: string;
  readonly selectors: readonly string[];
  readonly count: number | "all";
}

export interface ClaimRequests {
  readonly requests: readonly RequestFacts[];
  /** A feature of the claim that is not judged. */
  readonly unknown?: string;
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

const PLAIN_REQUEST = ["deviceClassName", "selectors", "allocationMode", "count", "tolerations"];
const PLAIN_DEVICE = ["name", "attributes", "capacity"];

export function claimFactsOf({ spec, status }: ResourceClaim, intern: Intern): ClaimFacts {
  const terms = status?.allocation?.nodeSelector?.nodeSelectorTerms;
  const { requests, unknown } = intern(claimRequestsOf(spec));
  return {
    requests,
    unknown,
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
    hasConditions: fieldBeyond(PLAIN_DEVICE, device) !== undefined,
  }));
  return nodeName ? { driver, nodeName, pool, devices: published } : undefined;
}

function claimRequestsOf({ devices }: ClaimSpec): ClaimRequests {
  const requests = devices?.requests ?? [];
  const unknowns = requests.map(({ exactly }) => (exactly ? fieldBeyond(PLAIN_REQUEST, exactly) : "firstAvailable"));
  return {
    requests: requests.flatMap(({ name, exactly, firstAvailable = [] }) =>
      (exactly
        ? [{ ...exactly, name }]
        : firstAvailable.map((each) => ({ ...each, name: `${name}/${each.name}` }))
      ).map(
        (each): RequestFacts => ({
          request: each.name,
          deviceClass: each.deviceClassName,
          selectors: expressionsOf(each.selectors),
          count: each.allocationMode === "All" ? "all" : (each.count ?? 1),
        }),
      ),
    ),
    unknown: devices?.constraints?.length ? "constraints" : unknowns.find(Boolean),
  };
}

function idOf(driver: string, pool: string, device: string): string {
  return [driver, pool, device].join("/");
}

function expressionsOf(selectors: readonly DeviceSelector[] = []): string[] {
  return selectors.map(({ cel }) => cel?.expression ?? "");
}

function fieldBeyond(known: readonly string[], object: object): string | undefined {
  return Object.entries(object).find(([field, value]) => value && !known.includes(field))?.[0];
}
