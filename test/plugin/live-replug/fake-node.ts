import { mkdirSync, openSync, readlinkSync, rmSync } from "node:fs";
import { createLogger } from "../../../agent/core/telemetry/logger.ts";
import { Status } from "../../../agent/core/telemetry/status.ts";
import type { ContainerEdits } from "../../../agent/plugin/container/container-edits.ts";
import type { Bpf } from "../../../agent/plugin/live-replug/bpf.ts";
import { CgroupFilters } from "../../../agent/plugin/live-replug/cgroup-filters.ts";
import { findPodCgroups } from "../../../agent/plugin/live-replug/cgroups.ts";
import type { ContainerFile } from "../../../agent/plugin/live-replug/container-dev.ts";
import { CurrentLinks } from "../../../agent/plugin/live-replug/current-links.ts";
import { compileFilter } from "../../../agent/plugin/live-replug/device-filter.ts";
import { Holders } from "../../../agent/plugin/live-replug/holders.ts";
import { Markers } from "../../../agent/plugin/live-replug/markers.ts";
import { LiveReplug } from "../../../agent/plugin/live-replug/output.ts";
import { scratchDir } from "../../support/scratch.ts";
import { makeNode, numberAt } from "../fake-kubelet.ts";
import { createStepped } from "../stepped.ts";
import { allows } from "./run-filter.ts";

const POD = "kubepods/besteffort/pod0f8e4c1a-52b7-4c7e-9a31-6d2f0b9e7c55";

/** Keeps programs and their attachments as the kernel does. The guest's tests have the real one. */
function fakeBpf() {
  const programs: Buffer[] = [];
  const attached = new Map<string, number[]>();
  const ids = new Map<number, number>();
  const cgroupOf = (fd: number) => readlinkSync(`/proc/self/fd/${fd}`);
  const open = (id: number) => {
    const fd = openSync("/dev/null", "r");
    ids.set(fd, id);
    return fd;
  };
  const swap = (cgroup: number, old: number, ...successors: number[]) => {
    const before = attached.get(cgroupOf(cgroup));
    attached.set(cgroupOf(cgroup), [...before.filter((id) => id !== ids.get(old)), ...successors]);
  };
  const bpf: Bpf = {
    attachedTo: (cgroup) => attached.get(cgroupOf(cgroup)) ?? [],
    open,
    read: (program) => programs[ids.get(program)],
    load: (instructions) => open(programs.push(instructions) - 1),
    replace: (cgroup, old, program) => swap(cgroup, old, ids.get(program)),
    detach: swap,
  };
  return { bpf, programs, attached };
}

/** The plugin's core and liveReplug, on a made-up sysfs, with a stand-in for the kernel's filters and the runtime. */
export async function createFakeNode(config: object) {
  const dir = scratchDir();
  const node = await createStepped(dir, config);
  const { bpf, programs, attached } = fakeBpf();
  const written = new Map<string, readonly ContainerFile[]>();
  const faults: { bpf?: string; dev?: string; disk?: string } = {};
  const log: string[] = [];
  function withFault(kind: keyof typeof faults, work) {
    return (...args) => {
      if (faults[kind]) throw new Error(faults[kind]);
      return work(...args);
    };
  }
  let now = 0;
  let containers = 0;
  mkdirSync(`${dir}/cgroup/${POD}`, { recursive: true });

  function open() {
    const markers = new Markers(`${dir}/markers`, withFault("disk", makeNode));
    const links = new CurrentLinks(`${dir}/links.json`);
    const holders = new Holders({
      filters: new CgroupFilters({ ...bpf, replace: withFault("bpf", bpf.replace) }),
      allocationOf: (marker) => markers.all.get(marker),
      linkOf: (hostPath) => links.get(hostPath),
      writeFiles: withFault("dev", (cgroup, _, files) => !!written.set(cgroup, files)),
    });
    const output = new LiveReplug({
      ...{ deviceState: node.deviceState, nodes: node.nodes, markers, links, holders, mounts: [], now: () => now },
      status: new Status(createLogger("warn", (line) => log.push(JSON.parse(line).msg))),
      findCgroups: () => findPodCgroups(`${dir}/cgroup`),
      watchCgroups: () => () => {},
    });
    node.allocator.extendEdits = output.extendEdits;
    node.deviceState.onChange(output.onDevicesChanged);
    return output;
  }

  const fake = {
    dir,
    node,
    machine: node.machine,
    faults,
    log,
    output: open(),

    restart() {
      node.restart();
      fake.output = open();
    },

    /** Lets the plugin catch up. Gives the available shares. */
    async settle() {
      const available = await node.settle();
      await fake.pass();
      return available;
    },

    /** One pass, so much later. Gives the wait until the next, if the plugin asks for one. */
    async pass(laterMs = 0) {
      now += laterMs;
      const next = await fake.output.reconcile();
      return next === undefined ? undefined : next - now;
    },

    /** Does what a runtime does with Allocate's answers. `others` are the numbers that other plugins give. */
    start(edits: ContainerEdits[], others: string[] = []) {
      const cgroup = `${dir}/cgroup/${POD}/${++containers}`;
      const numbers = edits.flatMap(({ devices }) => devices.map(({ hostPath }) => numberAt(hostPath)));
      const rules = [...numbers, ...others].map((number) => {
        const [major, minor] = number.slice(1).split(":").map(Number);
        return { type: number[0] as "c", major, minor, access: 6 };
      });
      mkdirSync(cgroup);
      attached.set(cgroup, [programs.push(compileFilter(rules)) - 1]);
      return {
        programs: () => attached.get(cgroup).map((id) => programs[id]),
        /** Which of the first four ttys its filter lets it open. */
        ttys: () =>
          [0, 1, 2, 3].filter((minor) => attached.get(cgroup).every((id) => allows(programs[id], `c188:${minor}`))),
        /** The number behind each path that the plugin has written. */
        paths: () =>
          Object.fromEntries(
            written.get(cgroup)?.flatMap(({ paths, link }) => paths.map((at) => [at, link?.number])) ?? [],
          ),
        end: () => rmSync(cgroup, { recursive: true }),
      };
    },
  };
  return fake;
}
