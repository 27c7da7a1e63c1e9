import { mkdirSync } from "node:fs";
import type { Output } from "../core/daemon/output.ts";
import type { Status } from "../core/telemetry/status.ts";
import { codeOf, Failure, messageOf } from "../core/text/errors.ts";
import type { PluginApi } from "./allocation/allocations.ts";
import { Allocator } from "./allocation/allocator.ts";
import { Checkpoint } from "./allocation/checkpoint.ts";
import { HolderSync } from "./allocation/holder-sync.ts";
import { Staleness } from "./allocation/staleness.ts";
import { DeviceNodes } from "./container/device-nodes.ts";
import type { SystemCalls } from "./container/system-calls.ts";
import { DeviceState } from "./device-state.ts";
import { checkSocketFolder, clearSockets } from "./grpc/plugin-socket.ts";
import { listAllocations } from "./grpc/pod-resources.ts";
import { registerMetrics } from "./metrics.ts";

export interface NodeFolders {
  readonly kubeletDir: string;
  readonly runDir: string;
}

/** What both of the kubelet's APIs build on. */
export interface PluginCore {
  readonly deviceState: DeviceState;
  readonly allocator: Allocator;
  readonly staleness: Staleness;
  readonly nodes: DeviceNodes;
  readonly runDir: string;
  readonly socketFolder: string;
  /** These must hear each snapshot before the API's own output does. */
  readonly outputs: readonly Output[];
}

/** Makes this process the node's only plugin: two would each hand out the same devices. */
export function openDeviceState(
  api: PluginApi,
  { kubeletDir, runDir }: NodeFolders,
  calls: SystemCalls,
  status: Status,
): PluginCore {
  const now = (): number => performance.now();
  const socketFolder = `${kubeletDir}/plugins_registry/hwlabel`;
  try {
    checkSocketFolder(socketFolder);
    for (const folder of [runDir, socketFolder]) mkdirSync(folder, { recursive: true });
    const taken = [`${runDir}/lock`, socketFolder].find((path) => !calls.lock(path));
    if (taken) throw new Failure(`another hwlabel plugin has locked ${taken}; a node can have only one`);
    clearSockets(socketFolder);
  } catch (error) {
    if (!codeOf(error)) throw error;
    throw new Failure(`${messageOf(error)}; the plugin needs uid 0, and to write in ${runDir} and ${socketFolder}`);
  }
  const nodes = new DeviceNodes(runDir, calls.makeNode);
  // The kubelet's watcher ignores a name that starts with a dot.
  const checkpoint = new Checkpoint(`${socketFolder}/.record.json`, `${runDir}/record.json`, status);
  const deviceState = new DeviceState({ api, nodes, checkpoint, status, now });
  const holders = new HolderSync(deviceState, () => listAllocations(kubeletDir), { status, now });
  const allocator = new Allocator(deviceState, holders, nodes);
  const staleness = new Staleness(deviceState);
  registerMetrics(status.registry, deviceState, allocator, staleness);
  return { deviceState, allocator, staleness, nodes, runDir, socketFolder, outputs: [deviceState, holders] };
}
