import { setTimeout as sleep } from "node:timers/promises";
import { compareText } from "../text/compare.ts";
import { messageOf } from "../text/errors.ts";
import { quoted } from "../text/printable.ts";
import type { Device, Scan, Unread } from "./device.ts";
import type { Sysfs } from "./sysfs.ts";

export interface DeviceReader<Found> {
  /** The bus or subsystem that the folder lists. */
  readonly source: Unread;
  readonly read: (name: string) => Found | undefined | Promise<Found | undefined>;
  /** What can still be said of a device that `read` failed on. */
  readonly salvage?: (name: string) => Found | undefined;
}

/** A folder with no ID files, which is how a device looks as it arrives or leaves. */
class NotADevice extends Error {}

const TEARDOWN_MS = 10;

/** Reads the named devices of one folder. One that vanishes meanwhile is routine; one that stays unreadable is a problem. */
export async function readEachDevice<Found extends Device>(
  sysfs: Sysfs,
  folder: string,
  names: readonly string[],
  reader: DeviceReader<Found>,
): Promise<Scan<Found>> {
  const found = new Map<string, Found | undefined>();
  const failures = new Map<string, string>();
  const attempt = async (name: string): Promise<void> => {
    try {
      const device = await reader.read(name);
      failures.delete(name);
      // The kernel removes a device's files one by one, so what was read counts only if the device is still there.
      if (device && sysfs.exists(`${folder}/${name}`)) found.set(name, device);
    } catch (error) {
      if (error instanceof NotADevice || !sysfs.exists(`${folder}/${name}`)) failures.delete(name);
      else if (!failures.has(name)) failures.set(name, messageOf(error));
    }
  };
  // Two at a time, so that one's files are read while the other waits for an I/O thread. Once a thread is stuck, one.
  const waiting = names.values();
  const takeTurns = async (): Promise<void> => {
    while (!sysfs.hasStuckRead) {
      const next = waiting.next();
      if (next.done) return;
      await attempt(next.value);
    }
  };
  await Promise.all([takeTurns(), takeTurns()]);
  for (const name of waiting) await attempt(name);
  if (failures.size > 0) await sleep(TEARDOWN_MS);
  for (const name of [...failures.keys()]) await attempt(name);
  for (const name of failures.keys()) found.set(name, reader.salvage?.(name));
  const devices = names.map((name) => found.get(name)).filter((device) => device !== undefined);
  if (failures.size === 0) return { devices, problems: [] };
  const failed = [...failures].sort(([a], [b]) => compareText(a, b));
  return {
    devices,
    problems: failed.map(([, message]) => message),
    unread: failed.map(([place]) => ({ ...reader.source, place })),
  };
}

const HEX = /^[0-9a-f]+$/;

/** USB writes `10c4` and PCI `0x10de`; both come back as plain lower-case digits. */
export function optionalHex(sysfs: Sysfs, path: string, digits: number): string | undefined {
  const text = sysfs.attribute(path)?.toLowerCase();
  if (text === undefined) return undefined;
  const hex = text.startsWith("0x") ? text.slice(2) : text;
  if (hex.length === digits && HEX.test(hex)) return hex;
  throw new Error(`${sysfs.path(path)}: expected ${digits} hex digits, got ${quoted(text)}`);
}

export function requiredHex(sysfs: Sysfs, path: string, digits: number): string {
  const hex = optionalHex(sysfs, path, digits);
  if (hex === undefined) throw new NotADevice();
  return hex;
}
