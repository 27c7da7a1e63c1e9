// What the plugin should offer and report, as a pure function of the devices, the allocations and the running containers.
import type { Offer } from "../core/config/offer.ts";
import type { DeviceHolder, HolderProblem, ProblemCause } from "../core/inventory/allocations.ts";
import { groupBy } from "../core/inventory/fold.ts";
import { shareName } from "../core/labels/claims.ts";
import { overlap } from "../core/offers/identifiers.ts";
import { describeLocation } from "../core/offers/observed-devices.ts";
import { type Allocation, type Allocations, keyOfShare, type PluginApi } from "./allocation/allocations.ts";
import { permanenceOf } from "./container/device-nodes.ts";
import type { OfferedDevice, Problem } from "./discovery/device-registry.ts";
import type { KnownDevice } from "./discovery/recognise.ts";
import type { RunningContainer } from "./guard/guard.ts";

export interface PlanInput {
  readonly prefix: string;
  readonly offers: readonly Offer[];
  readonly devices: readonly OfferedDevice[];
  readonly known: readonly KnownDevice[];
  readonly allocations: Pick<Allocations, "api" | "all" | "ofDevice" | "listed">;
  /** There was a checkpoint, and nothing of it could be read. */
  readonly checkpointLost: boolean;
  readonly saveFailure: string | undefined;
  /** Why a device's nodes cannot be written, by its key. */
  readonly nodeFailures: ReadonlyMap<string, string>;
  /** Why the guard can neither follow nor end a container on this node. */
  readonly cannotGuard: string | undefined;
  /** Undefined where the guard does not see them. */
  readonly containers: readonly RunningContainer[] | undefined;
  /** Set if the runtime's version shows that it has no CDI. */
  readonly runtimeRefusal: string | undefined;
}

export interface Plan {
  readonly api: PluginApi;
  readonly prefix: string;
  readonly offers: readonly Offer[];
  readonly devices: readonly OfferedDevice[];
  /** By ID. */
  readonly shares: ReadonlyMap<string, Share>;
  readonly allocations: readonly Allocation[];
  /** False until the kubelet has listed its pods. Until then it may have holders that `allocations` lacks. */
  readonly listed: boolean;
  /** The containers of each allocation, with what is wrong with them. */
  readonly holders: ReadonlyMap<Allocation, readonly DeviceHolder[]>;
  /** Why this node can serve no claim, if it cannot. */
  readonly noCdi: string | undefined;
}

/** What the kubelet or the scheduler hands out: a device has one for each holder that it may have. */
export interface Share {
  /** A DNS label that lasts as long as the device's key. */
  readonly id: string;
  readonly name: string;
  /** `hwlabel/zigbee` */
  readonly resource: string;
  readonly device: OfferedDevice;
  /** Its holder under this API. A claim keeps its share when the device gets another name. */
  readonly allocation?: Allocation;
  /** Neither it nor its device has a problem. */
  readonly available: boolean;
  /** Why it may get no new holder. There is no `cause` if the device merely has all the holders that it may have. */
  readonly problem?: { readonly cause?: ProblemCause; readonly message: string };
}

const UNCONFIRMED: Problem = {
  cause: "unconfirmed",
  message:
    "is kept back: the plugin's checkpoint was lost or not saved, and a pod holds this device or one like it; delete that pod",
};
const AWAITING_LIST: Problem = {
  cause: "unconfirmed",
  message: "is kept back: the plugin's checkpoint was lost, and the kubelet has not listed its pods",
};
const NO_DEVICE: HolderProblem = {
  cause: "no-device-in-container",
  message:
    "the container runtime started it without its device, and so has no CDI or does not read the chart's cdiDir; " +
    "set enable_cdi = true for containerd 1.7, or correct cdiDir, and then delete the pod",
};
const NOT_MARKED: HolderProblem = { cause: "unguarded", message: "an earlier release of the plugin admitted it" };

const HASH_LENGTH = 12;
const VENDOR_LENGTH = "usb-0403".length;

