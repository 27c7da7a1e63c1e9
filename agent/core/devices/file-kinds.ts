/** The kinds of file that an offer's `files` can list. `render` is a subset of `drm`. */
export const FILE_KINDS = [
  "serial",
  "video",
  "usb",
  "drm",
  "render",
  "accel",
  "sound",
  "hidraw",
  "dvb",
  "other",
  "block",
  "input",
] as const;

export type FileKind = (typeof FILE_KINDS)[number];

/** These reach disks and keystrokes. Listing one in `files` also allows the files that reach the same, such as raw USB. */
export const SENSITIVE_KINDS: readonly FileKind[] = ["block", "input"];

interface KindAndPath {
  readonly kind: FileKind;
  readonly path: string;
}

/** What some files are, and when an offer gives them. */
interface FileType {
  readonly kind: FileKind;
  /** The kernel's subsystems whose files are of this kind. A file of any other subsystem is of the kind `other`. */
  readonly subsystems?: readonly string[];
  /** Set where the row is only about some files of its kind. It is tested against the path below /dev. */
  readonly names?: RegExp;
  /** For a file of the kind `other`: the kind whose function it serves, and with which a catalog name gives it. */
  readonly serves?: FileKind;
  /** When an offer with no `files` gives it, or any offer whose `with` names its device. */
  readonly byDefault: "always" | "unless a GPU's" | "if no driver serves the device" | "if listed";
  /** When a DeviceRule's offer may give it. A port that is built in may be the node's console, or reach its firmware. */
  readonly byDeviceRule: "always" | "if on USB" | "never";
}

// These character devices read and write a disk, a tape or a flash chip as well as a block device does.
const STORAGE = ["scsi_generic", "scsi_tape", "bsg", "nvme", "nvme-generic", "mtd", "ubi", "mmc_rpmb"];
const FOR_COMPUTING = /^(net\/tun|fuse|kvm|kfd|apex_\d+|hailo\d+|mpp_service|rga|mali\d+|dma_heap\/.+)$/;
const OF_ADAPTERS = /^(usb\/lp|usbtmc|cdc-wdm|lirc|cec|gnss|i2c-|gpiochip|spidev\d+\.|iio:device)\d+$/;

const ANY_OTHER: FileType = { kind: "other", byDefault: "unless a GPU's", byDeviceRule: "never" };

/** The first row that fits a file describes it. */
const FILE_TYPES: readonly FileType[] = [
  { kind: "serial", subsystems: ["tty"], byDefault: "always", byDeviceRule: "if on USB" },
  { kind: "video", subsystems: ["video4linux"], byDefault: "always", byDeviceRule: "always" },
  { kind: "usb", byDefault: "if no driver serves the device", byDeviceRule: "always" },
  { kind: "drm", subsystems: ["drm"], byDefault: "always", byDeviceRule: "always" },
  { kind: "accel", subsystems: ["accel"], byDefault: "always", byDeviceRule: "always" },
  { kind: "sound", subsystems: ["sound"], byDefault: "always", byDeviceRule: "always" },
  { kind: "hidraw", subsystems: ["hidraw"], byDefault: "always", byDeviceRule: "always" },
  { kind: "dvb", subsystems: ["dvb"], byDefault: "always", byDeviceRule: "always" },
  { kind: "block", subsystems: ["block", ...STORAGE], byDefault: "if listed", byDeviceRule: "never" },
  { kind: "input", subsystems: ["input"], byDefault: "if listed", byDeviceRule: "never" },
  { kind: "other", names: /^usb\/hiddev\d+$/, serves: "hidraw", byDefault: "always", byDeviceRule: "always" },
  { kind: "other", names: /^media\d+$/, serves: "video", byDefault: "always", byDeviceRule: "always" },
  { kind: "other", names: FOR_COMPUTING, byDefault: "always", byDeviceRule: "always" },
  // A GPU's I2C buses and CEC adapters reach its monitors, as its `fb0` in the next row reaches the console.
  { kind: "other", names: OF_ADAPTERS, byDefault: "unless a GPU's", byDeviceRule: "if on USB" },
  ANY_OTHER,
];

/** `name` is the file's path below /dev. */
export function kindOf(subsystem: string, name: string): FileKind {
  if (name.startsWith("input/")) return "input";
  return FILE_TYPES.find(({ subsystems }) => subsystems?.includes(subsystem))?.kind ?? "other";
}

export function typeOf(file: KindAndPath): FileType {
  const name = file.path.slice("/dev/".length);
  return FILE_TYPES.find(({ kind, names }) => kind === file.kind && (names?.test(name) ?? true)) ?? ANY_OTHER;
}

/** A render node has two kinds: `drm`, like its card, and `render`. */
export function hasKind(file: KindAndPath, kind: string): boolean {
  return file.kind === kind || (kind === "render" && file.kind === "drm" && file.path.startsWith("/dev/dri/renderD"));
}

/** Whether a file is of this kind, or serves the same function: `hiddev0` as `hidraw0` does. */
export function serves(file: KindAndPath, kind: string): boolean {
  return hasKind(file, kind) || typeOf(file).serves === kind;
}
