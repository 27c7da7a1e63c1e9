import { existsSync, openSync } from "node:fs";
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import type koffiModule from "koffi";
import { Failure, messageOf } from "../../core/text/errors.ts";

/** The calls that Node lacks. */
export interface SystemCalls {
  /** For binding further ones. */
  readonly koffi: typeof koffiModule;
  /** Takes a number such as `c188:0`. */
  readonly makeNode: (path: string, number: string) => void;
  /** Locks a file or a folder until the process ends; false if another process has the lock. */
  readonly lock: (path: string) => boolean;
}

const S_IFCHR = 0o020000;
const S_IFBLK = 0o060000;
const LOCK_EXCLUSIVE_AT_ONCE = 6;

export async function loadSystemCalls(): Promise<SystemCalls> {
  const { default: koffi } = await import("koffi").catch((error: unknown) => {
    throw new Failure(`the plugin needs the package koffi to make device nodes: ${messageOf(error)}`);
  });
  const libc = koffi.load(null);
  const mknod = libc.func("mknod", "int", ["const char *", "uint32_t", "uint64_t"]);
  const flock = libc.func("flock", "int", ["int", "int"]);
  return {
    koffi,
    makeNode(path, number) {
      const [major = 0, minor = 0] = number.slice(1).split(":").map(Number);
      // The kernel's packing: the minor's low byte, 12 bits of major, then the rest of the minor.
      const packed = (minor % 256) + major * 256 + Math.floor(minor / 256) * 2 ** 20;
      if (mknod(path, number.startsWith("b") ? S_IFBLK : S_IFCHR, packed) === 0) return;
      const errno = koffi.errno();
      const hint = errno === constants.errno.EPERM ? "; the plugin needs uid 0 and the capability MKNOD" : "";
      throw new Error(`mknod ${path}: ${getSystemErrorName(-errno)}${hint}`);
    },
    lock: (path) => flock(openSync(path, existsSync(path) ? "r" : "a", 0o600), LOCK_EXCLUSIVE_AT_ONCE) === 0,
  };
}
