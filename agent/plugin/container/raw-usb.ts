import { existsSync, readdirSync, readlinkSync, renameSync, rmSync, writeFileSync } from "node:fs";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import { USB_DEVICES } from "../../core/devices/usb.ts";
import { rawUsbPath } from "../../core/offers/container-paths.ts";
import { ensureLink, makePublicFolder } from "./links.ts";

/** A device that is offered with raw USB. */
export interface RawUsbDevice {
  readonly key: string;
  /** Its current address: `/dev/bus/usb/001/004`. */
  readonly path: string;
}

const DEV_BUS_USB = "/dev/bus/usb";
const ACCESS = "/dev/hwlabel/.usb-access";
const ADDRESSES = Array.from({ length: 127 }, (_, index) => threeDigits(index + 1));

/**
 * libusb opens a device by its address, which each replug changes, while a pod's paths and mounts are fixed. So all
 * holders of raw USB share one folder at /dev/bus/usb, which this class keeps current.
 *
 * Every address in it must exist, and refuse a container that does not hold the device. At a missing file, libusb
 * takes the device for unplugged, and Debian's 1.0.26 later crashes. A privileged container does not even start,
 * because the runtime tries to create each of the host's nodes in the read-only folder.
 *
 *     buses/001/003       an empty file that nobody may open            mounted at /dev/bus/usb
 *     buses/001/004    -> /dev/hwlabel/.usb-access/KEY/node
 *     refused/KEY/node    an empty file that nobody may open            mounted at /dev/hwlabel/.usb-access
 *     allowed/KEY/node -> /dev/hwlabel/.usb/KEY, the container's node   mounted over refused/KEY, for holders only
 *
 * None of these is a device node, so a mistake here cannot open a device that the container was not given.
 */
export class RawUsbFolders {
  readonly #root: string;
  /** For each address that is about to lead to a device, its new link. */
  readonly #staged = new Map<string, string>();

  constructor(runDir: string) {
    this.#root = `${runDir}/raw-usb`;
  }

  /** The mounts of several allocations can be combined in one container. */
  mountsFor(keys: readonly string[]): { hostPath: string; containerPath: string }[] {
    if (keys.length === 0) return [];
    return [
      { hostPath: `${this.#root}/buses`, containerPath: DEV_BUS_USB },
      { hostPath: `${this.#root}/refused`, containerPath: ACCESS },
      ...keys.map((key) => ({ hostPath: `${this.#root}/allowed/${key}`, containerPath: `${ACCESS}/${key}` })),
    ];
  }

  /** Makes every address refuse that does not already lead to the right device. `openAddresses` must follow. */
  keep(devices: readonly RawUsbDevice[], sysfs: Sysfs, isHeld: (key: string) => boolean): void {
    this.#staged.clear();
    const keyAt = new Map(devices.map(({ key, path }) => [path.slice(`${DEV_BUS_USB}/`.length), key]));
    if (devices.length === 0 && !existsSync(`${this.#root}/buses`)) return;

    for (const folder of ["buses", "refused", "allowed"]) makePublicFolder(`${this.#root}/${folder}`);
    const keys = new Set(keyAt.values());
    for (const key of keys) this.#addAccess(key);
    for (const bus of this.#buses(sysfs, [...keyAt.keys()])) this.#fillBus(bus, keyAt);
    // Removing a folder would unmount it from a running holder, which needs it when its device is back.
    for (const folder of ["refused", "allowed"]) {
      const unused = readdirSync(`${this.#root}/${folder}`).filter((key) => !keys.has(key) && !isHeld(key));
      for (const key of unused) rmSync(`${this.#root}/${folder}/${key}`, { recursive: true });
    }
  }

  /**
   * Lets the new addresses lead to their devices. A running holder's node refuses from the unplug until
   * the guard has renewed it, so this comes after that. It only renames, so it needs no space.
   */
  openAddresses(): void {
    for (const [path, link] of this.#staged) renameSync(link, path);
    this.#staged.clear();
  }

  #addAccess(key: string): void {
    ensureLink(`${this.#root}/allowed/${key}/node`, rawUsbPath(key));
    if (existsSync(`${this.#root}/refused/${key}/node`)) return;
    makePublicFolder(`${this.#root}/refused/${key}`);
    makeRefusingFile(`${this.#root}/refused/${key}/node`);
  }

  /** A bus that has gone is included, since its links must go too. */
  #buses(sysfs: Sysfs, addresses: readonly string[]): Set<string> {
    const rootHubs = (sysfs.list(USB_DEVICES) ?? []).filter((name) => /^usb\d+$/.test(name));
    return new Set([
      ...rootHubs.map((name) => threeDigits(Number(name.slice("usb".length)))),
      ...addresses.map((address) => address.slice(0, address.indexOf("/"))),
      ...readdirSync(`${this.#root}/buses`).filter((name) => /^\d{3}$/.test(name)),
    ]);
  }

  #fillBus(bus: string, keyAt: ReadonlyMap<string, string>): void {
    const folder = `${this.#root}/buses/${bus}`;
    makePublicFolder(folder);
    const entries = new Map(readdirSync(folder, { withFileTypes: true }).map((entry) => [entry.name, entry]));
    for (const address of ADDRESSES) {
      const path = `${folder}/${address}`;
      const entry = entries.get(address);
      const key = keyAt.get(`${bus}/${address}`);
      const target = key && `${ACCESS}/${key}/node`;
      if (entry?.isSymbolicLink() && readlinkSync(path) === target) continue;
      if (!entry?.isFile()) makeRefusingFile(path);
      if (target) this.#staged.set(path, ensureLink(`${this.#root}/staged/${bus}-${address}`, target));
    }
  }
}

/** Replaces a link atomically. Root is refused too, because the mount is read-only and libusb opens for writing. */
function makeRefusingFile(path: string): void {
  rmSync(`${path}.new`, { force: true });
  writeFileSync(`${path}.new`, "", { mode: 0 });
  renameSync(`${path}.new`, path);
}

function threeDigits(number: number): string {
  return String(number).padStart(3, "0");
}
