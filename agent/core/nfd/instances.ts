import { type Device, hasIds, type IdDevice } from "../devices/device.ts";
import { compareText } from "../text/compare.ts";

export type Attributes = ReadonlyMap<string, string>;

/** A device as NFD sees it. One USB device may be several. */
export interface Instance {
  readonly device: IdDevice;
  readonly attributes: Attributes;
}

export const ATTRIBUTE_NAMES = {
  "usb.device": ["class", "vendor", "device", "serial"],
  "pci.device": ["class", "vendor", "device", "subsystem_vendor", "subsystem_device", "sriov_totalvfs"],
} as const satisfies Record<string, readonly string[]>;

/** NFD has these, and a scan does not. */
export const UNREAD_PCI_ATTRIBUTES = ["iommu_group/type", "iommu/intel-iommu/version"];

export type DeviceFeature = keyof typeof ATTRIBUTE_NAMES;

/** In the order of their sysfs names, as in NFD: where a template sets one key twice, the same device wins. */
export function instancesOf(devices: readonly Device[], bus: IdDevice["bus"]): Instance[] {
  return devices
    .filter(hasIds)
    .filter((device) => device.bus === bus)
    .sort((a, b) => compareText(a.port, b.port))
    .flatMap((device) => classesOf(device).map((code) => ({ device, attributes: attributesOf(device, code) })));
}

function classesOf(device: IdDevice): readonly string[] {
  if (device.bus === "pci") return [device.class.slice(0, 4)];
  return device.class === "00" ? device.interfaceClasses : [device.class];
}

function attributesOf(device: IdDevice, code: string): Attributes {
  const optional =
    device.bus === "usb"
      ? { serial: device.serial }
      : {
          subsystem_vendor: device.subsystemVendorId,
          subsystem_device: device.subsystemProductId,
          sriov_totalvfs: device.sriovTotalVfs,
        };
  const all = Object.entries({ class: code, vendor: device.vendorId, device: device.productId, ...optional });
  return new Map(all.filter((entry): entry is [string, string] => entry[1] !== undefined));
}
