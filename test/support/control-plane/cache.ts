import { existsSync, mkdirSync, readlinkSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const cacheDir = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "hwlabel");

/** Straight to the terminal: vitest holds back what goes through `console`. */
export function showProgress(message: string) {
  process.stderr.write(`${message}\n`);
}

/** Makes the folder `path` once, however many processes ask. It appears whole or not at all. */
export async function cached(path: string, make: (draft: string) => Promise<unknown>) {
  if (existsSync(path)) return path;
  mkdirSync(dirname(path), { recursive: true });
  const lock = `${path}.lock`;
  while (!tryLock(lock)) await sleep(200);
  const draft = `${path}.draft-${process.pid}`;
  try {
    if (existsSync(path)) return path;
    await make(draft);
    renameSync(draft, path);
  } catch (error) {
    // Two processes can break a dead one's lock together; the slower one's work is then not needed.
    if (!existsSync(path)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
    rmSync(lock, { force: true });
  }
  return path;
}

/** The lock is a link to its holder's process ID, so that taking it and naming the holder are one step. */
function tryLock(lock: string) {
  try {
    symlinkSync(String(process.pid), lock);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
  let holder = "";
  try {
    holder = readlinkSync(lock);
    process.kill(Number(holder), 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") return false;
    rmSync(lock.replace(/lock$/, `draft-${holder}`), { recursive: true, force: true });
    rmSync(lock, { force: true });
  }
  return false;
}
