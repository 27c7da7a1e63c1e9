// What a node's ResourceSlices should list, and the writes that get them there.
import { isDeepStrictEqual } from "node:util";
import type { Device } from "../../core/devices/device.ts";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import { entryOf } from "../../core/inventory/entry.ts";
import type { DeviceAttribute, ResourceSlice, SliceDevice } from "../../core/kube/types.ts";
import { attributeText, TEXT_ATTRIBUTES } from "../../core/labels/claims.ts";
import { compareText } from "../../core/text/compare.ts";
import type { AppliedPlan } from "../controller.ts";

type Attributes = Record<string, DeviceAttribute>;

export interface Pool {
  readonly driver: string;
  /** Also the pool's name. */
  readonly node: string;
}

export type SliceWrite =
  | { readonly verb: "create"; readonly spec: ResourceSlice["spec"] }
  | { readonly verb: "update"; readonly slice: ResourceSlice }
  | { readonly verb: "delete"; readonly slice: ResourceSlice };

const MAX_DEVICES_PER_SLICE = 128;
const NO_NUMA_NODE = -1;

/** The shares that can be given, as the scheduler sees them. `published` is what the slices list now. */
export function sliceDevices(plan: AppliedPlan, published: readonly SliceDevice[]): SliceDevice[] {
  const entries = new Map(unreadEntries(plan, published).map((entry) => [entry.name, entry]));
  const attributes = new Map<string, Attributes>();
  for (const { key, offer, device, contents } of plan.devices) {
    if (!device || !contents) continue;
    const place = device.bus === "pci" ? topology(contents.folder, plan.sysfs) : {};
    attributes.set(key, { ...textAttributes(offer.name, device), ...place });
  }
  for (const { id, available, device } of plan.shares.values())
    if (available) entries.set(id, { name: id, attributes: attributes.get(device.key) });

  // The scheduler takes the first that fits, so every device's first share comes before any device's second.
  const shareOf = ({ name }: SliceDevice): number => Number(name.slice(name.lastIndexOf("-") + 1));
  return [...entries.values()].sort((a, b) => shareOf(a) - shareOf(b) || compareText(a.name, b.name));
}

/** What is published, and could not be read since the plugin started. Unknown is not absent, so it stays. */
function unreadEntries({ shares }: AppliedPlan, published: readonly SliceDevice[]): SliceDevice[] {
  return published.filter(({ name, attributes }) => {
    const share = shares.get(name);
    if (!share || share.problem || share.name !== attributes?.name?.string) return false;
    return !share.device.device && share.device.problem?.cause === "unreadable";
  });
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

/**
 * What to send so that the pool has these devices; nothing when it already does.
 *
 * The scheduler ignores a pool while its slices are of different generations. So an entry stays in its slice, and a
 * pool of several slices changes generation only when their number changes. `capacity` counts the entries of absent
 * devices too, so that a loose stick does not change that number. A pool with no device keeps an empty slice.
 */
export function planSlices(
  { driver, node }: Pool,
  devices: readonly SliceDevice[],
  existing: readonly ResourceSlice[],
  capacity: number,
): SliceWrite[] {
  const slicesFor = (entries: number): number => Math.max(1, Math.ceil(entries / MAX_DEVICES_PER_SLICE));
  // No update can move a slice to another pool.
  const ours = existing.filter(({ spec }) => spec.pool.name === node);
  const count = Math.max(slicesFor(devices.length), Math.min(ours.length, slicesFor(capacity)));
  const reused = ours.sort((a, b) => compareText(`${a.metadata.name}`, `${b.metadata.name}`)).slice(0, count);
  const parts = distribute(devices, reused, count);
  const isPublished = (index: number): boolean => isDeepStrictEqual(reused[index]?.spec.devices ?? [], parts[index]);

  const latest = Math.max(0, ...existing.map(({ spec }) => spec.pool.generation));
  const current = { name: node, generation: latest, resourceSliceCount: count };
  const isWhole = existing.length === count && existing.every(({ spec }) => isDeepStrictEqual(spec.pool, current));
  const keepsGeneration = isWhole && (count > 1 || isPublished(0));
  const pool = keepsGeneration ? current : { ...current, generation: latest + 1 };
  return [
    ...parts.flatMap((part, index): SliceWrite[] => {
      if (keepsGeneration && isPublished(index)) return [];
      const spec = { driver, nodeName: node, pool, devices: part };
      const slice = reused[index];
      return [slice ? { verb: "update", slice: { metadata: slice.metadata, spec } } : { verb: "create", spec }];
    }),
    ...existing.filter((slice) => !reused.includes(slice)).map((slice) => ({ verb: "delete" as const, slice })),
  ];
}

/** A new entry goes into the first slice that has room. Each slice keeps the order of `devices`. */
function distribute(devices: readonly SliceDevice[], slices: readonly ResourceSlice[], count: number): SliceDevice[][] {
  const places = new Map(slices.flatMap(({ spec }, index) => (spec.devices ?? []).map(({ name }) => [name, index])));
  const parts = Array.from({ length: count }, () => ({ room: MAX_DEVICES_PER_SLICE, devices: [] as SliceDevice[] }));
  for (const { name } of devices) {
    const part = parts[places.get(name) ?? count];
    if (part) part.room--;
  }
  let next = 0;
  for (const device of devices) {
    while (parts[next]?.room === 0) next++;
    const part = parts[places.get(device.name) ?? next];
    part?.devices.push(device);
    if (part && !places.has(device.name)) part.room--;
  }
  return parts.map((part) => part.devices);
}
