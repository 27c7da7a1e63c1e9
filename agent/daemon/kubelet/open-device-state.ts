import { mkdirSync } from "node:fs";
import type { Status } from "../../telemetry/status.ts";
import { codeOf, Failure, messageOf } from "../../text/errors.ts";
import type { PluginApi } from "./allocation/allocations.ts";
import { Checkpoint } from "./allocation/checkpoint.ts";
import { DeviceNodes } from "./container/device-nodes.ts";
import type { SystemCalls } from "./container/system-calls.ts";
import { DeviceState } from "./device-state.ts";
import { clearSockets } from "./grpc/plugin-socket.ts";
import { listAllocations } from "./grpc/pod-resources.ts";
import { registerMetrics } from "./metrics.ts";

export interface NodeFolders {
  readonly kubeletDir: string;
  readonly runDir: string;
}

/** Makes this process the node's only plugin: two would each hand out the same devices. */
export function openDeviceState(
  api: PluginApi,
  { kubeletDir, runDir }: NodeFolders,
  calls: SystemCalls,
  status: Status,
): { deviceState: DeviceState; socketFolder: string } {
  const socketFolder = `${kubeletDir}/plugins_registry/hwlabel`;
  try {
    mkdirSync(runDir, { recursive: true });
    if (!calls.lock(`${runDir}/lock`))
      throw new Failure(`another hwlabel plugin is using ${runDir}; a node can have only one`);
    clearSockets(socketFolder);
  } catch (error) {
    if (!codeOf(error)) throw error;
    throw new Failure(`${messageOf(error)}; the plugin needs uid 0, and to write in ${runDir} and ${socketFolder}`);
  }
  const deviceState = new DeviceState({
    api,
    nodes: new DeviceNodes(runDir, calls.makeNode),
    // The kubelet's watcher passes over a name that starts with a dot.
    record: new Checkpoint(`${socketFolder}/.record.json`, status),
    listAllocations: () => listAllocations(kubeletDir),
    status,
    now: () => performance.now(),
  });
  registerMetrics(status.registry, deviceState);
  return { deviceState, socketFolder };
}
