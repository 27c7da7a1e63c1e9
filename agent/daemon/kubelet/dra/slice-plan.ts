import { isDeepStrictEqual } from "node:util";
import type { ResourceSlice, SliceDevice } from "../../../kube/types/resource.ts";

export interface Pool {
  readonly driver: string;
  /** Also the pool's name. */
  readonly node: string;
}

export type SliceWrite =
  | { readonly verb: "create"; readonly spec: ResourceSlice["spec"] }
  | { readonly verb: "update"; readonly slice: ResourceSlice }
  | { readonly verb: "delete"; readonly slice: ResourceSlice };

const DEVICES_PER_SLICE = 128;

/**
 * What to send so that the pool has these devices; nothing when it already does. A pool with no device keeps an empty
 * slice, so that the first plug is one request.
 */
export function planSlices(
  { driver, node }: Pool,
  devices: readonly SliceDevice[],
  existing: readonly ResourceSlice[],
): SliceWrite[] {
  const count = Math.max(1, Math.ceil(devices.length / DEVICES_PER_SLICE));
  const parts = Array.from({ length: count }, (_, index) =>
    devices.slice(index * DEVICES_PER_SLICE, (index + 1) * DEVICES_PER_SLICE),
  );
  const latest = Math.max(0, ...existing.map(({ spec }) => spec.pool.generation));
  const poolAt = (generation: number) => ({ name: node, generation, resourceSliceCount: count });
  const isPublished = (part: readonly SliceDevice[]): boolean =>
    existing.some(({ spec }) => isDeepStrictEqual([spec.pool, spec.devices ?? []], [poolAt(latest), part]));
  if (existing.length === count && parts.every(isPublished)) return [];

  // The scheduler ignores a generation until all its slices are there, so it never sees a mix of old and new.
  const pool = poolAt(latest + 1);
  // No update can move a slice to another pool.
  const reused = existing.filter(({ spec }) => spec.pool.name === node).slice(0, count);
  return [
    ...parts.map((part, index): SliceWrite => {
      const [spec, slice] = [{ driver, nodeName: node, pool, devices: part }, reused[index]];
      return slice ? { verb: "update", slice: { metadata: slice.metadata, spec } } : { verb: "create", spec };
    }),
    ...existing.filter((slice) => !reused.includes(slice)).map((slice) => ({ verb: "delete" as const, slice })),
  ];
}
