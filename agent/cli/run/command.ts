import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { type Config, loadConfig } from "../../config/config.ts";
import { runDaemon } from "../../daemon/daemon.ts";
import { DeviceMetrics } from "../../daemon/device-metrics.ts";
import { LiveConfig } from "../../daemon/live-config.ts";
import { keepMemoryLowIfLarge } from "../../daemon/memory.ts";
import { hostClock } from "../../daemon/node/clock.ts";
import { DryRunNode } from "../../daemon/node/dry-run-node.ts";
import type { KeyedNotice } from "../../daemon/node/notices.ts";
import { clusterOutputs } from "../../daemon/node/outputs.ts";
import { type NodeAccess, OwnNode } from "../../daemon/node/own-node.ts";
import { snapshotOf } from "../../daemon/snapshot.ts";
import { Scanner } from "../../devices/scanner.ts";
import { connectToCluster, NODE_RATE } from "../../kube/client.ts";
import { recordEvent } from "../../kube/requests/events.ts";
import { createLogger } from "../../telemetry/logger.ts";
import { Status } from "../../telemetry/status.ts";
import { Failure } from "../../text/errors.ts";
import type { Host } from "../host.ts";
import { describePatch } from "../printing/patch-text.ts";

export async function run(flags: Readonly<Record<string, string | undefined>>, host: Host): Promise<void> {
  const sources = { flags, env: host.env, platform: host.platform, onRead: keepMemoryLowIfLarge };
  const { once, dryRun } = flags;
  const config = await loadConfig(sources);
  const client = await connectToCluster(flags, host.env, NODE_RATE);
  const name = config.settings.nodeName ?? hostname().toLowerCase();
  const status = new Status(createLogger(config.settings.logLevel, host.tell));
  const scanner = new Scanner(host);
  const realNode = new OwnNode(client, name);
  let rehearsed = false;
  const show = (text: string): void => {
    rehearsed = true;
    host.print(text);
  };
  const node = dryRun ? new DryRunNode(realNode, (patch) => show(describePatch(name, patch))) : realNode;
  try {
    if (once) {
      // A dry run says what it would do in its own words.
      if (dryRun && status.log.level === "info") status.log.level = "warn";
      await runOnce(config, scanner, node, status);
      if (dryRun) host.tell(rehearsed ? "dry run: nothing was written" : "dry run: nothing to change");
      return;
    }
    const record = async (notice: KeyedNotice): Promise<void> => {
      if (!dryRun) await recordEvent(client, "hwlabel", { kind: "Node", name }, notice);
    };
    const outputs = [...clusterOutputs(node, record, status, hostClock()), new DeviceMetrics(status)];
    const signal = dryRun ? AbortSignal.any([host.signal, host.unread]) : host.signal;
    status.log.info({ node: name, dryRun }, "started");
    await runDaemon({ config: new LiveConfig(config, sources, status), scanner, outputs, status, signal });
    status.log.info("stopped; the labels stay");
  } finally {
    client.close();
  }
}

/** One snapshot, with no grace and no Events. */
async function runOnce(loaded: Config, scanner: Scanner, node: NodeAccess, status: Status): Promise<void> {
  const config = { ...loaded, settings: { ...loaded.settings, removalGrace: 0, bootGrace: 0, events: false } };
  status.logOnce("config-warnings", "warn", config.warnings);
  const [scan] = await Promise.all([scanner.scan(config.scan), node.refresh()]);
  const snapshot = snapshotOf(scan, config);
  const outputs = clusterOutputs(node, async () => {}, status, hostClock());
  for (const output of outputs) output.observe(snapshot, config);
  const [, , output] = outputs;
  for (let step = await output.publish(); step.did === "wait"; step = await output.publish()) await sleep(step.ms);
  if (scan.problems.length > 0)
    throw new Failure(`incomplete scan, so no label was removed: ${scan.problems.slice(0, 10).join("\n")}`);
  if (output.denied.size > 0)
    throw new Failure(
      [...output.denied].map(([part, reason]) => `the API server denies ${part}: ${reason}`).join("\n"),
    );
}
