import { readSync } from "node:fs";
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import type koffiModule from "koffi";
import { onReadable } from "../../core/daemon/triggers/readable.ts";
import { codeOf } from "../../core/text/errors.ts";

/** Watches these and no others: folders for a new cgroup in them, and files for a write. */
export type WatchCgroups = (folders: readonly string[], files: readonly string[]) => void;

const [IN_MODIFY, IN_CREATE] = [0x2, 0x100];
const IN_NONBLOCK_CLOEXEC = 0o2004000;

/**
 * inotify, called directly. `fs.watch` would ask for every kind of event, and a cgroup at its memory limit reports a
 * change of `memory.events` up to a hundred times a second.
 */
export function watchCgroups(koffi: typeof koffiModule, onEvent: () => void, signal: AbortSignal): WatchCgroups {
  const libc = koffi.load(null);
  const add = libc.func("inotify_add_watch", "int", ["int", "const char *", "uint32_t"]);
  const remove = libc.func("inotify_rm_watch", "int", ["int", "int"]);
  const failure = (errno: number): Error => new Error(`inotify: ${getSystemErrorName(-errno)}`);
  const fd: number = libc.func("inotify_init1", "int", ["int"])(IN_NONBLOCK_CLOEXEC);
  if (fd < 0) throw failure(koffi.errno());

  // Any event means the same, so none is parsed.
  const discarded = Buffer.alloc(16_384);
  const handle = onReadable(koffi, fd, () => {
    try {
      readSync(fd, discarded);
    } catch (error) {
      if (codeOf(error) !== "EAGAIN") throw error;
    }
    onEvent();
  });
  signal.addEventListener("abort", () => handle.close());

  let watches = new Set<number>();
  return (folders, files) => {
    let errno: number | undefined;
    const watch = (path: string, events: number): number[] => {
      const id: number = add(fd, path, events);
      if (id < 0 && koffi.errno() !== constants.errno.ENOENT) errno = koffi.errno();
      return id < 0 ? [] : [id];
    };
    // Adding a watch again gives the same ID.
    const kept = new Set([
      ...folders.flatMap((folder) => watch(folder, IN_CREATE)),
      ...files.flatMap((file) => watch(file, IN_MODIFY)),
    ]);
    for (const id of watches) if (!kept.has(id)) remove(fd, id);
    watches = kept;
    if (errno) throw failure(errno);
  };
}
