// What a scan reads only because a rule asks for it: attributes, and the devices of other subsystems.
import { realpathSync, statSync } from "node:fs";
import { codeOf } from "../text/errors.ts";
import { type Device, type IdDevice, joinScans, type Scan, type SubsystemDevice, type Unread } from "./device.ts";
import { readEachDevice } from "./each-device.ts";
import type { Sysfs } from "./sysfs.ts";

/** The attributes that rules would look at on this device. */
export type AttributesWanted = (device: Device) => readonly string[];

// How drivers say "no value just now", as for the speed of a link that is down.
const NO_VALUE = new Set(["EINVAL", "ENODATA", "ENOTSUP", "EOPNOTSUPP", "ENXIO", "EISDIR"]);
const COMPATIBLE = /(?<=^|\/)of_node\/compatible$/;

/** Adds the wanted attributes to the USB or PCI devices that a scan of one bus found. */
export async function withAttributes(
  sysfs: Sysfs,
  bus: IdDevice["bus"],
  scan: Scan<IdDevice>,
  wanted: AttributesWanted,
): Promise<Scan> {
  const folder = `bus/${bus}/devices`;
  const toRead = new Map(
    scan.devices.filter((device) => wanted(device).length > 0).map((device) => [device.port, device]),
  );
  const read = await readWithAttributes(sysfs, { bus }, folder, [...toRead.keys()], (port) => toRead.get(port), wanted);
  return joinScans([{ ...scan, devices: scan.devices.filter(({ port }) => !toRead.has(port)) }, read]);
}

/** Reads the named devices of a folder. An attribute that cannot be read is a problem, and the rest of its device counts. */
function readWithAttributes(
  sysfs: Sysfs,
  source: Unread,
  folder: string,
  names: readonly string[],
  describe: (name: string) => Device | undefined,
  wanted: AttributesWanted,
): Promise<Scan> {
  const partlyRead = new Map<string, Device>();
  const read = async (name: string): Promise<Device | undefined> => {
    partlyRead.delete(name);
    const device = describe(name);
    if (!device) return undefined;
    const { attributes, errors } = await readAttributes(sysfs, `${folder}/${name}`, wanted(device));
    if (errors.size === 0) return { ...device, attributes };
    partlyRead.set(name, { ...device, attributes, unreadAttributes: [...errors.keys()] });
    throw [...errors.values()][0];
  };
  return readEachDevice(sysfs, folder, names, { source, read, salvage: (name) => partlyRead.get(name) });
}

/** Reads files below a device's folder. One that is missing, or has no value just now, is left out. */
async function readAttributes(
  sysfs: Sysfs,
  folder: string,
  names: readonly string[],
): Promise<{ attributes: Map<string, string>; errors: Map<string, unknown> }> {
  async function read(name: string): Promise<string | undefined> {
    if (!sysfs.exists(`${folder}/${name}`)) return undefined;
    const path = sysfs.path(`${folder}/${name}`);
    if (!realpathSync.native(path).startsWith(`${realpathSync.native(sysfs.root)}/`))
      throw new Error(`will not read ${path}: it leads outside sysfs`);
    return sysfs.slowAttribute(folder, name).catch((error: Error) => {
      if (!NO_VALUE.has(codeOf(error.cause) ?? "")) throw error;
      return undefined;
    });
  }

  /** `of_node` leads to /sys/firmware, which is hidden in a pod. The device's `uevent` has the same list. */
  async function compatibleFromUevent(name: string): Promise<string | undefined> {
    const uevent = (await read(name.replace(COMPATIBLE, "uevent"))) ?? "";
    return [...uevent.matchAll(/^OF_COMPATIBLE_\d+=(.*)$/gm)].map(([, entry]) => `${entry}\0`).join("") || undefined;
  }

  const attributes = new Map<string, string>();
  const errors = new Map<string, unknown>();
  for (const name of names) {
    try {
      const text = (await read(name)) ?? (COMPATIBLE.test(name) ? await compatibleFromUevent(name) : undefined);
      if (text !== undefined) attributes.set(name, text);
    } catch (error) {
      errors.set(name, error);
    }
  }
  return { attributes, errors };
}

const USB_PORT_OR_PCI_ADDRESS = /^(\d+-[\d.]+|[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$/;

/** With `onlyNames`, the other devices of the subsystem are not read. */
export async function scanSubsystem(
  sysfs: Sysfs,
  subsystem: string,
  wanted: AttributesWanted,
  onlyNames?: readonly string[],
): Promise<Scan> {
  const root = `${realpathSync.native(sysfs.root)}/`;
  const seen = new Set<string>();
  const scans: Scan[] = [];
  for (const folder of [`class/${subsystem}`, `bus/${subsystem}/devices`]) {
    const names = (sysfs.list(folder) ?? []).filter((name) => !seen.has(name) && (onlyNames?.includes(name) ?? true));
    for (const name of names) seen.add(name);
    const describeOne = (name: string): SubsystemDevice | undefined =>
      describe(sysfs, root, `${folder}/${name}`, subsystem, name);
    scans.push(await readWithAttributes(sysfs, { bus: "subsystem", subsystem }, folder, names, describeOne, wanted));
  }
  return joinScans(scans);
}

function describe(
  sysfs: Sysfs,
  root: string,
  folder: string,
  subsystem: string,
  name: string,
): SubsystemDevice | undefined {
  const real = realpathSync.native(sysfs.path(folder));
  // A class also holds plain files, such as gpio's `export`.
  if (!real.startsWith(root) || !statSync(real).isDirectory()) return undefined;
  // A class device has no driver of its own: it is its parent's, and for a display connector its grandparent's.
  const link = ["driver", "device/driver", "device/device/driver"].find((path) => sysfs.exists(`${folder}/${path}`));
  const driver = sysfs.linkName(`${folder}/${link ?? "driver"}`);
  const parent = real
    .slice(root.length)
    .split("/")
    .findLast((part, index, parts) => USB_PORT_OR_PCI_ADDRESS.test(part) && !parts[index - 1]?.startsWith("i2c-"));
  return { bus: "subsystem", subsystem, name, parent, drivers: driver ? [driver] : [], attributes: new Map() };
}
