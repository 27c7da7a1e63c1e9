import type { Snapshot } from "../daemon/snapshot.ts";
import { type Device, idOf, type SubsystemDevice, type UsbDevice } from "../devices/device.ts";
import { identify, placeOf, rootHubsIn } from "../devices/identity.ts";
import type { Sysfs } from "../devices/sysfs.ts";
import { powerOnId } from "../rules/catalog.ts";
import { type DeviceContents, isWithin } from "./contents.ts";

/** What a device can be known by. */
export interface DeviceIdentifiers {
  readonly bySerial?: string;
  readonly byPlace: string;
  /** The sysfs folder of a device that is not on USB. One such device can be part of another. */
  readonly folder?: string;
  /** Set where only these interfaces of a USB device are meant. */
  readonly interfaces?: readonly number[];
}

type Identifier = (
  device: Device,
  contents?: DeviceContents,
) => (DeviceIdentifiers & { peerPlace?: string }) | undefined;

/** Identifies the devices of one snapshot. The result is undefined for one that cannot be told from others yet. */
export function identifiersFor(snapshot: Snapshot, sysfs: Sysfs): Identifier {
  const all = [...snapshot.devices.map(({ device }) => device), ...snapshot.excluded];
  const identities = identify(all);
  const rootHubs = rootHubsIn(all);
  // A model that changes its ID has one place under all of them.
  const usbPlace = (device: UsbDevice, port: string): string =>
    placeOf({ ...device, port }, rootHubs).replace(idOf(device), (id) => powerOnId(id) ?? id);

  return (device, contents) => {
    const identity = identities.get(device);
    if (!identity) return undefined;
    if (device.bus === "pci") return { byPlace: identity.byPlace, folder: contents?.folder };
    if (device.bus === "subsystem") return contents && placeInSysfs(device, contents);
    // Without its root hub's strings, a device would seem to be in another place.
    const controllerIsKnown = snapshot.complete || rootHubs.get(`usb${device.port.match(/\d+/)}`)?.serial;
    if (device.partial || !controllerIsKnown) return undefined;
    const peer = contents && peerPort(sysfs, contents.folder);
    return {
      bySerial: identity.bySerial,
      byPlace: usbPlace(device, device.port),
      peerPlace: peer && usbPlace(device, peer),
    };
  };
}

/** The kernel's name alone, such as `sdb`, goes to whichever device comes first, so its folder identifies it. */
export function placeInSysfs({ subsystem }: SubsystemDevice, { folder }: DeviceContents): DeviceIdentifiers {
  return { byPlace: `${subsystem} ${folder}`, folder };
}

/** Whether they have hardware in common: a partition and its disk, a render node and its GPU, or a stick and its port. */
export function overlap(a: DeviceIdentifiers, b: DeviceIdentifiers): boolean {
  if (a.folder && b.folder) return isWithin(a.folder, b.folder) || isWithin(b.folder, a.folder);
  if (a.byPlace !== b.byPlace || a.bySerial !== b.bySerial) return false;
  return !a.interfaces || !b.interfaces || a.interfaces.some((number) => b.interfaces?.includes(number));
}

/** A USB 3 connector is a port on each of two buses. `port/peer` leads to the other: `usb2-port3` or `2-1-port3`. */
function peerPort(sysfs: Sysfs, folder: string): string | undefined {
  const link = `${folder}/port/peer`;
  const name = sysfs.exists(link) ? sysfs.linkName(link) : undefined;
  return name?.replace(/^usb(\d+)-port/, "$1-").replace("-port", ".");
}
