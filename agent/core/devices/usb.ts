import { compareText, sortedUnique } from "../text/compare.ts";
import { irregularNumbers, type Scan, type UsbDevice } from "./device.ts";
import { optionalHex, readEachDevice, requiredHex } from "./each-device.ts";
import { serialPath } from "./serial-path.ts";
import type { Sysfs } from "./sysfs.ts";

export const USB_DEVICES = "bus/usb/devices";

const STRINGS = ["manufacturer", "product", "serial"] as const;
type Strings = Partial<Record<(typeof STRINGS)[number], string>>;

/** The folder lists devices (`1-3.2`, or `usb1` for a root hub) and their interfaces (`1-3.2:1.0`). */
export function scanUsb(sysfs: Sysfs, unchanged: ReadonlyMap<string, UsbDevice> = new Map()): Promise<Scan<UsbDevice>> {
  const ports: string[] = [];
  const interfacesByPort = new Map<string, string[]>();
  for (const name of sysfs.list(USB_DEVICES) ?? []) {
    const colon = name.indexOf(":");
    const port = colon < 0 ? name : name.slice(0, colon);
    if (colon < 0) ports.push(port);
    else interfacesByPort.set(port, [...(interfacesByPort.get(port) ?? []), name]);
  }
  return readEachDevice(sysfs, USB_DEVICES, ports, {
    source: { bus: "usb" },
    read: (port) => unchanged.get(port) ?? readDevice(sysfs, port, interfacesByPort.get(port) ?? []),
    salvage: (port) => idsAlone(sysfs, port),
  });
}

/** The number of the interface that a path inside a device's folder starts with: 2 for `1-3:1.2/tty/ttyACM0`. */
export function interfaceNumberOf(path: string): number | undefined {
  const digits = /^[^/:]+:\d+\.(\d+)(?:\/|$)/.exec(path)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** IDs can be read even while the kernel holds the device's lock. */
function idsAlone(sysfs: Sysfs, port: string): UsbDevice | undefined {
  try {
    return { ...readIds(sysfs, port), partial: true };
  } catch {
    return undefined;
  }
}

export function bareUsbDevice(port: string, vendorId: string, productId: string, deviceClass: string): UsbDevice {
  return {
    bus: "usb",
    vendorId,
    productId,
    class: deviceClass,
    port,
    interfaceClasses: [],
    drivers: [],
    deviceFiles: [],
    serialPaths: [],
  };
}

function readIds(sysfs: Sysfs, port: string): UsbDevice {
  const folder = `${USB_DEVICES}/${port}`;
  // This comes first. The plugin reads it again later, to know that all in between was of one device.
  const deviceNumber = Number(sysfs.attribute(`${folder}/devnum`));
  const device = bareUsbDevice(
    port,
    requiredHex(sysfs, `${folder}/idVendor`, 4),
    requiredHex(sysfs, `${folder}/idProduct`, 4),
    optionalHex(sysfs, `${folder}/bDeviceClass`, 2) ?? "00",
  );
  return withAuthorization(sysfs, deviceNumber ? { ...device, deviceNumber } : device);
}

/**
 * Like the IDs, `authorized` is there by the kernel's first event, and is read without the device's lock. For a device
 * that has already left, its bus's default says how it arrived.
 */
export function withAuthorization(sysfs: Sysfs, device: UsbDevice): UsbDevice {
  const authorized =
    sysfs.attribute(`${USB_DEVICES}/${device.port}/authorized`) ??
    sysfs.attribute(`${USB_DEVICES}/usb${Number.parseInt(device.port, 10)}/authorized_default`);
  return authorized === "0" ? { ...device, blocked: true } : device;
}

async function readDevice(sysfs: Sysfs, port: string, listedInterfaces: readonly string[]): Promise<UsbDevice> {
  const folder = `${USB_DEVICES}/${port}`;
  const ids = readIds(sysfs, port);
  const strings: Strings = {};
  const padded: Strings = {};
  for (const name of STRINGS) {
    const text = (await sysfs.slowContents(folder, name))?.replace(/[\r\n]+$/, "");
    if (text) padded[name] = text;
    if (text?.trim()) strings[name] = text.trim();
  }
  // A read under the device's lock, as of a string, waits out the kernel's set-up of a new device and its interfaces.
  if (listedInterfaces.length === 0 && Object.keys(padded).length === 0)
    await sysfs.slowAttribute(folder, "bNumInterfaces");
  const children = (sysfs.list(folder) ?? []).filter((name) => name.includes(":"));
  // Shorter names go first, so that interface 2 comes before interface 10.
  const names = [...new Set([...children, ...listedInterfaces])].sort(
    (a, b) => a.length - b.length || compareText(a, b),
  );
  const interfaces = names.map((name) =>
    readInterface(sysfs, `${children.includes(name) ? folder : USB_DEVICES}/${name}`, { ...ids, ...padded }),
  );
  const interfaceCodes = interfaces.map(({ classCode }) => classCode).filter((code) => code !== undefined);
  // Class 00 says that only the interfaces have a class.
  const ownCodes = ids.class === "00" ? [] : [classCode(sysfs, `${folder}/bDevice`, ids.class)];
  return {
    ...ids,
    ...strings,
    interfaceClasses: interfaceCodes.map((code) => code.slice(0, 2)),
    ...irregularNumbers(names.map(interfaceNumberOf).filter((number) => number !== undefined)),
    classCodes: [...ownCodes, ...interfaceCodes],
    drivers: sortedUnique(interfaces.map(({ driver }) => driver).filter((driver) => driver !== undefined)),
    serialPaths: interfaces.flatMap((found) => found.serialPaths).sort(),
  };
}

interface UsbInterface {
  readonly classCode: string | undefined;
  readonly driver: string | undefined;
  readonly serialPaths: readonly string[];
}

function readInterface(sysfs: Sysfs, folder: string, device: UsbDevice): UsbInterface {
  const entries = sysfs.list(folder) ?? [];
  // A modem-class port is the interface's own `tty`; a serial converter has a numbered child for each port.
  const ttys = entries.filter((name) => name === "tty" || name.startsWith("ttyUSB"));
  const number = ttys.length > 0 ? optionalHex(sysfs, `${folder}/bInterfaceNumber`, 2) : undefined;
  const portNumber = (tty: string): string | undefined =>
    tty === "tty" ? undefined : (sysfs.attribute(`${folder}/${tty}/port_number`) ?? "0");
  const interfaceClass = optionalHex(sysfs, `${folder}/bInterfaceClass`, 2);
  return {
    classCode: interfaceClass && classCode(sysfs, `${folder}/bInterface`, interfaceClass),
    driver: entries.includes("driver") ? sysfs.linkName(`${folder}/driver`) : undefined,
    serialPaths: number === undefined ? [] : ttys.map((tty) => serialPath(device, number, portNumber(tty))),
  };
}

/** A class with the subclass and protocol that go with it, whose files' names start with `prefix`. */
function classCode(sysfs: Sysfs, prefix: string, usbClass: string): string {
  const subclass = optionalHex(sysfs, `${prefix}SubClass`, 2) ?? "00";
  const protocol = optionalHex(sysfs, `${prefix}Protocol`, 2) ?? "00";
  return `${usbClass}${subclass}${protocol}`;
}
