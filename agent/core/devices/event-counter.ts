import { closeSync, openSync, readSync } from "node:fs";
import { OPEN_FLAGS } from "./sysfs.ts";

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
