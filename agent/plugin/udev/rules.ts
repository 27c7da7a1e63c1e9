/**
 * What systemd's own rules say of a device, as far as sysfs shows it. Reading the host's records instead would mean
 * waiting for its udevd at every plug, and a node need not have one.
 */
import { basename, dirname } from "node:path";
import type { UsbDevice } from "../../core/devices/device.ts";
import { udevNames } from "../../core/devices/serial-path.ts";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import { idPath, lineageOf } from "../../core/devices/udev-path.ts";
import type { SlottedFile } from "../../core/offers/contents.ts";
import { comparePorts } from "../../core/text/compare.ts";
import type { Properties, UdevDevice } from "./formats.ts";

/** A folder of sysfs to describe. */
export interface Subject {
  readonly folder: string;
  readonly file?: Pick<SlottedFile, "path" | "number" | "byId">;
  /** The scanned USB device that it is part of. Its strings take a lock to read, so they are not read again here. */
  readonly usbDevice?: UsbDevice;
}

interface Facts extends Subject {
  readonly sysfs: Sysfs;
  readonly name: string;
  /** What udev's builtins `usb_id` and `path_id` give. Each rule says whether its devices get them. */
  readonly usb: Properties;
  readonly path: Properties;
}

interface Result {
  readonly properties: Properties;
  /** A link is left out if the device lacks a part of its name. */
  readonly links?: readonly (string | undefined)[];
}

const NOTHING: Result = { properties: {} };
const RULES = new Map<string, (facts: Facts) => Result>([
  ["usb", usbRule],
  ["tty", serialRule],
  ["video4linux", videoRule],
  ["sound", soundRule],
  ["drm", drmRule],
  ["input", inputRule],
]);
const INTERFACE_TYPES = new Map([
  ["01", "audio"],
  ["03", "hid"],
  ["06", "media"],
  ["07", "printer"],
  ["09", "hub"],
  ["0e", "video"],
]);

/** Undefined if the folder is no device, or has gone. */
export function describeDevice(sysfs: Sysfs, subject: Subject, initializedAt: number): UdevDevice | undefined {
  const { folder, file } = subject;
  const subsystem = sysfs.linkName(`${folder}/subsystem`);
  if (!subsystem) return undefined;
  const rule = RULES.get(subsystem);
  const { properties, links = [] } = rule
    ? rule({ ...subject, sysfs, name: basename(folder), usb: usbId(sysfs, subject), path: pathId(sysfs, folder) })
    : NOTHING;
  return {
    folder,
    subsystem,
    number: file?.number,
    kernelProperties: { ...readUevent(sysfs, folder), ...(file && { DEVNAME: file.path }) },
    properties,
    links: links.filter((link) => link !== undefined),
    initializedAt,
  };
}

function usbRule({ name, usb, path }: Facts): Result {
  if (isUsbInterface(name)) return { properties: path };
  const isReader = usb.ID_USB_INTERFACES?.includes(":0b");
  return { properties: { ...usb, ...path, ...(isReader && { ID_SMARTCARD_READER: "1" }) } };
}

function serialRule({ sysfs, folder, file, name, usb, path }: Facts): Result {
  if (!/^tty(USB|ACM)\d/.test(name)) return { properties: usb.ID_BUS ? usb : pciId(sysfs, folder) };
  const port = sysfs.attribute(`${folder}/../../port_number`);
  const byPath = path.ID_PATH && `serial/by-path/${path.ID_PATH}${port ? `-port${port}` : ""}`;
  // The scan made this name from the strings as the device sent them, before they were trimmed.
  const scanned = file?.byId?.slice("/dev/".length);
  const worked = usb.ID_SERIAL && `serial/by-id/usb-${usb.ID_SERIAL}-if${usb.ID_USB_INTERFACE_NUM}`;
  return {
    properties: { ...usb, ...path },
    links: [byPath, scanned ?? (worked && port ? `${worked}-port${port}` : worked)],
  };
}

function videoRule({ sysfs, folder, name, usb, path }: Facts): Result {
  const ending = `video-index${sysfs.attribute(`${folder}/index`)}`;
  const links = [
    usb.ID_SERIAL && `v4l/by-id/usb-${usb.ID_SERIAL}-${ending}`,
    path.ID_PATH && `v4l/by-path/${path.ID_PATH}-${ending}`,
  ];
  return { properties: { ID_V4L_VERSION: "2", ...usb, ...path }, links: name.startsWith("video") ? links : [] };
}

function soundRule({ sysfs, folder, name, usb, path }: Facts): Result {
  const id = usb.ID_SERIAL && `usb-${usb.ID_SERIAL}-${usb.ID_USB_INTERFACE_NUM}`;
  if (name.startsWith("card")) {
    const identity = id ? { ...usb, ID_ID: id } : pciId(sysfs, folder);
    return { properties: { SOUND_INITIALIZED: "1", ...identity, ...path } };
  }
  if (!name.startsWith("controlC")) return NOTHING;
  return {
    properties: { ...usb, ...path },
    links: [id && `snd/by-id/${id}`, path.ID_PATH && `snd/by-path/${path.ID_PATH}`],
  };
}

function drmRule({ name, path }: Facts): Result {
  const role = name.startsWith("renderD") ? "render" : "card";
  return { properties: path, links: [path.ID_PATH && `dri/by-path/${path.ID_PATH}-${role}`] };
}

