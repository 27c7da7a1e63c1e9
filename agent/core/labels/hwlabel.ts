import { createHash } from "node:crypto";
import { type Device, isHub, type PciDevice, type UsbDevice } from "../devices/device.ts";

export const USB_CLASS_NAMES: ReadonlyMap<string, string> = new Map([
  ["01", "audio"],
  ["02", "communications"],
  ["03", "hid"],
  ["06", "imaging"],
  ["07", "printer"],
  ["08", "storage"],
  ["0b", "smartcard"],
  ["0e", "video"],
  ["e0", "wireless"],
]);

export interface IdLabelOptions {
  readonly prefix: string;
  readonly serials: boolean;
  readonly pciClasses: readonly string[];
}

export function idLabels(devices: readonly Device[], options: IdLabelOptions): Map<string, string> {
  const counts = new Map<string, number>();
  const flags = new Set<string>();
  for (const device of devices) {
    if (device.bus === "usb" && !isHub(device)) addUsb(device, options.serials, counts, flags);
    if (device.bus === "pci" && isWorthLabelling(device, options.pciClasses)) {
      countOne(counts, `pci.${device.vendorId}.${device.productId}`);
      flags.add(`pci.class.${device.class.slice(0, 4)}.${device.vendorId}`);
    }
  }
  const labels = countedLabels(counts, options.prefix);
  for (const name of flags) labels.set(`${options.prefix}/${name}`, "true");
  return labels;
}

/** The count is there even at 1, since `Gt` never matches a missing label. */
export function countedLabels(counts: ReadonlyMap<string, number>, prefix: string): Map<string, string> {
  const labels = new Map<string, string>();
  for (const [name, count] of counts)
    labels.set(`${prefix}/${name}`, "true").set(`${prefix}/${name}.count`, String(count));
  return labels;
}

/** The value of a `.count` or `.missing` label; undefined if it is not one that the agent could have written. */
export function parseCount(text: string | undefined): number | undefined {
  return text !== undefined && /^[1-9]\d{0,8}$/.test(text) ? Number(text) : undefined;
}

export function countOne(counts: Map<string, number>, name: string): void {
  counts.set(name, (counts.get(name) ?? 0) + 1);
}

/** Hashed rather than cut or folded, which would merge two devices. `_` keeps the two forms apart. */
export function serialInKey(serial: string): string {
  if (/^[A-Za-z0-9](?:[A-Za-z0-9-]{0,40}[A-Za-z0-9])?$/.test(serial)) return serial;
  return `sha256_${createHash("sha256").update(serial).digest("hex").slice(0, 32)}`;
}

function addUsb(device: UsbDevice, serials: boolean, counts: Map<string, number>, flags: Set<string>): void {
  const name = `usb.${device.vendorId}.${device.productId}`;
  countOne(counts, name);
  if (serials && device.serial) flags.add(`${name}.serial.${serialInKey(device.serial)}`);
  for (const code of [device.class, ...device.interfaceClasses]) {
    if (USB_CLASS_NAMES.has(code)) flags.add(`usb.class.${USB_CLASS_NAMES.get(code)}`);
  }
}

function isWorthLabelling(device: PciDevice, classes: readonly string[]): boolean {
  return !device.virtualFunction && classes.some((digits) => device.class.startsWith(digits));
}

/** The rule's name in a key of the form `NAME`, `NAME.count` or `NAME.missing`, under any prefix. */
export function nameInKey(key: string): string | undefined {
  return /^[^/]+\/([^.]+)(?:\.count|\.missing)?$/.exec(key)?.[1];
}

/** The label that says how many devices of an expected name a Node lacks. */
export function missingKey(prefix: string, name: string): string {
  return `${prefix}/${name}.missing`;
}

/** The name whose shortfall a key gives, under any prefix. Such a key stands for no device. */
export function missingName(key: string): string | undefined {
  return /^[^/]+\/([^.]+)\.missing$/.exec(key)?.[1];
}
