import { chmodSync, existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import type { Sysfs } from "../../../devices/sysfs.ts";
import { messageOf } from "../../../text/errors.ts";
import type { Allocations } from "../allocation/allocations.ts";
import type { DeviceContents, SlottedFile } from "../discovery/contents.ts";
import type { OfferedDevice } from "../discovery/device-registry.ts";
import { ensureLink, prune } from "./links.ts";
import { passageOf, witnessOf } from "./passage.ts";
import { RawUsbFolders } from "./raw-usb.ts";
import type { SystemCalls } from "./system-calls.ts";

export interface NodesWanted {
  readonly key: string;
  readonly contents: DeviceContents;
  readonly files: readonly Pick<SlottedFile, "slot" | "number" | "folder" | "path">[];
}

/** Where a device's file is, for as long as this plug of the device lasts. */
export interface DeviceLink {
  readonly number: string;
  readonly witness: string;
  readonly passage: string;
}

// No driver has the major 0, so opening this fails.
export const NO_DEVICE = "c0:1";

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
 *     devices/KEY/SLOT -> PASSAGE/run/hwlabel/nodes/c188:0
 *
 * The passage leads through sysfs, so the kernel breaks the link when the device leaves.
 */
export class DeviceNodes {
  readonly rawUsb: RawUsbFolders;
  readonly #links = new Map<string, DeviceLink>();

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

  linkOf(hostPath: string): DeviceLink | undefined {
    return this.#links.get(hostPath);
  }

  /** Makes these nodes and removes all others. Returns what went wrong, by key. */
  keep(wanted: readonly NodesWanted[], sysfs: Sysfs, isHeld: (key: string) => boolean): Map<string, string> {
    const kept = new Set<string>();
    const failures = new Map<string, string>();
    this.#links.clear();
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
    return files.flatMap(({ slot, number, folder }) => {
      const node = this.#node(number);
      const [hostPath, passage] = [this.hostPath(key, slot), passageOf(sysfs, contents, folder)];
      this.#links.set(hostPath, { number, witness: witnessOf(sysfs, contents, folder), passage });
      return [node, ensureLink(dirname(hostPath), passage + dirname(node))];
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
