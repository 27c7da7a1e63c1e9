import type { Config } from "../../core/config/config.ts";
import { runDaemon } from "../../core/daemon/daemon.ts";
import type { RuleSource } from "../../core/daemon/live-config.ts";
import { describeUnknown, snapshotOf } from "../../core/daemon/snapshot.ts";
import { Scanner } from "../../core/devices/scanner.ts";
import { connectToCluster, NODE_RATE } from "../../core/kube/client.ts";
import type { NodePatch } from "../../core/kube/types.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { Failure } from "../../core/text/errors.ts";
import { DeviceMetrics } from "../../labeler/device-metrics.ts";
import { hostClock } from "../../labeler/grace.ts";
import { DryRunNode, OwnNode } from "../../labeler/own-node.ts";
import { NodeReconciler } from "../../labeler/reconciler.ts";
import type { Host } from "../host.ts";
import { openConfig } from "../open-config.ts";
import { describePatch } from "../printing/patch-text.ts";

export async function run(flags: Readonly<Record<string, string | undefined>>, host: Host): Promise<void> {
  const { once, dryRun } = flags;
  const { config, status, nodeName: name } = await openConfig(flags, host);
  const client = await connectToCluster(flags, host.env, NODE_RATE);
  const scanner = new Scanner(host);
  let hasChanges = false;
  const show = (patch: NodePatch): void => {
    hasChanges = true;
    host.print(describePatch(name, patch));
  };
  const node = dryRun ? new DryRunNode(client, name, show) : new OwnNode(client, name);
  const reconciler = new NodeReconciler(node, status, hostClock(), host.env.KUBERNETES_SERVICE_HOST !== undefined);
  const loadDeviceRules = async (): Promise<RuleSource> => {
    const { DeviceRuleWatch } = await import("../../core/daemon/device-rules/watch.ts");
    return new DeviceRuleWatch({
      connect: async () => client,
      modes: ["names", "offers"],
      status,
      maxWaitMs: once ? 60_000 : undefined,
    });
  };
  try {
    if (once) {
      // A dry run says what it would do in its own words.
      if (dryRun && status.log.level === "info") status.log.level = "warn";
      await runOnce(await config.readOnce(loadDeviceRules), scanner, node, reconciler, status);
      if (dryRun) host.tell(hasChanges ? "dry run: nothing was written" : "dry run: nothing to change");
      return;
    }
    const signal = dryRun ? AbortSignal.any([host.signal, host.unread]) : host.signal;
    status.log.info({ node: name, dryRun }, "started");
    await runDaemon({
      outputs: [reconciler, new DeviceMetrics(status)],
      onUsbArrival: (device, current) => reconciler.observeArrival(device, current),
      config,
      loadDeviceRules,
      scanner,
      status,
      signal,
    });
    status.log.info("stopped; the labels stay");
  } finally {
    client.close();
  }
}

/** One snapshot, with no grace and no Events. */
async function runOnce(
  loaded: Config,
  scanner: Scanner,
  node: OwnNode,
  reconciler: NodeReconciler,
  status: Status,
): Promise<void> {
  const config = { ...loaded, settings: { ...loaded.settings, removalGrace: 0, bootGrace: 0, events: false } };
  const [scan] = await Promise.all([scanner.scan(config.scan), node.refresh()]);
  const snapshot = snapshotOf(scan, config);
  // Such a pass changes little but the Node's health, and its error should be the one line that the user reads.
  if (snapshot.unknown.wholeBus && status.log.level === "info") status.log.level = "warn";
  status.setProblem("scan", describeUnknown(snapshot, config));
  const denied = await reconciler.reconcileOnce(snapshot, config);
  if (scan.problems.length > 0)
    throw new Failure(
      `incomplete scan, so no label that depends on this was removed: ${scan.problems.slice(0, 10).join("\n")}`,
    );
  if (config.certainNames)
    throw new Failure("the DeviceRules could not be read, so only the config's rules were applied");
  if (denied.size > 0)
    throw new Failure([...denied].map(([part, reason]) => `the API server denies ${part}: ${reason}`).join("\n"));
}
