import type { Offer } from "../config/offer.ts";
import { type FileKind, SENSITIVE_KINDS } from "../devices/file-kinds.ts";
import { interfaceNumberOf } from "../devices/usb.ts";
import { type DeviceContents, hasKind, type SlottedFile } from "./contents.ts";
import type { ObservedDevice } from "./observed-devices.ts";

/** The part of an offer that chooses files. */
export interface FileChoice extends Pick<Offer, "files" | "restricted"> {
  /** The sensitive kinds that may be given, directly or through raw USB. */
  readonly allowed: readonly FileKind[];
}

// These have no sensitive kind, yet read or write disks, memory or keystrokes, or make an input device.
const REACHES_DISK_OR_INPUT = new RegExp(
  `^/dev/(?:${[
    "k?mem|port|snapshot|nvram|dax[\\d.]+|vfio/.*|iommu|bus/usb/.*|usbmon\\d+",
    "loop-control|mapper/control|btrfs-control|nvme-fabrics|ublk.*|zfs|sch\\d+|mpt\\d?ctl|megaraid.*|etherd/.*",
    "uinput|uhid|userio|psaux|serio_raw\\d+|console|tty\\d*|vcs.*",
  ].join("|")})$`,
);

export function fileChoiceOf({ files, restricted }: Offer): FileChoice {
  return { files, restricted, allowed: restricted ? [] : SENSITIVE_KINDS.filter((kind) => files?.includes(kind)) };
}

/**
 * The files that an offer takes from a device. With no `files`, those are the default kinds, followed by what the
 * device's usual software needs. Disks and input devices, and raw USB to them, need to be listed.
 */
export function selectFiles(choice: FileChoice, observed: ObservedDevice): SlottedFile[] {
  const { files: listed, allowed, restricted } = choice;
  const { contents, software } = observed;
  if (!contents) return [];
  const permitted = filesInScope(observed).filter((file) => {
    if (file.kind === "usb") return contents.reaches.every((kind) => allowed.includes(kind));
    if (SENSITIVE_KINDS.includes(file.kind)) return allowed.includes(file.kind);
    return !restricted || !reachesDiskOrInput(file, contents);
  });
  if (listed) return permitted.filter((file) => listed.some((kind) => hasKind(file, kind)));

  const needsNoDriver = contents.files.every(({ kind }) => kind === "usb" || kind === "hidraw");
  const defaults = permitted.filter(({ kind }) => kind !== "usb" || needsNoDriver);
  const added = permitted.filter((file) => !defaults.includes(file) && software?.opens?.includes(file.kind));
  return [...defaults, ...added];
}

/** Raw USB belongs to no interface, since it reaches all of them. */
export function filesInScope({ contents, interfaces }: ObservedDevice): readonly SlottedFile[] {
  const files = contents?.files ?? [];
  return interfaces ? files.filter(({ folder }) => interfaces.includes(interfaceNumberOf(folder) ?? -1)) : files;
}

function reachesDiskOrInput({ kind, path }: SlottedFile, { reaches }: DeviceContents): boolean {
  const isHid = kind === "hidraw" || path.startsWith("/dev/usb/hiddev");
  return isHid ? reaches.includes("input") : REACHES_DISK_OR_INPUT.test(path);
}
