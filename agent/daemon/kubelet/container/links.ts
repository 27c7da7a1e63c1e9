import { chmodSync, existsSync, mkdirSync, readdirSync, readlinkSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";

/** Makes or replaces a symbolic link atomically, and returns its path. */
export function ensureLink(path: string, target: string): string {
  try {
    if (readlinkSync(path) === target) return path;
  } catch {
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
  for (const folder of existsSync(top) ? readdirSync(top) : []) {
    const paths = readdirSync(`${top}/${folder}`).map((name) => `${top}/${folder}/${name}`);
    const stale = paths.filter((path) => !kept.has(path));
    for (const path of stale.length === paths.length ? [`${top}/${folder}`] : stale)
      rmSync(path, { recursive: true, force: true });
  }
}
