// Finds out what this node lets the guard do, and joins the parts that do it.
import { existsSync, readFileSync, readlinkSync, statfsSync } from "node:fs";
import type { Status } from "../../core/telemetry/status.ts";
import { messageOf } from "../../core/text/errors.ts";
import { labelForContainers } from "../container/selinux.ts";
import type { SystemCalls } from "../container/system-calls.ts";
import { bindNetworks } from "../udev/broadcast.ts";
import { Udev } from "../udev/udev.ts";
import { Bpf } from "./bpf.ts";
import {
  type ContainerCgroup,
  findHierarchy,
  findPodCgroups,
  type PodCgroups,
  Processes,
  watchCgroups,
} from "./cgroups.ts";
import { DevFolder, type Entry, type WriteResult } from "./container-files.ts";
import { type FilterRules, Filters } from "./filters.ts";
import type { Container, Containers } from "./holders.ts";
import { Kernel, withDescriptor } from "./kernel.ts";
import { type Identity, Markers, type MountEntry, parseMountTable } from "./markers.ts";

export interface NodeOptions {
  readonly runDir: string;
  readonly socketFolder: string;
  readonly cgroupDir: string;
  readonly bpfDir: string;
  readonly calls: SystemCalls;
  readonly status: Pick<Status, "logOnce">;
}

const CGROUP2_MAGIC = 0x63677270;
const BPF_FS_MAGIC = 0xcafe4a11;
/** By their bits in CapEff. */
const CAPABILITIES = { DAC_OVERRIDE: 1, KILL: 5, NET_ADMIN: 12, SYS_CHROOT: 18, SYS_PTRACE: 19, SYS_ADMIN: 21 };

/** Undefined on a machine with no pod cgroups, where nothing is touched. A string says why no container can be found. */
export function findNode(options: NodeOptions): PodNode | string | undefined {
  const { cgroupDir } = options;
  const hierarchy = findHierarchy(cgroupDir);
  if (hierarchy) {
    // Only in a PID namespace of its pod's own is process 1 in the plugin's cgroup.
    const hasHostPids = readFileSync("/proc/1/cgroup", "utf8") !== readFileSync("/proc/self/cgroup", "utf8");
    return hasHostPids ? new PodNode(hierarchy, options) : "the plugin's pod needs hostPID to find containers";
  }
  // The chart mounts the node's cgroups in a place of their own. There must be pods then, since the plugin is one.
  const isInPod = cgroupDir !== "/sys/fs/cgroup" && mountsOf("self").some(({ target }) => target === cgroupDir);
  return isInPod ? `the plugin finds no cgroup kubepods in ${cgroupDir}` : undefined;
}

/** A machine on which a kubelet runs pods. */
export class PodNode implements Containers {
  readonly markers: Markers;
  readonly udev: Udev;
  /** Why no container's files and filter can be changed here. */
  readonly cannotFollow: string | undefined;
  readonly cannotEnd: string | undefined;
  readonly #kernel: Kernel;
  readonly #processes: Processes;
  readonly #filters: Filters;

  constructor(
    private readonly hierarchy: string,
    private readonly options: NodeOptions,
  ) {
    const { runDir, socketFolder, bpfDir, calls, status } = options;
    this.#kernel = new Kernel(calls.koffi);
    this.#processes = new Processes(this.#kernel);
    this.#filters = new Filters(new Bpf(this.#kernel), `${bpfDir}/hwlabel`);
    // The kubelet's watcher ignores a name that starts with a dot.
    this.markers = new Markers(`${socketFolder}/.holders`, runDir, mountsOf("self"));
    this.udev = new Udev(`${runDir}/udev`, bindNetworks(calls.koffi), status);
    labelForContainers([`${runDir}/udev`, `${runDir}/raw-usb`], calls.koffi);

    this.cannotFollow = failureOf("the plugin cannot change a container's devices", () => {
      if (statfsSync(hierarchy).type !== CGROUP2_MAGIC) throw new Error("the node has cgroup v1");
      if (!existsSync(bpfDir) || statfsSync(bpfDir).type >>> 0 !== BPF_FS_MAGIC)
        throw new Error("the node has no BPF file system at /sys/fs/bpf");
      requireCapabilities("SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "SYS_CHROOT", "DAC_OVERRIDE");
      this.#filters.probe(hierarchy);
    });
    this.cannotEnd = failureOf("the plugin cannot end a container", () => {
      requireCapabilities("KILL");
      withDescriptor(this.#kernel.openProcess(Number(readlinkSync("/proc/self"))), () => {});
    });
  }

  findCgroups(): PodCgroups {
    return findPodCgroups(this.hierarchy);
  }

  watch(onEvent: () => void, signal: AbortSignal): ReturnType<typeof watchCgroups> {
    return watchCgroups(this.#kernel, onEvent, signal);
  }

  identify({ cgroup, podUid }: ContainerCgroup): Identity | "starting" | undefined {
    const table = this.#processes.mountTable(cgroup);
    return table === undefined ? undefined : this.markers.identify(parseMountTable(table), podUid, () => mountsOf("1"));
  }

  isWrapped(cgroup: string): boolean {
    return !this.cannotFollow && this.#filters.isWrapped(cgroup);
  }

  enforce(cgroup: string, rules: FilterRules): boolean {
    if (this.cannotFollow) throw new Error(this.cannotFollow);
    return this.#filters.enforce(cgroup, rules);
  }

  write({ cgroup, dev, transient, isPrivileged }: Container, entries: readonly Entry[]): WriteResult | undefined {
    if (this.cannotFollow) throw new Error(this.cannotFollow);
    const fd = this.#processes.openDev(cgroup, dev);
    if (fd === undefined) return undefined;
    const folder = new DevFolder(fd, this.#kernel, this.options.calls.makeNode);
    return withDescriptor(fd, () => folder.write(entries, transient, isPrivileged));
  }

  hasOpen(cgroup: string, numbers: readonly string[]): Promise<boolean> {
    return this.#processes.hasOpen(cgroup, numbers);
  }

  end(cgroup: string): void {
    if (this.cannotEnd) throw new Error(this.cannotEnd);
    this.#processes.end(cgroup);
  }

  isInUse(number: string): boolean {
    return existsSync(`/sys/dev/${number.startsWith("b") ? "block" : "char"}/${number.slice(1)}`);
  }

  keepPinsOf(cgroups: readonly string[]): void {
    if (!this.cannotFollow) this.#filters.keepPinsOf(cgroups);
  }
}

function mountsOf(pid: string): MountEntry[] {
  return parseMountTable(readFileSync(`/proc/${pid}/mountinfo`, "utf8"));
}

function requireCapabilities(...names: (keyof typeof CAPABILITIES)[]): void {
  const effective = BigInt(`0x${/^CapEff:\s*(\w+)/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1]}`);
  const missing = names.filter((name) => (effective & (1n << BigInt(CAPABILITIES[name]))) === 0n);
  if (missing.length > 0) throw new Error(`it lacks ${missing.map((name) => `CAP_${name}`).join(", ")}`);
}

function failureOf(what: string, probe: () => void): string | undefined {
  try {
    probe();
    return undefined;
  } catch (error) {
    return `${what} (${messageOf(error)})`;
  }
}
