import { existsSync, realpathSync } from "node:fs";
import { relative, resolve } from "node:path";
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
 * From a device's folder to `/`. CRI-O resolves a link by its text, where a `..` undoes a missing folder, so a plain
 * `../..` would lead on after the unplug. The link `subsystem` ends higher up than it stands, so only the real one does.
 */
function wayOut(root: string, folder: string): string {
  // A recorded tree may lack that link too.
  const lacksLink = !existsSync(`${folder}/subsystem`) && existsSync(folder);
  return lacksLink ? relative(folder, "/") : `subsystem/${relative(`${root}/class/any`, "/")}`;
}
