import type { Device } from "../devices/device.ts";
import { instancesOf } from "./instances.ts";

const NFD_PREFIX = "feature.node.kubernetes.io/";

const KUBERNETES = /^(?:[^/]*\.)?kubernetes\.io\//;
const OPEN_TO_RULES = /^(?:[^/]*\.)?(?:feature|profile)\.node\.kubernetes\.io\//;

export function fullKey(key: string): string {
  return key.includes("/") ? key : NFD_PREFIX + key;
}

export function shortKey(key: string): string {
  return key.startsWith(NFD_PREFIX) ? key.slice(NFD_PREFIX.length) : key;
}

/** NFD keeps rules out of kubernetes.io, but for two namespaces of its own. */
export function isDeniedKey(key: string): boolean {
  return KUBERNETES.test(key) && !OPEN_TO_RULES.test(key);
}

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

// An nfd-master started with -instance puts that name and a dot in front.
const OWNED_ANNOTATION = /(?:^|\.)nfd\.node\.kubernetes\.io\/feature-labels$/;

/** The label keys that any NFD lists on a Node as its own. */
export function nfdOwnedKeys(annotations: Readonly<Record<string, string>>): Set<string> {
  const keys = Object.entries(annotations)
    .filter(([name]) => OWNED_ANNOTATION.test(name))
    .flatMap(([, list]) => list.split(",").map((key) => key.trim()));
  return new Set(keys.filter((key) => key !== "").map(fullKey));
}
