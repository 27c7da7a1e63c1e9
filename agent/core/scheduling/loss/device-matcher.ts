import type { InventoryEntry } from "../../inventory/entry.ts";
import { attributeText, TEXT_ATTRIBUTES } from "../../labels/claims.ts";
import { serialInKey } from "../../labels/hwlabel.ts";
import { type Cluster, perQuery } from "../cluster/cluster.ts";
import { compileSelectors } from "../cluster/device-selector.ts";
import { nodesMeeting } from "../cluster/indexes.ts";

export type EntryPredicate = (entry: InventoryEntry) => boolean;

/** The devices that a label, a resource or a class stands for. */
export interface DeviceMatcher {
  readonly matches: EntryPredicate;
  /** False if it may also match other devices. */
  readonly exact: boolean;
}

const ID = /^(usb|pci)\.([0-9a-f]{4})\.([0-9a-f]{4})(?:\.serial\.(.+))?$/;
const PCI_CLASS = /^pci\.class\.([0-9a-f]{4})\.([0-9a-f]{4})$/;
const NFD_PCI_CLASS = /^pci-([0-9a-f]{4})_([0-9a-f]{4})\.present$/;
// As nudl and Node Feature Discovery write a USB ID.
const OTHER_USB_ID = /^(?:usb-[0-9a-f]{2}_)?([0-9a-f]{4})_([0-9a-f]{4})(?:\.present)?$/;

/** A label's key without its prefix and `.count`. */
export function subjectOf(key: string): string {
  return key.slice(key.indexOf("/") + 1).replace(/\.count$/, "");
}

/** The devices that a key stands for, if it spells out their IDs. */
export function matcherForId(key: string): EntryPredicate | undefined {
  const subject = subjectOf(key);
  const [, code, maker] = PCI_CLASS.exec(subject) ?? NFD_PCI_CLASS.exec(subject) ?? [];
  if (code) return (entry) => entry.bus === "pci" && entry.vendorId === maker && entry.class?.slice(0, 4) === code;
  const [, bus, vendor, product, serial] = ID.exec(subject.replace(OTHER_USB_ID, "usb.$1.$2")) ?? [];
  if (!bus) return undefined;
  return (entry) =>
    entry.bus === bus &&
    entry.vendorId === vendor &&
    entry.productId === product &&
    (!serial || !entry.serial || serialInKey(entry.serial) === serial);
}

export function matcherForName(name: string): DeviceMatcher {
  return { exact: true, matches: ({ names }) => names?.includes(name) ?? false };
}

/**
 * The devices that a key stands for. A USB class, a rule's extra label or a NodeFeatureRule's does not say, and is
 * taken for any kind of device that a node with that label has.
 */
export const matcherForLabel = perQuery((cluster: Cluster, key: string): DeviceMatcher => {
  const byId = matcherForId(key);
  if (byId) return { exact: true, matches: byId };
  const byName = matcherForName(subjectOf(key));
  const lists = nodesMeeting(cluster)([{ key, operator: "Exists" }]).flatMap(({ devices }) =>
    devices ? [devices.map(({ entry }) => entry)] : [],
  );
  if (lists.length === 0 || lists.some((entries) => entries.some(byName.matches))) return byName;
  const kinds = new Set(lists.flat().flatMap(kindsOf));
  return { exact: false, matches: (entry) => kindsOf(entry).some((kind) => kinds.has(kind)) };
});

/** The devices in a Node's annotation that a class, and a claim's own selectors, would select if they were published. */
export function matcherForClass(
  cluster: Cluster,
  deviceClass: string,
  selectors: readonly string[] = [],
): DeviceMatcher {
  const ofClass = cluster.deviceclasses?.get(deviceClass)?.selectors;
  const select = ofClass && compileSelectors([...ofClass, ...selectors]);
  const isSelected = (entry: InventoryEntry, name: string): boolean => {
    const texts = { ...entry, name, driver: entry.drivers?.join(",") };
    const attributes = Object.fromEntries(
      TEXT_ATTRIBUTES.map((key) => [key, { string: attributeText(texts[key] ?? "") }]),
    );
    return select?.({ driver: cluster.prefix, attributes }) === true;
  };
  return {
    exact: true,
    matches: (entry: InventoryEntry) => entry.names?.some((name) => isSelected(entry, name)) ?? false,
  };
}

export function modelOf({ bus, vendorId, productId, product }: InventoryEntry): string {
  return JSON.stringify([bus, vendorId, productId, product]);
}

function kindsOf({ bus, vendorId, productId, names = [] }: InventoryEntry): string[] {
  return [...names, ...(vendorId ? [`${bus} ${vendorId}:${productId}`] : [])];
}
