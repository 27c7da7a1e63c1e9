import { mkdirSync } from "node:fs";
import type { Output } from "../core/daemon/output.ts";
import type { Status } from "../core/telemetry/status.ts";
import { codeOf, Failure, messageOf } from "../core/text/errors.ts";
import type { PluginApi } from "./allocation/allocations.ts";
import { Checkpoint } from "./allocation/checkpoint.ts";
import { Allocator } from "./allocator.ts";
import { DeviceNodes } from "./container/device-nodes.ts";
import type { SystemCalls } from "./container/system-calls.ts";
import { Controller } from "./controller.ts";
import { ClaimSpecs } from "./dra/cdi.ts";
import { checkSocketFolder, clearSockets } from "./grpc/plugin-socket.ts";
import { listShares } from "./grpc/pod-resources.ts";
import { Guard } from "./guard/guard.ts";
import { findNode } from "./guard/pod-node.ts";
import { HolderSync } from "./holder-sync.ts";
import { Readiness, registerMetrics } from "./telemetry.ts";

export interface PluginOptions {
  readonly api: PluginApi;
  readonly kubeletDir: string;
  readonly runDir: string;
  readonly cdiDir: string;
  readonly cgroupDir: string;
  readonly bpfDir: string;
}

/** What both of the kubelet's APIs build on. */
export interface PluginCore {
  readonly controller: Controller;
  readonly allocator: Allocator;
  readonly claimSpecs: ClaimSpecs;
  readonly readiness: Readiness;
  readonly nodes: DeviceNodes;
  readonly socketFolder: string;
  readonly status: Status;
  readonly now: () => number;
  readonly outputs: readonly Output[];
}

export function openPlugin(options: PluginOptions, calls: SystemCalls, status: Status): PluginCore {
  const { api, kubeletDir, runDir, cdiDir } = options;
  const now = (): number => performance.now();
  const socketFolder = `${kubeletDir}/plugins_registry/hwlabel`;
  lockFolders(runDir, socketFolder, calls);

  const nodes = new DeviceNodes(runDir, calls.makeNode);
  const guard = new Guard({
    api,
    runDir,
    nodes,
    findNode: () => findNode({ ...options, socketFolder, calls, status }),
    status,
  });
  // The kubelet's watcher ignores a name that starts with a dot.
  const checkpoint = new Checkpoint(`${socketFolder}/.record.json`, `${runDir}/record.json`, status);
  const claimSpecs = new ClaimSpecs({ folder: cdiDir, nodes, guard, status });
  const controller = new Controller({
    api,
    checkpoint,
    nodes,
    guard,
    claimSpecs: api === "dra" ? claimSpecs : undefined,
    status,
    now,
  });
  const holders = new HolderSync({ controller, guard, listShares: () => listShares(kubeletDir), status, now });
  const allocator = new Allocator({ controller, holders, nodes, guard });
  const readiness = new Readiness(controller, status);
  registerMetrics(status.registry, { controller, allocator, readiness });
  const outputs = [controller, holders];
  return { controller, allocator, claimSpecs, readiness, nodes, socketFolder, status, now, outputs };
}

/** Makes this process the node's only plugin: two would each hand out the same devices. */
function lockFolders(runDir: string, socketFolder: string, { lock }: SystemCalls): void {
  try {
    checkSocketFolder(socketFolder);
    for (const folder of [runDir, socketFolder]) mkdirSync(folder, { recursive: true });
    const taken = [`${runDir}/lock`, socketFolder].find((path) => !lock(path));
    if (taken) throw new Failure(`another hwlabel plugin has locked ${taken}; a node can have only one`);
    clearSockets(socketFolder);
  } catch (error) {
    if (!codeOf(error)) throw error;
    throw new Failure(`${messageOf(error)}; the plugin needs uid 0, and to write in ${runDir} and ${socketFolder}`);
  }
}