export function planShares(input: PlanInput): Plan {
  const { prefix, offers, allocations } = input;
  const holders = holdersOf(input);
  const noCdi = input.runtimeRefusal ?? evidenceOfNoCdi([...holders.values()].flat());
  const inDoubt = keysInDoubt(input);
  const devices = input.devices.map((device) => {
    const problem = device.problem ? undefined : problemOfDevice(device, inDoubt, input);
    return problem ? { ...device, problem, warning: problem.message } : device;
  });
  const shares = devices.flatMap((device) => sharesOf(device, noCdi, input));
  return {
    api: allocations.api,
    prefix,
    offers,
    devices,
    shares: new Map(shares.map((share) => [share.id, share])),
    allocations: allocations.all,
    listed: allocations.listed,
    holders,
    noCdi,
  };
}

export function sharesNamed(plan: Plan | undefined, name: string): Share[] {
  return [...(plan?.shares.values() ?? [])].filter((share) => share.name === name);
}

/** A whole sentence, such as `hwlabel/zigbee: the device 10c4:ea60 at 1-2 is not plugged in`. */
export function describeShare({ resource, device: { device, key, interfaces } }: Share, predicate: string): string {
  return `${resource}: the device ${device ? describeLocation(device, interfaces) : key} ${predicate}`;
}

/** What to say of a device that has no share in the plan, though a pod may hold it. */
export function problemOfUnoffered(key: string, { allocations }: Plan): Problem {
  const isUnconfirmed = allocations.some(
    ({ id, unconfirmed }) => keyOfShare(id) === key && unconfirmed && !unconfirmed.exceptAt,
  );
  return isUnconfirmed ? UNCONFIRMED : { cause: "unmatched", message: "is not offered on this node" };
}

/** Why a device that is plugged in and has its files may still go to no container. */
function problemOfDevice(device: OfferedDevice, inDoubt: ReadonlySet<string>, input: PlanInput): Problem | undefined {
  if (input.checkpointLost && !input.allocations.listed) return AWAITING_LIST;
  if (inDoubt.has(device.key)) return UNCONFIRMED;
  if (input.cannotGuard && canBeUnplugged(device))
    return {
      cause: "withheld",
      message: `is withheld, as after an unplug its holder could reach another device: ${input.cannotGuard}`,
    };
  const failure = input.nodeFailures.get(device.key);
  return failure ? { cause: "write-failed", message: `has no device node: ${failure}` } : undefined;
}

function canBeUnplugged({ key, contents, files }: OfferedDevice): boolean {
  if (!contents) return key.startsWith("usb-");
  return files.some((file) => permanenceOf(file.companion ?? contents, file) === "removable");
}

/**
 * Kubernetes counts holders by resource and ID alone. After a change of the name, the prefix, the API or `shares`,
 * it would not count a device's earlier holders, so their shares are kept back until they have gone.
 */
function sharesOf(device: OfferedDevice, noCdi: string | undefined, input: PlanInput): Share[] {
  const { key, offer } = device;
  const { api } = input.allocations;
  const resource = `${input.prefix}/${offer.name}`;
  const isOwn = (allocation: Allocation): boolean =>
    allocation.api === api && [resource, ""].includes(allocation.resource) && keyOfShare(allocation.id) === key;
  const foreign = allocationsReaching(device, input).find((allocation) => !isOwn(allocation));

  const allocations = sharesTaken(key, input);
  const current = allocations.filter((allocation) => isOwn(allocation) || (api === "dra" && allocation.api === api));
  const allocationById = new Map(current.map((allocation) => [allocation.id, allocation]));
  const held = new Set(allocations.filter(isOwn).map(({ id }) => id));
  const offered = new Set(Array.from({ length: offer.shares }, (_, index) => shareName(key, index)));
  const open = new Set([...offered].filter((id) => !held.has(id)).slice(0, Math.max(0, offer.shares - held.size)));

  const problemOf = (id: string): Share["problem"] => {
    if (noCdi) return { cause: "no-cdi", message: `cannot be given to a claim: ${noCdi}` };
    if (foreign) {
      const how = foreign.api === api ? `as ${foreign.resource || "another name"}` : `through ${foreign.api}`;
      return { cause: "conflict", message: `is still held ${how}` };
    }
    if (input.saveFailure && !held.has(id))
      return {
        cause: "write-failed",
        message: `is kept back, as the checkpoint cannot be saved: ${input.saveFailure}`,
      };
    const fits = open.has(id) || (held.has(id) && held.size <= offer.shares && offered.has(id));
    return fits ? undefined : { message: `has as many holders as its ${offer.shares} shares allow` };
  };
  const ids = new Set([...offered, ...input.allocations.ofDevice(key).map(({ id }) => id)]);
  return [...ids].map((id) => {
    const problem = problemOf(id);
    const available = !problem && !device.problem;
    return { id, name: offer.name, resource, device, allocation: allocationById.get(id), problem, available };
  });
}

