// Where a claim's containers have its files. The paths are chosen when the claim is prepared, and then never change.
import type { Offer } from "../../core/config/offer.ts";
import { groupBy } from "../../core/inventory/fold.ts";
import { containerPaths, type PlacedFile } from "../../core/offers/container-paths.ts";
import type { Allocation } from "../allocation/allocations.ts";
import { filesHeld, type OfferedDevice } from "../discovery/device-registry.ts";
import type { Plan } from "../plan.ts";

/** One device of a claim, however many of its shares the claim has. */
export interface ClaimedDevice {
  readonly device: OfferedDevice;
  readonly shares: readonly string[];
  readonly slots: readonly string[];
  readonly paths: NonNullable<Allocation["paths"]>;
  readonly taken: readonly string[];
}

type ClaimedShare = Pick<Allocation, "id" | "resource" | "slots" | "paths" | "taken" | "requester">;

/**
 * A claim's devices, with the paths that are on record or else with new ones. Devices of one name are numbered in the
 * order of the requests, past the paths that sibling claims have. A claim made from `limits` is numbered by container.
 */
export function claimedDevices(plan: Plan, shares: readonly ClaimedShare[]): ClaimedDevice[] {
  const claimed = new Map<string, ClaimedDevice>();
  for (const group of groupBy(shares, ({ requester }) => requester ?? "").values()) {
    const used = new Set(group.flatMap(({ taken = [] }) => taken));
    // A device that an earlier container shares already has its paths.
    for (const { id } of group)
      for (const path of pathsOf(claimed.get(plan.shares.get(id)?.device.key ?? ""))) used.add(path);

    for (const share of group) {
      const device = plan.shares.get(share.id)?.device;
      if (!device) continue;
      const before = claimed.get(device.key);
      const paths = before?.paths ?? share.paths ?? choosePaths(share, device, plan.offers, used);
      const ids = [...(before?.shares ?? []), share.id];
      claimed.set(device.key, { device, shares: ids, slots: share.slots, paths, taken: share.taken ?? [] });
    }
  }
  return [...claimed.values()];
}

export function pathsOf(claimed: ClaimedDevice | undefined): string[] {
  return Object.values(claimed?.paths ?? {}).flat();
}

/**
 * A device's files at the claim's paths. The kernel's name for a file is added as it is now, since programs look it up
 * in /sys, unless the claim or a sibling has `reserved` that path.
 */
export function placeClaimed({ device, slots, paths }: ClaimedDevice, reserved: ReadonlySet<string>): PlacedFile[] {
  const given = filesHeld(device, slots).filter(({ slot }) => paths[slot]);
  return given.map((file) => {
    const lasting = paths[file.slot] ?? [];
    // The guard gives a serial port and a renumbered sound card their names, under either API.
    const isLeftToGuard = file.kind === "serial" || (file.kind === "sound" && lasting.length > 0);
    const kernelName = isLeftToGuard || file.kind === "usb" ? undefined : file.path;
    const all = kernelName && !reserved.has(kernelName) ? [...lasting, kernelName] : lasting;
    return { key: device.key, file, paths: all.length > 0 ? all : [`/dev/hwlabel/${device.key}-${file.slot}`] };
  });
}

/** For each path at which the node's claims have different devices, the keys of those. Companions are shared anyway. */
export function rivalsByPath(claimed: readonly ClaimedDevice[]): Map<string, string[]> {
  const uses = claimed.flatMap(({ device, slots, paths }) => {
    const own = filesHeld(device, slots).filter(({ companion }) => !companion);
    return own.flatMap(({ slot }) => paths[slot] ?? []).map((path) => ({ path, key: device.key }));
  });
  const rivals = new Map<string, string[]>();
  for (const [path, group] of groupBy(uses, ({ path }) => path)) {
    const keys = new Set(group.map(({ key }) => key));
    if (keys.size > 1) rivals.set(path, [...keys].sort());
  }
  return rivals;
}

/** Adds what it chooses to `used`. */
function choosePaths(
  { resource, slots }: ClaimedShare,
  device: OfferedDevice,
  offers: readonly Offer[],
  used: Set<string>,
): ClaimedDevice["paths"] {
  // A claim that the release 9be8d87 prepared has no paths on record, and its device may have another name by now.
  const name = resource.split("/")[1] ?? device.offer.name;
  const offer = offers.find((candidate) => candidate.name === name) ?? { ...device.offer, name, path: undefined };
  const placed = containerPaths(offer, [{ ...device, files: filesHeld(device, slots) }], offers, [...used]);
  for (const path of placed.flatMap(({ paths }) => paths)) used.add(path);
  return Object.fromEntries(placed.map(({ file, lastingPaths }) => [file.slot, lastingPaths]));
}
