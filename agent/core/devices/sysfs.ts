import { closeSync, constants, existsSync, openSync, read, readdirSync, readlinkSync, readSync } from "node:fs";
import { codeOf, messageOf } from "../text/errors.ts";

const PAGE = 4096;
// With these flags and a positioned read, a pipe or a terminal in the tree is an error rather than a hang.
const OPEN_FLAGS = constants.O_RDONLY | constants.O_NONBLOCK;
// Node has four I/O threads and cannot cancel a read. Two stay free for name lookups.
const MAX_STUCK_READS = 2;

export type ReadInThread = (
  fd: number,
  buffer: Buffer,
  offset: number,
  length: number,
  position: number,
  done: (error: Error | null, bytes: number) => void,
) => void;

/** Reads under one root. What does not exist is undefined; any other failure is thrown, with its path. */
export class Sysfs {
  readonly #buffer = Buffer.allocUnsafe(PAGE + 1);
  readonly #spareBuffers: Buffer[] = [];
  readonly #stuck = new Set<string>();

  constructor(
    readonly root: string,
    private readonly deadlineMs = 3000,
    private readonly readInThread: ReadInThread = read,
  ) {}

  get hasStuckRead(): boolean {
    return this.#stuck.size > 0;
  }

  path(relative: string): string {
    return `${this.root}/${relative}`;
  }

  exists(relative: string): boolean {
    return existsSync(this.path(relative));
  }

  /** Why the root cannot be trusted to show every device, if so. */
  rootProblem(): string | undefined {
    if (this.exists("bus/pci/devices") || this.exists("bus/usb/devices")) return undefined;
    if (this.exists("devices") && (this.exists("bus") || this.exists("class"))) return undefined;
    const cause = this.exists("") ? "is not a sysfs: it has no bus and devices folders" : "does not exist";
    return `${this.root} ${cause}; check --sysfs-root and the mount`;
  }

  list(relative: string): string[] | undefined {
    return this.#attempt(relative, readdirSync as (path: string) => string[]);
  }

  /** The last part of a link's target, such as a driver's name. */
  linkName(relative: string): string | undefined {
    return this.#attempt(relative, (path) => {
      const target = readlinkSync(path);
      return target.slice(target.lastIndexOf("/") + 1);
    });
  }

  /** For IDs and classes, which the kernel serves from memory without a lock. */
  attribute(relative: string): string | undefined {
    return this.#attempt(relative, (path) => {
      const fd = openSync(path, OPEN_FLAGS);
      try {
        return textOf(this.#buffer, readSync(fd, this.#buffer, 0, PAGE + 1, 0)).trim();
      } finally {
        closeSync(fd);
      }
    });
  }

  /** For what takes the device's lock or calls its driver: off the event loop, and with a deadline. */
  async slowAttribute(folder: string, name: string): Promise<string | undefined> {
    return (await this.slowContents(folder, name))?.trim();
  }

  /** The same, with its padding and line end. */
  slowContents(folder: string, name: string): Promise<string | undefined> {
    const relative = `${folder}/${name}`;
    return new Promise((resolve, reject) => {
      const fail = (error: unknown): void => reject(this.#failure(relative, error));
      if (this.#stuck.has(folder) || this.#stuck.size >= MAX_STUCK_READS) return fail("an earlier read still hangs");
      const fd = this.#attempt(relative, (path) => openSync(path, OPEN_FLAGS));
      if (fd === undefined) return resolve(undefined);

      const buffer = this.#spareBuffers.pop() ?? Buffer.allocUnsafe(PAGE + 1);
      const deadline = setTimeout(() => {
        this.#stuck.add(folder);
        fail(`no answer in ${this.deadlineMs / 1000}s`);
      }, this.deadlineMs);
      this.readInThread(fd, buffer, 0, PAGE + 1, 0, (error, bytes) => {
        clearTimeout(deadline);
        this.#stuck.delete(folder);
        this.#spareBuffers.push(buffer);
        try {
          closeSync(fd);
          if (error) throw error;
          resolve(textOf(buffer, bytes));
        } catch (cause) {
          fail(cause);
        }
      });
    });
  }

  #attempt<Result>(relative: string, work: (path: string) => Result): Result | undefined {
    try {
      return work(this.path(relative));
    } catch (error) {
      if (codeOf(error) === "ENOENT") return undefined;
      throw this.#failure(relative, error);
    }
  }

  #failure(relative: string, cause: unknown): Error {
    const reason = codeOf(cause) ? messageOf(cause).split(",")[0] : messageOf(cause);
    return new Error(`cannot read ${this.path(relative)}: ${reason}`, { cause });
  }
}

function textOf(buffer: Buffer, bytes: number): string {
  if (bytes > PAGE) throw new Error(`longer than the ${PAGE} bytes of a sysfs attribute`);
  return buffer.toString("utf8", 0, bytes);
}

/** The kernel's count of its uevents. The file stays open between marks, as reading it is most of an idle agent's work. */
export class EventCounter {
  readonly #buffer = Buffer.allocUnsafeSlow(32);
  #path: string | undefined;
  #fd: number | undefined;
  #marked: string | undefined;

  mark(sysfsRoot: string): void {
    this.#close();
    this.#path = `${sysfsRoot}/kernel/uevent_seqnum`;
    this.#marked = this.#read();
    this.#close();
  }

  /** False only if the count could be read at the mark and now, and is the same. */
  mayHaveMoved(): boolean {
    return !this.#marked || this.#marked !== this.#read();
  }

  #read(): string | undefined {
    try {
      this.#fd ??= openSync(this.#path ?? "", OPEN_FLAGS);
      // A read at position 0 makes sysfs produce the value anew.
      return this.#buffer.toString("latin1", 0, readSync(this.#fd, this.#buffer, 0, this.#buffer.length, 0));
    } catch {
      return undefined;
    }
  }

  #close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }
}
