import { basename, join } from "node:path";
import type { Device } from "../devices/device.ts";
import { type DeviceFile, fileOutside, filesOf, folderOf } from "../devices/device-files.ts";
import { FILE_KINDS, type FileKind } from "../devices/file-kinds.ts";
import { serialPathOf } from "../devices/serial-path.ts";
import type { Sysfs } from "../devices/sysfs.ts";
import { comparePorts } from "../text/compare.ts";

export interface SlottedFile extends DeviceFile {
  /** Which of its device's files it is, whatever number the kernel gives it: `serial-1.0-ttyUSB-0`. */
  readonly slot: string;
  /** A USB serial port's name under /dev/serial/by-id. */
  readonly byId?: string;
  /** Set on a file that comes from an offer's `with`. Its `folder` then starts at the companion's. */
  readonly companion?: Companion;
}

/** A device that an offer's `with` names. */
export interface Companion extends Pick<DeviceContents, "folder" | "address"> {
  /** Like a key, it outlasts a replug. */
  readonly id: string;
  readonly name: string;
}

/** What sysfs holds of one device, for as long as it stays plugged in. */
export interface DeviceContents {
  /** Its real folder, from the root of sysfs. */
  readonly folder: string;
  /** A USB device's own number, such as `189:3`. The kernel counts up, so each plug has another. */
  readonly address?: string;
  /** In an order that a replug does not change. */
  readonly files: readonly SlottedFile[];
  /** `block` and `input`, where raw USB or `hidraw` would reach a disk or an input device, with or without a driver. */
  readonly reaches: readonly FileKind[];
  /** It has an interface with no driver, or no interface yet. */
  readonly unbound: boolean;
}

const KERNEL_PATH = /^\/dev(\/\w[\w.:+,@-]*)+$/;
const NUMBER = /^[bc]\d+:\d+$/;
const MASS_STORAGE = "08";
const HID = "03";

/**
 * Reads a device's files. If a rule matched only `parts` of it, only theirs are kept, and then those of `alongside`,
 * which may lie outside its folder. Throws if the device leaves meanwhile.
 */
export function readContents(
  sysfs: Sysfs,
  device: Device,
  parts: readonly Device[],
  alongside: readonly Device[],
): DeviceContents {
  const folder = folderOf(sysfs, device);
  const moreFolders = alongside.map((part) => folderOf(sysfs, part)).sort(comparePorts);
  const outside = moreFolders
    .filter((more) => !isWithin(more, folder))
    .flatMap((more) => fileOutside(sysfs, folder, more));
  const found = [...filesOf(sysfs, device, folder), ...outside].filter(
    (file) => KERNEL_PATH.test(file.path) && NUMBER.test(file.number),
  );
  const all = withSlots(sysfs, device, folder, found);
  const filesIn = (folders: readonly string[]): SlottedFile[] =>
    all.filter((file) => folders.some((part) => isWithin(folderOfFile({ folder }, file), part)));
  const more = filesIn(moreFolders);
  const matched = parts.includes(device) ? all : filesIn(parts.map((part) => folderOf(sysfs, part)));
  const files = [...matched.filter((file) => !more.includes(file)), ...more];

  const interfaces = device.bus === "usb" ? (sysfs.list(folder) ?? []).filter((name) => name.includes(":")) : [];
  const isKeyboardOrMouse = (name: string): boolean =>
    sysfs.attribute(`${folder}/${name}/bInterfaceClass`) === HID &&
    Number(sysfs.attribute(`${folder}/${name}/bInterfaceProtocol`)) > 0;
  const isInput = (file: SlottedFile): boolean =>
    // The remote control of a TV stick, which is what an RTL-SDR is to the kernel, does not count.
    (file.kind === "input" && !file.folder.split("/").includes("rc")) ||
    (file.kind === "hidraw" && sysfs.exists(`${folderOfFile({ folder }, file)}/device/input`));
  const disk =
    (device.bus === "usb" && device.interfaceClasses.includes(MASS_STORAGE)) ||
    all.some(({ kind }) => kind === "block");
  const input = interfaces.some(isKeyboardOrMouse) || all.some(isInput);
  const lacksDriver = (name: string): boolean => !sysfs.linkName(`${folder}/${name}/driver`);
  return {
    folder,
    address: all.find((file) => file.kind === "usb")?.number.slice(1),
    files,
    reaches: [...(disk ? ["block" as const] : []), ...(input ? ["input" as const] : [])],
    unbound: device.bus === "usb" && (interfaces.length === 0 || interfaces.some(lacksDriver)),
  };
}

/** A render node has two kinds: `drm`, like its card, and `render`. */
export function hasKind(file: DeviceFile, kind: string): boolean {
  return file.kind === kind || (kind === "render" && file.kind === "drm" && basename(file.path).startsWith("renderD"));
}

/** From the root of sysfs. */
function folderOfFile(device: Pick<DeviceContents, "folder">, file: DeviceFile): string {
  return join(device.folder, file.folder);
}

export function isWithin(inner: string, outer: string): boolean {
  return `${inner}/`.startsWith(`${outer}/`);
}

function withSlots(sysfs: Sysfs, device: Device, top: string, files: readonly DeviceFile[]): SlottedFile[] {
  const counts = new Map<string, number>();
  const slotted = files.map((file): SlottedFile => {
    const usbInterface = device.bus === "usb" ? /^[^/:]+:([\d.]+)/.exec(file.folder)?.[1] : undefined;
    const family = [file.kind, usbInterface ?? [], stemOf(file.path)].flat().join("-");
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
export function stemOf(path: string): string {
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
