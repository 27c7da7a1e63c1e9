import { isDeepStrictEqual } from "node:util";
import type { ResourceSlice, SliceDevice } from "../../core/kube/types.ts";
import { compareText } from "../../core/text/compare.ts";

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
      const [spec, slice] = [{ driver, nodeName: node, pool, devices: part }, reused[index]];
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
