// What claims call hwlabel's driver, classes and attributes. The driver's name is the prefix, and so is the domain of
// the attributes. Each node has one pool, named after it.
import { createHash } from "node:crypto";

const MAX_ATTRIBUTE = 64;

/** Every device has all of these, as a selector that reads a missing attribute fails its whole claim. */
export const TEXT_ATTRIBUTES = [
  "name",
  "bus",
  "vendorId",
  "productId",
  "class",
  "manufacturer",
  "product",
  "serial",
  "port",
  "driver",
] as const;

/** The DeviceClass of an offered name, as the chart makes it. */
export function deviceClassName(name: string, prefix: string): string {
  const dashed = name.toLowerCase().replaceAll("_", "-");
  return `${dashed.replace(/-*\.[-.]*/g, ".")}.${prefix}`;
}

/** The name in a slice of one share of a device, counted from 0. */
export function shareName(device: string, share: number): string {
  return `${device}-${share}`;
}

/** The device behind a name in a slice. */
export function withoutShare(name: string): string {
  return name.replace(/-\d+$/, "");
}

/** Text as an attribute has it. What is too long is cut, and ends in a hash of the whole, so two texts stay two. */
export function attributeText(text: string): string {
  if (Buffer.byteLength(text) <= MAX_ATTRIBUTE) return text;
  const ending = `~${createHash("sha256").update(text).digest("hex").slice(0, 12)}`;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(MAX_ATTRIBUTE - ending.length));
  return text.slice(0, read) + ending;
}
