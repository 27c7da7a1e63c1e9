import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { onTestFinished } from "vitest";
import { loadConfig } from "../../agent/core/config/config.ts";
import { snapshotOf } from "../../agent/core/daemon/snapshot.ts";
import type { Scan } from "../../agent/core/devices/device.ts";
import { Scanner } from "../../agent/core/devices/scanner.ts";
import { createLogger } from "../../agent/core/telemetry/logger.ts";
import { Status } from "../../agent/core/telemetry/status.ts";
import type { Allocation } from "../../agent/plugin/allocation/allocations.ts";
import { Allocator } from "../../agent/plugin/allocation/allocator.ts";
import { Checkpoint } from "../../agent/plugin/allocation/checkpoint.ts";
import { HolderSync } from "../../agent/plugin/allocation/holder-sync.ts";
import { DeviceNodes } from "../../agent/plugin/container/device-nodes.ts";
import { DeviceState } from "../../agent/plugin/device-state.ts";
import { makeNode, numberAt } from "./fake-kubelet.ts";
import { Machine } from "./machine.ts";

/** The plugin's core with no loop around it: the test says when it scans, and what time it is. */
export async function createStepped(dir: string, content: object, sysfsRoot = `${dir}/sys`) {
  const machine = new Machine(`${dir}/sys`);
  const scanner = new Scanner({ platform: "linux", execPath: "", distDir: "" });
  const load = (next: object) => {
    writeFileSync(`${dir}/config.json`, JSON.stringify(next));
    return loadConfig({ flags: { config: `${dir}/config.json`, sysfsRoot }, env: {}, platform: "linux" });
  };
  let config = await load(content);
  let now = 0;
  const listed = new Set<Allocation>();
  const files = { record: `${dir}/record.json`, copy: `${dir}/run/record.json` };
  mkdirSync(`${dir}/run`, { recursive: true });
  const open = () => {
    const status = new Status(createLogger("silent", () => {}));
    const nodes = new DeviceNodes(`${dir}/run`, makeNode);
    const parts = { nodes, checkpoint: new Checkpoint(files.record, files.copy, status), status, now: () => now };
    const deviceState = new DeviceState({ api: "device-plugin", ...parts });
    onTestFinished(() => deviceState.stop());
    const holders = new HolderSync(deviceState, async () => [...listed], parts);
    return { deviceState, holders, nodes, allocator: new Allocator(deviceState, holders, nodes) };
  };

  const stepped = {
    machine,
    files,
    ...open(),

    async configure(next: object) {
      config = await load(next);
    },

    /** Await an allocation's `saved` first. Unlike a killed process, the old plugin would go on writing. */
    restart() {
      Object.assign(stepped, open());
    },

    /** No new checkpoint can be written to a full disk. */
    setDiskFull(full: boolean) {
      for (const draft of [`${files.record}.new`, `${files.record}.v1.new`]) {
        rmSync(draft, { recursive: true, force: true });
        if (full) mkdirSync(draft);
      }
    },

    /** What a reboot does to /run. */
    clearRun() {
      rmSync(`${dir}/run`, { recursive: true, force: true });
      mkdirSync(`${dir}/run`);
    },

    async scan(alter = (scan: Scan) => scan) {
      stepped.deviceState.observe(snapshotOf(alter(await scanner.scan(config.scan)), config), config);
      await stepped.deviceState.reconcile();
      await stepped.holders.reconcile();
      await stepped.deviceState.flush();
    },

    /** Scans until arrivals are confirmed and settled, and ended holders are gone. Gives the available shares. */
    async settle(waitMs = 6000, alter?: (scan: Scan) => Scan) {
      await stepped.scan(alter);
      now += waitMs;
      await stepped.scan(alter);
      return stepped.available();
    },

    shares: () => [...(stepped.deviceState.shares?.values() ?? [])],

    available: () =>
      stepped
        .shares()
        .filter((share) => share.available)
        .map(({ id }) => id),

    allocate(...ids: string[]) {
      const saved = stepped.allocator.allocate(ids.map((id) => ({ id })));
      saved.catch(() => {});
      const edits = stepped.allocator.editsFor(ids);
      const holds = stepped.deviceState.allocations.all
        .slice(-ids.length)
        .map(({ id, api, resource }) => ({ id, api, resource, slots: [] }));
      for (const hold of holds) listed.add(hold);
      const numbers = () =>
        Object.fromEntries(edits.devices.map((node) => [node.containerPath, numberAt(node.hostPath)]));
      return {
        ...edits,
        ids,
        /** Resolves when the plugin would answer the kubelet. */
        saved,
        resource: holds[0].resource,
        /** The device number at each of the container's paths, if it started now. */
        numbers,
        /** Whom those paths would reach. */
        owners: () => new Set(Object.values(numbers()).flatMap((number) => machine.ownerOf(number) ?? [])),
        end() {
          for (const hold of holds) listed.delete(hold);
        },
      };
    },
  };
  return stepped;
}

/** Makes a scan one that failed to read these ports. */
export const missing =
  (...ports: string[]) =>
  (scan: Scan): Scan => ({
    devices: scan.devices.filter((device) => !ports.includes(device.bus === "subsystem" ? device.name : device.port)),
    problems: ["a read failed"],
  });
