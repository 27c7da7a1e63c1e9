import { realpathSync } from "node:fs";
import { basename } from "node:path";
import type { Sysfs } from "./sysfs.ts";

/** Finds the subsystem device that a path such as /dev/net/tun belongs to. /sys/dev lists every device file by number. */
export function deviceWithFile(sysfs: Sysfs, path: string): { subsystem: string; name: string } | undefined {
  const folders = ["dev/char", "dev/block"].flatMap((top) => (sysfs.list(top) ?? []).map((name) => `${top}/${name}`));
  const line = `DEVNAME=${path.slice("/dev/".length)}`;
  const folder = folders.find((candidate) => sysfs.attribute(`${candidate}/uevent`)?.split("\n").includes(line));
  const subsystem = folder && sysfs.linkName(`${folder}/subsystem`);
  return subsystem ? { subsystem, name: basename(realpathSync.native(sysfs.path(folder))) } : undefined;
}
