import { realpathSync } from "node:fs";
import { codeOf } from "../text/errors.ts";
import type { Device, IdDevice, Scan } from "./device.ts";
import { readEachDevice } from "./each-device.ts";
import type { Sysfs } from "./sysfs.ts";

/** The attributes that rules would look at on this device. */
export type AttributesWanted = (device: Device) => readonly string[];

// How drivers say "no value just now", as for the speed of a link that is down.
const NO_VALUE = new Set(["EINVAL", "ENODATA", "ENOTSUP", "EOPNOTSUPP", "ENXIO", "EISDIR"]);
const COMPATIBLE = /(?<=^|\/)of_node\/compatible$/;

/** Adds the wanted attributes to a scan's USB and PCI devices. A failed read makes the scan incomplete. */
export async function withAttributes(sysfs: Sysfs, scan: Scan, wanted: AttributesWanted): Promise<Scan> {
  let { devices, problems } = scan;
  for (const bus of ["usb", "pci"]) {
    const folder = `bus/${bus}/devices`;
    const toRead = devices.filter((device): device is IdDevice => device.bus === bus && wanted(device).length > 0);
    const byPort = new Map(toRead.map((device) => [device.port, device]));
    const read = await readEachDevice(sysfs, folder, [...byPort.keys()], {
      async read(port): Promise<IdDevice | undefined> {
        const device = byPort.get(port);
        return device && { ...device, attributes: await readAttributes(sysfs, `${folder}/${port}`, wanted(device)) };
      },
    });
    // One that could not be read is left out, since `not` would take its missing attributes for a miss.
    devices = [...devices.filter((device) => device.bus === "subsystem" || !byPort.has(device.port)), ...read.devices];
    problems = [...problems, ...read.problems];
  }
  return { ...scan, devices, problems };
}

/** Reads files below a device's folder. One that is missing, or has no value just now, is left out. */
export async function readAttributes(
  sysfs: Sysfs,
  folder: string,
  names: readonly string[],
): Promise<Map<string, string>> {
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
  for (const name of names) {
    const text = (await read(name)) ?? (COMPATIBLE.test(name) ? await compatibleFromUevent(name) : undefined);
    if (text !== undefined) attributes.set(name, text);
  }
  return attributes;
}
