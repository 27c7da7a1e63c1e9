import type { Device } from "../devices/device.ts";
import { isNfdBuiltinKey, nfdBuiltinLabels } from "../nfd/builtin.ts";
import { type IdLabelOptions, idLabels } from "./hwlabel.ts";

export const FORMAT_NAMES = ["hwlabel", "usb-labeler", "nudl", "nfd"] as const;
export type FormatName = (typeof FORMAT_NAMES)[number];

export interface FormatOptions extends IdLabelOptions {
  readonly nudlPrefix: string;
}

export interface Format {
  readonly labels: (devices: readonly Device[]) => ReadonlyMap<string, string>;
  /** Whether a key is one that the other tool could have left behind. */
  readonly adopts: (key: string) => boolean;
}

export function format(name: FormatName, options: FormatOptions): Format {
  switch (name) {
    case "hwlabel":
      return { labels: (devices) => idLabels(devices, options), adopts: () => false };
    case "usb-labeler":
      return everyUsbDevice("g4v.dev/usb.", ".");
    case "nudl":
      return everyUsbDevice(`${options.nudlPrefix}/`, "_");
    case "nfd":
      return { labels: nfdBuiltinLabels, adopts: isNfdBuiltinKey };
  }
}

/** Both tools label hubs and root hubs too. */
function everyUsbDevice(start: string, separator: string): Format {
  const ids = new RegExp(`^[0-9a-f]{4}[${separator}][0-9a-f]{4}$`);
  const keyOf = (device: Device): string[] =>
    device.bus === "usb" ? [`${start}${device.vendorId}${separator}${device.productId}`] : [];
  return {
    labels: (devices) => new Map(devices.flatMap(keyOf).map((key) => [key, "true"])),
    adopts: (key) => key.startsWith(start) && ids.test(key.slice(start.length)),
  };
}
