import type { UsbDevice } from "./device.ts";

/** The link that udev makes for a serial port. The agent's pod has no such folder, so the name is worked out. */
export function serialPath(device: UsbDevice, interfaceNumber: string, portNumber: string | undefined): string {
  const { manufacturer, product, serial } = device;
  // udev drops a serial with a comma, a control character or anything beyond ASCII.
  const usableSerial = serial && /^[\x20-\x2b\x2d-\x7f]+$/.test(serial) ? [udevWord(serial, 511)] : [];
  const words = [
    udevWord(manufacturer ?? device.vendorId, 63),
    udevWord(product ?? device.productId, 63),
    ...usableSerial,
  ];
  return `/dev/serial/by-id/usb-${words.join("_")}-if${interfaceNumber}${portNumber ? `-port${portNumber}` : ""}`;
}

function udevWord(text: string, mostBytes: number): string {
  const cut = Buffer.from(text.replace(/[ \t-\r]+/g, "_")).toString("utf8", 0, mostBytes);
  return cut.replace(/[^\w#+.:=@\u0080-\ufffc-]/g, "_");
}
