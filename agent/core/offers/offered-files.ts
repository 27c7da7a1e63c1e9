import type { Offer } from "../config/offer.ts";
import { FILE_KINDS, hasKind, SENSITIVE_KINDS } from "../devices/file-kinds.ts";
import { interfaceNumberOf } from "../devices/usb.ts";
import { shortHash } from "../text/hash.ts";
import { fileForPath } from "./container-paths.ts";
import type { SlottedFile } from "./contents.ts";
import type { ObservedDevice } from "./observed-devices.ts";
import {
  fileChoiceOf,
  filesInScope,
  isAllowedInDeviceRule,
  keepableFiles,
  reachedBy,
  selectFiles,
} from "./select-files.ts";

export interface OfferedFiles {
  /** What a new holder gets: the device's own files, and then its companions'. */
  readonly files: readonly SlottedFile[];
  /** What an existing holder may keep. It can have more than a new one gets, from an earlier config or release. */
  readonly keptFiles: readonly SlottedFile[];
  /** Why it gives nothing, or not what its owner may expect, as the end of a sentence about the device. */
  readonly warning?: string;
  /** Set if the warning means that no pod can be given the device. */
  readonly cause?: "no-files" | "missing-with";
}

export function offeredFiles(
  offer: Offer,
  observed: ObservedDevice,
  companions: readonly ObservedDevice[],
): OfferedFiles {
  const choice = fileChoiceOf(offer);
  const files = selectFiles(choice, observed);
  const keptFiles = keepableFiles(choice, observed);
  const warning = warningAbout(offer, observed, files);
  if (files.length === 0) return { files, keptFiles, warning, cause: "no-files" };

  // A companion gives its default files. The offer's `files` matters only where it allows disks or input devices.
  const companionChoice = { ...choice, files: undefined };
  const shared: SlottedFile[] = [];
  for (const name of offer.with ?? []) {
    const devices = companions.filter(({ companionName }) => companionName === name);
    const given = companionFiles(devices, (device) => selectFiles(companionChoice, device));
    if (given.length === 0) {
      const lack = devices.length > 0 ? "has no file to give" : "has no device here that is not itself offered";
      return { files, keptFiles, warning: `is offered with ${name}, which ${lack}`, cause: "missing-with" };
    }
    shared.push(...given);
    keptFiles.push(...companionFiles(devices, (device) => keepableFiles(companionChoice, device)));
  }
  // ALSA's default device mixes in software, and cannot play or record without the timer.
  if (observed.timer) {
    const timer = companionFiles([observed.timer], (device) => device.contents?.files ?? []);
    if (files.some(({ path }) => path.startsWith("/dev/snd/pcm"))) shared.push(...timer);
    keptFiles.push(...timer);
  }
  // Two names may match one device.
  return {
    files: firstOfEach([...files, ...shared], "number"),
    keptFiles: firstOfEach(keptFiles, "slot"),
    warning,
  };
}

/** The files of the companions of one name, in slots that tell them from the device's own. */
function companionFiles(
  devices: readonly ObservedDevice[],
  select: (device: ObservedDevice) => readonly SlottedFile[],
): SlottedFile[] {
  return devices.flatMap((observed) => {
    const { bySerial, byPlace, contents, companionName: name = "" } = observed;
    if (!contents) return [];
    const hasTwin = devices.some((other) => other !== observed && other.bySerial === bySerial);
    const id = `with-${shortHash((!hasTwin && bySerial) || byPlace)}`;
    const companion = { id, name, folder: contents.folder, address: contents.address, usbDevice: contents.usbDevice };
    return select(observed).map((file) => ({ ...file, slot: `${id}-${file.slot}`, companion }));
  });
}

function firstOfEach(files: readonly SlottedFile[], field: "number" | "slot"): SlottedFile[] {
  const firsts = new Map<string, SlottedFile>();
  for (const file of files) if (!firsts.has(file[field])) firsts.set(file[field], file);
  return [...firsts.values()];
}

/** Each check ends a sentence about the device: why it gives nothing, or not what may be expected, and how to fix it. */
type Check = (offer: Offer, observed: ObservedDevice, given: readonly SlottedFile[]) => string | undefined;

const DRIVER_MISSING = "is its driver missing?";
const ADAPTERS = {
  net: "is a network adapter, which programs reach through sockets; give the pod hostNetwork, or the interface through a CNI plugin",
  bluetooth:
    "is a Bluetooth adapter, which BlueZ reaches through sockets; give the pod hostNetwork or the host's D-Bus",
};

const warningAbout: Check = (offer, observed, given) => {
  for (const check of [setAsideForVm, usedBySockets, rawUsbWithheld, noFile, lessThanUsual, onlyRawUsb, whichPort]) {
    const warning = check(offer, observed, given);
    if (warning) return warning;
  }
  return undefined;
};

const setAsideForVm: Check = (_offer, { device, software }, given) => {
  const driver = device.drivers.find((name) => /vfio[-_]pci$|^pci-stub$/.test(name));
  if (!driver || (given.length > 0 && !software)) return undefined;
  return `is set aside for a VM: it is bound to ${driver}, so its own driver makes no files`;
};

const usedBySockets: Check = ({ files }, { contents }, given) => {
  if (files || given.length > 0 || !contents?.adapter) return undefined;
  return `${ADAPTERS[contents.adapter]}. With files: [usb], a pod can take it from the node's driver`;
};

