// Which of a device's files an offer takes. The table in devices/file-kinds.ts says what each file is.
import type { Offer } from "../config/offer.ts";
import { type FileKind, hasKind, SENSITIVE_KINDS, serves, typeOf } from "../devices/file-kinds.ts";
import { interfaceNumberOf } from "../devices/usb.ts";
import type { DeviceContents, SlottedFile } from "./contents.ts";
import type { ObservedDevice } from "./observed-devices.ts";

/** The part of an offer that chooses files. */
export interface FileChoice extends Pick<Offer, "files" | "restricted"> {
  /** The sensitive kinds that may be given, directly or through another file. */
  readonly allowed: readonly FileKind[];
}

export function fileChoiceOf({ files, restricted }: Offer): FileChoice {
  return { files, restricted, allowed: restricted ? [] : SENSITIVE_KINDS.filter((kind) => files?.includes(kind)) };
}

/** The files that a new holder gets of a device: the kinds that `files` lists, or else the defaults. */
export function selectFiles(choice: FileChoice, observed: ObservedDevice): SlottedFile[] {
  const { contents } = observed;
  if (!contents) return [];
  const permitted = filesInScope(observed).filter(
    (file) =>
      reachedBy(file, contents).every((kind) => choice.allowed.includes(kind)) &&
      (!choice.restricted || isAllowedInDeviceRule(file, contents)),
  );
  if (choice.files) return permitted.filter((file) => choice.files?.some((kind) => hasKind(file, kind)));
  const defaults = permitted.filter((file) => isDefault(file, choice, contents, observed));
  // Raw USB comes last, so that a `path` which resembles no file goes to one that a program opens by its path.
  return [...defaults.filter(({ kind }) => kind !== "usb"), ...defaults.filter(({ kind }) => kind === "usb")];
}

/**
 * The files that a holder keeps if it was once given them, since its container could not start again without them.
 * That is any file that `files` does not rule out, whatever the defaults and the offer's interfaces are by now.
 */
export function keepableFiles({ files, allowed }: FileChoice, { contents }: ObservedDevice): SlottedFile[] {
  if (!contents) return [];
  const keepable = contents.files
    .filter((file) => file.carriesKeystrokes || reachedBy(file, contents).every((kind) => allowed.includes(kind)))
    .filter((file) => !files || files.some((kind) => hasKind(file, kind)));
  return keepable.flatMap((file) => (file.formerSlot ? [file, { ...file, slot: file.formerSlot }] : [file]));
}

/** Raw USB belongs to no interface, since it reaches all of them. */
export function filesInScope({ contents, interfaces }: ObservedDevice): readonly SlottedFile[] {
  const files = contents?.files ?? [];
  return interfaces ? files.filter(({ folder }) => interfaces.includes(interfaceNumberOf(folder) ?? -1)) : files;
}

/** The sensitive kinds that an offer must list before it gives this file. */
export function reachedBy(file: SlottedFile, contents: DeviceContents): readonly FileKind[] {
  if (file.kind === "usb") return contents.reaches;
  if (file.carriesKeystrokes) return ["input"];
  return SENSITIVE_KINDS.filter((kind) => kind === file.kind);
}

export function isAllowedInDeviceRule(file: SlottedFile, { usbDevice }: DeviceContents): boolean {
  const { byDeviceRule } = typeOf(file);
  return byDeviceRule === "always" || (byDeviceRule === "if on USB" && usbDevice !== undefined);
}

function isDefault(
  file: SlottedFile,
  { allowed }: FileChoice,
  contents: DeviceContents,
  observed: ObservedDevice,
): boolean {
  const { software, kinds, needsRawUsb } = observed;
  if (software?.opens?.includes(file.kind)) return true;
  if (kinds && !kinds.some((kind) => serves(file, kind))) return false;
  switch (typeOf(file).byDefault) {
    case "always":
      return true;
    case "unless a GPU's":
      return !contents.files.some(({ kind }) => kind === "drm");
    case "if no driver serves the device":
      return needsRawUsb || hasOnlyGenericFiles(contents);
    case "if listed":
      return allowed.includes(file.kind);
  }
}

/** The HID driver takes any HID device without knowing what it is, so programs drive many of those through libusb. */
function hasOnlyGenericFiles({ files, adapter }: DeviceContents): boolean {
  return !adapter && files.every((file) => file.kind === "usb" || serves(file, "hidraw"));
}
