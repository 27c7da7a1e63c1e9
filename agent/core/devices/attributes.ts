import { realpathSync } from "node:fs";
import { codeOf } from "../text/errors.ts";
import { type Device, type IdDevice, joinScans, type Scan, type Unread } from "./device.ts";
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
export function readWithAttributes(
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
