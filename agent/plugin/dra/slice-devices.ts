import type { Device } from "../../core/devices/device.ts";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import { entryOf } from "../../core/inventory/entry.ts";
import type { DeviceAttribute, SliceDevice } from "../../core/kube/types.ts";
import { attributeText, TEXT_ATTRIBUTES, withoutShare } from "../../core/labels/claims.ts";
import { compareText } from "../../core/text/compare.ts";
import type { Share } from "../allocation/shares.ts";

type Attributes = Record<string, DeviceAttribute>;

const NO_NUMA_NODE = -1;

/** The shares that can be given, as the scheduler sees them. */
export function sliceDevices(shares: readonly Share[], sysfs: Sysfs): SliceDevice[] {
  const attributes = new Map<Device, Attributes>();
  return shares.flatMap(({ id, name, available, device: { device, contents } }) => {
    if (!available || !device || !contents) return [];
    if (!attributes.has(device))
      attributes.set(device, {
        ...textAttributes(name, device),
        ...(device.bus === "pci" && topology(contents.folder, sysfs)),
      });
    return [{ name: id, attributes: attributes.get(device) }];
  });
}

/** What is published and has not been read since the plugin started. Only a complete scan shows that it has left. */
export function unread(
  published: readonly SliceDevice[],
  shares: readonly Share[],
  names: readonly string[],
): SliceDevice[] {
  const settled = shares.filter(({ device, conflict }) => device.device || conflict);
  const keys = new Set(settled.map(({ device }) => device.key));
  return published.filter(
    ({ name, attributes }) => !keys.has(withoutShare(name)) && names.includes(attributes?.name?.string ?? ""),
  );
}

/** The scheduler takes the first that fits, so every device's first share comes before any device's second. */
export function inOrderOfUse(devices: readonly SliceDevice[]): SliceDevice[] {
  const shareOf = ({ name }: SliceDevice): number => Number(name.slice(name.lastIndexOf("-") + 1));
  const unique = new Map(devices.map((device) => [device.name, device]));
  return [...unique.values()].sort((a, b) => shareOf(a) - shareOf(b) || compareText(a.name, b.name));
}

function textAttributes(name: string, device: Device): Attributes {
  const entry = entryOf(device);
  const texts = { ...entry, name, driver: entry.drivers?.join(",") };
  return Object.fromEntries(TEXT_ATTRIBUTES.map((key) => [key, { string: attributeText(texts[key] ?? "") }]));
}

function topology(folder: string, sysfs: Sysfs): Attributes {
  const root = /\bpci[0-9a-f]{4,}:[0-9a-f]{2}\b/.exec(folder)?.[0];
  // The file is missing under a kernel without NUMA.
  const numaNode = Number.parseInt(sysfs.attribute(`${folder}/numa_node`) ?? "", 10);
  return {
    numaNode: { int: Number.isNaN(numaNode) ? NO_NUMA_NODE : numaNode },
    ...(root && { "resource.kubernetes.io/pcieRoot": { string: root } }),
  };
}
