import { type Device, idOf, type UsbDevice } from "./device.ts";

/** What a device is known by. No bus number, address or file name is part of it, as a replug or a reboot changes those. */
export interface Identity {
  /** `bySerial` where no other device here has the same, and else `byPlace`. */
  readonly id: string;
  /** The model and its serial; absent if it has none, or one of only zeros. */
  readonly bySerial?: string;
  /** The model, its controller, and the chain of ports below that. */
  readonly byPlace: string;
}

/** Takes a whole scan, since root hubs name the controllers, and a twin makes a serial worthless. */
export function identify(devices: readonly Device[]): Map<Device, Identity> {
  const rootHubs = rootHubsIn(devices);
  const holders = new Map<string | undefined, number>();
  for (const serial of devices.map(serialOf)) holders.set(serial, (holders.get(serial) ?? 0) + 1);
  return new Map(
    devices.map((device) => {
      const bySerial = serialOf(device);
      const byPlace = placeOf(device, rootHubs);
      return [device, { id: bySerial && holders.get(bySerial) === 1 ? bySerial : byPlace, bySerial, byPlace }];
    }),
  );
}

/** By port, such as `usb1`. */
export function rootHubsIn(devices: readonly Device[]): Map<string, UsbDevice> {
  return new Map(devices.filter(isRootHub).map((hub) => [hub.port, hub]));
}

function isRootHub(device: Device): device is UsbDevice {
  return device.bus === "usb" && device.port.startsWith("usb");
}

function serialOf(device: Device): string | undefined {
  if (device.bus !== "usb" || !device.serial || /^0+$/.test(device.serial)) return undefined;
  return `usb ${idOf(device)} serial ${device.serial}`;
}

export function placeOf(device: Device, rootHubs: ReadonlyMap<string, UsbDevice>): string {
  if (device.bus === "subsystem") return `${device.subsystem} ${device.name}`;
  if (device.bus === "pci") return `pci ${idOf(device)} at ${device.port}`;
  const [bus, chain = "0"] = device.port.replace(/^usb/, "").split("-");
  const hub = rootHubs.get(`usb${bus}`);
  // A root hub's serial names its controller. One controller has a hub for each USB version, each with its own ports.
  const controller = hub?.serial ? `${hub.serial}/${hub.productId}` : `bus ${bus}`;
  return `usb ${idOf(device)} at ${controller}/${chain}`;
}
