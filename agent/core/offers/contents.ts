import { basename, join } from "node:path";
import type { Device, UsbDevice } from "../devices/device.ts";
import { type DeviceFile, fileOutside, filesOf, folderOf } from "../devices/device-files.ts";
import { FILE_KINDS, type FileKind, hasKind, serves } from "../devices/file-kinds.ts";
import { serialPathOf } from "../devices/serial-path.ts";
import type { Sysfs } from "../devices/sysfs.ts";
import { idPath } from "../devices/udev-path.ts";
import { comparePorts } from "../text/compare.ts";

export interface SlottedFile extends DeviceFile {
  /** Which of its device's files it is, whatever number the kernel gives it: `serial-1.0-ttyUSB-0`. */
  readonly slot: string;
  /** The slot that a checkpoint of release 0.1 has for it, where that differs. */
  readonly formerSlot?: string;
  /** A USB serial port's name under /dev/serial/by-id. */
  readonly byId?: string;
  /** A GPU node's name under /dev/dri/by-path. */
  readonly byPath?: string;
  /** Set on a HID file from which what is typed on the device can be read. */
  readonly carriesKeystrokes?: boolean;
  /** Set on a file that is not the device's own. Its `folder` then starts at the companion's. */
  readonly companion?: Companion;
}

/** A device that every holder of an offer shares: one that its `with` names, or ALSA's timer. */
export interface Companion extends Pick<DeviceContents, "folder" | "address" | "usbDevice"> {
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
  /** A USB device as the scan read it. Reading its strings again would take its lock. */
  readonly usbDevice?: UsbDevice;
  /** In an order that a replug does not change. */
  readonly files: readonly SlottedFile[];
  /** `block` and `input`, where raw USB would reach a disk or an input device, with or without a driver. */
  readonly reaches: readonly FileKind[];
  /** It has an interface with no driver, or no interface yet. */
  readonly unbound: boolean;
  /** The class codes of those USB interfaces that only a program can drive, since no kernel driver does. */
  readonly driverless?: readonly string[];
  /** Set where a USB device's driver makes this of it, which programs reach through sockets and not through files. */
  readonly adapter?: "net" | "bluetooth";
}

interface UsbInterface {
  /** Its folder within the device's: `1-3:1.0`. */
  readonly name: string;
  /** Class, subclass and protocol: `030101`. */
  readonly classCode: string;
  readonly driver?: string;
  readonly adapter?: DeviceContents["adapter"];
}

const KERNEL_PATH = /^\/dev(\/\w[\w.:+,@-]*)+$/;
const NUMBER = /^[bc]\d+:\d+$/;
const MASS_STORAGE = "08";
const HID = "03";
// An interface shows this driver while a libusb program has claimed it.
const LIBUSB_DRIVER = "usbfs";

/**
 * Reads a device's files. If a rule matched only `parts` of it, only theirs are kept, and then those in `moreFolders`,
 * which may lie outside its folder. Throws if the device leaves meanwhile.
 */
