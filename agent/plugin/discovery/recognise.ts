import { type Device, hasIds } from "../../core/devices/device.ts";
import type { DeviceIdentifiers } from "../../core/offers/identifiers.ts";
import type { ObservedDevice } from "../../core/offers/observed-devices.ts";
import { shortHash } from "../../core/text/hash.ts";
import { formerSerialsOf, hasChangedIds, type IdHistory, isUnique } from "./id-changes.ts";

/** A device that has been offered, or the twin of one. Its key never changes, and its place is where it was last seen. */
export interface KnownDevice extends IdHistory {
  /** A DNS label, such as `usb-10c4-ea60-3fa9c2d41b07`. */
  readonly key: string;
  /** The offer that it was last seen under. */
  readonly name?: string;
  /** Where several offers share a USB device by interface, one has the device's key, and the others name it here. */
  readonly partOf?: string;
}

export interface Evidence {
  /** Without companions. */
  readonly observedDevices: readonly ObservedDevice[];
  /** Whether every device with the serial of this one is among those observed. */
  readonly sawAllLike: (observed: ObservedDevice) => boolean;
  readonly isHeld: (key: string) => boolean;
  /** How long a known device has been missing; 0 if the last scan saw it. */
  readonly absentMs: (key: string) => number;
  /** The offer that a known device is under, now that it is seen again. */
  readonly nameOf: (before: KnownDevice, observed: ObservedDevice) => string | undefined;
}

export interface Recognition {
  readonly known: readonly KnownDevice[];
  readonly seen: ReadonlyMap<string, ObservedDevice>;
}

export const KEY_PATTERN = /(?:(?:usb|pci)-[0-9a-f]{4}-[0-9a-f]{4}|dev)-[0-9a-f]{12}/;

/** Says which known device each observed one is, and gives keys to those that are new. */
export function recognise(before: readonly KnownDevice[], evidence: Evidence): Recognition {
  const byDevice = new Map<Device, ObservedDevice[]>();
  for (const observed of evidence.observedDevices)
    byDevice.set(observed.device, [...(byDevice.get(observed.device) ?? []), observed]);
  const parts = before.filter(({ partOf }) => partOf);
  const partsOf = (key: string): KnownDevice[] => parts.filter(({ partOf }) => partOf === key);

  const wholes = recogniseHardware(
    before.filter(({ partOf }) => !partOf),
    {
      ...evidence,
      observedDevices: [...byDevice.values()].flatMap((group) => group.slice(0, 1)),
      isHeld: (key) => evidence.isHeld(key) || partsOf(key).some((part) => evidence.isHeld(part.key)),
    },
  );
  const known: KnownDevice[] = [];
  const seen = new Map<string, ObservedDevice>();
  for (const whole of wholes.known) {
    const hardware = wholes.seen.get(whole.key)?.device;
    const group = hardware && byDevice.get(hardware);
    if (!group) known.push(whole, ...partsOf(whole.key));
    for (const [device, observed] of group ? assignKeys(whole, partsOf(whole.key), group, evidence.isHeld) : []) {
      const name = evidence.nameOf(device, observed);
      if (device.partOf && !name && !evidence.isHeld(device.key)) continue;
      const interfaces = observed.offer && observed.offer.name === name ? observed.interfaces : device.interfaces;
      known.push({ ...device, bySerial: whole.bySerial, byPlace: whole.byPlace, name, interfaces });
      seen.set(device.key, observed);
    }
  }
  return { known, seen };
}

/**
 * A serial follows its device to another port only while nothing suggests that two devices have it. Twins are told
 * apart by their places, for as long as either is held.
 */
