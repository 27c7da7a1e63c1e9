// Works out what a scan's failures leave unknown. Only that is held as it was; all else follows the scan.
import { type Device, hasIds, idOf, placeNameOf, type Scan, type Unread, unreadOf } from "../devices/device.ts";
import { isAboutBus, mayMatch } from "../rules/match.ts";
import type { Match, Rule } from "../rules/rule.ts";
import { whyUncounted } from "../rules/rule-set.ts";
import type { Format } from "./formats.ts";
import { nameInKey } from "./hwlabel.ts";

/** A device as the annotations describe it. Its `bus` is `usb`, `pci` or the name of a subsystem. */
interface DescribedDevice {
  readonly bus: string;
  readonly vendorId?: string;
  readonly productId?: string;
  readonly port?: string;
}

/** What a scan cannot vouch for. Anything else that it does not show is absent. */
export interface Unknown {
  /** The USB or PCI devices could not even be listed. */
  readonly wholeBus: boolean;
  /** Whether more devices may have this name than the scan shows. */
  hasName(name: string): boolean;
  /** Whether this device may be there, though the scan does not show it, or shows only a part of it. */
  hasDevice(device: DescribedDevice): boolean;
  /** Whether a scan with no failure might give this label, or a higher count in it. */
  hasLabel(key: string): boolean;
}

export const NOTHING_UNKNOWN: Unknown = {
  wholeBus: false,
  hasName: () => false,
  hasDevice: () => false,
  hasLabel: () => false,
};

const EVERYTHING_UNKNOWN: Unknown = {
  wholeBus: true,
  hasName: () => true,
  hasDevice: () => true,
  hasLabel: () => true,
};

export interface UnknownInput {
  readonly scan: Scan;
  /** The devices that are not excluded, with the names that they certainly have. */
  readonly names: ReadonlyMap<Device, readonly string[]>;
  /** The devices that are left out because `exclude` might match them. */
  readonly maybeExcluded: readonly Device[];
  readonly rules: readonly Rule[];
  readonly formats: readonly Format[];
}

/** Where devices may be that the scan does not show in full. A field that is absent could be anything. */
interface Gap extends Unread {
  readonly id?: string;
}

export function findUnknown({ scan, names, maybeExcluded, rules, formats }: UnknownInput): Unknown {
  const unread = unreadOf(scan);
  if (unread.some(({ bus }) => bus === undefined)) return EVERYTHING_UNKNOWN;

  // Of a device that failed, the scan has either nothing or a part. The part rules out most rules.
  const byPlace = new Map(scan.devices.map((device) => [keyOf(gapAt(device)), device]));
  const unseen = unread.filter((place) => !byPlace.has(keyOf(place)));
  const failed = new Set(unread.map(keyOf));
  const partlyRead = [...names.keys()].filter((device) => failed.has(keyOf(gapAt(device))));
  const unsure = [...partlyRead, ...maybeExcluded];

  const mayAlsoName = (rule: Rule, device: Device): boolean =>
    !names.get(device)?.includes(rule.name) &&
    !whyUncounted(rule, device) &&
    rule.match.some((match) => mayMatch(match, device));
  const unknownRules = rules.filter(
    (rule) =>
      unseen.some((place) => rule.match.some((match) => looksAt(match, place))) ||
      unsure.some((device) => mayAlsoName(rule, device)),
  );
  const unknownNames = new Set(unknownRules.map(({ name }) => name));
  const extraLabels = new Set(unknownRules.flatMap(({ labels }) => [...labels.keys()]));

  // An unreadable attribute matters only to rules. The device's own fields, and so its ID labels, are known.
  const withIdsAlone = partlyRead.filter((device) => device.bus === "usb" && device.partial);
  const gaps: Gap[] = [...unseen, ...withIdsAlone.map(gapAt), ...maybeExcluded.map(gapAt)];
  const isInGap = (key: string, format: Format): boolean => {
    const subject = format.subjectOf(key);
    return gaps.some(({ bus, id }) => bus === subject?.bus && mayBeSame(id, subject?.id));
  };
  return {
    wholeBus: unseen.some(({ bus, place }) => bus !== "subsystem" && place === undefined),
    hasName: (name) => unknownNames.has(name),
    hasDevice: (device) => gaps.some((gap) => mayHide(gap, device)),
    hasLabel: (key) =>
      extraLabels.has(key) || unknownNames.has(nameInKey(key) ?? "") || formats.some((format) => isInGap(key, format)),
  };
}

function gapAt(device: Device): Gap {
  const place = placeNameOf(device);
  if (hasIds(device)) return { bus: device.bus, place, id: idOf(device) };
  return { bus: device.bus, subsystem: device.subsystem, place };
}

function keyOf({ bus, subsystem, place }: Unread): string {
  return `${bus}/${subsystem}/${place}`;
}

function looksAt(match: Match, { bus, subsystem }: Unread): boolean {
  if (subsystem !== undefined) return match.subsystem?.includes(subsystem) ?? false;
  return bus === undefined || isAboutBus(match, bus);
}

/** A USB device may have been moved to the unreadable port. Any other is known by its place. */
function mayHide(gap: Gap, { bus, vendorId, productId, port }: DescribedDevice): boolean {
  if (bus !== (gap.subsystem ?? gap.bus)) return false;
  return gap.bus === "usb" ? mayBeSame(gap.id, vendorId && `${vendorId}:${productId}`) : mayBeSame(gap.place, port);
}

function mayBeSame(a: string | undefined, b: string | undefined): boolean {
  return a === undefined || b === undefined || a === b;
}
