// Puts a link through sysfs at each of a container's paths, so that the kernel itself breaks the path at the unplug:
//
//     /dev/hwlabel/meter -> /sys/[...]/dev/char/189:3/[...]/subsystem/../../../dev/hwlabel/.nodes/KEY.SLOT/ttyUSB0
//
// The container may have changed anything in its /dev. A link there would be resolved in the plugin's own file system,
// and a volume there may hang. So each folder is opened by itself, through neither, and then used by its descriptor.
import { chmodSync, closeSync, constants, fstatSync, mkdirSync, renameSync, symlinkSync, unlinkSync } from "node:fs";
import { basename, dirname } from "node:path";
import { isTaken, rawUsbPath } from "../../core/offers/container-paths.ts";
import { codeOf, messageOf } from "../../core/text/errors.ts";
import { type DeviceLink, NO_DEVICE } from "../container/device-nodes.ts";
import type { SystemCalls } from "../container/system-calls.ts";
import { ignoring, type Kernel, O_PATH, withDescriptor } from "./kernel.ts";

export interface ContainerFile {
  /** `KEY.SLOT` */
  readonly name: string;
  readonly paths: readonly string[];
  /** Undefined while the device is away. */
  readonly link?: DeviceLink;
}

/** What one path should be. */
export interface Entry {
  readonly path: string;
  /** A device node with this number, or else a link to `target`. */
  readonly number?: string;
  readonly target?: string;
  /**
   * A `fixed` path stays for the life of the container. The others last for one plug: the hidden `node` that the links
   * lead to, and a `name` that the kernel or udev has given the file.
   */
  readonly role: "fixed" | "node" | "name";
}

const NODES = "/dev/hwlabel/.nodes";
// Its folder does not exist.
const UNPLUGGED = "/dev/hwlabel/.unplugged/node";
const SPARE = ".hwlabel-new";
/** Root in the container has put something of its own in the way, and so has given that path up. */
const TAKEN_OVER = ["ELOOP", "ENOTDIR", "EISDIR"];

/** In the order of writing. `fixedPaths` are those of all the container's files, which no current name may take. */
export function entriesFor(files: readonly ContainerFile[], fixedPaths: ReadonlySet<string>): Entry[] {
  return files.flatMap(({ name, paths, link }): Entry[] => {
    if (!link) return paths.map(unplugged);
    // Programs look the last part of a path's real name up in sysfs.
    const node = `${NODES}/${name}/${basename(link.kernelPath)}`;
    const target = link.passage + node;
    // Raw USB has its address in a folder that all holders share.
    const names = link.kernelPath.startsWith("/dev/bus/usb/") ? [] : [link.kernelPath, ...(link.udevLinks ?? [])];
    return [
      { role: "node", path: node, number: link.number },
      ...paths.map((path): Entry => ({ role: "fixed", path, target })),
      ...names.filter((path) => !isTaken(path, [...fixedPaths])).map((path): Entry => ({ role: "name", path, target })),
    ];
  });
}

function unplugged(path: string): Entry {
  // libusb must be refused: at a missing file it takes the device for unplugged, and may crash.
  if (path.startsWith(rawUsbPath(""))) return { role: "fixed", path, number: NO_DEVICE };
  // With nothing at the path, root's next write would create a plain file there, and succeed.
  return { role: "fixed", path, target: UNPLUGGED };
}

export interface WriteResult {
  /** The nodes and names that the container now has from the guard. */
  readonly transient: string[];
  /** Why a path could not be written. The others have been. */
  readonly problem?: string;
}

/** One container's /dev. */
export class DevFolder {
  constructor(
    private readonly fd: number,
    private readonly kernel: Pick<Kernel, "openEntry">,
    private readonly makeNode: SystemCalls["makeNode"],
  ) {}

  /**
   * Writes the entries, and removes what is no longer wanted of `earlier`, which is the last call's `transient`.
   * A name replaces a file of someone else's only if `hasHostNames`: a privileged container starts with all of those.
   */
  write(entries: readonly Entry[], earlier: readonly string[], hasHostNames: boolean): WriteResult {
    const transient = new Set(earlier);
    let problem: string | undefined;
    const attempt = (path: string, isNeeded: boolean, work: (folder: number, name: string) => void): void => {
      try {
        ignoring(TAKEN_OVER, () => this.#inFolderOf(path, work));
      } catch (error) {
        if (!isNeeded) return;
        problem ??= codeOf(error) === "EXDEV" ? `a volume covers ${path}` : `cannot write ${path}: ${messageOf(error)}`;
      }
    };

    const wanted = new Set(entries.map(({ path }) => path));
    for (const path of earlier.filter((each) => !wanted.has(each))) {
      attempt(path, false, (folder, name) => {
        this.#remove(folder, name);
        transient.delete(path);
      });
    }
    for (const entry of entries) {
      attempt(entry.path, entry.role !== "name", (folder, name) => {
        const isForeign = this.#exists(folder, name) && !transient.has(entry.path) && !hasHostNames;
        if (entry.role === "name" && isForeign) return;
        this.#replace(folder, name, entry);
        if (entry.role !== "fixed") transient.add(entry.path);
      });
    }
    return { transient: [...transient], problem };
  }

  #inFolderOf(path: string, work: (folder: number, name: string) => void): void {
    const descend = (parent: number, [name, ...rest]: readonly string[]): void => {
      if (name === undefined) {
        work(parent, basename(path));
        return;
      }
      const isMissing = !this.#exists(parent, name);
      if (isMissing) mkdirSync(pathOf(parent, name));
      withDescriptor(this.kernel.openEntry(parent, name, O_PATH | constants.O_DIRECTORY), (folder) => {
        if (isMissing) chmodSync(pathOf(folder), 0o755);
        descend(folder, rest);
      });
    };
    descend(this.fd, dirname(path).split("/").slice(2));
  }

  /** The app never finds the path missing. */
  #replace(folder: number, name: string, { number, target }: Entry): void {
    const spare = pathOf(folder, SPARE);
    this.#remove(folder, SPARE);
    if (target) symlinkSync(target, spare);
    if (number) {
      this.makeNode(spare, number);
      // chmod follows links, and the container could put one in the node's place. A descriptor pins the node first.
      withDescriptor(this.kernel.openEntry(folder, SPARE, O_PATH), (node) => {
        if (number !== NO_DEVICE && !fstatSync(node).isSymbolicLink()) chmodSync(pathOf(node), 0o666);
      });
    }
    renameSync(spare, pathOf(folder, name));
  }

  #remove(folder: number, name: string): void {
    if (this.#exists(folder, name)) unlinkSync(pathOf(folder, name));
  }

  /** Throws at a volume, which the kernel would unmount if the plugin removed or replaced the file beneath it. */
  #exists(folder: number, name: string): boolean {
    const fd = ignoring(["ENOENT"], () => this.kernel.openEntry(folder, name, O_PATH));
    if (fd !== undefined) closeSync(fd);
    return fd !== undefined;
  }
}

function pathOf(fd: number, name?: string): string {
  return name ? `/proc/self/fd/${fd}/${name}` : `/proc/self/fd/${fd}`;
}
