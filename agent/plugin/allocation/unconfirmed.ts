// Two devices can have one serial, and only the checkpoint says which of them a pod holds. These are the rules for when
// it is lost or behind.
import type { KnownDevice } from "../discovery/recognise.ts";
import { type Allocation, type Allocations, keyOfShare } from "./allocations.ts";

const HASH_LENGTH = 12;
const VENDOR_LENGTH = "usb-0403".length;

export const UNCONFIRMED =
  "is kept back: the plugin's checkpoint was lost or not saved, and a pod holds this device or one like it; delete that pod";
export const AWAITING_LIST = "is kept back: the plugin's checkpoint was lost, and the kubelet has not listed its pods";

/** A checkpoint that could not be saved may have missed a twin's arrival, so a held device is trusted only in its port. */
export function pinnedToPlaces(holds: readonly Allocation[], known: readonly KnownDevice[]): Allocation[] {
  const places = new Map<string | undefined, string>(known.map(({ key, byPlace }) => [key, byPlace]));
  return holds.map((hold) => ({ unconfirmed: { exceptAt: places.get(keyOfShare(hold.id)) }, ...hold }));
}

/** The keys of the devices that an unconfirmed holder may have. Neither it nor any other pod may be given them. */
export function keysInDoubt(known: readonly KnownDevice[], allocations: Allocations): Set<string> {
  const byKey = new Map<string | undefined, KnownDevice>(known.map((device) => [device.key, device]));
  const isConfirmed = ({ id, unconfirmed }: Allocation): boolean => {
    const device = byKey.get(keyOfShare(id));
    // The key of a device with no serial is made from its place, and so is the same as before.
    return !unconfirmed || (!!device && (!device.bySerial || device.byPlace === unconfirmed.exceptAt));
  };
  const doubtful = [...new Set(allocations.all.flatMap((each) => (!isConfirmed(each) && keyOfShare(each.id)) || []))];
  // A device may have changed its product ID since its key was made. A Coral changes its vendor too, but not its hash.
  const resembles = ({ key, bySerial }: KnownDevice, held: string): boolean =>
    bySerial ? key.startsWith(held.slice(0, VENDOR_LENGTH)) : key.endsWith(held.slice(-HASH_LENGTH));
  const suspects = known.filter((device) => doubtful.some((held) => resembles(device, held))).map(({ key }) => key);
  return new Set(suspects.filter((key) => doubtful.includes(key) || !allocations.ofDevice(key).some(isConfirmed)));
}
