import { chmodSync, existsSync, mkdirSync, realpathSync, renameSync, rmSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import type { Sysfs } from "../../../devices/sysfs.ts";
import { messageOf } from "../../../text/errors.ts";
import type { Allocations } from "../allocation/allocations.ts";
import type { DeviceContents, SlottedFile } from "../discovery/contents.ts";
import type { OfferedDevice } from "../discovery/device-registry.ts";
import { ensureLink, prune } from "./links.ts";
import { RawUsbFolders } from "./raw-usb.ts";
import type { SystemCalls } from "./system-calls.ts";

export interface NodesWanted {
  readonly key: string;
  readonly contents: DeviceContents;
  readonly files: readonly Pick<SlottedFile, "slot" | "number" | "folder" | "path">[];
}

// No driver has the major 0, so opening this fails.
const NO_DEVICE = "c0:1";

/**
 * A libusb program takes a device from its kernel driver, whose files then go. Its container must still start again,
 * so those files get a stand-in.
 */
export function nodesWanted(devices: readonly OfferedDevice[], allocations: Allocations): NodesWanted[] {
  return devices.flatMap(({ key, contents, files, trouble }) => {
    if (trouble || !contents) return [];
    const has = (slot: string): boolean => files.some((file) => file.slot === slot);
    const raw = allocations.ofDevice(key).filter(({ slots }) => has("usb") && slots.includes("usb"));
    const lost = [...new Set(raw.flatMap(({ slots }) => slots))].filter((slot) => !has(slot));
    const standIns = lost.map((slot) => ({ slot, number: NO_DEVICE, folder: "", path: "" }));
    return [{ key, contents, files: [...files, ...standIns] }];
  });
}

/**
 * Keeps the nodes that the runtime copies into a container at each of its starts:
 *
 *     nodes/c188:0/node   open to any uid, in a folder that only root may enter
 *     devices/KEY/SLOT -> /sys/devices/[...]/1-3/../[...]/dev/char/189:3/1-3:1.0/ttyUSB0/tty/ttyUSB0/../[...]/nodes/c188:0
 *
 * A slot's link passes through the device's port, and then through the file's witness. So the kernel breaks it as the
 * device leaves or its bus is renumbered, before another can take its number, and whether or not the plugin hears.
 */
export class DeviceNodes {
  readonly rawUsb: RawUsbFolders;

  constructor(
    private readonly root: string,
    private readonly makeNode: SystemCalls["makeNode"],
  ) {
    this.rawUsb = new RawUsbFolders(root);
  }

  hostPath(key: string, slot: string): string {
    return `${this.root}/devices/${key}/${slot}/node`;
  }

  leadsToDevice(key: string, slot: string): boolean {
    return existsSync(this.hostPath(key, slot));
  }

  /** Makes these nodes and removes all others. Returns what went wrong, by key. */
  keep(wanted: readonly NodesWanted[], sysfs: Sysfs, isHeld: (key: string) => boolean): Map<string, string> {
    const kept = new Set<string>();
    const failures = new Map<string, string>();
    for (const device of wanted) {
      try {
        for (const path of this.#make(device, sysfs)) kept.add(path);
      } catch (error) {
        failures.set(device.key, messageOf(error));
      }
    }
    for (const folder of ["devices", "nodes"]) prune(`${this.root}/${folder}`, kept);
    const raw = wanted.flatMap(({ key, files }) =>
      files.filter(({ slot }) => slot === "usb").map(({ path }) => ({ key, path })),
    );
    try {
      this.rawUsb.keep(raw, sysfs, isHeld);
    } catch (error) {
      for (const { key } of raw) failures.set(key, messageOf(error));
    }
    return failures;
  }

  #make({ key, contents, files }: NodesWanted, sysfs: Sysfs): string[] {
    const real = `${realpathSync.native(sysfs.root)}/${contents.folder}`;
    const throughPort = contents.address ? `${real}/${relative(real, "/")}` : "";
    return files.flatMap(({ slot, number, folder }) => {
      const node = this.#node(number);
      const back = relative(`${real}/${folder}`, "/");
      const passage = `${throughPort}${witnessOf(sysfs, contents, folder)}/${back}${dirname(node)}`;
      return [node, ensureLink(dirname(this.hostPath(key, slot)), passage)];
    });
  }

  #node(number: string): string {
    const path = `${this.root}/nodes/${number}/node`;
    if (existsSync(path)) return path;
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    rmSync(`${path}.new`, { force: true });
    this.makeNode(`${path}.new`, number);
    chmodSync(`${path}.new`, 0o666);
    renameSync(`${path}.new`, path);
    return path;
  }
}

/** A file's folder in sysfs, by a path that holds this plug's USB address, and so is gone once the device has left. */
export function witnessOf(sysfs: Sysfs, { address, folder }: DeviceContents, fileFolder: string): string {
  // A recorded tree may lack the folder dev/char. A kernel never does.
  return resolve(sysfs.root, address && sysfs.exists("dev/char") ? `dev/char/${address}` : folder, fileFolder);
}
