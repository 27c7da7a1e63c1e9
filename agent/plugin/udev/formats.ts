import { basename } from "node:path";

export type Properties = Readonly<Record<string, string>>;

/** One device as udev sees it: a folder of sysfs, with or without a file under /dev. */
export interface UdevDevice {
  /** From the root of sysfs. */
  readonly folder: string;
  readonly subsystem: string;
  /** `c188:0`, if it has a file. */
  readonly number?: string;
  /** What the kernel says of it. A program that reads the record gets these from sysfs, so only events carry them. */
  readonly kernelProperties: Properties;
  /** What udev's rules add. */
  readonly properties: Properties;
  /** From /dev: `serial/by-id/usb-Maker_Meter-if00`. */
  readonly links: readonly string[];
  /** In microseconds since the boot. */
  readonly initializedAt: number;
}

export type Action = "add" | "change" | "remove";

const HEADER_BYTES = 40;
const MAGIC = 0xfeedcafe;

/** The name of its record in /run/udev/data. */
export function recordName({ number, subsystem, folder }: UdevDevice): string {
  return number ?? `+${subsystem}:${basename(folder)}`;
}

export function recordText({ links, initializedAt, properties }: UdevDevice): string {
  const lines = [
    ...links.map((link) => `S:${link}`),
    `I:${initializedAt}`,
    ...Object.entries(properties).map(([name, value]) => `E:${name}=${value}`),
    "V:1",
  ];
  return joinEntries(lines, "\n");
}

/** The message that udevd would broadcast: libudev's `monitor_netlink_header`, and then the properties. */
export function eventBytes(action: Action, device: UdevDevice, sequenceNumber: number): Buffer {
  const all: Properties = {
    ...device.kernelProperties,
    ...device.properties,
    ...(device.links.length > 0 && { DEVLINKS: device.links.map((link) => `/dev/${link}`).join(" ") }),
    ACTION: action,
    DEVPATH: `/${device.folder}`,
    SUBSYSTEM: device.subsystem,
    SEQNUM: String(sequenceNumber),
    USEC_INITIALIZED: String(device.initializedAt),
  };
  const entries = Object.entries(all).map(([name, value]) => `${name}=${value}`);
  const body = Buffer.from(joinEntries(entries, "\0"));

  const header = Buffer.alloc(HEADER_BYTES);
  header.write("libudev");
  header.writeUInt32BE(MAGIC, 8);
  // The header's size, and the place and length of the properties, are in the order of x86-64 and arm64.
  header.writeUInt32LE(HEADER_BYTES, 12);
  header.writeUInt32LE(HEADER_BYTES, 16);
  header.writeUInt32LE(body.length, 20);
  // A listener's socket filter compares these hashes. The last eight bytes filter by tags, and stay zero.
  header.writeUInt32BE(murmurHash2(device.subsystem), 24);
  if (all.DEVTYPE) header.writeUInt32BE(murmurHash2(all.DEVTYPE), 28);
  return Buffer.concat([header, body]);
}

/** No text, wherever it came from, can end its entry and begin another. */
function joinEntries(entries: readonly string[], ending: string): string {
  return entries.map((entry) => entry.replace(/[\0\r\n]/g, "_") + ending).join("");
}

/** With the seed 0. */
function murmurHash2(text: string): number {
  const multiply = (value: number): number => Math.imul(value, 0x5bd1e995);
  const bytes = Buffer.from(text);
  const tailLength = bytes.length % 4;
  const tailStart = bytes.length - tailLength;
  let hash = bytes.length;
  for (let offset = 0; offset < tailStart; offset += 4) {
    const word = multiply(bytes.readInt32LE(offset));
    hash = multiply(hash) ^ multiply(word ^ (word >>> 24));
  }
  if (tailLength > 0) hash = multiply(hash ^ bytes.readUIntLE(tailStart, tailLength));
  hash = multiply(hash ^ (hash >>> 13));
  return (hash ^ (hash >>> 15)) >>> 0;
}
