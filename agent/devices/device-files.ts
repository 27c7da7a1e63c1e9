import { readdirSync } from "node:fs";
import type { IdDevice } from "./device.ts";
import { PCI_DEVICES } from "./pci.ts";
import type { Sysfs } from "./sysfs.ts";
import { USB_DEVICES } from "./usb.ts";

/** What changes from one plug to the next, and so is shown to people but never labelled. */
export interface Whereabouts {
  readonly deviceFiles: readonly string[];
  readonly busNumber?: number;
  readonly deviceNumber?: number;
}

const DEEPEST = 8;
const ANOTHER_DEVICE = /^(usb\d+|\d+-[1-9][\d.]*|[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$/;
const DEV_FOLDERS = new Map([
  ["drm", "dri/"],
  ["input", "input/"],
  ["sound", "snd/"],
]);

export function whereabouts(sysfs: Sysfs, device: IdDevice): Whereabouts {
  const folder = `${device.bus === "usb" ? USB_DEVICES : PCI_DEVICES}/${device.port}`;
  try {
    const deviceFiles = filesBelow(sysfs, folder, "", 0).sort();
    const [busNumber, deviceNumber] = ["busnum", "devnum"].map((name) => Number(sysfs.attribute(`${folder}/${name}`)));
    if (!busNumber || !deviceNumber) return { deviceFiles };
    const usbfs = `/dev/bus/usb/${[busNumber, deviceNumber].map((n) => String(n).padStart(3, "0")).join("/")}`;
    return { deviceFiles: [...deviceFiles, usbfs], busNumber, deviceNumber };
  } catch {
    // The device has left, or libusb found it on a machine with no sysfs.
    return { deviceFiles: device.deviceFiles };
  }
}

function filesBelow(sysfs: Sysfs, folder: string, devFolder: string, depth: number): string[] {
  if (depth > DEEPEST) return [];
  return readdirSync(sysfs.path(folder), { withFileTypes: true })
    .filter((entry) => entry.isDirectory() && !ANOTHER_DEVICE.test(entry.name) && !entry.name.startsWith("ep_"))
    .flatMap(({ name }) => {
      const child = `${folder}/${name}`;
      const own = sysfs.exists(`${child}/dev`) ? [`/dev/${kernelName(sysfs, child) ?? devFolder + name}`] : [];
      return [...own, ...filesBelow(sysfs, child, DEV_FOLDERS.get(name) ?? devFolder, depth + 1)];
    });
}

function kernelName(sysfs: Sysfs, folder: string): string | undefined {
  return sysfs.attribute(`${folder}/uevent`)?.match(/^DEVNAME=(.+)$/m)?.[1];
}
