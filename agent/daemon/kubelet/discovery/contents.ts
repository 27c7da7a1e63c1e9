import { basename } from "node:path";
import type { Device } from "../../../devices/device.ts";
import { type DeviceFile, filesOf, folderOf } from "../../../devices/device-files.ts";
import { FILE_KINDS, type FileKind } from "../../../devices/file-kinds.ts";
import { serialPathOf } from "../../../devices/serial-path.ts";
import type { Sysfs } from "../../../devices/sysfs.ts";
import { comparePorts } from "../../../text/order.ts";

export interface SlottedFile extends DeviceFile {
  /** Which of its device's files it is, whatever number the kernel gives it: `serial-1.0-ttyUSB-0`. */
  readonly slot: string;
  /** A USB serial port's name under /dev/serial/by-id. */
  readonly byId?: string;
}

/** What sysfs holds of one device, for as long as it stays plugged in. */
export interface DeviceContents {
  /** Its real folder, from the root of sysfs. */
  readonly folder: string;
  /** A USB device's own number, such as `189:3`. The kernel counts up, so each plug has another. */
  readonly address?: string;
  /** In an order that a replug does not change. */
  readonly files: readonly SlottedFile[];
  /** `block` and `input`, where raw USB would reach a disk or an input device, with or without a driver. */
  readonly reaches: readonly FileKind[];
  /** It has an interface with no driver, or no interface yet. */
  readonly unbound: boolean;
}

const KERNEL_PATH = /^\/dev(\/\w[\w.:+,@-]*)+$/;
const NUMBER = /^[bc]\d+:\d+$/;
const MASS_STORAGE = "08";
const HID = "03";

/** Throws if the device leaves meanwhile. */
export function readContents(sysfs: Sysfs, device: Device): DeviceContents {
  const folder = folderOf(sysfs, device);
  const found = filesOf(sysfs, device, folder).filter(
    (file) => KERNEL_PATH.test(file.path) && NUMBER.test(file.number),
  );
  const files = withSlots(sysfs, device, folder, found);
  if (device.bus !== "usb") return { folder, files, reaches: [], unbound: false };

  const interfaces = (sysfs.list(folder) ?? []).filter((name) => name.includes(":")).map((name) => `${folder}/${name}`);
  const isKeyboardOrMouse = (path: string): boolean =>
    sysfs.attribute(`${path}/bInterfaceClass`) === HID && Number(sysfs.attribute(`${path}/bInterfaceProtocol`)) > 0;
  const disk = device.interfaceClasses.includes(MASS_STORAGE) || files.some((file) => file.kind === "block");
  // The remote control of a TV stick, which is what an RTL-SDR is to the kernel, does not count.
  const input =
    interfaces.some(isKeyboardOrMouse) || files.some((file) => file.kind === "input" && !file.folder.includes("/rc/"));
  return {
    folder,
    address: files.find((file) => file.kind === "usb")?.number.slice(1),
    files,
    reaches: [...(disk ? ["block" as const] : []), ...(input ? ["input" as const] : [])],
    unbound: interfaces.length === 0 || interfaces.some((path) => !sysfs.linkName(`${path}/driver`)),
  };
}

function withSlots(sysfs: Sysfs, device: Device, top: string, files: readonly DeviceFile[]): SlottedFile[] {
  const counts = new Map<string, number>();
  const slotted = files.map((file): SlottedFile => {
    const usbInterface = device.bus === "usb" ? /^[^/:]+:([\d.]+)/.exec(file.folder)?.[1] : undefined;
    const family = [file.kind, usbInterface ?? [], stemOf(file)].flat().join("-");
    const counted = counts.get(family) ?? 0;
    counts.set(family, counted + 1);
    const ordinal = ordinalOf(sysfs, file, `${top}/${file.folder}`);
    const slot = file.kind === "usb" ? "usb" : `${family}-${ordinal ?? counted}`;
    if (device.bus !== "usb" || file.kind !== "serial") return { ...file, slot };
    const interfaceNumber = sysfs.attribute(`${top}/${file.folder.split("/")[0]}/bInterfaceNumber`) ?? "00";
    return { ...file, slot, byId: serialPathOf(device, interfaceNumber, ordinal) };
  });
  const rank = (file: SlottedFile): number => FILE_KINDS.indexOf(file.kind) * 2 + Number(isAuxiliaryVideo(file));
  return [...new Map(slotted.map((file) => [file.slot, file])).values()].sort(
    (a, b) => rank(a) - rank(b) || comparePorts(a.slot, b.slot),
  );
}

/** The name without the number that depends on what else is plugged in: `pcmC1D0p` gives `pcmCD0p`, and `sdb1` `sd1`. */
function stemOf({ path }: DeviceFile): string {
  const name = basename(path);
  const stem = /^[sv]d[a-z]+\d*$/.test(name) ? name.replace(/^(.d)[a-z]+/, "$1") : name.replace(/\d[\d:]*/, "");
  return stem.replace(/\W/g, "");
}

/** The driver's own count. Kernel numbers fill gaps, so a second port can get a lower one than the first. */
function ordinalOf(sysfs: Sysfs, { kind, path }: DeviceFile, folder: string): string | undefined {
  const attribute = kind === "video" ? "index" : path.startsWith("/dev/ttyUSB") ? "../../port_number" : undefined;
  return attribute && sysfs.attribute(`${folder}/${attribute}`)?.match(/^\d+$/)?.[0];
}

function isAuxiliaryVideo({ kind, path }: DeviceFile): boolean {
  return kind === "video" && !path.startsWith("/dev/video");
}