function recogniseHardware(before: readonly KnownDevice[], evidence: Evidence): Recognition {
  const { observedDevices, sawAllLike, isHeld } = evidence;
  const known = new Map(before.map((device) => [device.key, device]));
  const seen = new Map<string, ObservedDevice>();
  const note = (key: string, observed: ObservedDevice): void => {
    const earlier = known.get(key);
    const { bySerial, byPlace, folder = earlier?.folder } = observed;
    const formerSerials = earlier && formerSerialsOf(earlier, bySerial);
    known.set(key, { ...earlier, key, bySerial, byPlace, folder, formerSerials });
    seen.set(key, observed);
  };

  const inPlace = recogniserByPlace(before, evidence);
  const strangers = observedDevices.filter((observed) => {
    const key = inPlace(observed)?.key;
    if (key) note(key, observed);
    return !key;
  });
  // The offered come first, so that their twins are noted in the same pass.
  for (const observed of strangers) {
    const { bySerial } = observed;
    const hasSerial = (device: KnownDevice): boolean =>
      device.bySerial === bySerial || (!seen.has(device.key) && !!device.formerSerials?.includes(`${bySerial}`));
    const namesakes = bySerial ? [...known.values()].filter(hasSerial) : [];
    const [first] = namesakes;
    const alone = !!bySerial && observedDevices.every((other) => other === observed || other.bySerial !== bySerial);
    if (!first || !bySerial) {
      if (observed.offer) note(newKey(observed, alone ? bySerial : textOf(observed), known), observed);
    } else if (!sawAllLike(observed) && !namesakes.every(({ key }) => seen.has(key))) {
      // It may have moved or be a twin. Either guess could give a device to the wrong pod, so it waits.
    } else if (alone && (namesakes.length === 1 || !namesakes.some(({ key }) => isHeld(key)))) {
      for (const { key } of namesakes.slice(1)) known.delete(key);
      note(first.key, observed);
    } else note(newKey(observed, textOf(observed), known), observed);
  }
  return { known: [...known.values()], seen };
}

/** Finds the known device that was last seen in the same place, with the same identifiers or before it changed them. */
function recogniserByPlace(
  before: readonly KnownDevice[],
  { observedDevices, isHeld, absentMs }: Evidence,
): (observed: ObservedDevice) => KnownDevice | undefined {
  const byText = new Map(before.map((device) => [textOf(device), device]));
  const textsHere = new Set(observedDevices.map(textOf));
  const serialsHere = uniqueSerials(observedDevices);
  const missing = before.filter((device) => !textsHere.has(textOf(device)) && !serialsHere.has(device.bySerial));
  const knownSerials = uniqueSerials(before);
  return (observed) => {
    const same = byText.get(textOf(observed));
    const hasMoved = !same && knownSerials.has(observed.bySerial);
    const changed = hasMoved ? [] : missing.filter((device) => hasChangedIds(device, observed, absentMs(device.key)));
    const [latest] = [...(same ? [same] : []), ...changed].sort(
      (a, b) => absentMs(a.key) - absentMs(b.key) || Number(isHeld(b.key)) - Number(isHeld(a.key)),
    );
    return latest;
  };
}

function uniqueSerials(devices: readonly DeviceIdentifiers[]): Set<string | undefined> {
  return new Set(devices.map(({ bySerial }) => bySerial).filter(isUnique));
}

/**
 * Pairs the keys of one physical device with the offers that name it. An offer keeps its key when its interfaces
 * change, so a pod that was given the whole device keeps a valid ID. A key that is left over is paired with no offer.
 */
function assignKeys(
  whole: KnownDevice,
  parts: readonly KnownDevice[],
  group: readonly ObservedDevice[],
  isHeld: Evidence["isHeld"],
): Map<KnownDevice, ObservedDevice> {
  const pairs = new Map<KnownDevice, ObservedDevice>();
  const preferences: ((device: KnownDevice, observed: ObservedDevice) => boolean)[] = [
    ({ name }, { offer }) => !!name && name === offer?.name,
    ({ interfaces }, observed) => `${interfaces}` === `${observed.interfaces}`,
    ({ key, name }, { interfaces }) => !interfaces || !name || !isHeld(key),
  ];
  const waiting = new Set(group);
  for (const fits of preferences) {
    for (const observed of waiting) {
      const device = [whole, ...parts].find((candidate) => !pairs.has(candidate) && fits(candidate, observed));
      if (device && waiting.delete(observed)) pairs.set(device, observed);
    }
  }
  const taken = new Set(parts.map(({ key }) => key));
  for (const observed of waiting) {
    const key = newKey(observed, `${whole.key} interface ${observed.interfaces}`, taken);
    pairs.set({ key, byPlace: whole.byPlace, partOf: whole.key }, observed);
  }
  for (const { device, bySerial, byPlace } of group.slice(0, 1))
    for (const unpaired of [whole, ...parts].filter((candidate) => !pairs.has(candidate)))
      pairs.set(unpaired, { device, bySerial, byPlace });
  return pairs;
}

function textOf({ bySerial, byPlace }: DeviceIdentifiers): string {
  return JSON.stringify([bySerial, byPlace]);
}

/** Made from what it is known by, so that a device gets the same key again if the checkpoint is lost. */
function newKey({ device }: ObservedDevice, knownBy: string, taken: { has(key: string): boolean }): string {
  const model = hasIds(device) ? `${device.bus}-${device.vendorId}-${device.productId}` : "dev";
  for (let text = knownBy; ; text += "+") {
    const key = `${model}-${shortHash(text)}`;
    if (!taken.has(key)) return key;
  }
}
