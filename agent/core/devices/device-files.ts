import { readdirSync, realpathSync } from "node:fs";
import { basename, dirname, relative } from "node:path";
import { comparePorts } from "../text/compare.ts";
import type { Device, IdDevice, SubsystemDevice } from "./device.ts";
import { type FileKind, kindOf } from "./file-kinds.ts";
import { PCI_DEVICES } from "./pci.ts";
import type { Sysfs } from "./sysfs.ts";
import { USB_DEVICES } from "./usb.ts";

/** A file that the kernel makes under /dev for a device. */
export interface DeviceFile {
  readonly kind: FileKind;
  readonly path: string;
  /** `c188:0` or `b8:0`: its type, major and minor. */
  readonly number: string;
  /** Its sysfs folder, from the device's own. It starts with `../` for a file that the driver puts elsewhere. */
  readonly folder: string;
}

/** What changes from one plug to the next, and so is shown to people but never labelled. */
export interface Whereabouts {
  readonly deviceFiles: readonly string[];
  readonly busNumber?: number;
  readonly deviceNumber?: number;
}

const MAX_DEPTH = 8;
const HAILO_CLASS = "class/hailo_chardev";
const ANOTHER_DEVICE = /^(usb\d+|\d+-[1-9][\d.]*|[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$/;
const DEV_FOLDERS = new Map([
  ["drm", "dri/"],
  ["input", "input/"],
  ["sound", "snd/"],
]);

export function whereabouts(sysfs: Sysfs, device: IdDevice): Whereabouts {
  try {
    const folder = folderOf(sysfs, device);
    const deviceFiles = [...filesBelow(sysfs, folder, ""), ...detachedFiles(sysfs, device, folder)]
      .map((file) => file.path)
      .sort();
    const address = usbAddress(sysfs, folder);
    return address ? { deviceFiles: [...deviceFiles, usbFile(address).path], ...address } : { deviceFiles };
  } catch {
    // The device has left, or libusb found it on a machine with no sysfs.
    return { deviceFiles: device.deviceFiles };
  }
}

/** Its real folder, from the root of sysfs. Throws if it has left. */
export function folderOf(sysfs: Sysfs, device: Device): string {
  const links =
    device.bus === "subsystem"
      ? [`class/${device.subsystem}/${device.name}`, `bus/${device.subsystem}/devices/${device.name}`]
      : [`${device.bus === "usb" ? USB_DEVICES : PCI_DEVICES}/${device.port}`];
  const link = links.find((path) => sysfs.exists(path)) ?? `${links[0]}`;
  const isGpio = device.bus === "subsystem" && device.subsystem === "gpio";
  return realFolder(sysfs, (isGpio && gpioChipLink(sysfs, device, link)) || link);
}

/** The device's own file, then those of its drivers. A device behind a hub or a bridge is not part of it. */
export function filesOf(sysfs: Sysfs, device: Device, folder: string): DeviceFile[] {
  const address = device.bus === "usb" ? usbAddress(sysfs, folder) : undefined;
  const own = device.bus === "usb" ? (address ? [usbFile(address)] : []) : fileAt(sysfs, folder, "", "");
  return [...own, ...filesBelow(sysfs, folder, ""), ...detachedFiles(sysfs, device, folder)];
}

/** The file of another folder, as one of the device in `top`. */
export function fileOutside(sysfs: Sysfs, top: string, folder: string): DeviceFile[] {
  return fileAt(sysfs, folder, "", "").map((file) => ({ ...file, folder: relative(top, folder) }));
}

/** Finds the subsystem device that a path such as /dev/net/tun belongs to. /sys/dev lists every device file by number. */
export function deviceWithFile(sysfs: Sysfs, path: string): { subsystem: string; name: string } | undefined {
  const folders = ["dev/char", "dev/block"].flatMap((top) => (sysfs.list(top) ?? []).map((name) => `${top}/${name}`));
  const line = `DEVNAME=${path.slice("/dev/".length)}`;
  const folder = folders.find((candidate) => sysfs.attribute(`${candidate}/uevent`)?.split("\n").includes(line));
  const subsystem = folder && sysfs.linkName(`${folder}/subsystem`);
  return subsystem ? { subsystem, name: basename(realFolder(sysfs, folder)) } : undefined;
}

function realFolder(sysfs: Sysfs, link: string): string {
  return relative(realpathSync.native(sysfs.root), realpathSync.native(sysfs.path(link)));
}

/**
 * /sys/class/gpio names a chip after its first line, and has no device file. /sys/bus/gpio names it as /dev does, so a
 * rule that goes by the name alone means that one. Otherwise the chip lies beside its class entry, or is its parent.
 */
function gpioChipLink(sysfs: Sysfs, { name, attributes }: SubsystemDevice, link: string): string | undefined {
  if (!link.startsWith("class/") || !name.startsWith("gpiochip")) return undefined;
  if (attributes.size === 0 && sysfs.exists(`bus/gpio/devices/${name}`)) return `bus/gpio/devices/${name}`;
  const parent = `${link}/device`;
  if (sysfs.exists(`${parent}/dev`) && sysfs.linkName(`${parent}/subsystem`) === "gpio") return parent;
  const chips = (sysfs.list(parent) ?? []).filter((entry) => entry.startsWith("gpiochip"));
  return chips.length === 1 ? `${parent}/${chips[0]}` : undefined;
}

/** Before version 4.23, Hailo's driver gives its node no parent. The node's `board_location` is the card's address. */
function detachedFiles(sysfs: Sysfs, device: Device, top: string): DeviceFile[] {
  if (device.bus !== "pci" || !device.drivers.includes("hailo")) return [];
  return (sysfs.list(HAILO_CLASS) ?? [])
    .map((name) => `${HAILO_CLASS}/${name}`)
    .filter((link) => !sysfs.exists(`${link}/device`) && sysfs.attribute(`${link}/board_location`) === device.port)
    .flatMap((link) => fileOutside(sysfs, top, realFolder(sysfs, link)));
}

type UsbAddress = Required<Pick<Whereabouts, "busNumber" | "deviceNumber">>;

function usbAddress(sysfs: Sysfs, folder: string): UsbAddress | undefined {
  const [busNumber, deviceNumber] = ["busnum", "devnum"].map((name) => Number(sysfs.attribute(`${folder}/${name}`)));
  return busNumber && deviceNumber ? { busNumber, deviceNumber } : undefined;
}

export function usbFile({ busNumber, deviceNumber }: UsbAddress): DeviceFile {
  return {
    kind: "usb",
    path: `/dev/bus/usb/${[busNumber, deviceNumber].map((n) => String(n).padStart(3, "0")).join("/")}`,
    number: `c189:${(busNumber - 1) * 128 + deviceNumber - 1}`,
    folder: "",
  };
}

function filesBelow(sysfs: Sysfs, top: string, folder: string, devFolder = "", depth = 0): DeviceFile[] {
  if (depth > MAX_DEPTH) return [];
  return readdirSync(sysfs.path(`${top}/${folder}`), { withFileTypes: true })
    .filter((entry) => entry.isDirectory() && !ANOTHER_DEVICE.test(entry.name) && !/^(ep_|power$)/.test(entry.name))
    .map(({ name }) => name)
    .sort(comparePorts)
    .flatMap((name) => {
      const child = folder ? `${folder}/${name}` : name;
      const below = filesBelow(sysfs, top, child, DEV_FOLDERS.get(name) ?? devFolder, depth + 1);
      return [...fileAt(sysfs, top, child, devFolder), ...below];
    });
}

function fileAt(sysfs: Sysfs, top: string, folder: string, devFolder: string): DeviceFile[] {
  const whole = folder ? `${top}/${folder}` : top;
  if (!sysfs.exists(`${whole}/dev`)) return [];
  const subsystem = sysfs.linkName(`${whole}/subsystem`) ?? basename(dirname(whole));
  const name = sysfs.attribute(`${whole}/uevent`)?.match(/^DEVNAME=(.+)$/m)?.[1] ?? devFolder + basename(whole);
  const number = `${subsystem === "block" ? "b" : "c"}${sysfs.attribute(`${whole}/dev`)}`;
  return [{ kind: kindOf(subsystem, name), path: `/dev/${name}`, number, folder }];
}
