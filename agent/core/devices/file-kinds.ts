/** The kinds of file that a device can give to a container. `render` is a subset of `drm`. */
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

/** Given only where an offer's `files` lists them, and never by a restricted offer. */
export const SENSITIVE_KINDS: readonly FileKind[] = ["block", "input"];