export function readContents(
  sysfs: Sysfs,
  device: Device,
  parts: readonly Device[] = [device],
  moreFolders: readonly string[] = [],
): DeviceContents {
  const folder = folderOf(sysfs, device);
  const outside = moreFolders
    .filter((more) => !isWithin(more, folder))
    .flatMap((more) => fileOutside(sysfs, folder, more));
  const found = [...filesOf(sysfs, device, folder), ...outside].filter(
    (file) => KERNEL_PATH.test(file.path) && NUMBER.test(file.number),
  );
  const interfaces = device.bus === "usb" ? readInterfaces(sysfs, folder) : [];
  const inputs = inputFolders(sysfs, folder, found, interfaces);
  const all = withSlots(sysfs, device, folder, found).map((file) => ({
    ...file,
    ...stablePaths(sysfs, device, folder, file),
    carriesKeystrokes: serves(file, "hidraw") && inputs.some((input) => isWithin(input, hidFolder(folder, file))),
  }));

  const filesIn = (folders: readonly string[]): SlottedFile[] =>
    all.filter((file) => folders.some((part) => isWithin(join(folder, file.folder), part)));
  const more = filesIn(moreFolders);
  const matched = parts.includes(device) ? all : filesIn(parts.map((part) => folderOf(sysfs, part)));

  const reaches: FileKind[] = [];
  const isStorage = device.bus === "usb" && device.interfaceClasses.includes(MASS_STORAGE);
  if (isStorage || all.some(({ kind }) => kind === "block")) reaches.push("block");
  if (inputs.length > 0) reaches.push("input");
  const driven = interfaces.filter(({ driver }) => driver && driver !== LIBUSB_DRIVER).map((each) => each.classCode);
  return {
    folder,
    address: all.find((file) => file.kind === "usb")?.number.slice(1),
    usbDevice: device.bus === "usb" ? device : undefined,
    files: [...matched.filter((file) => !more.includes(file)), ...more],
    reaches,
    unbound: device.bus === "usb" && (interfaces.length === 0 || interfaces.some(({ driver }) => !driver)),
    driverless: interfaces.map(({ classCode }) => classCode).filter((code) => !driven.includes(code)),
    adapter: interfaces.find(({ adapter }) => adapter)?.adapter,
  };
}

export function isWithin(inner: string, outer: string): boolean {
  return `${inner}/`.startsWith(`${outer}/`);
}

function readInterfaces(sysfs: Sysfs, top: string): UsbInterface[] {
  const names = (sysfs.list(top) ?? []).filter((name) => name.includes(":"));
  return names.map((name) => {
    const folder = `${top}/${name}`;
    const codes = ["Class", "SubClass", "Protocol"].map((part) => sysfs.attribute(`${folder}/bInterface${part}`));
    return {
      name,
      classCode: codes.map((code) => code ?? "00").join(""),
      driver: sysfs.linkName(`${folder}/driver`),
      // A pod's sysfs hides the node's network interfaces, but keeps the folder `net` that holds them.
      adapter: (["net", "bluetooth"] as const).find((subsystem) => sysfs.exists(`${folder}/${subsystem}`)),
    };
  });
}

/** The folders that show a device to take input, whether or not it has a driver or an event file yet. */
function inputFolders(
  sysfs: Sysfs,
  top: string,
  files: readonly DeviceFile[],
  interfaces: readonly UsbInterface[],
): string[] {
  const keyboardsAndMice = interfaces.filter(({ classCode }) => classCode.startsWith(HID) && !classCode.endsWith("00"));
  // The remote control of a TV stick, which is what an RTL-SDR is to the kernel, does not count.
  const events = files.filter(({ kind, folder }) => kind === "input" && !folder.split("/").includes("rc"));
  // HID/input lies beside HID/hidraw/hidraw0.
  const besideHidraw = files
    .filter(({ kind }) => kind === "hidraw")
    .map(({ folder }) => join(top, folder, "../../input"));
  return [
    ...keyboardsAndMice.map(({ name }) => join(top, name)),
    ...events.map(({ folder }) => join(top, folder)),
    ...besideHidraw.filter((folder) => sysfs.exists(folder)),
  ];
}

/**
 * The folder of all whose reports a HID file can read. On USB that is its whole interface, since a wireless receiver's
 * file also carries the reports of the keyboards that are paired with it.
 */
function hidFolder(top: string, { folder }: DeviceFile): string {
  const usbInterface = /^.*\/\d+-[\d.]+:\d+\.\d+(?=\/)/.exec(join(top, folder))?.[0];
  return usbInterface ?? join(top, folder, "../..");
}

