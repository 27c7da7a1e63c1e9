import { realpathSync, statSync } from "node:fs";
import { type AttributesWanted, readWithAttributes } from "./attributes.ts";
import { joinScans, type Scan, type SubsystemDevice } from "./device.ts";
import type { Sysfs } from "./sysfs.ts";

const USB_PORT_OR_PCI_ADDRESS = /^(\d+-[\d.]+|[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$/;

/** With `onlyNames`, the other devices of the subsystem are not read. */
export async function scanSubsystem(
  sysfs: Sysfs,
  subsystem: string,
  wanted: AttributesWanted,
  onlyNames?: readonly string[],
): Promise<Scan> {
  const root = `${realpathSync.native(sysfs.root)}/`;
  const seen = new Set<string>();
  const scans: Scan[] = [];
  for (const folder of [`class/${subsystem}`, `bus/${subsystem}/devices`]) {
    const names = (sysfs.list(folder) ?? []).filter((name) => !seen.has(name) && (onlyNames?.includes(name) ?? true));
    for (const name of names) seen.add(name);
    const describeOne = (name: string): SubsystemDevice | undefined =>
      describe(sysfs, root, `${folder}/${name}`, subsystem, name);
    scans.push(await readWithAttributes(sysfs, { bus: "subsystem", subsystem }, folder, names, describeOne, wanted));
  }
  return joinScans(scans);
}

function describe(
  sysfs: Sysfs,
  root: string,
  folder: string,
  subsystem: string,
  name: string,
): SubsystemDevice | undefined {
  const real = realpathSync.native(sysfs.path(folder));
  // A class also holds plain files, such as gpio's `export`.
  if (!real.startsWith(root) || !statSync(real).isDirectory()) return undefined;
  // A class device has no driver of its own: it is its parent's, and for a display connector its grandparent's.
  const link = ["driver", "device/driver", "device/device/driver"].find((path) => sysfs.exists(`${folder}/${path}`));
  const driver = sysfs.linkName(`${folder}/${link ?? "driver"}`);
  const parent = real
    .slice(root.length)
    .split("/")
    .findLast((part, index, parts) => USB_PORT_OR_PCI_ADDRESS.test(part) && !parts[index - 1]?.startsWith("i2c-"));
  return { bus: "subsystem", subsystem, name, parent, drivers: driver ? [driver] : [], attributes: new Map() };
}
