import type { Config } from "../../core/config/config.ts";
import type { Offer } from "../../core/config/offer.ts";
import type { Snapshot } from "../../core/daemon/snapshot.ts";
import { type Device, hasIds, idOf } from "../../core/devices/device.ts";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import type { DeviceProblem } from "../../core/inventory/allocations.ts";
import { entryOf, type InventoryEntry } from "../../core/inventory/entry.ts";
import { groupBy } from "../../core/inventory/fold.ts";
import type { DeviceContents, SlottedFile } from "../../core/offers/contents.ts";
import { overlap } from "../../core/offers/identifiers.ts";
import { type ObservedDevice, observeDevices } from "../../core/offers/observed-devices.ts";
import { offeredFiles } from "../../core/offers/offered-files.ts";
import { compareText } from "../../core/text/compare.ts";
import { type Arrival, Arrivals } from "./arrivals.ts";
import { type KnownDevice, recognise } from "./recognise.ts";

export interface OfferedDevice {
  readonly key: string;
  readonly offer: Offer;
  /** As it was last seen; absent if that was before the plugin started. */
  readonly device?: Device;
  /** Set where only these interfaces of a USB device are offered. */
  readonly interfaces?: readonly number[];
  /** The keys of the same USB device's other interfaces. */
  readonly siblings: readonly string[];
  readonly contents?: DeviceContents;
  /** What a new holder gets, its companions' files included. */
  readonly files: readonly SlottedFile[];
  /** What an existing holder may keep. See `filesHeld`. */
  readonly keptFiles?: readonly SlottedFile[];
  /** Why it cannot be used now. */
  readonly problem?: Problem;
  readonly warning?: string;
  /** The last scan could not read it, so all this is from an earlier one. */
  readonly unread?: boolean;
}

export interface Observation {
  readonly snapshot: Snapshot;
  readonly config: Config;
  readonly sysfs: Sysfs;
  readonly isHeld: (key: string) => boolean;
  readonly now: number;
}

export type Problem = Omit<DeviceProblem, "since">;

/** Where a scan's silence is no evidence, because something could not be read. */
interface BlindSpots {
  /** Whether a device that was not found under this name may still have it. */
  hasName(name: string | undefined): boolean;
  /** Whether this device, or with no IDs any on its bus, may be there though it was not observed. */
  hasDevice(device: Pick<InventoryEntry, "bus" | "vendorId" | "productId" | "port">): boolean;
}

interface Presence {
  readonly last?: ObservedDevice;
  readonly problem?: Problem;
  readonly leftAt?: number;
  readonly unread?: boolean;
}

export const NOT_READ: Problem = { cause: "unreadable", message: "cannot be read" };
const ABSENT: Problem = { cause: "absent", message: "is not plugged in" };
const SETTLING: Problem = { cause: "settling", message: "is waiting for its drivers" };
const BLOCKED: Problem = { cause: "blocked", message: "is blocked: the kernel has not authorized it" };
const FORGET_MS = 10 * 60_000;
const MAX_ABSENT = 64;

/** The devices that are offered, present or not. */
export class DeviceRegistry {
  devices: readonly OfferedDevice[] = [];
  /** When a device that has just arrived needs another scan. */
  rescanAt: number | undefined;
  readonly #arrivals = new Arrivals();
  #presences = new Map<string, Presence>();
  #companions: readonly ObservedDevice[] = [];

  constructor(public known: readonly KnownDevice[]) {}