/** It knows keyboards, and mice that move by steps. udev tells other kinds apart with many heuristics. */
function inputRule({ sysfs, folder, name, usb, path }: Facts): Result {
  const { KEY, REL } = readUevent(sysfs, dirname(folder));
  const keys = bitmapOf(KEY);
  const hasAll = (bitmap: bigint, mask: bigint): boolean => (bitmap & mask) === mask;
  // Codes below 256 are keys, and 1 to 31 run from Escape to S. Code 272 is the left button, and the axes 0 and 1 are X and Y.
  const hasKeys = BigInt.asUintN(256, keys) !== 0n;
  const isKeyboard = hasAll(keys, 0xfffffffen);
  const isMouse = hasAll(keys, 1n << 272n) && hasAll(bitmapOf(REL), 0b11n);
  const properties = {
    ID_INPUT: "1",
    ...(hasKeys && { ID_INPUT_KEY: "1" }),
    ...(isKeyboard && { ID_INPUT_KEYBOARD: "1" }),
    ...(isMouse && { ID_INPUT_MOUSE: "1" }),
    ...usb,
    ...path,
  };
  if (!isKeyboard && !isMouse) return { properties };
  const ending = `${name.startsWith("event") ? "event-" : ""}${isMouse ? "mouse" : "kbd"}`;
  const laterInterface = usb.ID_USB_INTERFACE_NUM === "00" ? "" : `-if${usb.ID_USB_INTERFACE_NUM}`;
  const links = [
    usb.ID_SERIAL && `input/by-id/usb-${usb.ID_SERIAL}${laterInterface}-${ending}`,
    path.ID_PATH && `input/by-path/${path.ID_PATH}-${ending}`,
  ];
  return { properties, links };
}

/** For a USB device, or for what lies below one of its interfaces. */
function usbId(sysfs: Sysfs, { folder, usbDevice }: Subject): Properties {
  const parts = folder.split("/");
  const depth = usbDevice ? parts.lastIndexOf(usbDevice.port) + 1 : 0;
  const interfaceName = parts[depth];
  if (!usbDevice || depth === 0 || (interfaceName && !isUsbInterface(interfaceName))) return {};
  const top = parts.slice(0, depth).join("/");
  const read = (name: string | undefined, attribute: string): string =>
    sysfs.attribute(`${top}/${name}/bInterface${attribute}`) ?? "";

  const { vendor, model, serial, shortSerial } = udevNames(usbDevice);
  const identity = Object.entries({
    VENDOR: vendor,
    VENDOR_ENC: encode(usbDevice.manufacturer ?? usbDevice.vendorId),
    VENDOR_ID: usbDevice.vendorId,
    MODEL: model,
    MODEL_ENC: encode(usbDevice.product ?? usbDevice.productId),
    MODEL_ID: usbDevice.productId,
    SERIAL: serial,
    ...(shortSerial && { SERIAL_SHORT: shortSerial }),
    REVISION: sysfs.attribute(`${top}/bcdDevice`) ?? "",
    ...(interfaceName && { TYPE: INTERFACE_TYPES.get(read(interfaceName, "Class")) ?? "generic" }),
  });
  const codes = usbInterfacesIn(sysfs, top).map(
    (name) => read(name, "Class") + read(name, "SubClass") + read(name, "Protocol"),
  );
  const driver = interfaceName && sysfs.linkName(`${top}/${interfaceName}/driver`);
  return {
    ID_BUS: "usb",
    ...Object.fromEntries(identity.map(([name, value]) => [`ID_${name}`, value])),
    ...Object.fromEntries(identity.map(([name, value]) => [`ID_USB_${name}`, value])),
    ...(codes.length > 0 && { ID_USB_INTERFACES: `:${[...new Set(codes)].join(":")}:` }),
    ...(interfaceName && { ID_USB_INTERFACE_NUM: read(interfaceName, "Number") }),
    ...(driver && { ID_USB_DRIVER: driver }),
  };
}

function pciId(sysfs: Sysfs, folder: string): Properties {
  const card = lineageOf(sysfs, folder).find(({ subsystem }) => subsystem === "pci");
  if (!card) return {};
  const read = (name: string): string => sysfs.attribute(`${card.folder}/${name}`) ?? "";
  return { ID_BUS: "pci", ID_VENDOR_ID: read("vendor"), ID_MODEL_ID: read("device") };
}

function pathId(sysfs: Sysfs, folder: string): Properties {
  const path = idPath(sysfs, folder);
  if (!path) return {};
  return { ID_PATH: path, ID_PATH_TAG: path.replace(/[^A-Za-z0-9-]+/g, "_").replace(/_$/, "") };
}

export function usbInterfacesIn(sysfs: Sysfs, folder: string): string[] {
  return (sysfs.list(folder) ?? []).filter(isUsbInterface).sort(comparePorts);
}

export function isUsbInterface(name: string): boolean {
  return /^\d+-[\d.]+:\d+\.\d+$/.test(name);
}

/** A property's `_ENC` form, from which a program can get the string back: `Silicon\x20Labs`. */
function encode(text: string): string {
  return text.replace(/[^\w#+.:=@\u0080-\u{10ffff}-]|\p{Noncharacter_Code_Point}/gu, (unfit) =>
    Buffer.from(unfit).toString("hex").replace(/../g, "\\x$&"),
  );
}

function readUevent(sysfs: Sysfs, folder: string): Properties {
  const lines = (sysfs.attribute(`${folder}/uevent`) ?? "").matchAll(/^([A-Z_]+)=(.*)$/gm);
  return Object.fromEntries([...lines].map(([, name, value]) => [name, value]));
}

/** The kernel prints a bitmap as words of 64 bits in hex, the highest first. */
function bitmapOf(text = ""): bigint {
  const words = text.match(/[0-9a-f]+/g) ?? [];
  return words.reduce((bitmap, word) => (bitmap << 64n) | BigInt(`0x${word}`), 0n);
}
