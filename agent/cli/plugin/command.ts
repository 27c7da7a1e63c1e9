import { rmSync } from "node:fs";
import { resolve } from "node:path";
import type { FlagsAndEnv } from "../../core/config/flags-and-env.ts";
import { runDaemon } from "../../core/daemon/daemon.ts";
import type { RuleSource } from "../../core/daemon/live-config.ts";
import { Scanner } from "../../core/devices/scanner.ts";
import { ALLOCATIONS } from "../../core/inventory/allocations.ts";
import { type ApiClient, connectToCluster, NODE_RATE } from "../../core/kube/client.ts";
import type { ClusterChoice } from "../../core/kube/kubeconfig/cluster-access.ts";
import { messageOf, UsageError } from "../../core/text/errors.ts";
import type { PluginApi } from "../../plugin/allocation/allocations.ts";
import { AnnotationOutput } from "../../plugin/annotation/output.ts";
import { loadSystemCalls } from "../../plugin/container/system-calls.ts";
import { DevicePluginOutput } from "../../plugin/device-plugin/output.ts";
import { openDeviceState } from "../../plugin/open-device-state.ts";
import type { Host } from "../host.ts";
import { openConfig } from "../open-config.ts";

type PluginFlags = FlagsAndEnv["flags"] &
  ClusterChoice &
  Readonly<{
    api: PluginApi;
    kubeletDir: string;
    runDir: string;
    cdiDir: string;
    liveReplug: boolean;
    cgroupDir: string;
  }>;

export async function plugin(flags: PluginFlags, host: Host): Promise<void> {
  const { api } = flags;
  const { signal } = host;
  const [kubeletDir, runDir, cdiDir] = [resolve(flags.kubeletDir), resolve(flags.runDir), resolve(flags.cdiDir)];
  const { config, status, nodeName: node } = await openConfig(flags, host);
  const { settings } = config.current;
  if (config.current.scan.usbSource !== "sysfs")
    throw new UsageError("the plugin finds a device's files in sysfs, so it needs Linux and --usb-source sysfs");

  const calls = await loadSystemCalls();
  const core = openDeviceState(api, { kubeletDir, runDir }, calls, status);
  const parts = { ...core, node, kubeletDir, cdiDir, status, now: () => performance.now() };
  let client: ApiClient | undefined;
  const connect = async (): Promise<ApiClient> => {
    client ??= await connectToCluster(flags, host.env, NODE_RATE);
    return client;
  };
  const liveReplug = flags.liveReplug ? await import("../../plugin/live-replug/open.ts") : undefined;
  const replugOptions = { api, runDir, cgroupDir: resolve(flags.cgroupDir), makeNode: calls.makeNode, status };
  const outputs = [
    ...core.outputs,
    ...((await liveReplug?.openLiveReplug(core, replugOptions)) ?? []),
    api === "dra"
      ? await (await import("./dra.ts")).draOutput(parts, settings, connect)
      : new DevicePluginOutput(parts),
  ];
  await connect().then(
    (client) => outputs.push(new AnnotationOutput({ ...parts, client })),
    (error: unknown) =>
      status.log.info(`${ALLOCATIONS} is not written, and pods still get their devices: ${messageOf(error)}`),
  );
  // The kubelet's watcher ignores a name that starts with a dot.
  const savedRules = `${core.socketFolder}/.device-rules.json`;
  // A list from an earlier run must not come back into force when the feature is turned on again.
  if (settings.deviceRules === "off") rmSync(savedRules, { force: true });
  const loadDeviceRules = async (): Promise<RuleSource> =>
    (await import("./device-rules.ts")).watchOfferedRules(connect, savedRules, status);
  status.log.info({ api }, "started");
  const scanner = new Scanner(host);
  await runDaemon({ config, loadDeviceRules, scanner, outputs, status, signal }).finally(() => client?.close());
  status.log.info("stopped; running containers keep their devices");
}
