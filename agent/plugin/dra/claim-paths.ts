import type { Offer } from "../../core/config/offer.ts";
import { groupBy } from "../../core/inventory/fold.ts";
import { containerPaths, type PlacedFile } from "../../core/offers/container-paths.ts";
import type { SlottedFile } from "../../core/offers/contents.ts";
import type { Allocation } from "../allocation/allocations.ts";
import { filesHeld, type OfferedDevice } from "../discovery/device-registry.ts";

export interface PreparedDevice {
  readonly allocation: Allocation;
  readonly device: OfferedDevice;
}

type SlotPaths = NonNullable<Allocation["paths"]>;

/**
 * Chooses the paths that a claim keeps from then on, by device key. Devices of one name are numbered in the order of the
 * claim's requests, past the paths that its sibling claims have. A claim made from `limits` is numbered by container.
 */
export function choosePaths(claimed: readonly PreparedDevice[], offers: readonly Offer[]): Map<string, SlotPaths> {
  const chosen = new Map<string, SlotPaths>();
  for (const group of groupBy(claimed, ({ allocation }) => allocation.requester ?? "").values()) {
    // A device that an earlier container shares already has its paths.
    const taken = group.flatMap(({ allocation, device }) => [
      ...(allocation.taken ?? []),
      ...Object.values(chosen.get(device.key) ?? {}).flat(),
    ]);
    for (const { allocation, device } of group) {
      if (chosen.has(device.key)) continue;
      // A claim that an earlier release prepared has no paths on record, and its device may have another name by now.
      const name = allocation.resource.split("/")[1] ?? device.offer.name;
      const offer = offers.find((candidate) => candidate.name === name) ?? { ...device.offer, name, path: undefined };
      const placed = containerPaths(offer, [{ ...device, files: filesHeld(device, allocation.slots) }], offers, taken);
      taken.push(...placed.flatMap(({ paths }) => paths));
      const lasting = ({ file, paths }: PlacedFile): string[] =>
        paths.filter((path) => path !== kernelPathOf(file) || path === offer.path);
      chosen.set(device.key, Object.fromEntries(placed.map((each) => [each.file.slot, lasting(each)])));
    }
  }
  return chosen;
}

/**
 * A device's files at the claim's paths. The kernel's name for a file is added as it is now, since programs look it up
 * in /sys, unless the claim or a sibling has `reserved` that path.
 */
export function placeClaimed({ allocation, device }: PreparedDevice, reserved: ReadonlySet<string>): PlacedFile[] {
  const given = filesHeld(device, allocation.slots).filter(({ slot }) => allocation.paths?.[slot]);
  return given.map((file) => {
    const current = [kernelPathOf(file) ?? []].flat().filter((path) => !reserved.has(path));
    return { key: device.key, file, paths: [...(allocation.paths?.[file.slot] ?? []), ...current] };
  });
}

export function lastingPathsOf({ paths = {} }: Allocation): string[] {
  return Object.values(paths).flat();
}

function kernelPathOf({ kind, path }: SlottedFile): string | undefined {
  return kind === "serial" || kind === "usb" ? undefined : path;
}
