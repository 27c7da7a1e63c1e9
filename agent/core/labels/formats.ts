import type { Device } from "../devices/device.ts";
import { nfdBuiltinLabels, nfdBuiltinSubject } from "../nfd/labels.ts";
import { type IdLabelOptions, idLabels } from "./hwlabel.ts";

export const FORMAT_NAMES = ["hwlabel", "usb-labeler", "nudl", "nfd"] as const;
export type FormatName = (typeof FORMAT_NAMES)[number];

export interface FormatOptions extends IdLabelOptions {
  readonly nudlPrefix: string;
}

/** The devices that a label is about: those of one model, or else any on the bus. */
interface Subject {
  readonly bus: string;
  readonly id?: string;
}

export interface Format {
  readonly labels: (devices: readonly Device[]) => ReadonlyMap<string, string>;
  /** Undefined for a key that is not of this format. */
  readonly subjectOf: (key: string) => Subject | undefined;
  /** It is another tool's format, so the agent takes over the keys that the tool left behind. */
  readonly adopts: boolean;
}

export function format(name: FormatName, options: FormatOptions): Format {
  switch (name) {
    case "hwlabel":
      return ownFormat(options);
    case "usb-labeler":
      return everyUsbDevice("g4v.dev/usb.", ".");
    case "nudl":
      return everyUsbDevice(`${options.nudlPrefix}/`, "_");
    case "nfd":
      return { labels: nfdBuiltinLabels, subjectOf: nfdBuiltinSubject, adopts: true };
  }
}

function ownFormat(options: IdLabelOptions): Format {
  const subjectOf = (key: string): Subject | undefined => {
    const [, prefix, bus, vendorId, productId] = /^(.+)\/(usb|pci)\.(\w+)\.(\w+)/.exec(key) ?? [];
    if (prefix !== options.prefix || !bus) return undefined;
    return vendorId === "class" ? { bus } : { bus, id: `${vendorId}:${productId}` };
  };
  return { labels: (devices) => idLabels(devices, options), subjectOf, adopts: false };
}

/** Both tools label hubs and root hubs too. */
function everyUsbDevice(start: string, separator: string): Format {
  const ids = new RegExp(`^[0-9a-f]{4}[${separator}][0-9a-f]{4}$`);
  return {
    labels(devices) {
      const onUsb = devices.filter((device) => device.bus === "usb");
      return new Map(onUsb.map(({ vendorId, productId }) => [`${start}${vendorId}${separator}${productId}`, "true"]));
    },
    subjectOf(key) {
      const id = key.slice(start.length);
      return key.startsWith(start) && ids.test(id) ? { bus: "usb", id: id.replace(separator, ":") } : undefined;
    },
    adopts: true,
  };
}
