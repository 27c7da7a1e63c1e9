import { duration as readDuration } from "../../core/config/settings.ts";
import { growHeapSlowly } from "../../core/daemon/memory.ts";
import { connectToCluster } from "../../core/kube/client.ts";
import type { ClusterChoice } from "../../core/kube/kubeconfig/cluster-access.ts";
import { createLogger } from "../../core/telemetry/logger.ts";
import { FollowController } from "../../follow/controller.ts";
import type { Host } from "../host.ts";

interface FollowOptions extends ClusterChoice {
  readonly dryRun?: boolean;
  readonly delay: string;
  readonly interval: string;
  readonly namespace?: string;
  readonly prefix: string;
  readonly logLevel: string;
}

export async function follow(options: FollowOptions, host: Host): Promise<void> {
  const settings = {
    prefix: options.prefix,
    namespace: options.namespace,
    dryRun: options.dryRun ?? false,
    delayMs: durationOf("--delay", options.delay),
    intervalMs: durationOf("--interval", options.interval),
  };
  const log = createLogger(options.logLevel, host.tell);
  const client = await connectToCluster(options, host.env);
  growHeapSlowly(50);
  log.info(settings, "started");
  await new FollowController(client, settings, log).run(host.signal).finally(() => client.close());
}

function durationOf(flag: string, text: string): number {
  return readDuration({ origin: flag, path: "", content: text });
}
