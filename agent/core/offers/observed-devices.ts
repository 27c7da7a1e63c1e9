import { join } from "node:path";
import type { Config } from "../config/config.ts";
import type { Offer } from "../config/offer.ts";
import type { Snapshot } from "../daemon/snapshot.ts";
import { type Device, idOf, interfaceNumbersOf, type SubsystemDevice } from "../devices/device.ts";
import { folderOf } from "../devices/device-files.ts";
import type { Sysfs } from "../devices/sysfs.ts";
import { catalogKinds, type UsualSoftware, usualSoftware } from "../rules/catalog.ts";
import { interfacesMatched, matches } from "../rules/match.ts";
import { isFromCatalog, type Rule } from "../rules/rule.ts";
import { comparePorts } from "../text/compare.ts";
import { type DeviceContents, readContents, type SlottedFile } from "./contents.ts";
import { type DeviceIdentifiers, identifiersFor, overlap, placeInSysfs } from "./identifiers.ts";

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
  /** From that entry too: the kinds of file that belong to the name, where its devices may have other functions. */
  readonly kinds?: readonly string[];
  /** A user's rule names it by the class of an interface that no kernel driver serves, such as a phone's ADB. */
  readonly needsRawUsb?: boolean;
  /** ALSA's timer, as a companion of an offered device that has sound files. */
  readonly timer?: ObservedDevice;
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
    const rule = rules.get(name);
    const found: ObservedDevice[] = [];
    if (!rule) return found;
    for (const [device, parts] of partsByDevice(snapshot, name)) {
      const contents = attempt(() => readContents(sysfs, device, parts, siblingFolders(rule, parts, snapshot, sysfs)));
      const identifiers = identifiersOf(device, contents);
      if (!identifiers) continue;
      const use = useOf(rule, device, contents, namesOf.get(device) ?? []);
      const usual = use.software?.interface;
      const interfaces = interfacesMatched(rule, device) ?? (usual === undefined ? undefined : [usual]);
      const observed = { device, contents, ...identifiers, interfaces, ...use };
      if (![...taken, ...found].some((other) => overlap(other, observed))) found.push(observed);
    }
    return found;
  };

  const offered: ObservedDevice[] = [];
  const companions: ObservedDevice[] = [];
  for (const group of [offers.filter((offer) => !offer.restricted), offers.filter((offer) => offer.restricted)]) {
    for (const offer of group) {
      for (const found of devicesNamed(offer.name, [...offered, ...companions])) {
        const hasSound = found.contents?.files.some(({ kind }) => kind === "sound");
        offered.push({ ...found, offer, timer: hasSound ? alsaTimer(sysfs) : undefined });
      }
    }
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
  const distinct = withoutRepeatedFiles(offered, companions);
  return [...distinct.offered, ...others, ...distinct.companions];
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

/** What the rule says of how the device is used. */
function useOf(
  rule: Rule,
  device: Device,
  contents: DeviceContents | undefined,
  names: readonly string[],
): Pick<ObservedDevice, "software" | "kinds" | "likelySoftware" | "needsRawUsb"> {
  if (isFromCatalog(rule)) return { software: usualSoftware(rule.name, device), kinds: catalogKinds(rule.name) };
  return {
    likelySoftware: names.map((name) => usualSoftware(name, device)).find(Boolean),
    needsRawUsb: restsOnClasses(rule, device, contents?.driverless ?? []),
  };
}

/** Whether the rule would no longer match a USB device if that lacked the interfaces with these class codes. */
function restsOnClasses(rule: Rule, device: Device, codes: readonly string[]): boolean {
  if (device.bus !== "usb") return false;
  const classCodes = device.classCodes?.filter((code) => !codes.includes(code)) ?? [];
  const interfaceClasses = classCodes.map((code) => code.slice(0, 2));
  const rest = { ...device, classCodes, interfaceClasses, interfaceNumbers: interfaceNumbersOf(device) };
  const met = rule.match.filter((match) => matches(match, device));
  return met.length > 0 && met.every((match) => !matches(match, rest));
}

/** The folders of files that belong to the matched parts, though they lie beside those and not within them. */
function siblingFolders(rule: Rule, parts: readonly Device[], { devices }: Snapshot, sysfs: Sysfs): string[] {
  const folders: string[] = [];
  for (const part of parts) {
    if (part.bus !== "subsystem") continue;
    // Rippers and burners send an optical drive its commands through `sg1`, a child of the same SCSI device as `sr0`.
    if (part.subsystem === "block" && /^sr\d+$/.test(part.name)) {
      const generic = join(folderOf(sysfs, part), "../../scsi_generic");
      for (const name of sysfs.list(generic) ?? []) folders.push(`${generic}/${name}`);
    }
    // The catalog counts a tuner by `dvb0.frontend0`. A stream also needs the files beside it, such as `dvb0.demux0`.
    if (rule.name === "dvb" && isFromCatalog(rule) && part.subsystem === "dvb") {
      const adapter = `${part.name.split(".")[0]}.`;
      for (const { device, names } of devices) {
        const isOfAdapter = device.bus === "subsystem" && device.subsystem === "dvb" && device.name.startsWith(adapter);
        if (isOfAdapter && !names.includes(rule.name)) folders.push(folderOf(sysfs, device));
      }
    }
  }
  return [...new Set(folders)].sort(comparePorts);
}

const ALSA_TIMER: SubsystemDevice = {
  bus: "subsystem",
  subsystem: "sound",
  name: "timer",
  drivers: [],
  attributes: new Map(),
};

/** It is identified as a rule for it would be, so a holder's slot is the same with and without such a rule in `with`. */
function alsaTimer(sysfs: Sysfs): ObservedDevice | undefined {
  const contents = attempt(() => readContents(sysfs, ALSA_TIMER));
  return contents && { device: ALSA_TIMER, companionName: "timer", contents, ...placeInSysfs(ALSA_TIMER, contents) };
}

/**
 * A file outside its device's folder can be matched a second time, by itself. If that is for an offer, the file
 * belongs to that offer. If it is for a `with`, the file stays with its offered device.
 */
function withoutRepeatedFiles(
  offered: readonly ObservedDevice[],
  companions: readonly ObservedDevice[],
): { offered: ObservedDevice[]; companions: ObservedDevice[] } {
  const isOutside = ({ folder }: SlottedFile): boolean => folder.startsWith("../");
  const numbersOf = (files: readonly SlottedFile[]): Set<string> => new Set(files.map(({ number }) => number));
  const files = offered.flatMap(({ contents }) => contents?.files ?? []);
  const inside = numbersOf(files.filter((file) => !isOutside(file)));
  const outside = numbersOf(files.filter(isOutside));
  const without = (observed: ObservedDevice, isTaken: (file: SlottedFile) => boolean): ObservedDevice => {
    const { contents } = observed;
    return {
      ...observed,
      contents: contents && { ...contents, files: contents.files.filter((file) => !isTaken(file)) },
    };
  };
  const isOfferedAlone = (file: SlottedFile): boolean => isOutside(file) && inside.has(file.number);
  return {
    offered: offered.map((observed) => without(observed, isOfferedAlone)),
    companions: companions.map((observed) =>
      without(observed, (file) => isOfferedAlone(file) || outside.has(file.number)),
    ),
  };
}

/** A device that is leaving, or whose driver is, loses its folders while they are read. */
function attempt<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