const rawUsbWithheld: Check = (offer, { device, contents, interfaces, software, needsRawUsb }, given) => {
  const isWanted = offer.files ? offer.files.includes("usb") : needsRawUsb || software?.opens?.includes("usb");
  if (!isWanted || device.bus !== "usb" || given.some(({ kind }) => kind === "usb")) return undefined;
  if (interfaces) return "gives no raw USB, which would reach its other interfaces; take interface out of the rule";
  const { allowed } = fileChoiceOf(offer);
  const unlisted = contents?.reaches.filter((kind) => !allowed.includes(kind)) ?? [];
  if (unlisted.length === 0) return undefined;
  const kinds = unlisted.join(" and ");
  const remedy = offer.restricted
    ? "a DeviceRule cannot allow that"
    : `add ${kinds} to files to allow it: ${filesLine(offer, given, ["usb", ...unlisted])}`;
  return `gives no raw USB, which would reach its ${kinds} files; ${remedy}`;
};

const noFile: Check = (offer, observed, given) => {
  const { contents, software } = observed;
  if (given.length > 0 || !contents) return undefined;
  const lack = `has no ${offer.files ? `${offer.files.join(" or ")} file` : "file to give"}`;
  const others = filesInScope(observed).filter(({ kind }) => kind !== "usb");
  const [first] = others;
  const usual = offer.files ? undefined : software?.opens?.find((kind) => !others.some((file) => hasKind(file, kind)));
  if (usual) return `has no ${usual} file, which ${software?.name} opens: ${DRIVER_MISSING}`;
  if (!first) return `${lack}: ${caveatOf(observed) ?? DRIVER_MISSING}`;

  const isBarred = (file: SlottedFile): boolean => file.carriesKeystrokes || !isAllowedInDeviceRule(file, contents);
  if (offer.restricted && others.every(isBarred)) return `${lack}: only the config file can offer ${somePaths(others)}`;
  const remedy = filesLine({ ...offer, files: [] }, [], [first.kind, ...reachedBy(first, contents)]);
  if (first.carriesKeystrokes) return `${lack}: ${first.path} carries keystrokes; to allow that, say ${remedy}`;
  return `${lack}: it has ${somePaths(others)}; list what you want in files, such as ${remedy}`;
};

const lessThanUsual: Check = (offer, observed, given) => {
  const software = observed.software ?? (offer.files ? undefined : observed.likelySoftware);
  const isAmong = (files: readonly SlottedFile[], kind: string): boolean => files.some((file) => hasKind(file, kind));
  const kind = software?.opens?.find((wanted) => !isAmong(given, wanted));
  if (software && kind) {
    const what = `${kind === "usb" ? "raw USB" : `${kind} file`}, which ${software.name} opens`;
    const unlocking = kind === "usb" ? (observed.contents?.reaches ?? []) : [];
    if (isAmong(filesInScope(observed), kind))
      return `gives no ${what}; to add it, say ${filesLine(offer, given, [kind, ...unlocking])}`;
    if (observed.software) return `has no ${what}: ${DRIVER_MISSING}`;
  }
  const companion = observed.software?.with;
  if (companion && !offer.with?.includes(companion))
    return `needs ${companion} too for ${observed.software?.name}; say with: [${[...(offer.with ?? []), companion].join(", ")}]`;
  const caveat = caveatOf(observed);
  return caveat && `gives less than its usual software needs: ${caveat}`;
};

const onlyRawUsb: Check = ({ files }, { contents, software, needsRawUsb }) => {
  if (files || needsRawUsb || software?.opens?.includes("usb") || !contents?.unbound) return undefined;
  if (contents.files.some(({ kind }) => kind !== "usb")) return undefined;
  return `has no file but raw USB: ${DRIVER_MISSING} If it needs none, say files: [usb]`;
};

/** A modem's ports do different jobs, and a `path` such as /dev/ttyUSB2 looks as if it chose the third. */
const whichPort: Check = ({ name, path }, _observed, given) => {
  const ports = given.filter(({ kind }) => kind === "serial");
  const port = path ? fileForPath(path, given) : undefined;
  if (port?.kind !== "serial" || port.byId === path || ports.length < 2) return undefined;
  const numbers = [...new Set(ports.map(({ folder }) => interfaceNumberOf(folder)))];
  const choice =
    numbers.length > 1
      ? `to choose another, add interface: ${numbers
          .slice(1)
          .join(", ")
          .replace(/, (?=\d+$)/, " or ")} to the rule`
      : `the others are at /dev/hwlabel/${name}-1 and so on`;
  return `has ${ports.length} serial ports, and ${path} leads to the first, which is the node's ${port.path}; ${choice}`;
};

function caveatOf({ software }: ObservedDevice): string | undefined {
  return software?.caveat && `${software.name} ${software.caveat}`;
}

function somePaths(files: readonly SlottedFile[]): string {
  const paths = files.slice(0, 6).map(({ path }) => path);
  return `${paths.join(", ")}${files.length > paths.length ? " and more" : ""}`;
}

/** The `files` field that would give what the offer gives now, and these kinds too. */
function filesLine(offer: Offer, given: readonly SlottedFile[], more: readonly string[]): string {
  const kinds = new Set([...(offer.files ?? given.map(({ kind }) => kind)), ...more]);
  const possible = FILE_KINDS.filter((kind) => !offer.restricted || !SENSITIVE_KINDS.includes(kind));
  return `files: [${possible.filter((kind) => kinds.has(kind)).join(", ")}]`;
}
