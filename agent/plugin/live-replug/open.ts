import { readFileSync, readlinkSync, statfsSync } from "node:fs";
import { machine } from "node:os";
import type { Output } from "../../core/daemon/output.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { codeOf, messageOf } from "../../core/text/errors.ts";
import type { PluginApi } from "../allocation/allocations.ts";
import type { Mount } from "../container/container-edits.ts";
import type { SystemCalls } from "../container/system-calls.ts";
import type { PluginCore } from "../open-device-state.ts";
import { BPF_SYSCALLS, bindBpf } from "./bpf.ts";
import { CgroupFilters } from "./cgroup-filters.ts";
import { watchCgroups } from "./cgroup-watcher.ts";
import { findPodCgroups, findProcess } from "./cgroups.ts";
import { writeContainerFiles } from "./container-dev.ts";
import { CurrentLinks } from "./current-links.ts";
import { Holders } from "./holders.ts";
import { Markers, markerPath } from "./markers.ts";
import { LiveReplug } from "./output.ts";

export interface LiveReplugOptions {
  readonly api: PluginApi;
  readonly runDir: string;
  readonly cgroupDir: string;
  readonly makeNode: SystemCalls["makeNode"];
  readonly status: Status;
}

const CGROUP2_MAGIC = 0x63677270;

/** Joins liveReplug to the plugin. Where it cannot work, it says why, changes nothing, and gives no output. */
export async function openLiveReplug(core: PluginCore, options: LiveReplugOptions): Promise<Output[]> {
  const { deviceState, allocator, staleness } = core;
  try {
    const output = await createOutput(core, options);
    allocator.extendEdits = output.extendEdits;
    staleness.follower = output;
    deviceState.onChange(output.onDevicesChanged);
    options.status.log.info("liveReplug is on");
    return [output];
  } catch (error) {
    const hint = codeOf(error) === "EPERM" ? "; it needs the capabilities SYS_ADMIN and NET_ADMIN" : "";
    const reason = `${messageOf(error)}${hint}`;
    options.status.log.warn(`liveReplug cannot work on this node: ${reason}. A container must restart after a replug`);
    return [];
  }
}

async function createOutput(core: PluginCore, options: LiveReplugOptions): Promise<LiveReplug> {
  const { api, runDir, cgroupDir, makeNode, status } = options;
  const syscall = BPF_SYSCALLS[machine()];
  if (!syscall) throw new Error(`it supports x86-64 and arm64, and this is ${machine()}`);
  if (statfsSync(cgroupDir).type !== CGROUP2_MAGIC) throw new Error(`it needs cgroup v2, and ${cgroupDir} is not that`);
  if (findPodCgroups(cgroupDir).parents.length === 0) throw new Error(`${cgroupDir} has no cgroup kubepods`);
  if (readFileSync("/proc/1/cgroup", "utf8") === readFileSync("/proc/self/cgroup", "utf8"))
    throw new Error("it needs hostPID");
  const { default: koffi } = await import("koffi");
  const filters = new CgroupFilters(bindBpf(koffi, syscall));
  filters.probe(cgroupDir);

  // The kubelet's watcher ignores a name that starts with a dot.
  const markers = new Markers(`${core.socketFolder}/.markers`, makeNode);
  const links = new CurrentLinks(`${runDir}/links.json`);
  const holders = new Holders({
    filters,
    allocationOf: (marker) => markers.all.get(marker),
    linkOf: (hostPath) => links.get(hostPath),
    writeFiles(cgroup, marker, files) {
      const pid = findProcess(cgroup);
      if (pid) writeContainerFiles(`/proc/${pid}/root`, markerPath(marker), files, makeNode);
      return !!pid;
    },
  });
  return new LiveReplug({
    ...{ ...core, markers, links, holders, status },
    findCgroups: () => findPodCgroups(cgroupDir),
    watchCgroups: (onEvent, signal) => watchCgroups(koffi, onEvent, signal),
    mounts: api === "dra" ? [whilePluginRuns()] : [],
    now: () => performance.now(),
  });
}

/**
 * A container that starts while the plugin is down would keep plain device nodes, which reach whichever device takes
 * their numbers. The device plugin API makes it wait. DRA does not, so a claim mounts a file that ends with this process.
 */
function whilePluginRuns(): Mount {
  return { hostPath: `/proc/${readlinkSync("/proc/self")}/oom_score`, containerPath: "/dev/hwlabel/.present/plugin" };
}
