import type { Device } from "../devices/device.ts";
import { instancesOf } from "./instances.ts";
import { NFD_PREFIX } from "./namespace.ts";

// The classes and fields of NFD's default configuration.
const USB_NAME = /^usb-(?:0e|ef|fe|ff)_([0-9a-f]{4}_[0-9a-f]{4})\.present$/;
const PCI_NAME = /^pci-(?:(?:03|12)[0-9a-f]{2}|0b40)_[0-9a-f]{4}\.(?:present|sriov\.capable)$/;

/** The labels that NFD's usb and pci sources give with no rules. */
export function nfdBuiltinLabels(devices: readonly Device[]): Map<string, string> {
  const names: string[] = [];
  for (const { device, attributes } of instancesOf(devices, "usb")) {
    names.push(`usb-${attributes.get("class")}_${device.vendorId}_${device.productId}.present`);
  }
  for (const { device, attributes } of instancesOf(devices, "pci")) {
    const stem = `pci-${attributes.get("class")}_${device.vendorId}`;
    names.push(`${stem}.present`);
    if (attributes.has("sriov_totalvfs")) names.push(`${stem}.sriov.capable`);
  }
  const keys = names.map((name) => NFD_PREFIX + name).filter(nfdBuiltinSubject);
  return new Map(keys.sort().map((key) => [key, "true"]));
}

/** The devices that could give this key. A key from NFD's other sources or settings is never ours to remove. */
export function nfdBuiltinSubject(key: string): { readonly bus: string; readonly id?: string } | undefined {
  if (!key.startsWith(NFD_PREFIX)) return undefined;
  const name = key.slice(NFD_PREFIX.length);
  const usbId = USB_NAME.exec(name)?.[1];
  if (usbId) return { bus: "usb", id: usbId.replace("_", ":") };
  return PCI_NAME.test(name) ? { bus: "pci" } : undefined;
}
