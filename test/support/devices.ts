import { loadConfig } from "../../agent/core/config/config.ts";
import type { Device, PciDevice, UsbDevice } from "../../agent/core/devices/device.ts";
import { labelDevices } from "../../agent/core/labels/device-labels.ts";
import { scratchFile } from "./scratch.ts";

export function usb(id: string, fields: Partial<UsbDevice> = {}): UsbDevice {
  const [vendorId, productId] = id.split(":");
  const lists = { interfaceClasses: ["ff"], drivers: [], deviceFiles: [], serialPaths: [] };
  return { bus: "usb", vendorId, productId, class: "00", port: "1-1", ...lists, ...fields };
}

export function pci(id: string, fields: Partial<PciDevice> = {}): PciDevice {
  const [vendorId, productId] = id.split(":");
  const lists = { drivers: [], deviceFiles: [] };
  return {
    bus: "pci",
    vendorId,
    productId,
    class: "020000",
    port: "0000:01:00.0",
    virtualFunction: false,
    ...lists,
    ...fields,
  };
}

export function configFrom(text: string | Uint8Array = "", flags = {}, env = {}) {
  return loadConfig({ flags: { config: scratchFile("hwlabel.yaml", text), ...flags }, env, platform: "linux" });
}

export async function labelsFor(devices: Device[], config: string | Uint8Array = "") {
  return Object.fromEntries(labelDevices({ devices, problems: [] }, (await configFrom(config)).labelling).labels);
}

/** The names that rules gave, with their counts. */
export async function namesFor(devices: Device[], config: string | Uint8Array) {
  const counts = Object.entries(await labelsFor(devices, config)).flatMap(([key, value]) => {
    const name = /^hwlabel\/([^.]+)\.count$/.exec(key)?.[1];
    return name ? [[name, Number(value)]] : [];
  });
  return Object.fromEntries(counts);
}
