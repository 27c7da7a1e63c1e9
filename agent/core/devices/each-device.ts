import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../text/errors.ts";
import type { Device, Scan } from "./device.ts";
import type { Sysfs } from "./sysfs.ts";

export interface DeviceReader<Found> {
  readonly read: (name: string) => Found | undefined | Promise<Found | undefined>;
  /** What can still be said of a device that `read` failed on. */
  readonly salvage?: (name: string) => Found | undefined;
}

/** A folder with no ID files, which is how a device looks as it arrives or leaves. */
export class NotADevice extends Error {}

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
  return {
    devices: names.flatMap((name) => found.get(name) ?? []),
    problems: names.flatMap((name) => failures.get(name) ?? []),
  };
}
