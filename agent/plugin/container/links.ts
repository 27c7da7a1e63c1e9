// Symbolic links that the kernel breaks when a device leaves, and the upkeep of folders of links.
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { dirname, relative, resolve } from "node:path";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import type { DeviceContents } from "../../core/offers/contents.ts";

type DeviceFolder = Pick<DeviceContents, "address" | "folder">;

/** A file's folder in sysfs, by a path that holds this plug's USB address, and so is gone once the device has left. */
export function witnessOf(sysfs: Sysfs, { address, folder }: DeviceFolder, fileFolder: string): string {
  // A recorded tree may lack the folder dev/char. A kernel never does.
  return resolve(sysfs.root, address && sysfs.exists("dev/char") ? `dev/char/${address}` : folder, fileFolder);
}

/**
 * A path that leads to `/` by way of the device's port and then of the file's witness. The kernel breaks it as the
 * device leaves or its bus is renumbered, before another can take its number, and whether or not the plugin hears.
 */
export function passageOf(sysfs: Sysfs, contents: DeviceFolder, fileFolder: string): string {
  const root = realpathSync.native(sysfs.root);
  const port = `${root}/${contents.folder}`;
  const throughPort = contents.address ? `${port}/${wayOut(root, port)}` : "";
  return `${throughPort}${witnessOf(sysfs, contents, fileFolder)}/${wayOut(root, `${port}/${fileFolder}`)}`;
}

/**
 * From a device's folder to `/`, as `subsystem/../../..`. CRI-O resolves a path by its text, where `..` cancels a folder
 * that is missing, so a plain chain of `..` would still reach `/` after the unplug. This shorter chain reaches it only
 * if the link `subsystem` exists, and has led up to /sys/class/tty or the like.
 */
function wayOut(root: string, folder: string): string {
  // A recorded tree may lack that link too.
  const lacksLink = !existsSync(`${folder}/subsystem`) && existsSync(folder);
  return lacksLink ? relative(folder, "/") : `subsystem/${relative(`${root}/class/any`, "/")}`;
}

/** Makes or replaces a symbolic link atomically, and returns its path. */
export function ensureLink(path: string, target: string): string {
  try {
    if (readlinkSync(path) === target) return path;
  } catch {
    // Either there is nothing yet, or a stray file or folder is in the way.
    if (!isFolder(dirname(path))) rmSync(dirname(path), { force: true });
    rmSync(path, { recursive: true, force: true });
    mkdirSync(dirname(path), { recursive: true });
    // Whatever the umask, any uid must be able to look into the mounted folder of USB links.
    for (const folder of [dirname(path), dirname(dirname(path))]) chmodSync(folder, 0o755);
  }
  rmSync(`${path}.new`, { force: true });
  symlinkSync(target, `${path}.new`);
  renameSync(`${path}.new`, path);
  return path;
}

/** Removes everything below `top` but the `kept` paths, which all lie two levels down. */
export function prune(top: string, kept: ReadonlySet<string>): void {
  const pathsIn = (folder: string): string[] =>
    isFolder(folder) ? readdirSync(folder).map((name) => `${folder}/${name}`) : [];
  for (const folder of pathsIn(top)) {
    const paths = pathsIn(folder);
    const stale = paths.filter((path) => !kept.has(path));
    for (const path of stale.length === paths.length ? [folder] : stale) rmSync(path, { recursive: true, force: true });
  }
}

function isFolder(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
}

/** Whatever the umask, any uid must be able to look into it. */
export function makePublicFolder(path: string): void {
  mkdirSync(path, { recursive: true });
  chmodSync(path, 0o755);
}
