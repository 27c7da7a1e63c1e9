import { chmodSync, lstatSync, mkdirSync, readdirSync, readlinkSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";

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
