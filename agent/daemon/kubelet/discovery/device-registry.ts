import type { Offer } from "../../../config/offer.ts";
import { type Device, hasIds } from "../../../devices/device.ts";
import { compareText } from "../../../text/order.ts";
import { selectFiles } from "../container/select-files.ts";
import { type Arrival, Arrivals } from "./arrivals.ts";
import type { DeviceContents, SlottedFile } from "./contents.ts";
import type { ObservedDevice } from "./observed-devices.ts";
import { type KnownDevice, recognise } from "./recognise.ts";

export interface OfferedDevice {
  readonly key: string;
  readonly offer: Offer;
  /** As it was last seen; absent if that was before the plugin started. */
  readonly device?: Device;
  readonly contents?: DeviceContents;
  readonly files: readonly SlottedFile[];
  /** Why it cannot be used now, as the end of a sentence about it. */
  readonly trouble?: string;
  readonly warning?: string;
  /** The last scan could not read it, so all this is from an earlier one. */
  readonly unread?: boolean;
}

export interface Observation {
  readonly observedDevices: readonly ObservedDevice[];
  readonly complete: boolean;
  readonly offers: readonly Offer[];
  readonly isHeld: (key: string) => boolean;
  readonly now: number;
}

interface Presence {
  readonly last?: ObservedDevice;
  readonly trouble?: string;
  readonly leftAt?: number;
  readonly unread?: boolean;
}

const ABSENT = "is not plugged in";
export const UNREADABLE = "cannot be read";
const FORGET_MS = 10 * 60_000;
const MAX_ABSENT = 64;

/** The devices that are offered, present or not. */
export class DeviceRegistry {
  devices: readonly OfferedDevice[] = [];
  /** When a device that has just arrived needs another scan. */
  rescanAt: number | undefined;
  readonly #arrivals = new Arrivals();
  #presences = new Map<string, Presence>();

  constructor(public known: readonly KnownDevice[]) {}

  update({ observedDevices, complete, offers, isHeld, now }: Observation): void {
    const arrivals = this.#arrivals.judge(observedDevices, complete, now);
    const unsure = observedDevices.filter((observed) => !arrivals.get(observed)?.confirmed);
    const { known, seen } = recognise(this.known, {
      observedDevices: observedDevices.filter((observed) => !unsure.includes(observed)),
      sawAll: (serial) => complete && unsure.every(({ bySerial }) => bySerial !== serial),
      isHeld,
      nameOf: ({ key, name }, { offer }) => {
        // An incomplete scan may have missed what its rule looks at. A held device stays listed, to read Unhealthy.
        const stays = offers.some((other) => other.name === name) && (!complete || (!offer && isHeld(key)));
        return stays ? name : offer?.name;
      },
    });
    const settling = [...arrivals.values()].flatMap(({ settlesAt }) => settlesAt ?? []);
    this.rescanAt = unsure.length > 0 ? now : settling.length > 0 ? Math.min(...settling) : undefined;

    const presenceOf = ({ key, name }: KnownDevice): Presence => {
      const [observed, before] = [seen.get(key), this.#presences.get(key)];
      if (observed && observed.offer?.name === name) return present(observed, arrivals.get(observed), before);
      if (observed && complete) return { last: before?.last, trouble: whyUnnamed(observed) };
      if (!complete && !isDisplaced(before?.last, observedDevices)) return unread(before);
      return { last: before?.last, trouble: ABSENT, leftAt: before?.leftAt ?? now };
    };
    const presences = new Map(known.map((device) => [device.key, presenceOf(device)]));
    const forgotten = toForget(known, presences, isHeld, now);
    for (const key of forgotten) presences.delete(key);
    this.#presences = presences;
    this.known = known.filter(({ key }) => !forgotten.has(key));
    this.devices = this.known
      .flatMap(({ key, name }) => {
        const offer = offers.find((candidate) => candidate.name === name);
        return offer ? [offered(key, offer, presences.get(key) ?? {})] : [];
      })
      .sort((a, b) => compareText(a.key, b.key));
  }
}

function present(observed: ObservedDevice, arrival: Arrival | undefined, before: Presence | undefined): Presence {
  if (observed.offer && !observed.contents) return unread(before);
  if (arrival?.settlesAt !== undefined) return { last: before?.last, trouble: "is waiting for its drivers" };
  return { last: observed };
}

/** Unknown is not absent: what could not be read stays as it was. */
function unread(before: Presence | undefined): Presence {
  return before ? { ...before, unread: true } : { trouble: UNREADABLE };
}

function whyUnnamed({ device }: ObservedDevice): string {
  return device.bus === "usb" && device.blocked
    ? "is blocked: the kernel has not authorized it"
    : "no longer matches the name";
}

/** Even an incomplete scan shows that a device has left, if another has its port. */
function isDisplaced(last: ObservedDevice | undefined, observedDevices: readonly ObservedDevice[]): boolean {
  if (!last || !hasIds(last.device)) return false;
  const { port } = last.device;
  const other = observedDevices.find(({ device }) => hasIds(device) && device.port === port);
  return !!other && (other.bySerial !== last.bySerial || other.byPlace !== last.byPlace);
}

function offered(key: string, offer: Offer, { last, trouble, unread }: Presence): OfferedDevice {
  const { files, warning } = last?.contents ? selectFiles(offer, last.contents) : { files: [], warning: undefined };
  const lack = files.length === 0 ? (warning ?? UNREADABLE) : undefined;
  return {
    key,
    offer,
    device: last?.device,
    contents: last?.contents,
    files,
    warning,
    unread,
    trouble: trouble ?? lack,
  };
}

/** What has been away for long, unless it or a twin is held: a twin that is forgotten would be taken for the held one. */
function toForget(
  known: readonly KnownDevice[],
  presences: ReadonlyMap<string, Presence>,
  isHeld: Observation["isHeld"],
  now: number,
): Set<string> {
  const heldSerials = new Set(known.flatMap(({ key, bySerial }) => (isHeld(key) && bySerial) || []));
  const absent = known
    .filter(({ key, bySerial }) => !isHeld(key) && !heldSerials.has(bySerial ?? ""))
    .flatMap(({ key }) => {
      const leftAt = presences.get(key)?.leftAt;
      return leftAt === undefined ? [] : [{ key, leftAt }];
    })
    .sort((a, b) => b.leftAt - a.leftAt);
  return new Set(
    absent.filter(({ leftAt }, index) => index >= MAX_ABSENT || now - leftAt > FORGET_MS).map(({ key }) => key),
  );
}
