import type { UsbDevice } from "../../core/devices/device.ts";
import { usbFile } from "../../core/devices/device-files.ts";
import type { ObservedDevice } from "../../core/offers/observed-devices.ts";
import { fileChoiceOf, selectFiles } from "../../core/offers/select-files.ts";

// A disk's last file, or a driver that udev has to load, comes about a second after the device.
const SETTLE_MS = 2000;

export interface Arrival {
  /**
   * Its strings and its files are surely of one device. They are read one after the other, so that holds only if its
   * USB address was the same before the strings and after them. Each plug gets another.
   */
  readonly confirmed: boolean;
  /** When more files can no longer be expected, if they still can. A pod's paths are fixed when it is admitted. */
  readonly settlesAt?: number;
}

interface Plug {
  readonly address?: string;
  readonly bySerial?: string;
  readonly at: number;
}

/** Follows the USB devices that are offered, or are companions, from one scan to the next. */
export class Arrivals {
  /** By place. */
  #plugs: ReadonlyMap<string, Plug> | undefined;

  /** What is there at the first scan is taken to have its drivers, and what a scan fails to read does not arrive again. */
  judge(observedDevices: readonly ObservedDevice[], sawAllUsb: boolean, now: number): Map<ObservedDevice, Arrival> {
    const allRead =
      sawAllUsb && observedDevices.every(({ offer, companionName, contents }) => contents || !(offer || companionName));
    const plugs = new Map(allRead ? [] : this.#plugs);
    const arrivals = observedDevices.map((observed): [ObservedDevice, Arrival] => {
      const { device, contents, byPlace, bySerial } = observed;
      if (device.bus !== "usb" || !contents) return [observed, { confirmed: true }];
      const { address } = contents;
      const confirmed = addressAtScan(device) === address;
      const before = this.#plugs?.get(byPlace);
      const isSamePlug = !!before && before.address === address && before.bySerial === bySerial;
      const at = isSamePlug ? before.at : this.#plugs ? now : Number.NEGATIVE_INFINITY;
      plugs.set(byPlace, { address, bySerial, at });
      const settled = now >= at + SETTLE_MS || hasAllItsFiles(observed);
      return [observed, { confirmed, settlesAt: settled ? undefined : at + SETTLE_MS }];
    });
    this.#plugs = plugs;
    return new Map(arrivals);
  }
}

function addressAtScan({ port, deviceNumber }: UsbDevice): string | undefined {
  const busNumber = Number.parseInt(port.replace("usb", ""), 10);
  return deviceNumber ? usbFile({ busNumber, deviceNumber }).number.slice(1) : undefined;
}

function hasAllItsFiles(observed: ObservedDevice): boolean {
  const { offer, contents, device } = observed;
  if (!contents || contents.reaches.includes("block")) return false;
  const kinds = selectFiles(offer ? fileChoiceOf(offer) : { allowed: [] }, observed).map(({ kind }) => kind);
  // Whether raw USB is safe to give shows only once a HID driver has made its input files.
  const awaitsHid = device.bus === "usb" && device.interfaceClasses.includes("03");
  if (awaitsHid && !contents.files.some(({ kind }) => kind === "hidraw" || kind === "input")) return false;
  if (offer?.files?.join() === "usb") return kinds.length > 0;
  return !contents.unbound && kinds.some((kind) => kind !== "usb");
}
