import { rmSync } from "node:fs";
import { resolve } from "node:path";
import type { FlagsAndEnv } from "../../core/config/flags-and-env.ts";
import { runDaemon } from "../../core/daemon/daemon.ts";
import type { RuleSource } from "../../core/daemon/live-config.ts";
import type { Output } from "../../core/daemon/output.ts";
import { Scanner } from "../../core/devices/scanner.ts";
import { ALLOCATIONS } from "../../core/inventory/allocations.ts";
import { type ApiClient, connectToCluster, NODE_RATE } from "../../core/kube/client.ts";
import type { ClusterChoice } from "../../core/kube/kubeconfig/cluster-access.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { messageOf, UsageError } from "../../core/text/errors.ts";
import { AnnotationOutput } from "../../plugin/annotation.ts";
import { loadSystemCalls } from "../../plugin/container/system-calls.ts";
import { DevicePluginOutput } from "../../plugin/device-plugin.ts";
import { openPlugin, type PluginOptions } from "../../plugin/open.ts";
import type { Host } from "../host.ts";
import { openConfig } from "../open-config.ts";

type PluginFlags = FlagsAndEnv["flags"] & ClusterChoice & PluginOptions;

const MAX_DRIVER_NAME = 63;

export async function plugin(flags: PluginFlags, host: Host): Promise<void> {
  if (host.platform !== "linux") throw new UsageError("the plugin finds a device's files in sysfs, so it needs Linux");
  const { api } = flags;
  const kubeletDir = resolve(flags.kubeletDir);
  // The config file is the agent's too, and may tell the agent to use libusb.
  const { config, status, nodeName: node } = await openConfig({ ...flags, usbSource: "sysfs" }, host);
  const { settings } = config.current;
  if (api === "dra" && settings.prefix.length > MAX_DRIVER_NAME)
    throw new UsageError(
      `prefix: with --api dra it names the driver, so it may have at most ${MAX_DRIVER_NAME} characters`,
    );

  const options = {
    api,
    kubeletDir,
    runDir: resolve(flags.runDir),
    cdiDir: resolve(flags.cdiDir),
    cgroupDir: resolve(flags.cgroupDir),
    bpfDir: resolve(flags.bpfDir),
  };
  const core = openPlugin(options, await loadSystemCalls(), status);
  let client: ApiClient | undefined;
  const connect = async (): Promise<ApiClient> => {
    client ??= await connectToCluster(flags, host.env, NODE_RATE);
    return client;
  };

  const outputs: Output[] = [...core.outputs];
  if (api === "dra") {
    const { DraOutput } = await import("../../plugin/dra/driver.ts");
    outputs.push(new DraOutput({ ...core, node, kubeletDir, client: await connect() }));
  } else {
    await connect().catch((error: unknown) =>
      status.log.info(`${ALLOCATIONS} is not written, and pods still get their devices: ${messageOf(error)}`),
    );
    outputs.push(new DevicePluginOutput({ ...core, node, client }));
  }
  if (client) outputs.push(new AnnotationOutput({ ...core, node, client }));

  // The kubelet's watcher ignores a name that starts with a dot.
  const savedRules = `${core.socketFolder}/.device-rules.json`;
  // A list from an earlier run must not come back into force when the feature is turned on again.
  if (settings.deviceRules === "off") rmSync(savedRules, { force: true });
  const loadDeviceRules = (): Promise<RuleSource> => watchOfferedRules(connect, savedRules, status);

  status.log.info({ api }, "started");
  try {
    await runDaemon({ config, loadDeviceRules, scanner: new Scanner(host), outputs, status, signal: host.signal });
  } finally {
    client?.close();
  }
  status.log.info("stopped; running containers keep their devices");
}

/** The plugin watches DeviceRules only for their offers. No object can change what the config file offers. */
async function watchOfferedRules(connect: () => Promise<ApiClient>, path: string, status: Status): Promise<RuleSource> {
  const { SavedRules } = await import("../../core/daemon/device-rules/saved.ts");
  const { DeviceRuleWatch } = await import("../../core/daemon/device-rules/watch.ts");
  return new DeviceRuleWatch({ connect, modes: ["offers"], saved: new SavedRules(path, status), status });
}
