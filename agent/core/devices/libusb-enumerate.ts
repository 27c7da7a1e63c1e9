import type { usb } from "usb";
import { compareText } from "../text/compare.ts";
import { messageOf } from "../text/errors.ts";
import { irregularNumbers, type Scan, type UsbDevice } from "./device.ts";

export type Libusb = Pick<typeof usb, "INIT_ERROR" | "getDeviceList">;

type Strings = Pick<UsbDevice, "manufacturer" | "product" | "serial">;

// libusb's error codes, and the statuses of a transfer.
const ERROR_IO = -1;
const ERROR_ACCESS = -3;
const ERROR_NO_DEVICE = -4;
const ERROR_NOT_FOUND = -5;
const ERROR_NOT_SUPPORTED = -12;
const TRANSFER_STALL = 4;
const TRANSFER_NO_DEVICE = 5;

/**
 * No permission (libusb reports a container's EPERM as an I/O error), no device file (a pod with no /dev/bus/usb),
 * or no driver that libusb can use (Windows).
 */
const CANNOT_OPEN = [ERROR_IO, ERROR_ACCESS, ERROR_NO_DEVICE, ERROR_NOT_FOUND, ERROR_NOT_SUPPORTED];
const GONE = [ERROR_NO_DEVICE, TRANSFER_NO_DEVICE];
const US_ENGLISH = 0x0409;

/** `kernelPorts` are the devices in sysfs, if there is one. They tell an empty machine from a blind libusb. */
export async function enumerate(libusb: Libusb, kernelPorts?: readonly string[]): Promise<Scan<UsbDevice>> {
  const blind = (what: string): Scan<UsbDevice> => ({
    devices: [],
    problems: [`libusb ${what}; on Linux it needs /sys and a netlink socket, and --usb-source sysfs needs only /sys`],
  });
  if (libusb.INIT_ERROR) {
    if (kernelPorts?.length === 0) return { devices: [], problems: [] };
    return blind(`failed to initialise (error ${libusb.INIT_ERROR})`);
  }
  const found = libusb.getDeviceList();
  if (found.length === 0 && kernelPorts?.length) return blind(`lists none of the ${kernelPorts.length} USB devices`);
  const scans = await Promise.all(found.map(readDevice));
  return {
    devices: scans.flatMap((scan) => scan.devices).sort((a, b) => compareText(a.port, b.port)),
    problems: scans.flatMap((scan) => scan.problems),
  };
}

async function readDevice(source: usb.Device): Promise<Scan<UsbDevice>> {
  const { idVendor, idProduct, bDeviceClass } = source.deviceDescriptor;
  let device: UsbDevice = {
    bus: "usb",
    vendorId: hex(idVendor, 4),
    productId: hex(idProduct, 4),
    class: hex(bDeviceClass, 2),
    interfaceClasses: [],
    port: source.portNumbers?.length ? `${source.busNumber}-${source.portNumbers.join(".")}` : `usb${source.busNumber}`,
    drivers: [],
    deviceFiles: [],
    serialPaths: [],
  };
  try {
    device = { ...device, ...interfacesOf(source) };
    return { devices: [{ ...device, ...(await readStrings(source)) }], problems: [] };
  } catch (error) {
    // Unplugged during the scan.
    if (GONE.includes(errnoOf(error))) return { devices: [], problems: [] };
    const which = `${device.vendorId}:${device.productId} at ${device.port}`;
    const problem = `libusb cannot read ${which}: ${messageOf(error)}; replug it, or use --usb-source sysfs`;
    return { devices: [{ ...device, partial: true }], problems: [problem] };
  }
}

function interfacesOf(source: usb.Device): Pick<UsbDevice, "interfaceClasses" | "interfaceNumbers" | "classCodes"> {
  const interfaces = (source.configDescriptor?.interfaces ?? [])
    .flatMap((settings) => settings.slice(0, 1))
    .sort((a, b) => a.bInterfaceNumber - b.bInterfaceNumber);
  const { bDeviceClass, bDeviceSubClass, bDeviceProtocol } = source.deviceDescriptor;
  const ownCodes = bDeviceClass === 0 ? [] : [classCode(bDeviceClass, bDeviceSubClass, bDeviceProtocol)];
  const interfaceCodes = interfaces.map((setting) =>
    classCode(setting.bInterfaceClass, setting.bInterfaceSubClass, setting.bInterfaceProtocol),
  );
  return {
    interfaceClasses: interfaces.map((setting) => hex(setting.bInterfaceClass, 2)),
    ...irregularNumbers(interfaces.map((setting) => setting.bInterfaceNumber)),
    classCodes: [...ownCodes, ...interfaceCodes],
  };
}

async function readStrings(source: usb.Device): Promise<Strings> {
  const { iManufacturer, iProduct, iSerialNumber } = source.deviceDescriptor;
  const wanted = Object.entries({ manufacturer: iManufacturer, product: iProduct, serial: iSerialNumber }).filter(
    ([, index]) => index !== 0,
  );
  if (wanted.length === 0 || !open(source)) return {};
  // As the kernel does: the device's first language, and text up to the first NUL.
  const languages = await readDescriptor(source, 0, 0);
  const language = languages.length >= 2 ? languages.readUInt16LE() : US_ENGLISH;
  const strings: Record<string, string> = {};
  for (const [name, index] of wanted) {
    const text = (await readDescriptor(source, index, language)).toString("utf16le").split("\0")[0]?.trim();
    if (text) strings[name] = text;
  }
  return strings;
}

/** The device closes when the process ends. */
function open(source: usb.Device): boolean {
  try {
    source.open(false);
    return true;
  } catch (error) {
    if (CANNOT_OPEN.includes(errnoOf(error))) return false;
    throw error;
  }
}

/** A string descriptor without its header. A stall is the device's answer that it has no such string. */
function readDescriptor(source: usb.Device, index: number, language: number): Promise<Buffer> {
  const DEVICE_TO_HOST = 0x80;
  const GET_DESCRIPTOR = 0x06;
  const STRING = 0x03;
  return new Promise((resolve, reject) => {
    source.controlTransfer(DEVICE_TO_HOST, GET_DESCRIPTOR, (STRING << 8) | index, language, 255, (error, data) => {
      if (error && errnoOf(error) !== TRANSFER_STALL) reject(error);
      else resolve(!error && Buffer.isBuffer(data) ? data.subarray(2, data[0]) : Buffer.alloc(0));
    });
  });
}

function errnoOf(error: unknown): number {
  return error instanceof Error && "errno" in error ? Number(error.errno) : 0;
}

function classCode(usbClass: number, subclass: number, protocol: number): string {
  return hex((usbClass << 16) | (subclass << 8) | protocol, 6);
}

function hex(value: number, digits: number): string {
  return value.toString(16).padStart(digits, "0");
}
