import type { Offer } from "../../core/config/offer.ts";
import { type Device, hasIds, idOf } from "../../core/devices/device.ts";
import type { DeviceProblem } from "../../core/inventory/allocations.ts";
import { groupBy } from "../../core/inventory/fold.ts";
import type { DeviceContents, SlottedFile } from "../../core/offers/contents.ts";
import { overlap } from "../../core/offers/identifiers.ts";
import type { ObservedDevice } from "../../core/offers/observed-devices.ts";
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
  /** With `interfaces`: what the offer would give of the whole device. See `filesHeld`. */
  readonly wholeFiles?: readonly SlottedFile[];
  /** Why it cannot be used now. */
  readonly problem?: Problem;
  readonly warning?: string;
  /** The last scan could not read it, so all this is from an earlier one. */
  readonly unread?: boolean;
}

export interface Observation {
  readonly observedDevices: readonly ObservedDevice[];
  readonly complete: boolean;
  readonly offers: readonly Offer[];
  /** As in `Config`: set while some rules cannot be read. */
  readonly certainNames?: ReadonlySet<string>;
  readonly isHeld: (key: string) => boolean;
  readonly now: number;
}

export type Problem = Omit<DeviceProblem, "since">;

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

  update({ observedDevices, complete, offers, certainNames, isHeld, now }: Observation): void {
    /** Whether a device that was not found under a name surely does not have it. */
    const isSure = (name?: string): boolean => complete && (!name || (certainNames?.has(name) ?? true));
    const arrivals = this.#arrivals.judge(observedDevices, complete, now);
    const unsure = observedDevices.filter((observed) => !arrivals.get(observed)?.confirmed);
    const { known, seen } = recognise(this.known, {
      observedDevices: observedDevices.filter((observed) => !observed.companionName && !unsure.includes(observed)),
      sawAll: (serial) => complete && unsure.every(({ bySerial }) => bySerial !== serial),
      isHeld,
      absentMs: (key) => now - (this.#presences.get(key)?.leftAt ?? now),
      nameOf: ({ key, name }, { offer }) => {
        // An incomplete scan may have missed what its rule looks at. A held device stays listed, to read Unhealthy.
        const stays = offers.some((other) => other.name === name) && (!complete || (!offer && isHeld(key)));
        const isRuleUnknown = name && certainNames && !certainNames.has(name);
        return stays || isRuleUnknown ? name : offer?.name;
      },
    });
    const settling = [...arrivals.values()].flatMap(({ settlesAt }) => settlesAt ?? []);
    this.rescanAt = unsure.length > 0 ? now : settling.length > 0 ? Math.min(...settling) : undefined;

    const presenceOf = ({ key, name }: KnownDevice): Presence => {
      const [observed, before] = [seen.get(key), this.#presences.get(key)];
      if (observed && observed.offer?.name === name) return present(observed, arrivals.get(observed), before);
      if (observed && isSure(name)) return { last: before?.last, problem: whyUnnamed(observed, before?.last) };
      if (observed && complete) return unread(before);
      if (!complete && !isDisplaced(before?.last, observedDevices)) return unread(before);
      return { last: before?.last, problem: ABSENT, leftAt: before?.leftAt ?? now };
    };
    const presences = new Map(known.map((device) => [device.key, presenceOf(device)]));
    const forgotten = toForget(known, presences, isHeld, now);
    for (const key of forgotten) presences.delete(key);
    this.#presences = presences;
    this.known = known.filter(({ key }) => !forgotten.has(key));
    this.#updateCompanions(observedDevices, arrivals, isSure, isHeld);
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
    isSure: (name?: string) => boolean,
    isHeld: Observation["isHeld"],
  ): void {
    const ready = observedDevices.filter((observed) => {
      const arrival = observed.companionName && observed.contents ? arrivals.get(observed) : undefined;
      return arrival?.confirmed && arrival.settlesAt === undefined;
    });
    // Unknown is not absent. A stale entry is safe, since the kernel breaks the links to a device that has left.
    const unread = this.#companions.filter(
      (earlier) =>
        !isSure(earlier.companionName) &&
        !ready.some((found) => found.companionName === earlier.companionName && overlap(found, earlier)),
    );
    const held = this.known.filter(({ key }) => isHeld(key));
    this.#companions = [...ready, ...unread]
      .filter((companion) => !held.some((device) => overlap(device, companion)))
      .sort((a, b) => compareText(a.bySerial ?? a.byPlace, b.bySerial ?? b.byPlace));
  }
}

/** The files of an existing holder. One that was given other interfaces, before its offer was narrowed, keeps them. */
export function filesHeld({ files, wholeFiles = [] }: OfferedDevice, slots: readonly string[]): readonly SlottedFile[] {
  const held = wholeFiles.filter(({ slot }) => slots.includes(slot));
  return held.every(({ slot }) => files.some((file) => file.slot === slot)) ? files : held;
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
  const { files, warning, cause } = offeredFiles(offer, last, companions);
  const wholeFiles = interfaces && offeredFiles(offer, { ...last, interfaces: undefined }, companions).files;
  const state = { device, contents, interfaces, wholeFiles, warning, unread };
  // A pod's paths are fixed when it is admitted, so it must not be admitted with only some of its files.
  if (cause) return { ...state, files: [], problem: problem ?? { cause, message: `${warning}` } };
  return { ...state, files, problem };
}

/** Gives the keys of the other interfaces of a device. */
function siblingsAmong(known: readonly KnownDevice[]): (device: KnownDevice) => string[] {
  const wholeOf = ({ key, partOf }: KnownDevice): string => partOf ?? key;
  const byWhole = groupBy(known, wholeOf);
  return (device) => (byWhole.get(wholeOf(device)) ?? []).flatMap(({ key }) => (key === device.key ? [] : [key]));
}

/** What has been away for long, unless it or a twin is held: a twin that is forgotten would be taken for the held one. */
function toForget(
  known: readonly KnownDevice[],
  presences: ReadonlyMap<string, Presence>,
  isHeld: Observation["isHeld"],
  now: number,
): Set<string> {
  const heldSerials = new Set(known.flatMap(({ key, bySerial }) => (isHeld(key) && bySerial) || []));
  const siblingsOf = siblingsAmong(known);
  const absent = known
    .filter(({ key, bySerial }) => !isHeld(key) && !heldSerials.has(bySerial ?? ""))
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
