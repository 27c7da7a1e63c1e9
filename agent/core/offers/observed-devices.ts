import type { Config } from "../config/config.ts";
import type { Offer } from "../config/offer.ts";
import type { Snapshot } from "../daemon/snapshot.ts";
import { type Device, idOf } from "../devices/device.ts";
import type { Sysfs } from "../devices/sysfs.ts";
import { type UsualSoftware, usualSoftware } from "../rules/catalog.ts";
import { interfacesMatched } from "../rules/match.ts";
import { isFromCatalog, type Rule } from "../rules/rule.ts";
import { type DeviceContents, readContents, type SlottedFile } from "./contents.ts";
import { type DeviceIdentifiers, identifiersFor, overlap } from "./identifiers.ts";

/** A device as one scan saw it. A USB device appears once for each offer of its interfaces. */
export interface ObservedDevice extends DeviceIdentifiers {
  readonly device: Device;
  /** The first offer that names it. */
  readonly offer?: Offer;
  /** Set instead of `offer` on a companion: the name in an offer's `with` that it has. */
  readonly companionName?: string;
  /** Read only for an offered device or a companion, and absent if that failed. */
  readonly contents?: DeviceContents;
  /** From the catalog entry of the name that it is offered under. */
  readonly software?: UsualSoftware;
  /** Under a user's own rule, the catalog's software for the device. It adds no file, and only causes a warning. */
  readonly likelySoftware?: UsualSoftware;
  /** `byPlace` as it would be on the other half of its USB 3 connector. */
  readonly peerPlace?: string;
}

/**
 * Every device that can be told from others, the offered ones first, and then the companions. A device goes to the
 * first offer that names it. Restricted offers come last, so that they take no companion from the others.
 */
export function observeDevices(
  snapshot: Snapshot,
  { offers, labelling }: Pick<Config, "offers" | "labelling">,
  sysfs: Sysfs,
): ObservedDevice[] {
  const identifiersOf = identifiersFor(snapshot, sysfs);
  const rules = new Map(labelling.rules.rules.map((rule) => [rule.name, rule]));
  const namesOf = new Map(snapshot.devices.map(({ device, names }) => [device, names]));
  const devicesNamed = (name: string, taken: readonly ObservedDevice[]): ObservedDevice[] => {
    const [rule, found]: [Rule | undefined, ObservedDevice[]] = [rules.get(name), []];
    if (!rule) return found;
    for (const [device, parts] of partsByDevice(snapshot, name)) {
      const software = softwareFor(rule, device, namesOf.get(device) ?? []);
      const contents = attempt(() => readContents(sysfs, device, parts, adapterFiles(rule, parts, snapshot)));
      const identifiers = identifiersOf(device, contents);
      if (!identifiers) continue;
      const usual = software.software?.interface;
      const interfaces = interfacesMatched(rule, device) ?? (usual === undefined ? undefined : [usual]);
      const observed = { device, contents, ...identifiers, interfaces, ...software };
      if (![...taken, ...found].some((other) => overlap(other, observed))) found.push(observed);
    }
    return found;
  };

  const offered: ObservedDevice[] = [];
  const companions: ObservedDevice[] = [];
  for (const group of [offers.filter((offer) => !offer.restricted), offers.filter((offer) => offer.restricted)]) {
    for (const offer of group)
      offered.push(...devicesNamed(offer.name, [...offered, ...companions]).map((found) => ({ ...found, offer })));
    for (const name of new Set(group.flatMap((offer) => offer.with ?? []))) {
      if (companions.some(({ companionName }) => companionName === name)) continue;
      companions.push(...devicesNamed(name, offered).map((found) => ({ ...found, companionName: name })));
    }
  }

  const taken = new Set(offered.map(({ device }) => device));
  const others = [...snapshot.devices.map(({ device }) => device), ...snapshot.excluded].flatMap((device) => {
    const identifiers = !taken.has(device) && identifiersOf(device);
    return identifiers ? [{ device, ...identifiers }] : [];
  });
  const [own, shared] = withoutRepeatedFiles(offered, companions);
  return [...own, ...others, ...shared];
}

