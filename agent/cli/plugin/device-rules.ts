import { SavedRules } from "../../core/daemon/device-rules/saved.ts";
import { DeviceRuleWatch } from "../../core/daemon/device-rules/watch.ts";
import type { ApiClient } from "../../core/kube/client.ts";
import type { Status } from "../../core/telemetry/status.ts";

/** The plugin watches DeviceRules only for their offers. No object can change what the config file offers. */
export function watchOfferedRules(connect: () => Promise<ApiClient>, path: string, status: Status): DeviceRuleWatch {
  return new DeviceRuleWatch({ connect, modes: ["offers"], saved: new SavedRules(path, status), status });
}
