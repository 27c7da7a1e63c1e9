import { setMaxListeners } from "node:events";
import { renameSync, writeFileSync } from "node:fs";
import { onTestFinished } from "vitest";
import { loadConfig } from "../../agent/core/config/config.ts";
import { runDaemon } from "../../agent/core/daemon/daemon.ts";
import { LiveConfig } from "../../agent/core/daemon/live-config.ts";
import type { Output } from "../../agent/core/daemon/output.ts";
import { Scanner } from "../../agent/core/devices/scanner.ts";
import { createLogger } from "../../agent/core/telemetry/logger.ts";
import { Status } from "../../agent/core/telemetry/status.ts";
import type { PluginApi } from "../../agent/plugin/allocation/allocations.ts";
import { DevicePluginOutput } from "../../agent/plugin/device-plugin.ts";
import { openPlugin } from "../../agent/plugin/open.ts";
import { scratchDir } from "../support/scratch.ts";
import { makeNode, numberAt, startFakeKubelet } from "./fake-kubelet.ts";
import { Machine } from "./machine.ts";

// As main.ts does.
setMaxListeners(0);

export const METER = { name: "meter", match: { usb: "0403:6001" } };

const devicePlugin = (parts): Output | Output[] => new DevicePluginOutput(parts);

/** A machine, a kubelet's sockets and a config, on which the plugin's whole loop runs in this process. */
export async function createRig(config: object) {
  const dir = scratchDir();
  const machine = new Machine(`${dir}/sys`);
  const folders = { kubeletDir: `${dir}/kubelet`, runDir: `${dir}/run`, cdiDir: `${dir}/cdi` };
  const kubelet = await startFakeKubelet(folders.kubeletDir);
  onTestFinished(kubelet.stop);
  const configure = (content: object) => {
    writeFileSync(`${dir}/next`, JSON.stringify(content));
    renameSync(`${dir}/next`, `${dir}/config.json`);
  };
  configure(config);

  async function start(
    calls = {},
    { api = "device-plugin" as PluginApi, output = devicePlugin, rules = undefined } = {},
  ) {
    const flags = { config: `${dir}/config.json`, sysfsRoot: machine.root, pollSchedule: "* * * * * *" };
    const sources = { flags, env: {}, platform: "linux" };
    const logs: { level: string; msg: string }[] = [];
    const status = new Status(createLogger("info", (line) => logs.push(JSON.parse(line))));
    // The guard must find nothing, even where the tests run beside a real kubelet.
    const noPods = { cgroupDir: `${dir}/cgroup`, bpfDir: `${dir}/bpf` };
    const parts = openPlugin({ api, ...folders, ...noPods }, { makeNode, lock: () => true, ...calls }, status);
    const ended = new AbortController();
    const running = runDaemon({
      config: new LiveConfig(await loadConfig(sources), sources, status),
      loadDeviceRules: rules && (async () => rules(status)),
      scanner: new Scanner({ platform: "linux", execPath: "", distDir: "" }),
      outputs: [...parts.outputs, ...[output(parts)].flat()],
      status,
      signal: ended.signal,
    });
    const stop = () => {
      ended.abort();
      return running;
    };
    onTestFinished(stop);
    return { ...parts, stop, said: (pattern: RegExp) => logs.filter(({ msg }) => pattern.test(msg)) };
  }

  return {
    ...folders,
    machine,
    kubelet,
    configure,
    start,
    /** Whom each of a container's paths would reach, if it started now. */
    reached: ({ devices }) =>
      Object.fromEntries(
        devices.map(({ containerPath, hostPath }) => [containerPath, machine.ownerOf(numberAt(hostPath))]),
      ),
  };
}
