import { hostname } from "node:os";
import { loadConfig } from "../core/config/config.ts";
import type { FlagsAndEnv } from "../core/config/flags-and-env.ts";
import { LiveConfig } from "../core/daemon/live-config.ts";
import { keepMemoryLowIfLarge } from "../core/daemon/memory.ts";
import { createLogger } from "../core/telemetry/logger.ts";
import { Status } from "../core/telemetry/status.ts";
import type { Host } from "./host.ts";

/** Loads a daemon's config. A command that held the loaded file itself would keep it in memory after a reload. */
export async function openConfig(
  flags: FlagsAndEnv["flags"],
  host: Host,
): Promise<{ config: LiveConfig; status: Status; nodeName: string }> {
  const sources = { flags, env: host.env, platform: host.platform, onRead: keepMemoryLowIfLarge };
  const file = await loadConfig(sources);
  const status = new Status(createLogger(file.settings.logLevel, host.tell));
  const nodeName = file.settings.nodeName ?? hostname().toLowerCase();
  return { config: new LiveConfig(file, sources, status), status, nodeName };
}
