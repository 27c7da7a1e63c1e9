// Nothing tells a plugin which container got its devices. So each holder gets small read-only mounts, which the guard
// then finds in the container's mount table:
//
//     /dev/hwlabel/.held/SHARE      from .holders/HASH          the record of its shares and paths
//     /dev/hwlabel/.held/KEY.SLOT   from nodes/c188:0/number    the number that the runtime gave it for that file
//
// The runtime finds the second through the same link as the device node, at every start. A pod can neither remove
// these mounts nor forge them: a volume's `subPath` can imitate a path, but not on the same file system.
import { mkdirSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { groupBy } from "../../core/inventory/fold.ts";
import { isWithin } from "../../core/offers/contents.ts";
import { shortHash } from "../../core/text/hash.ts";
import type { ContainerDevice, Mount } from "../container/container-edits.ts";
import { fileNameOf, NO_DEVICE, NUMBER_FILE } from "../container/device-nodes.ts";
import { ignoring } from "./kernel.ts";

/** What a container's mount table says of it. */
export interface Identity {
  /** Its name in its pod. */
  readonly name: string;
  readonly shares: readonly string[];
  /** Empty unless it holds a device that could leave. */
  readonly files: readonly HeldFile[];
  /** The file system of its /dev. */
  readonly dev: string;
  readonly isPrivileged: boolean;
  /** Why its paths cannot be kept current, if that is plain already. */
  readonly problem?: string;
}

export interface HeldFile extends RecordedFile {
  /** The number that the runtime gave it. Undefined if the file had no driver then. */
  readonly given?: string;
}

interface RecordedFile {
  /** `KEY.SLOT` */
  readonly name: string;
  /** These stay for the life of the container. */
  readonly paths: readonly string[];
  /** The kernel's name for it when it was allocated, which the container has only while that is true. */
  readonly kernelName?: string;
}

/** What was allocated in one piece. Its file is named by its hash, and never changes. */
interface HolderRecord {
  readonly shares: readonly string[];
  readonly files: readonly RecordedFile[];
}

/** A line of /proc/PID/mountinfo. */
export interface MountEntry {
  /** `0:25` */
  readonly fileSystem: string;
  /** What is mounted, as a path within that file system. */
  readonly source: string;
  readonly target: string;
  readonly isWritable: boolean;
  readonly type: string;
}

const HELD = "/dev/hwlabel/.held";
// One alone is no proof: a volume may replace /sys, and runc protects /proc/sys only after it has changed the root.
const READ_ONLY_UNLESS_PRIVILEGED = ["/sys", "/sys/fs/cgroup", "/proc/sys"];

export class Markers {
  readonly #records: Pick<MountEntry, "fileSystem" | "source">;
  readonly #nodes: Pick<MountEntry, "fileSystem" | "source">;

  constructor(
    /** It must outlast a reboot, after which the kubelet repeats an answer of Allocate without asking again. */
    private readonly folder: string,
    runDir: string,
    ownMounts: readonly MountEntry[],
  ) {
    this.#records = locate(join(realpathSync(dirname(folder)), basename(folder)), ownMounts);
    this.#nodes = locate(`${realpathSync(runDir)}/nodes`, ownMounts);
  }

  /** Throws unless the record is on the disk. `kernelNames` are further devices, at the kernel's names of the moment. */
  mountsFor(
    shares: readonly string[],
    devices: readonly ContainerDevice[],
    kernelNames: readonly ContainerDevice[],
  ): Mount[] {
    const canLeave = devices.filter(({ permanence }) => permanence !== "permanent");
    const byHostPath = [...groupBy(canLeave, ({ hostPath }) => hostPath)];
    const files = byHostPath.map(([hostPath, same]) => ({
      name: fileNameOf(hostPath),
      paths: same.map(({ containerPath }) => containerPath),
      kernelName: kernelNames.find((device) => device.hostPath === hostPath)?.containerPath,
    }));
    const record: HolderRecord = { shares: shares.toSorted(), files };
    const text = JSON.stringify(record);
    const path = `${this.folder}/${shortHash(text)}`;
    if (!this.#read(basename(path))) {
      mkdirSync(this.folder, { recursive: true, mode: 0o700 });
      // containerd makes a folder in the place of a mount's missing source.
      rmSync(path, { recursive: true, force: true });
      writeFileSync(path, text, { mode: 0o600, flush: true });
    }
    return [
      { hostPath: path, containerPath: `${HELD}/${record.shares[0]}` },
      ...byHostPath.map(([hostPath]) => ({
        hostPath: `${dirname(hostPath)}/${NUMBER_FILE}`,
        containerPath: `${HELD}/${fileNameOf(hostPath)}`,
      })),
    ];
  }

  /** Undefined for a sandbox, and until the runtime has begun to mount. `hostMounts` is asked for only of a holder. */
  identify(
    mounts: readonly MountEntry[],
    podUid: string,
    hostMounts: () => readonly MountEntry[],
  ): Identity | "starting" | undefined {
    // The kubelet gives every container a termination log, from pods/UID/containers/NAME/.
    const logSource = new RegExp(`/${podUid}/containers/([^/]+)/[0-9a-f]+$`);
    const log = mounts.findLast(({ source }) => logSource.test(source));
    const name = log && logSource.exec(log.source)?.[1];
    if (!log || !name) return undefined;
    // The runtime mounts everything below a folder of the host, beginning with /proc, and only then makes that the root.
    const isFutureProc = ({ type, target }: MountEntry): boolean =>
      type === "proc" && target !== "/proc" && target.endsWith("/proc") && isWithin(log.target, dirname(target));
    if (mounts.some(isFutureProc)) return "starting";

    // Root in the container can rename the folders above a mount, but not move it out of /dev.
    const mountedFrom = ({ fileSystem, source }: Pick<MountEntry, "fileSystem" | "source">): MountEntry[] =>
      mounts.filter(
        (mount) =>
          mount.fileSystem === fileSystem && mount.source.startsWith(`${source}/`) && isWithin(mount.target, "/dev"),
      );
    const marks = mountedFrom(this.#records);
    const onHost = marks.length > 0 ? hostMounts() : [];
    // A holder's Bidirectional volume at /dev spreads its markers to the host, and on to whoever mounts the host's /dev.
    if (onHost.some((mount) => marks.some(({ source, target }) => mount.source === source && mount.target === target)))
      return undefined;
    const records = marks.map(({ source }) => this.#read(basename(source)));
    const shares = marks.flatMap(({ target }, index) => records[index]?.shares ?? [basename(target)]);
    const recorded = records.flatMap((record) => record?.files ?? []);
    const numbers = mountedFrom(this.#nodes).filter(({ source }) => basename(source) === NUMBER_FILE);
    const files = numbers.map(({ source, target }): HeldFile => {
      const number = basename(dirname(source));
      const file = recorded.find((each) => each.name === basename(target)) ?? { name: basename(target), paths: [] };
      return { ...file, given: number === NO_DEVICE ? undefined : number };
    });

    const at = (path: string): MountEntry | undefined => mounts.findLast(({ target }) => target === path);
    const dev = at("/dev");
    const sys = at("/sys");
    const findProblem = (): string | undefined => {
      if (records.includes(undefined) || marks.length === 0) return "the plugin's record of its paths is lost";
      if (dev?.type !== "tmpfs" || onHost.some(({ fileSystem }) => fileSystem === dev.fileSystem))
        return "a volume covers /dev";
      if (sys?.type !== "sysfs" || sys.source !== "/") return "a volume covers /sys";
      const contested = contestedPath(files);
      return contested && `two of its devices have the path ${contested}`;
    };
    return {
      name,
      shares,
      files,
      dev: dev?.fileSystem ?? "",
      isPrivileged: !mounts.some(
        ({ target, isWritable }) => !isWritable && READ_ONLY_UNLESS_PRIVILEGED.includes(target),
      ),
      problem: files.length > 0 ? findProblem() : undefined,
    };
  }

  /** Removes each record of which no share is needed. */
  prune(isNeeded: (share: string) => boolean): void {
    for (const hash of ignoring(["ENOENT"], () => readdirSync(this.folder)) ?? []) {
      const record = this.#read(hash);
      if (record && !record.shares.some(isNeeded)) rmSync(`${this.folder}/${hash}`);
    }
  }

  /** Undefined if it is missing or damaged. */
  #read(hash: string): HolderRecord | undefined {
    const text = ignoring(["ENOENT", "EISDIR"], () => readFileSync(`${this.folder}/${hash}`, "utf8"));
    return text !== undefined && shortHash(text) === hash ? JSON.parse(text) : undefined;
  }
}

export function parseMountTable(text: string): MountEntry[] {
  // The kernel writes white space and backslashes in octal, and notes a source that has been removed.
  const pathOf = (field = ""): string =>
    field
      .replace(/\/\/deleted$/, "")
      .replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
  return text
    .split("\n")
    .filter(Boolean)
    .map((line) => {
      const fields = line.split(" ");
      return {
        fileSystem: fields[2] ?? "",
        source: pathOf(fields[3]),
        target: pathOf(fields[4]),
        isWritable: fields[5]?.startsWith("rw") ?? false,
        type: fields[fields.indexOf("-") + 1] ?? "",
      };
    });
}

/** How a mount table would name one of the plugin's own paths as a source. */
function locate(path: string, ownMounts: readonly MountEntry[]): Pick<MountEntry, "fileSystem" | "source"> {
  const above = ownMounts.filter(({ target }) => target === "/" || isWithin(path, target));
  const mount = above.sort((a, b) => a.target.length - b.target.length).at(-1);
  if (!mount) throw new Error(`${path} is on no mount that the plugin can see`);
  return { fileSystem: mount.fileSystem, source: join(mount.source, relative(mount.target, path)) };
}

/** Two offers may name one `path`. The runtime has then picked a device for it, and nothing says which. */
function contestedPath(files: readonly HeldFile[]): string | undefined {
  const numbers = new Map<string, string | undefined>();
  for (const { paths, given } of files) {
    for (const path of paths) {
      if (numbers.has(path) && numbers.get(path) !== given) return path;
      numbers.set(path, given);
    }
  }
  return undefined;
}
