import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { onTestFinished } from "vitest";
import { loadConfig } from "../../agent/core/config/config.ts";
import { snapshotOf } from "../../agent/core/daemon/snapshot.ts";
import type { Scan } from "../../agent/core/devices/device.ts";
import { Scanner } from "../../agent/core/devices/scanner.ts";
import { createLogger } from "../../agent/core/telemetry/logger.ts";
import { Status } from "../../agent/core/telemetry/status.ts";
import type { ListedShare } from "../../agent/plugin/allocation/allocations.ts";
import { Checkpoint } from "../../agent/plugin/allocation/checkpoint.ts";
import { Allocator } from "../../agent/plugin/allocator.ts";
import { DeviceNodes } from "../../agent/plugin/container/device-nodes.ts";
import { Controller } from "../../agent/plugin/controller.ts";
import { Guard } from "../../agent/plugin/guard/guard.ts";
import { HolderSync } from "../../agent/plugin/holder-sync.ts";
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
  const listed = new Set<ListedShare>();
  const files = { record: `${dir}/record.json`, copy: `${dir}/run/record.json` };
  mkdirSync(`${dir}/run`, { recursive: true });
  const open = () => {
    const status = new Status(createLogger("silent", () => {}));
    const nodes = new DeviceNodes(`${dir}/run`, makeNode);
    const guard = new Guard({ api: "device-plugin", runDir: `${dir}/run`, nodes, findNode: () => undefined, status });
    const checkpoint = new Checkpoint(files.record, files.copy, status);
    const parts = { nodes, guard, status, now: () => now };
    const controller = new Controller({ api: "device-plugin", checkpoint, ...parts });
    onTestFinished(() => controller.stop());
    const holders = new HolderSync({ controller, listShares: async () => [...listed], ...parts });
    return { controller, holders, nodes, guard, status, allocator: new Allocator({ controller, holders, ...parts }) };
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
      const draft = `${files.record}.new`;
      rmSync(draft, { recursive: true, force: true });
      if (full) mkdirSync(draft);
    },

    /** What a reboot does to /run. */
    clearRun() {
      rmSync(`${dir}/run`, { recursive: true, force: true });
      mkdirSync(`${dir}/run`);
    },

    async scan(alter = (scan: Scan) => scan) {
      stepped.controller.observe(snapshotOf(alter(await scanner.scan(config.scan)), config), config);
      await stepped.controller.reconcile();
      await stepped.holders.reconcile();
      await stepped.controller.flush();
    },

    /** Scans until arrivals are settled, and ended holders are gone. Gives the available shares. */
    async settle(waitMs = 6000, alter?: (scan: Scan) => Scan) {
      await stepped.scan(alter);
      now += waitMs;
      await stepped.scan(alter);
      return stepped.available();
    },

    shares: () => [...(stepped.controller.plan?.shares.values() ?? [])],

    available: () =>
      stepped
        .shares()
        .filter((share) => share.available)
        .map(({ id }) => id),

    allocate(...ids: string[]) {
      const saved = stepped.allocator.allocate(ids.map((id) => ({ id })));
      saved.catch(() => {});
      const edits = stepped.allocator.editsFor(ids);
      const holds = ids.map((id) => ({
        id,
        api: "device-plugin",
        resource: stepped.controller.plan.shares.get(id).resource,
      }));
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

/** Makes a scan one that says just what it could not read: the device at a port, its strings, or another bus. */
export const failing =
  (what: "device" | "strings" | "pci" | "subsystem", port?: string) =>
  (scan: Scan): Scan => {
    const problems = ["a read failed"];
    if (what === "pci") return { ...scan, problems, unread: [{ bus: "pci" }] };
    if (what === "subsystem") return { ...scan, problems, unread: [{ bus: "subsystem", subsystem: "odd" }] };
    const others = scan.devices.filter((device) => device.port !== port);
    const hit = what === "strings" ? scan.devices.filter((device) => device.port === port) : [];
    const partial = hit.map((device) => ({ ...device, partial: true, serial: undefined, interfaceClasses: [] }));
    return { devices: [...others, ...partial], problems, unread: [{ bus: "usb", place: port }] };
  };
