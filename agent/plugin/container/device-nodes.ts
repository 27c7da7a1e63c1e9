import { chmodSync, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import type { DeviceContents, SlottedFile } from "../../core/offers/contents.ts";
import { messageOf } from "../../core/text/errors.ts";
import type { Allocations } from "../allocation/allocations.ts";
import { filesHeld, type OfferedDevice } from "../discovery/device-registry.ts";
import { ensureLink, passageOf, prune, witnessOf } from "./links.ts";
import { RawUsbFolders } from "./raw-usb.ts";
import type { SystemCalls } from "./system-calls.ts";

export interface NodesWanted {
  readonly key: string;
  readonly contents: DeviceContents;
  readonly interfaces?: readonly number[];
  readonly files: readonly SlottedFile[];
}

/** Where a device's file is, for as long as this plug of the device lasts. */
export interface DeviceLink {
  readonly number: string;
  readonly witness: string;
  readonly passage: string;
  readonly permanence: Permanence;
  /** `/dev/ttyUSB0` */
  readonly kernelPath: string;
  /** Such as `/dev/v4l/by-id/NAME`. The guard adds them. */
  readonly udevLinks?: readonly string[];
}

/**
 * A `removable` file can leave at any moment, as with USB. A `built-in` one, such as a GPU's, leaves only if someone
 * unbinds its driver. A `permanent` one, such as /dev/net/tun, is the kernel's own, and no device can take its number.
 */
export type Permanence = "removable" | "built-in" | "permanent";

export function permanenceOf(owner: Pick<DeviceContents, "folder">, file: SlottedFile): Permanence {
  const folder = join(owner.folder, file.folder);
  if (/^devices\/virtual\/(misc|mem)\/[^/]+$/.test(folder)) return "permanent";
  // Virtual devices include those of Bluetooth.
  return /^devices\/virtual\/|\/usb\d+(\/|$)/.test(folder) ? "removable" : "built-in";
}

/** `KEY.SLOT`, by which the guard knows the file at a host path. */
export function fileNameOf(hostPath: string): string {
  return hostPath.split("/").slice(-3, -1).join(".");
}

export const NUMBER_FILE = "number";

// No driver has the major 0, so opening this fails.
export const NO_DEVICE = "c0:1";

/**
 * A libusb program takes a device from its kernel driver, whose files then go. Its container must still start again,
 * so those files get a stand-in.
 */
export function nodesWanted(devices: readonly OfferedDevice[], allocations: Allocations): NodesWanted[] {
  return devices.flatMap((device) => {
    const { key, contents, interfaces, problem } = device;
    if (problem || !contents) return [];
    const held = allocations.ofDevice(key);
    const all = [...device.files, ...held.flatMap(({ slots }) => filesHeld(device, slots))];
    const bySlot = new Map(all.map((file) => [file.slot, file]));
    const files = [...bySlot.values()];
    const raw = held.filter(({ slots }) => slots.some((slot) => bySlot.get(slot)?.kind === "usb"));
    const lost = [...new Set(raw.flatMap(({ slots }) => slots))].filter((slot) => !bySlot.has(slot));
    const standIns = lost.map(
      (slot): SlottedFile => ({ kind: "other", slot, number: NO_DEVICE, folder: "", path: "" }),
    );
    return [{ key, contents, interfaces, files: [...files, ...standIns] }];
  });
}

/**
 * Keeps the nodes that the runtime copies into a container at each of its starts:
 *
 *     nodes/c188:0/node     open to any uid, in a folder that only root may enter
 *     nodes/c188:0/number   an empty file, whose mount tells the guard which node a container got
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

  /** By `KEY.SLOT`. */
  get links(): ReadonlyMap<string, DeviceLink> {
    return this.#links;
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
      files
        .filter(({ kind }) => kind === "usb")
        .map(({ path, companion }) => ({ key: companion?.id ?? key, path, offered: key })),
    );
    try {
      // Nothing says who holds a companion, so its folders stay.
      this.rawUsb.keep(raw, sysfs, (owner) => owner.startsWith("with-") || isHeld(owner));
    } catch (error) {
      for (const { offered } of raw) failures.set(offered, messageOf(error));
    }
    return failures;
  }

  /** Returns the paths that must stay. */
  #make({ key, contents, files }: NodesWanted, sysfs: Sysfs): string[] {
    return files.flatMap((file) => {
      const { slot, number, folder, path } = file;
      const owner = file.companion ?? contents;
      const hostPath = this.hostPath(key, slot);
      const passage = passageOf(sysfs, owner, folder);
      if (number !== NO_DEVICE) {
        this.#links.set(fileNameOf(hostPath), {
          number,
          witness: witnessOf(sysfs, owner, folder),
          passage,
          permanence: permanenceOf(owner, file),
          kernelPath: path,
        });
      }
      const node = this.#node(number);
      const numberFile = `${dirname(node)}/${NUMBER_FILE}`;
      if (!existsSync(numberFile)) writeFileSync(numberFile, "");
      return [node, numberFile, ensureLink(dirname(hostPath), passage + dirname(node))];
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
