import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { makePublicFolder } from "../container/links.ts";

/** By name, such as `c188:0`, the text of each record. */
export type Records = ReadonlyMap<string, string>;

const OWN_RECORDS = "/dev/hwlabel/.udev";

/**
 * Keeps what containers have at /run/udev. A container gets only one mount there, however many resources it asks for,
 * and a record's name changes with a replug while a pod's mounts cannot. So all holders share one folder of links, and
 * a link leads to a record only in a container that has the device:
 *
 *     shared/control                                            mounted at /run/udev
 *     shared/data/c188:0 -> /dev/hwlabel/.udev/OWNER/c188:0
 *     records/OWNER/c188:0                                      mounted at /dev/hwlabel/.udev/OWNER
 *
 * An owner is a device's key or a companion's ID. libudev listens for events only if `control` exists.
 */
export class UdevDatabase {
  #written = "";

  constructor(private readonly root: string) {}

  /** The mounts of several allocations can be combined in one container. */
  mountsFor(owners: readonly string[]): { hostPath: string; containerPath: string }[] {
    const own = [...new Set(owners)].map((owner) => ({
      hostPath: `${this.root}/records/${owner}`,
      containerPath: `${OWN_RECORDS}/${owner}`,
    }));
    return [{ hostPath: `${this.root}/shared`, containerPath: "/run/udev" }, ...own];
  }

  /**
   * Writes these owners' records, and removes all others. Removing an owner's folder unmounts it from its holders, so
   * one whose device is away must be given too, with no records. If two have a record of one name, the later gets it.
   */
  write(byOwner: ReadonlyMap<string, Records>): void {
    const wanted = JSON.stringify([...byOwner].map(([owner, records]) => [owner, [...records]]));
    if (wanted === this.#written) return;
    this.#written = "";
    for (const folder of ["shared", "shared/data", "records"]) makePublicFolder(`${this.root}/${folder}`);
    this.#writeFile(`${this.root}/shared/control`, "");

    const targets = new Map<string, string>();
    for (const [owner, records] of byOwner) {
      const folder = `${this.root}/records/${owner}`;
      makePublicFolder(folder);
      removeAllBut(folder, records);
      for (const [name, text] of records) {
        this.#writeFile(`${folder}/${name}`, text);
        targets.set(name, `${OWN_RECORDS}/${owner}/${name}`);
      }
    }
    removeAllBut(`${this.root}/records`, byOwner);

    const data = `${this.root}/shared/data`;
    const linked = removeAllBut(data, targets);
    for (const [name, target] of targets) {
      if (linked.has(name) && readlinkSync(`${data}/${name}`) === target) continue;
      this.#replace(`${data}/${name}`, (spare) => symlinkSync(target, spare));
    }
    this.#written = wanted;
  }

  #writeFile(path: string, text: string): void {
    if (existsSync(path) && readFileSync(path, "utf8") === text) return;
    this.#replace(path, (spare) => {
      writeFileSync(spare, text);
      chmodSync(spare, 0o644);
    });
  }

  /** A program never finds the path missing or half written. */
  #replace(path: string, make: (spare: string) => void): void {
    const spare = `${this.root}/spare`;
    rmSync(spare, { force: true });
    make(spare);
    renameSync(spare, path);
  }
}

/** Returns the names that the folder had. */
function removeAllBut(folder: string, kept: ReadonlyMap<string, unknown>): Set<string> {
  const names = new Set(readdirSync(folder));
  for (const name of names) if (!kept.has(name)) rmSync(`${folder}/${name}`, { recursive: true });
  return names;
}
