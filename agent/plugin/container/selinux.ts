import { mkdirSync, readdirSync } from "node:fs";
import type koffiModule from "koffi";

// With no categories, every container that has the folder mounted may read it.
const LABEL = Buffer.from("system_u:object_r:container_file_t:s0\0");

/**
 * Lets containers read these folders on a node that enforces SELinux, where what is made under /run is closed to them.
 * A runtime relabels no mount of a plugin's. Files that are made later inherit the label.
 */
export function labelForContainers(folders: readonly string[], koffi: typeof koffiModule): void {
  const lsetxattr = koffi.load(null).func("int lsetxattr(const char *, const char *, const void *, size_t, int)");
  const label = (path: string, isFolder: boolean): void => {
    // It fails on a node whose file system has no labels, or whose policy lacks this one. Neither needs it.
    if (lsetxattr(path, "security.selinux", LABEL, LABEL.length, 0) < 0 || !isFolder) return;
    for (const entry of readdirSync(path, { withFileTypes: true })) label(`${path}/${entry.name}`, entry.isDirectory());
  };
  for (const folder of folders) {
    mkdirSync(folder, { recursive: true });
    label(folder, true);
  }
}