  update({ snapshot, config, sysfs, isHeld, now }: Observation): void {
    const { offers } = config;
    const observedDevices = observeDevices(snapshot, config, sysfs);
    const blind = blindSpotsOf(snapshot, config, observedDevices);
    const arrivals = this.#arrivals.judge(observedDevices, !blind.hasDevice({ bus: "usb" }), now);
    const unconfirmed = observedDevices.filter((observed) => !arrivals.get(observed)?.confirmed);
    const { known, seen } = recognise(this.known, {
      observedDevices: observedDevices.filter((each) => !each.companionName && arrivals.get(each)?.confirmed),
      sawAllLike: ({ device, bySerial }) =>
        !blind.hasDevice(entryOf(device)) && unconfirmed.every((other) => other.bySerial !== bySerial),
      isHeld,
      absentMs: (key) => now - (this.#presences.get(key)?.leftAt ?? now),
      nameOf: ({ key, name }, { offer }) => {
        const isOffered = offers.some((other) => other.name === name);
        // An offer may be in a DeviceRule that cannot be read.
        const mayBeOffered = isOffered || (!!name && config.certainNames?.has(name) === false);
        // A held device that has lost its name stays listed, to read Unhealthy.
        const stays = (mayBeOffered && blind.hasName(name)) || (isOffered && !offer && isHeld(key));
        return stays ? name : offer?.name;
      },
    });
    const settling = [...arrivals.values()].map(({ settlesAt }) => settlesAt).filter((time) => time !== undefined);
    if (unconfirmed.length > 0) this.rescanAt = now;
    else this.rescanAt = settling.length > 0 ? Math.min(...settling) : undefined;

    const presenceOf = (device: KnownDevice): Presence => {
      const observed = seen.get(device.key);
      const before = this.#presences.get(device.key);
      const last = before?.last;
      if (observed && observed.offer?.name === device.name) return present(observed, arrivals.get(observed), before);
      if (observed) return blind.hasName(device.name) ? unread(before) : { last, problem: whyUnnamed(observed, last) };
      if (!mayBeUnobserved(device, last, blind) || isDisplaced(last, observedDevices))
        return { last, problem: ABSENT, leftAt: before?.leftAt ?? now };
      // It may have moved to a place that cannot be read, but it cannot be used in the one that it has left.
      const hasLeft = !!last?.contents && !sysfs.exists(last.contents.folder);
      return hasLeft ? { ...before, problem: before?.problem ?? NOT_READ } : unread(before);
    };
    const presences = new Map(known.map((device) => [device.key, presenceOf(device)]));
    const forgotten = toForget(known, presences, isHeld, now);
    for (const key of forgotten) presences.delete(key);
    this.#presences = presences;
    this.known = known.filter(({ key }) => !forgotten.has(key));
    this.#updateCompanions(observedDevices, arrivals, blind, isHeld);
    const siblingsOf = siblingsAmong(this.known);
    this.devices = this.known
      .flatMap((device) => {
        const offer = offers.find((candidate) => candidate.name === device.name);
        const siblings = siblingsOf(device);
        const presence = presences.get(device.key) ?? {};
        return offer ? [{ key: device.key, offer, siblings, ...stateOf(offer, presence, this.#companions) }] : [];
      })
      .sort((a, b) => compareText(a.key, b.key));
  }

  /** A companion counts once it has settled, and not while a pod still holds it under an earlier offer. */
  #updateCompanions(
    observedDevices: readonly ObservedDevice[],
    arrivals: ReadonlyMap<ObservedDevice, Arrival>,
    blind: BlindSpots,
    isHeld: Observation["isHeld"],
  ): void {
    const ready = observedDevices.filter((observed) => {
      const arrival = observed.companionName && observed.contents ? arrivals.get(observed) : undefined;
      return arrival?.confirmed && arrival.settlesAt === undefined;
    });
    // Unknown is not absent. A stale entry is safe, since the kernel breaks the links to a device that has left.
    const unread = this.#companions.filter(
      (earlier) =>
        (blind.hasName(earlier.companionName) || blind.hasDevice(entryOf(earlier.device))) &&
        !ready.some((found) => found.companionName === earlier.companionName && overlap(found, earlier)),
    );
    const held = this.known.filter(({ key }) => isHeld(key));
    this.#companions = [...ready, ...unread]
      .filter((companion) => !held.some((device) => overlap(device, companion)))
      .sort((a, b) => compareText(a.bySerial ?? a.byPlace, b.bySerial ?? b.byPlace));
  }
}

/** The files of an existing holder. One that was given others, by an earlier config or release, keeps those. */
export function filesHeld({ files, keptFiles = [] }: OfferedDevice, slots: readonly string[]): readonly SlottedFile[] {
  const held = keptFiles.filter(({ slot }) => slots.includes(slot));
  return held.every(({ slot }) => files.some((file) => file.slot === slot)) ? files : held;
}

function blindSpotsOf(snapshot: Snapshot, { certainNames }: Config, observed: readonly ObservedDevice[]): BlindSpots {
  const identified = new Set(observed.map(({ device }) => device));
  // A USB device cannot be told from others while its root hub is unread, however well it was read itself.
  const unidentified = snapshot.devices.map(({ device }) => device).filter((device) => !identified.has(device));
  const unidentifiedIds = new Set(unidentified.filter((device) => device.bus === "usb").map(idOf));
  return {
    hasName: (name) => !!name && (snapshot.unknown.hasName(name) || certainNames?.has(name) === false),
    hasDevice(device) {
      if (snapshot.unknown.hasDevice(device)) return true;
      if (device.bus !== "usb") return false;
      return device.vendorId ? unidentifiedIds.has(`${device.vendorId}:${device.productId}`) : unidentifiedIds.size > 0;
    },
  };
}

function mayBeUnobserved(
  { key, name, byPlace }: KnownDevice,
  last: ObservedDevice | undefined,
  blind: BlindSpots,
): boolean {
  // A device with no IDs is observed only under a name.
  if (key.startsWith("dev-") && blind.hasName(name)) return true;
  // The checkpoint has only its identifiers, which begin with its bus or subsystem.
  return blind.hasDevice(last ? entryOf(last.device) : { bus: byPlace.slice(0, byPlace.indexOf(" ")) });
}

function present(observed: ObservedDevice, arrival: Arrival | undefined, before: Presence | undefined): Presence {
  if (observed.offer && !observed.contents) return unread(before);
  if (arrival?.settlesAt !== undefined) return { last: before?.last, problem: SETTLING };
  return { last: observed };
}

/** Unknown is not absent: what could not be read stays as it was. */
function unread(before: Presence | undefined): Presence {
  return before ? { ...before, unread: true } : { problem: NOT_READ };
}

function whyUnnamed({ device }: ObservedDevice, last: ObservedDevice | undefined): Problem {
  if (device.bus === "usb" && device.blocked) return BLOCKED;
  const hasNewId = last && hasIds(last.device) && hasIds(device) && idOf(last.device) !== idOf(device);
  const detail = hasNewId ? `: it has changed its ID to ${idOf(device)}, which the rule must list too` : "";
  return { cause: "unmatched", message: `no longer matches the name${detail}` };
}

/** Even an incomplete scan shows that a device has left, if another has its port. */
function isDisplaced(last: ObservedDevice | undefined, observedDevices: readonly ObservedDevice[]): boolean {
  if (!last || !hasIds(last.device)) return false;
  const { port } = last.device;
  const other = observedDevices.find(({ device }) => hasIds(device) && device.port === port);
  return !!other && (other.bySerial !== last.bySerial || other.byPlace !== last.byPlace);
}

function stateOf(
  offer: Offer,
  { last, problem, unread }: Presence,
  companions: readonly ObservedDevice[],
): Omit<OfferedDevice, "key" | "offer" | "siblings"> {
  if (!last?.contents) return { files: [], unread, problem: problem ?? NOT_READ };
  const { device, contents, interfaces } = last;
  const { files, keptFiles, warning, cause } = offeredFiles(offer, last, companions);
  const state = { device, contents, interfaces, keptFiles, warning, unread };
  // A pod's paths are fixed when it is admitted, so it must not be admitted with only some of its files.
  if (cause) return { ...state, files: [], problem: problem ?? { cause, message: `${warning}` } };
  return { ...state, files, problem };
}

/** Gives the keys of the other interfaces of a device. */
function siblingsAmong(known: readonly KnownDevice[]): (device: KnownDevice) => string[] {
  const wholeOf = ({ key, partOf }: KnownDevice): string => partOf ?? key;
  const byWhole = groupBy(known, wholeOf);
  return (device) => (byWhole.get(wholeOf(device)) ?? []).map(({ key }) => key).filter((key) => key !== device.key);
}

/** What has been away for long, unless it or a twin is held: a twin that is forgotten would be taken for the held one. */
function toForget(
  known: readonly KnownDevice[],
  presences: ReadonlyMap<string, Presence>,
  isHeld: Observation["isHeld"],
  now: number,
): Set<string> {
  const heldSerials = new Set(known.filter(({ key }) => isHeld(key)).map(({ bySerial }) => bySerial));
  const siblingsOf = siblingsAmong(known);
  const absent = known
    .filter(({ key, bySerial }) => !isHeld(key) && !(bySerial && heldSerials.has(bySerial)))
    .filter((device) => !siblingsOf(device).some(isHeld))
    .flatMap(({ key }) => {
      const leftAt = presences.get(key)?.leftAt;
      return leftAt === undefined ? [] : [{ key, leftAt }];
    })
    .sort((a, b) => b.leftAt - a.leftAt);
  return new Set(
    absent.filter(({ leftAt }, index) => index >= MAX_ABSENT || now - leftAt > FORGET_MS).map(({ key }) => key),
  );
}
