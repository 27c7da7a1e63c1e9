// Finds the node's containers by their cgroups, and the processes in them. Only a cgroup says whose a process is.
import { closeSync, constants, existsSync, opendirSync, readdirSync, readFileSync, readSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { ignoring, type Kernel, O_PATH, withDescriptor } from "./kernel.ts";

export interface ContainerCgroup {
  readonly cgroup: string;
  readonly podUid: string;
}

export interface PodCgroups {
  /** The folders in which a pod's or a container's cgroup can appear. */
  readonly parents: string[];
  /** Sandboxes are among them. */
  readonly containers: ContainerCgroup[];
}

/** What reading a cgroup or a process fails with once it has ended. A zombie's mount table gives EINVAL. */
const ENDED = ["ENOENT", "ENODEV", "ESRCH", "EINVAL"];
// `pod<UID>` under the cgroupfs driver, and `kubepods-besteffort-pod<UID>.slice`, with underscores, under systemd's.
const POD = /pod([0-9a-f_-]{32,})(?:\.slice)?$/;
const FILES_PER_TURN = 256;
const IN_MODIFY = 0x2;
const IN_CREATE = 0x100;
const IN_DELETE = 0x200;

/** The folder that holds `kubepods`, or another that starts with `kube` as under kind. cgroup v1 has it in `devices`. */
export function findHierarchy(cgroupDir: string): string | undefined {
  return [cgroupDir, `${cgroupDir}/devices`].find((folder) => kubeFolders(folder).length > 0);
}

export function findPodCgroups(hierarchy: string): PodCgroups {
  const found: PodCgroups = { parents: [], containers: [] };
  const visit = (folder: string): void => {
    found.parents.push(folder);
    const podUid = POD.exec(folder)?.[1]?.replaceAll("_", "-");
    for (const child of subfolders(folder)) {
      if (podUid) found.containers.push({ cgroup: child, podUid });
      else visit(child);
    }
  };
  for (const folder of kubeFolders(hierarchy)) visit(folder);
  return found;
}

/**
 * Gives a function that watches these and no others: folders for a cgroup's coming or going, and files for a write.
 * `fs.watch` would ask for every kind of event, and a cgroup at its memory limit has up to a hundred a second.
 */
export function watchCgroups(
  kernel: Kernel,
  onEvent: () => void,
  signal: AbortSignal,
): (folders: readonly string[], files: readonly string[]) => void {
  // Any event means the same, so none is parsed.
  const discarded = Buffer.alloc(16_384);
  const inotify = kernel.openInotify((fd) => {
    ignoring(["EAGAIN"], () => readSync(fd, discarded));
    onEvent();
  }, signal);
  let watches = new Set<number | undefined>();
  return (folders, files) => {
    const watch = (path: string, events: number): number | undefined =>
      ignoring(ENDED, () => kernel.addWatch(inotify, path, events));
    const kept = new Set([
      ...folders.map((folder) => watch(folder, IN_CREATE | IN_DELETE)),
      ...files.map((file) => watch(file, IN_MODIFY)),
    ]);
    for (const id of watches) if (id && !kept.has(id)) ignoring(ENDED, () => kernel.removeWatch(inotify, id));
    watches = kept;
  };
}

/** A PID may pass to another process at any moment. So each use of one ends by checking that it is still the container's. */
export class Processes {
  constructor(
    private readonly kernel: Pick<Kernel, "openProcess" | "kill" | "describe" | "openInMountsOf">,
    private readonly proc = "/proc",
  ) {}

  /** The text of the container's mount table. Undefined if it has no process. */
  mountTable(cgroup: string): string | undefined {
    for (const thread of threadsOf(cgroup)) {
      const table = ignoring(ENDED, () => this.#mountTableOf(thread));
      if (table !== undefined && threadsOf(cgroup).includes(thread)) return table;
    }
    return undefined;
  }

  /** A descriptor of the container's /dev, which must be this file system. Undefined if it has no process. */
  openDev(cgroup: string, fileSystem: string): number | undefined {
    for (const thread of threadsOf(cgroup)) {
      const dev = ignoring(ENDED, () => this.kernel.openInMountsOf(thread, "/dev", O_PATH | constants.O_NOFOLLOW));
      if (dev === undefined) continue;
      if (this.kernel.describe(`/proc/self/fd/${dev}`).fileSystem === fileSystem) return dev;
      closeSync(dev);
      if (threadsOf(cgroup).includes(thread)) throw new Error("its /dev is not the one that the runtime made for it");
    }
    return undefined;
  }

  /** Whether the container has one of these devices open. It may have millions of files, so other work runs meanwhile. */
  async hasOpen(cgroup: string, numbers: readonly string[]): Promise<boolean> {
    let count = 0;
    // A thread can have a table of files of its own.
    for (const thread of threadsOf(cgroup)) {
      const files = ignoring(ENDED, () => opendirSync(`${this.proc}/${thread}/fd`));
      if (!files) continue;
      try {
        const next = (): string | undefined => ignoring(ENDED, () => files.readSync()?.name);
        for (let fd = next(); fd !== undefined; fd = next()) {
          // A file that cannot be described, as on a broken volume, is no device node of the container's.
          const number = ignoring([...ENDED, "EACCES", "EIO", "ESTALE", "ENOTCONN"], () =>
            this.kernel.describe(`${files.path}/${fd}`),
          )?.number;
          if (number && numbers.includes(number) && threadsOf(cgroup).includes(thread)) return true;
          if (++count % FILES_PER_TURN === 0) await setImmediate();
        }
      } finally {
        files.closeSync();
      }
    }
    return false;
  }

  /** Kills the container's processes. One that is forked meanwhile is left for the next call. */
  end(cgroup: string): void {
    const pids = membersOf(cgroup, "cgroup.procs");
    while (pids.length > 0) {
      const opened = new Map<number, number>();
      try {
        for (const pid of pids.splice(0, FILES_PER_TURN)) {
          const pidfd = ignoring(ENDED, () => this.kernel.openProcess(pid));
          if (pidfd !== undefined) opened.set(pid, pidfd);
        }
        // If the PID is still listed, the descriptor is for that member, or for a process that has ended.
        const members = new Set(membersOf(cgroup, "cgroup.procs"));
        for (const [pid, pidfd] of opened) if (members.has(pid)) ignoring(ENDED, () => this.kernel.kill(pidfd));
      } finally {
        for (const pidfd of opened.values()) closeSync(pidfd);
      }
    }
  }

  #mountTableOf(thread: number): string {
    const table = readFileSync(`${this.proc}/${thread}/mountinfo`, "utf8");
    // After a chroot, a process lists only the mounts below its new root.
    if (table.includes(" /proc ")) return table;
    const whole = this.kernel.openInMountsOf(thread, "mountinfo", constants.O_RDONLY);
    return withDescriptor(whole, (fd) => readFileSync(fd, "utf8"));
  }
}

/** Unlike a process, whose first thread may be a zombie, each of these is alive. */
export function threadsOf(cgroup: string): number[] {
  return membersOf(cgroup, existsSync(`${cgroup}/tasks`) ? "tasks" : "cgroup.threads");
}

/** Includes those of the cgroups below. A process that is outside the plugin's PID namespace is listed as 0. */
function membersOf(cgroup: string, file: string): number[] {
  // A threaded cgroup does not list processes, since its parent does.
  const text = ignoring([...ENDED, "ENOTSUP"], () => readFileSync(`${cgroup}/${file}`, "latin1")) ?? "";
  const own = text.split("\n").map(Number);
  return [...own.filter((pid) => pid > 0), ...subfolders(cgroup).flatMap((child) => membersOf(child, file))];
}

function kubeFolders(folder: string): string[] {
  return subfolders(folder).filter((child) => child.startsWith(`${folder}/kube`));
}

function subfolders(folder: string): string[] {
  const entries = ignoring(ENDED, () => readdirSync(folder, { withFileTypes: true })) ?? [];
  return entries.filter((entry) => entry.isDirectory()).map(({ name }) => `${folder}/${name}`);
}