export function describeLocation(device: Device, interfaces?: readonly number[]): string {
  if (device.bus === "subsystem") return `${device.subsystem} ${device.name}`;
  return `${idOf(device)} at ${device.port}${interfaces ? ` (interface ${interfaces.join(", ")})` : ""}`;
}

/**
 * The usable devices that have a name, each with the parts of it that do. A tty of a USB stick counts as that stick,
 * so that it has the stick's identity, and the stick has one name.
 */
function partsByDevice({ devices, excluded }: Snapshot, name: string): Map<Device, Device[]> {
  const all = [...devices.map(({ device }) => device), ...excluded];
  const usb = new Map(all.flatMap((device) => (device.bus === "usb" ? [[device.port, device] as const] : [])));
  const wholes = new Map<Device, Device[]>();
  for (const { device } of devices.filter(({ names }) => names.includes(name))) {
    const whole = (device.bus === "subsystem" && usb.get(device.parent ?? "")) || device;
    if (excluded.includes(whole) || (whole.bus === "usb" && whole.blocked)) continue;
    wholes.set(whole, [...(wholes.get(whole) ?? []), device]);
  }
  return wholes;
}

function softwareFor(
  rule: Rule,
  device: Device,
  names: readonly string[],
): Pick<ObservedDevice, "software" | "likelySoftware"> {
  if (isFromCatalog(rule)) return { software: usualSoftware(rule.name, device) };
  return { likelySoftware: names.map((name) => usualSoftware(name, device)).find(Boolean) };
}

/** The catalog counts a tuner by `dvb0.frontend0`. A stream also needs the files beside it, such as `dvb0.demux0`. */
function adapterFiles(rule: Rule, parts: readonly Device[], { devices }: Snapshot): Device[] {
  if (rule.name !== "dvb" || !isFromCatalog(rule)) return [];
  const adapterOf = (device: Device): string | undefined =>
    device.bus === "subsystem" && device.subsystem === "dvb" ? device.name.split(".")[0] : undefined;
  const adapters = new Set(parts.flatMap((part) => adapterOf(part) ?? []));
  return devices
    .filter(({ device, names }) => adapters.has(adapterOf(device) ?? "") && !names.includes(rule.name))
    .map(({ device }) => device);
}

/**
 * A file outside its device's folder can be matched a second time, by itself. If that is for an offer, the file
 * belongs to that offer. If it is for a `with`, the file stays with its offered device.
 */
function withoutRepeatedFiles(
  offered: readonly ObservedDevice[],
  companions: readonly ObservedDevice[],
): [ObservedDevice[], ObservedDevice[]] {
  const isOutside = ({ folder }: SlottedFile): boolean => folder.startsWith("../");
  const numbersOf = (files: readonly SlottedFile[]): Set<string> => new Set(files.map(({ number }) => number));
  const files = offered.flatMap(({ contents }) => contents?.files ?? []);
  const [inside, outside] = [numbersOf(files.filter((file) => !isOutside(file))), numbersOf(files.filter(isOutside))];
  const without = (observed: ObservedDevice, isTaken: (file: SlottedFile) => boolean): ObservedDevice => {
    const { contents } = observed;
    return {
      ...observed,
      contents: contents && { ...contents, files: contents.files.filter((file) => !isTaken(file)) },
    };
  };
  const isOfferedAlone = (file: SlottedFile): boolean => isOutside(file) && inside.has(file.number);
  return [
    offered.map((observed) => without(observed, isOfferedAlone)),
    companions.map((observed) => without(observed, (file) => isOfferedAlone(file) || outside.has(file.number))),
  ];
}

/** A device that is leaving, or whose driver is, loses its folders while they are read. */
function attempt<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
