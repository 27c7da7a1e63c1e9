import {
  chmodSync,
  constants,
  fchmodSync,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  renameSync,
  statfsSync,
  symlinkSync,
  unlinkSync,
} from "node:fs";
import { basename, dirname } from "node:path";
import { rawUsbPath } from "../../core/offers/container-paths.ts";
import { type DeviceLink, NO_DEVICE } from "../container/device-nodes.ts";
import type { SystemCalls } from "../container/system-calls.ts";
import { withDescriptor } from "./descriptor.ts";

/** One of a container's device files. */
export interface ContainerFile {
  readonly name: string;
  readonly paths: readonly string[];
  /** Undefined while the device is away. */
  readonly link?: Pick<DeviceLink, "number" | "passage">;
}

const NODES = "/dev/hwlabel/.nodes";
// Its folder does not exist.
const UNPLUGGED = "/dev/hwlabel/.unplugged/node";
const SPARE = ".hwlabel-new";
const [TMPFS_MAGIC, SYSFS_MAGIC] = [0x01021994, 0x62656572];
const O_PATH = 0o10000000;
const FOLDER = constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW;

/**
 * Puts a link through sysfs at each of a container's paths, so that the kernel breaks the path at the unplug:
 *
 *     /dev/hwlabel/meter -> /sys/[...]/dev/char/189:3/[...]/ttyUSB0/subsystem/../../../dev/hwlabel/.nodes/NAME
 *
 * `root` is /proc/PID/root. The container may have changed anything below it, and a link there would be resolved in the
 * plugin's own file system. So each folder is opened by itself, never through a link, and is then used by its descriptor.
 */
export function writeContainerFiles(
  root: string,
  markerPath: string,
  files: readonly ContainerFile[],
  makeNode: SystemCalls["makeNode"],
): void {
  withDescriptor(openSync(`${root}/sys`, FOLDER), (sys) => {
    if (statfsSync(pathOf(sys)).type !== SYSFS_MAGIC) throw new Error("it has no sysfs at /sys");
  });
  withDescriptor(openSync(`${root}/dev`, FOLDER), (dev) => {
    // Until the runtime has set the container up, its process still sees the host's /dev.
    if (!isMadeByRuntime(dev, markerPath)) throw new Error("its /dev is not the one that the runtime made for it");
    for (const file of files) writeFile(dev, file, makeNode);
  });
}

function writeFile(dev: number, { name, paths, link }: ContainerFile, makeNode: SystemCalls["makeNode"]): void {
  const node = `${NODES}/${name}`;
  const put = (path: string, make: (spare: string) => void): void =>
    inFolderOf(dev, path, (place) => replace(place, make));
  if (link) put(node, (spare) => makeOpenNode(spare, link.number, makeNode));
  else inFolderOf(dev, node, remove);
  for (const path of paths) {
    if (link) put(path, (spare) => symlinkSync(link.passage + node, spare));
    // libusb must be refused: at a missing file it takes the device for unplugged, and may crash.
    else if (path.startsWith(rawUsbPath(""))) put(path, (spare) => makeNode(spare, NO_DEVICE));
    // With nothing at the path, root's next write would create a plain file there, and succeed.
    else put(path, (spare) => symlinkSync(UNPLUGGED, spare));
  }
}

/** A volume or the host's /dev has no marker. In a user namespace the marker is a mount, and new nodes would not open. */
function isMadeByRuntime(dev: number, markerPath: string): boolean {
  if (statfsSync(pathOf(dev)).type !== TMPFS_MAGIC) return false;
  const marker = inFolderOf(dev, markerPath, (path) => lstatSync(path, { throwIfNoEntry: false }), { create: false });
  return !!marker?.isCharacterDevice() && marker.dev === fstatSync(dev).dev;
}

/** Calls `work` with a path to the same file that no link can divert. Undefined if a folder is missing and not created. */
function inFolderOf<Result>(
  dev: number,
  containerPath: string,
  work: (path: string) => Result,
  { create = true } = {},
): Result | undefined {
  const descend = (parent: number, [name, ...rest]: readonly string[]): Result | undefined => {
    if (name === undefined) return work(`${pathOf(parent)}/${basename(containerPath)}`);
    const path = `${pathOf(parent)}/${name}`;
    const missing = !lstatSync(path, { throwIfNoEntry: false });
    if (missing && !create) return undefined;
    if (missing) mkdirSync(path);
    return withDescriptor(openSync(path, FOLDER), (folder) => {
      if (fstatSync(folder).dev !== fstatSync(dev).dev) throw new Error(`a volume covers ${containerPath}`);
      if (missing) fchmodSync(folder, 0o755);
      return descend(folder, rest);
    });
  };
  return descend(dev, dirname(containerPath).split("/").slice(2));
}

/** The app never finds the path missing. */
function replace(path: string, make: (spare: string) => void): void {
  const spare = `${dirname(path)}/${SPARE}`;
  remove(spare);
  make(spare);
  renameSync(spare, path);
}

function remove(path: string): void {
  if (lstatSync(path, { throwIfNoEntry: false })) unlinkSync(path);
}

/** chmod follows links, and the container could put one in the node's place. So the node is pinned by a descriptor first. */
function makeOpenNode(path: string, number: string, makeNode: SystemCalls["makeNode"]): void {
  makeNode(path, number);
  withDescriptor(openSync(path, O_PATH | constants.O_NOFOLLOW), (node) => {
    if (fstatSync(node).isSymbolicLink()) throw new Error("it has replaced a node of the plugin's with a link");
    chmodSync(pathOf(node), 0o666);
  });
}

function pathOf(fd: number): string {
  return `/proc/self/fd/${fd}`;
}
