// The system calls that the guard needs and Node lacks. Constants and offsets are from the kernel's include/uapi.
import { closeSync, constants, openSync } from "node:fs";
import { machine } from "node:os";
import { getSystemErrorName } from "node:util";
import type koffiModule from "koffi";
import { onReadable } from "../../core/daemon/triggers/readable.ts";
import { codeOf } from "../../core/text/errors.ts";

/** What a path leads to. */
export interface FileFacts {
  /** `0:25`, as in a mount table. */
  readonly fileSystem: string;
  /** `c188:0`, for a device node. */
  readonly number?: string;
}

export const O_PATH = 0o10000000;
const O_CLOEXEC = 0o2000000;
const AT_FDCWD = -100;
const AT_STATX_DONT_SYNC = 0x4000;
const STATX_TYPE = 1;
const CLONE_FS = 0x200;
const CLONE_NEWNS = 0x20000;
const RESOLVE_NO_XDEV = 1;
const RESOLVE_NO_SYMLINKS = 4;
const SIGKILL = 9;
// Calls that are newer than Linux 5.0 have one number on all architectures.
const PIDFD_SEND_SIGNAL = 424;
const PIDFD_OPEN = 434;
const OPENAT2 = 437;
/** Both are little-endian, which bpf.ts assumes. */
const BPF_SYSCALLS: Readonly<Partial<Record<string, number>>> = { x86_64: 321, aarch64: 280 };

/** Closes the file descriptor once `work` has returned or thrown. */
export function withDescriptor<Result>(fd: number, work: (fd: number) => Result): Result {
  try {
    return work(fd);
  } finally {
    closeSync(fd);
  }
}

/** A failure is thrown as Node's own calls throw theirs, with a `code` such as `ENOENT`. */
export class Kernel {
  readonly #libc: ReturnType<typeof koffiModule.load>;
  readonly #functions = new Map<string, (...values: unknown[]) => number | bigint>();

  constructor(private readonly koffi: typeof koffiModule) {
    this.#libc = koffi.load(null);
  }

  bpf(command: number, attributes: Buffer): number {
    const number = BPF_SYSCALLS[machine()];
    if (!number) throw new Error(`hwlabel changes device filters on x86-64 and arm64, and this is ${machine()}`);
    return this.#call("bpf", "long syscall(long, long, void *, long)", number, command, attributes, attributes.length);
  }

  addressOf(buffer: Buffer): bigint {
    return BigInt(this.koffi.address(buffer));
  }

  /** A descriptor for the process itself, which never comes to mean another process that reuses the PID. */
  openProcess(pid: number): number {
    return this.#call("pidfd_open", "long syscall(long, long, long)", PIDFD_OPEN, pid, 0);
  }

  kill(pidfd: number): void {
    const prototype = "long syscall(long, long, long, long, long)";
    this.#call("pidfd_send_signal", prototype, PIDFD_SEND_SIGNAL, pidfd, SIGKILL, 0, 0);
  }

  /** Opens one name in a folder. It follows no link, and fails with EXDEV rather than enter a mount, which may hang. */
  openEntry(folder: number, name: string, flags: number): number {
    const how = Buffer.alloc(24);
    how.writeBigUInt64LE(BigInt(flags | constants.O_NOFOLLOW | O_CLOEXEC), 0);
    how.writeBigUInt64LE(BigInt(RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS), 16);
    const prototype = "long syscall(long, long, const char *, void *, long)";
    return this.#call("openat2", prototype, OPENAT2, folder, name, how, how.length);
  }

  /** Answers from the kernel's cache, so the server of a network or FUSE volume is not waited for. */
  describe(path: string): FileFacts {
    const status = Buffer.alloc(256);
    const prototype = "int statx(int, const char *, int, uint32_t, void *)";
    this.#call("statx", prototype, AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, status);
    const pairAt = (offset: number): string => `${status.readUInt32LE(offset)}:${status.readUInt32LE(offset + 4)}`;
    const type = status.readUInt16LE(28) & constants.S_IFMT;
    const fileSystem = pairAt(136);
    if (type === constants.S_IFCHR) return { fileSystem, number: `c${pairAt(128)}` };
    if (type === constants.S_IFBLK) return { fileSystem, number: `b${pairAt(128)}` };
    return { fileSystem };
  }

  /**
   * Opens a path while this thread is at the top of a process's mount namespace, which a chroot does not hide.
   * A relative path starts at the plugin's own /proc/thread-self.
   */
  openInMountsOf(pid: number, path: string, flags: number): number {
    const descriptors: number[] = [];
    const open = (file: string, how: number): number => {
      const fd = openSync(file, how);
      descriptors.push(fd);
      return fd;
    };
    const enter = (namespace: number): number => this.#call("setns", "int setns(int, int)", namespace, CLONE_NEWNS);
    try {
      const theirs = open(`/proc/${pid}/ns/mnt`, constants.O_RDONLY);
      const ours = open("/proc/thread-self/ns/mnt", constants.O_RDONLY);
      const thread = open("/proc/thread-self", O_PATH);
      const workingFolder = open(".", O_PATH);
      // Only a thread that shares its root with no other may change its mount namespace.
      this.#call("unshare", "int unshare(int)", CLONE_FS);
      enter(theirs);
      try {
        return this.#call("openat", "int openat(int, const char *, int)", thread, path, flags | O_CLOEXEC);
      } finally {
        try {
          enter(ours);
        } catch {
          // Every later path would lead into the container.
          this.#call("abort", "int abort()");
        }
        this.#call("fchdir", "int fchdir(int)", workingFolder);
      }
    } finally {
      for (const fd of descriptors) closeSync(fd);
    }
  }

  /** An inotify instance. `onEvents` must read from it. */
  openInotify(onEvents: (inotify: number) => void, signal: AbortSignal): number {
    const fd = this.#call("inotify_init1", "int inotify_init1(int)", constants.O_NONBLOCK | O_CLOEXEC);
    const handle = onReadable(this.koffi, fd, () => onEvents(fd));
    signal.addEventListener("abort", () => handle.close());
    return fd;
  }

  /** Adding a watch again gives the same ID. */
  addWatch(inotify: number, path: string, events: number): number {
    return this.#call("inotify_add_watch", "int inotify_add_watch(int, const char *, uint32_t)", inotify, path, events);
  }

  removeWatch(inotify: number, watch: number): void {
    this.#call("inotify_rm_watch", "int inotify_rm_watch(int, int)", inotify, watch);
  }

  #call(name: string, prototype: string, ...values: unknown[]): number {
    const call = this.#functions.get(prototype) ?? this.#libc.func(prototype);
    this.#functions.set(prototype, call);
    const result = Number(call(...values));
    if (result >= 0) return result;
    const code = getSystemErrorName(-this.koffi.errno());
    throw Object.assign(new Error(`${name}: ${code}`), { code });
  }
}

/** Gives undefined where `work` fails with one of these codes. */
export function ignoring<Result>(codes: readonly string[], work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if (codes.includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}
