import { createHash } from "node:crypto";
import { hasIds } from "../../../devices/device.ts";
import type { DeviceIdentifiers, ObservedDevice } from "./observed-devices.ts";

/** A device that has been offered, or the twin of one. Its key never changes, and its place is where it was last seen. */
export interface KnownDevice extends DeviceIdentifiers {
  /** A DNS label, such as `usb-10c4-ea60-3fa9c2d41b07`. */
  readonly key: string;
  /** The offer that it was last seen under. */
  readonly name?: string;
}

export interface Evidence {
  readonly observedDevices: readonly ObservedDevice[];
  /** Whether every device with this serial is among the sightings. */
  readonly sawAll: (bySerial: string) => boolean;
  readonly isHeld: (key: string) => boolean;
  /** The offer that a known device is under, now that it is seen again. */
  readonly nameOf: (before: KnownDevice, observed: ObservedDevice) => string | undefined;
}

export interface Recognition {
  readonly known: readonly KnownDevice[];
  readonly seen: ReadonlyMap<string, ObservedDevice>;
}

/**
 * Says which known device each sighting is. A serial follows its device to another port only while nothing suggests
 * that two devices have it. Twins are told apart by their places, for as long as either is held.
 */
export function recognise(
  before: readonly KnownDevice[],
  { observedDevices, sawAll, isHeld, nameOf }: Evidence,
): Recognition {
  const known = new Map(before.map((device) => [device.key, device]));
  const seen = new Map<string, ObservedDevice>();
  const note = (key: string, observed: ObservedDevice): void => {
    const earlier = known.get(key);
    const { bySerial, byPlace, folder = earlier?.folder, offer } = observed;
    known.set(key, { key, bySerial, byPlace, folder, name: earlier ? nameOf(earlier, observed) : offer?.name });
    seen.set(key, observed);
  };

  const byMarks = new Map(before.map((device) => [marksOf(device), device.key]));
  const strangers = observedDevices.filter((observed) => {
    const key = byMarks.get(marksOf(observed));
    if (key) note(key, observed);
    return !key;
  });
  // The offered come first, so that their twins are noted in the same pass.
  for (const observed of strangers) {
    const { bySerial } = observed;
    const namesakes = bySerial ? [...known.values()].filter((device) => device.bySerial === bySerial) : [];
    const [first] = namesakes;
    const alone = !!bySerial && observedDevices.every((other) => other === observed || other.bySerial !== bySerial);
    if (!first || !bySerial) {
      if (observed.offer) note(newKey(observed, alone, known), observed);
    } else if (!sawAll(bySerial) && !namesakes.every(({ key }) => seen.has(key))) {
      // It may have moved or be a twin. Either guess could give a device to the wrong pod, so it waits.
    } else if (alone && (namesakes.length === 1 || !namesakes.some(({ key }) => isHeld(key)))) {
      for (const { key } of namesakes.slice(1)) known.delete(key);
      note(first.key, observed);
    } else note(newKey(observed, false, known), observed);
  }
  return { known: [...known.values()], seen };
}

export const KEY_PATTERN = /(?:(?:usb|pci)-[0-9a-f]{4}-[0-9a-f]{4}|dev)-[0-9a-f]{12}/;

function marksOf({ bySerial, byPlace }: DeviceIdentifiers): string {
  return JSON.stringify([bySerial, byPlace]);
}

/** Made from what it is known by, so that a device gets the same key again if the record is lost. */
function newKey(observed: ObservedDevice, bySerialAlone: boolean, taken: ReadonlyMap<string, KnownDevice>): string {
  const { device } = observed;
  const model = hasIds(device) ? `${device.bus}-${device.vendorId}-${device.productId}` : "dev";
  for (let text = bySerialAlone ? `${observed.bySerial}` : marksOf(observed); ; text += "+") {
    const key = `${model}-${createHash("sha256").update(text).digest("hex").slice(0, 12)}`;
    if (!taken.has(key)) return key;
  }
}
