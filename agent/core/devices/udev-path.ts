import { basename, dirname } from "node:path";
import type { Sysfs } from "./sysfs.ts";

/** A folder of sysfs that is a device, and not just a container such as `tty`. */
export interface SysfsDevice {
  readonly folder: string;
  readonly subsystem: string;
}

// Buses whose devices have an address that stays the same from one boot to the next.
const FIXED_BUSES = ["pci", "platform", "amba", "acpi", "xen"];

/** The device in a real folder, and then its parents. */
export function lineageOf(sysfs: Sysfs, folder: string): SysfsDevice[] {
  const lineage: SysfsDevice[] = [];
  for (let path = folder; path.includes("/"); path = dirname(path)) {
    const subsystem = sysfs.linkName(`${path}/subsystem`);
    if (subsystem) lineage.push({ folder: path, subsystem });
  }
  return lineage;
}

/**
 * udev's ID_PATH, of which it makes the names under `by-path`: `pci-0000:00:14.0-usb-0:3:1.0`. It names the nearest
 * device on each bus. A disk's path has further parts, which this does not know.
 */
export function idPath(sysfs: Sysfs, folder: string): string | undefined {
  const lineage = lineageOf(sysfs, folder);
  if (!lineage.some(({ subsystem }) => FIXED_BUSES.includes(subsystem))) return undefined;
  return lineage
    .filter(({ subsystem }, index) => subsystem !== lineage[index - 1]?.subsystem)
    .map(pathPart)
    .filter((part) => part !== undefined)
    .reverse()
    .join("-");
}

function pathPart({ folder, subsystem }: SysfsDevice): string | undefined {
  const name = basename(folder);
  const lastNumber = /\d+$/.exec(name)?.[0];
  if (FIXED_BUSES.includes(subsystem)) return `${subsystem}-${name}`;
  // The number of the bus, with which the name starts, depends on the order in which controllers were found.
  if (subsystem === "usb" && name.includes("-")) return `usb-0:${name.slice(name.indexOf("-") + 1)}`;
  if (subsystem === "serio" && lastNumber) return `serio-${lastNumber}`;
  if (subsystem === "spi" && lastNumber) return `cs-${lastNumber}`;
  return undefined;
}