/** An admin claim is given a share's device without taking the share, as Kubernetes defines it. */
function sharesTaken(key: string, { allocations }: PlanInput): Allocation[] {
  return allocations.ofDevice(key).filter(({ adminClaim }) => !adminClaim);
}

/** The allocations of a device, and those that were given some of its files under another key. */
function allocationsReaching(device: OfferedDevice, input: PlanInput): Allocation[] {
  const itself = input.known.find(({ key }) => key === device.key);
  const overlapping = input.known.filter((other) => other !== itself && itself && overlap(itself, other));
  // A holder of another interface may have been given this one too, before the device was split.
  const reachesThis = ({ slots }: Allocation): boolean =>
    slots.length === 0 ||
    slots.includes("usb") ||
    device.files.some(({ slot, companion }) => !companion && slots.includes(slot));
  return [
    ...[device, ...overlapping].flatMap(({ key }) => sharesTaken(key, input)),
    ...device.siblings.flatMap((key) => sharesTaken(key, input)).filter(reachesThis),
  ];
}

/**
 * Two devices can have one serial, and only the checkpoint says which of them a pod holds. If it was lost or behind,
 * these are the devices that such a pod may have. Neither it nor any other pod may be given them.
 */
function keysInDoubt({ known, allocations }: PlanInput): Set<string> {
  const byKey = new Map<string | undefined, KnownDevice>(known.map((device) => [device.key, device]));
  const isConfirmed = ({ id, unconfirmed }: Allocation): boolean => {
    const device = byKey.get(keyOfShare(id));
    // The key of a device with no serial is made from its place, and so is the same as before.
    return !unconfirmed || (!!device && (!device.bySerial || device.byPlace === unconfirmed.exceptAt));
  };
  const unconfirmed = allocations.all.filter((allocation) => !isConfirmed(allocation));
  const doubtful = [...new Set(unconfirmed.map(({ id }) => keyOfShare(id) ?? id))];
  // A device may have changed its product ID since its key was made. A Coral changes its vendor too, but not its hash.
  const resembles = ({ key, bySerial }: KnownDevice, held: string): boolean =>
    bySerial ? key.startsWith(held.slice(0, VENDOR_LENGTH)) : key.endsWith(held.slice(-HASH_LENGTH));
  const suspects = known.filter((device) => doubtful.some((held) => resembles(device, held))).map(({ key }) => key);
  return new Set(suspects.filter((key) => doubtful.includes(key) || !allocations.ofDevice(key).some(isConfirmed)));
}

/** Joins the kubelet's list, which has the pods' names, to the guard's, which has their UIDs and what they really got. */
function holdersOf({ allocations, devices, containers = [] }: PlanInput): Map<Allocation, DeviceHolder[]> {
  const byName = groupBy(containers, ({ name }) => name);
  const needGuard = new Set<string | undefined>(devices.filter(canBeUnplugged).map(({ key }) => key));

  const problemOf = (allocation: Allocation, holder: DeviceHolder): HolderProblem | undefined => {
    const podUid = allocation.podUids?.[holder.pod];
    const candidates = (byName.get(holder.container) ?? []).filter((each) => !podUid || each.podUid === podUid);
    const marked = candidates.filter(({ shares }) => shares.includes(allocation.id));
    const reason = marked.find(({ unguarded }) => unguarded)?.unguarded;
    if (reason) return { cause: "unguarded", message: reason };
    if (marked.length > 0 || candidates.every(({ shares }) => shares.length > 0)) return undefined;
    if (podUid) return NO_DEVICE;
    return !allocation.marked && needGuard.has(keyOfShare(allocation.id)) ? NOT_MARKED : undefined;
  };
  return new Map(
    allocations.all.map((allocation) => {
      const holders = (allocation.holders ?? []).map((holder) => ({
        ...holder,
        problem: problemOf(allocation, holder),
      }));
      return [allocation, holders];
    }),
  );
}

function evidenceOfNoCdi(holders: readonly DeviceHolder[]): string | undefined {
  const holder = holders.find(({ problem }) => problem === NO_DEVICE);
  return holder && `the pod ${holder.namespace}/${holder.pod} has a claim, but ${NO_DEVICE.message}`;
}
