import type { UsbDevice } from "./device.ts";

/** IDs, and the strings as the device sent them: udev makes another name of " " than of no string. */
type Described = Pick<UsbDevice, "vendorId" | "productId" | "manufacturer" | "product" | "serial">;

/** What udev calls a USB device: its ID_VENDOR, ID_MODEL, ID_SERIAL_SHORT, which may be empty, and ID_SERIAL. */
export function udevNames(device: Described): { vendor: string; model: string; shortSerial: string; serial: string } {
  const vendor = udevWord(device.manufacturer ?? device.vendorId, 63);
  const model = udevWord(device.product ?? device.productId, 63);
  // udev drops a serial with a comma, a control character or anything beyond ASCII.
  const shortSerial =
    device.serial && /^[\x20-\x2b\x2d-\x7f]+$/.test(device.serial) ? udevWord(device.serial, 511) : "";
  return { vendor, model, shortSerial, serial: `${vendor}_${model}${shortSerial && `_${shortSerial}`}` };
}

/** The link that udev makes for a serial port. The agent's pod has no such folder, so the name is worked out. */
export function serialPath(device: Described, interfaceNumber: string, portNumber: string | undefined): string {
  return `/dev/serial/by-id/usb-${udevNames(device).serial}${ending(interfaceNumber, portNumber)}`;
}

/** The link of one port of a scanned device, whose trimmed strings may no longer tell it. */
export function serialPathOf(device: UsbDevice, interfaceNumber: string, portNumber: string | undefined): string {
  const scanned = device.serialPaths.find((path) => path.endsWith(ending(interfaceNumber, portNumber)));
  return scanned ?? serialPath(device, interfaceNumber, portNumber);
}

function ending(interfaceNumber: string, portNumber: string | undefined): string {
  return `-if${interfaceNumber}${portNumber ? `-port${portNumber}` : ""}`;
}

/** As udev's `usb_id`: cut, then fold spaces, then replace what a file's name should not hold. */
function udevWord(text: string, mostBytes: number): string {
  const { read, written } = new TextEncoder().encodeInto(text, new Uint8Array(mostBytes));
  // Each byte of a character that the cut splits becomes a `_`.
  const cut = text.slice(0, read) + (read < text.length ? "_".repeat(mostBytes - written) : "");
  return cut
    .replace(/^[ \t\n\r]+|[ \t-\r]+$/g, "")
    .replace(/[ \t-\r]+/g, "_")
    .replace(/\\(?!x)|[^\w#+.:=@\\\u0080-\u{10ffff}-]|\p{Noncharacter_Code_Point}/gu, (unfit) =>
      "_".repeat(Buffer.byteLength(unfit)),
    );
}