function stablePaths(
  sysfs: Sysfs,
  device: Device,
  top: string,
  file: DeviceFile,
): Pick<SlottedFile, "byId" | "byPath"> {
  const folder = join(top, file.folder);
  if (file.kind === "serial" && device.bus === "usb") {
    const interfaceNumber = sysfs.attribute(`${top}/${file.folder.split("/")[0]}/bInterfaceNumber`) ?? "00";
    return { byId: serialPathOf(device, interfaceNumber, ordinalOf(sysfs, file, folder)) };
  }
  const place = file.kind === "drm" && idPath(sysfs, folder);
  return place ? { byPath: `/dev/dri/by-path/${place}-${hasKind(file, "render") ? "render" : "card"}` } : {};
}

/** Gives each file a slot of its own, and sorts them. A checkpoint holds slots, so a file's slot must never change. */
function withSlots(sysfs: Sysfs, device: Device, top: string, files: readonly DeviceFile[]): SlottedFile[] {
  const ordinals = files.map((file) => ordinalOf(sysfs, file, join(top, file.folder)));
  const slotsBy = (stem: (path: string) => string): string[] => {
    const counts = new Map<string, number>();
    return files.map((file, index) => {
      if (file.kind === "usb") return "usb";
      const usbInterface = device.bus === "usb" ? /^[^/:]+:([\d.]+)/.exec(file.folder)?.[1] : undefined;
      const family = `${file.kind}${usbInterface ? `-${usbInterface}` : ""}-${stem(file.path)}`;
      const counted = counts.get(family) ?? 0;
      counts.set(family, counted + 1);
      return `${family}-${ordinals[index] ?? counted}`;
    });
  };
  const slots = slotsBy(stemOf);
  const formerSlots = withoutRepeats(slotsBy(withoutFirstNumber));
  const ranked = withoutRepeats(slots).map((slot, index) => {
    const file = files[index] as DeviceFile;
    return {
      file: { ...file, slot, formerSlot: formerSlots[index] === slot ? undefined : formerSlots[index] },
      rank: FILE_KINDS.indexOf(file.kind) * 2 + Number(isAuxiliaryVideo(file)),
      order: slots[index] ?? slot,
    };
  });
  return ranked.sort((a, b) => a.rank - b.rank || comparePorts(a.order, b.order)).map(({ file }) => file);
}

/**
 * A driver may count several of a device's files as its first, as a Raspberry Pi's codec does with all five. The last
 * of them keeps the plain slot, which is the one that release 0.1 gave to its holders.
 */
function withoutRepeats(slots: readonly string[]): string[] {
  const later = new Map<string, number>();
  const distinct = slots.toReversed().map((slot) => {
    const count = later.get(slot) ?? 0;
    later.set(slot, count + 1);
    return count === 0 ? slot : `${slot}.${count}`;
  });
  return distinct.reverse();
}

/** The name without the number that depends on what else is plugged in: `pcmC1D0p` gives `pcmCD0p`, and `i2c-7` `i2c`. */
export function stemOf(path: string): string {
  const name = basename(path);
  return /^(i2c|v4l)-/.test(name) ? name.replace(/-|\d+$/g, "") : withoutFirstNumber(name);
}

/** A disk is numbered with letters, so `sdb1` gives `sd1`. */
function withoutFirstNumber(path: string): string {
  const name = basename(path);
  const stem = /^[sv]d[a-z]+\d*$/.test(name) ? name.replace(/^(.d)[a-z]+/, "$1") : name.replace(/\d[\d:]*/, "");
  return stem.replace(/\W/g, "");
}

/** The driver's own count. Kernel numbers fill gaps, so a second port can get a lower one than the first. */
function ordinalOf(sysfs: Sysfs, { kind, path }: DeviceFile, folder: string): string | undefined {
  if (kind !== "video" && !path.startsWith("/dev/ttyUSB")) return undefined;
  return sysfs.attribute(`${folder}/${kind === "video" ? "index" : "../../port_number"}`)?.match(/^\d+$/)?.[0];
}

function isAuxiliaryVideo({ kind, path }: DeviceFile): boolean {
  return kind === "video" && !path.startsWith("/dev/video");
}
