import type { Offer } from "../config/offer.ts";
import { FILE_KINDS, SENSITIVE_KINDS } from "../devices/file-kinds.ts";
import { hasKind, type SlottedFile } from "./contents.ts";
import type { ObservedDevice } from "./observed-devices.ts";
import { fileChoiceOf, filesInScope } from "./select-files.ts";

type Check = (offer: Offer, observed: ObservedDevice, given: readonly SlottedFile[]) => string | undefined;

const DRIVER_MISSING = "is its driver missing?";
const DISPLAY_FILE = /^\/dev\/(fb|i2c-|drm_dp_aux|cec)\d+$/;

/** Why an offer gives nothing, or not what its owner may expect, and how to fix it. It ends a sentence about the device. */
export const warningAbout: Check = (offer, observed, given) => {
  for (const check of [setAsideForVm, rawUsbWithheld, noFile, lessThanUsual, onlyRawUsb, moreThanUsual]) {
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

const rawUsbWithheld: Check = (offer, { device, contents, interfaces, software }, given) => {
  const isWanted = (offer.files ?? software?.opens)?.includes("usb");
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
  if (given.length > 0) return undefined;
  const lack = `has no ${offer.files ? `${offer.files.join(" or ")} file` : "file to give"}`;
  const kinds = [...new Set(filesInScope(observed).map(({ kind }) => kind))];
  const others = kinds.filter((kind) => kind !== "usb");
  if (others.length === 0) return `${lack}: ${caveatOf(observed) ?? DRIVER_MISSING}`;
  const remedy = offer.restricted
    ? "a DeviceRule gives nothing that reaches a disk or an input device"
    : `list what you want in files, such as files: [${others[0]}]`;
  return `${lack}: it has ${others.join(", ")}; ${remedy}`;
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

const onlyRawUsb: Check = ({ files }, { contents, software }) => {
  if (files || software?.opens?.includes("usb") || !contents?.unbound) return undefined;
  if (contents.files.some(({ kind }) => kind !== "usb")) return undefined;
  return `has no file but raw USB: ${DRIVER_MISSING} If it needs none, say files: [usb]`;
};

const moreThanUsual: Check = ({ files }, _observed, given) => {
  const display = given.filter(({ path }) => DISPLAY_FILE.test(path)).map(({ path }) => path);
  if (files || display.length === 0 || !given.some((file) => hasKind(file, "render"))) return undefined;
  const shown = `${display.slice(0, 3).join(", ")}${display.length > 3 ? " and more" : ""}`;
  return `also gives ${shown}, which reach the console and the monitors; for compute and video, say files: [render]`;
};

function caveatOf({ software }: ObservedDevice): string | undefined {
  return software?.caveat && `${software.name} ${software.caveat}`;
}

/** The `files` field that would give what the offer gives now, and these kinds too. */
function filesLine(offer: Offer, given: readonly SlottedFile[], more: readonly string[]): string {
  const kinds = new Set([...(offer.files ?? given.map(({ kind }) => kind)), ...more]);
  const isPossible = (kind: (typeof FILE_KINDS)[number]): boolean =>
    !offer.restricted || !SENSITIVE_KINDS.includes(kind);
  return `files: [${FILE_KINDS.filter((kind) => kinds.has(kind) && isPossible(kind)).join(", ")}]`;
}
