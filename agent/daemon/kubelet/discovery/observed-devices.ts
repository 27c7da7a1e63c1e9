import type { Offer } from "../../../config/offer.ts";
import { type Device, idOf } from "../../../devices/device.ts";
import { folderOf } from "../../../devices/device-files.ts";
import { identify } from "../../../devices/identity.ts";
import type { Sysfs } from "../../../devices/sysfs.ts";
import type { Snapshot } from "../../snapshot.ts";
import { type DeviceContents, readContents } from "./contents.ts";

/** What a device can be known by. */
export interface DeviceIdentifiers {
  readonly bySerial?: string;
  readonly byPlace: string;
  /** The sysfs folder of a device that is not on USB. One such device can be part of another. */
  readonly folder?: string;
}

/** A device as one scan saw it. */
export interface ObservedDevice extends DeviceIdentifiers {
  readonly device: Device;
  /** The first offer that names it. */
  readonly offer?: Offer;
  /** Read only if it is offered, and absent if that failed. */
  readonly contents?: DeviceContents;
}

// A USB Coral has no serial, and takes another ID when its holder loads its firmware.
const [FRESH_CORAL, LOADED_CORAL] = ["usb 1a6e:089a ", "usb 18d1:9302 "];

/** Every device that can be told from others, the offered ones first. */
export function observeDevices(snapshot: Snapshot, offers: readonly Offer[], sysfs: Sysfs): ObservedDevice[] {
  const all = [...snapshot.devices.map(({ device }) => device), ...snapshot.excluded];
  const identities = identify(all);
  const usb = new Map(all.flatMap((device) => (device.bus === "usb" ? [[device.port, device] as const] : [])));
  const sight = (device: Device, offer?: Offer, parts: readonly Device[] = []): ObservedDevice[] => {
    const identity = identities.get(device);
    if (!identity) return [];
    if (device.bus === "usb") {
      // Without its root hub's strings, a device would seem to be in another place.
      const controllerIsKnown = snapshot.complete || usb.get(`usb${device.port.match(/\d+/)}`)?.serial;
      if (device.partial || !controllerIsKnown) return [];
    }
    const contents = offer && attempt(() => contentsOf(sysfs, device, parts));
    const folder = device.bus === "usb" ? undefined : contents?.folder;
    // The kernel's name alone, such as `sdb`, goes to whichever device comes first.
    const byPlace =
      device.bus === "subsystem"
        ? `${device.subsystem} ${folder}`
        : identity.byPlace.replace(LOADED_CORAL, FRESH_CORAL);
    if (device.bus === "subsystem" && !folder) return [];
    return [{ device, offer, contents, bySerial: identity.bySerial, byPlace, folder }];
  };

  const taken = new Set<Device>();
  const observedDevices: ObservedDevice[] = [];
  for (const offer of offers) {
    // A tty of a USB stick is offered as that stick, so that it has the stick's identity, and the stick one name.
    const wholes = new Map<Device, Device[]>();
    for (const { device, names } of snapshot.devices) {
      if (!names.includes(offer.name)) continue;
      const whole = (device.bus === "subsystem" && usb.get(device.parent ?? "")) || device;
      wholes.set(whole, [...(wholes.get(whole) ?? []), device]);
    }
    for (const [whole, parts] of wholes) {
      if (taken.has(whole) || snapshot.excluded.includes(whole) || (whole.bus === "usb" && whole.blocked)) continue;
      for (const observed of sight(whole, offer, parts)) {
        if (observedDevices.some((earlier) => overlap(earlier, observed))) continue;
        taken.add(whole);
        observedDevices.push(observed);
      }
    }
  }
  return [...observedDevices, ...all.flatMap((device) => (taken.has(device) ? [] : sight(device)))];
}

/** Whether one is part of the other, as a partition is of its disk, or a render node of its GPU. */
export function overlap(a: DeviceIdentifiers, b: DeviceIdentifiers): boolean {
  return !!a.folder && !!b.folder && (isWithin(a.folder, b.folder) || isWithin(b.folder, a.folder));
}

export function describeLocation(device: Device): string {
  return device.bus === "subsystem" ? `${device.subsystem} ${device.name}` : `${idOf(device)} at ${device.port}`;
}

function contentsOf(sysfs: Sysfs, whole: Device, parts: readonly Device[]): DeviceContents {
  const contents = readContents(sysfs, whole);
  if (parts.includes(whole)) return contents;
  const folders = parts.map((part) => folderOf(sysfs, part));
  const files = contents.files.filter((file) =>
    folders.some((part) => isWithin(`${contents.folder}/${file.folder}`, part)),
  );
  return { ...contents, files };
}

function isWithin(inner: string, outer: string): boolean {
  return `${inner}/`.startsWith(`${outer}/`);
}

/** A device that is leaving, or whose driver is, loses its folders while they are read. */
function attempt<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
