import type { Sources } from "../../config/config.ts";
import { SavedRules } from "../../daemon/device-rules/saved.ts";
import { DeviceRuleWatch } from "../../daemon/device-rules/watch.ts";
import { type ApiClient, connectToCluster, NODE_RATE } from "../../kube/client.ts";
import type { Status } from "../../telemetry/status.ts";

/** The plugin watches DeviceRules only for their offers. No object can change what the config file offers. */
export function watchOfferedRules(sources: Sources, path: string, status: Status): DeviceRuleWatch {
  let client: ApiClient | undefined;
  const connect = async (): Promise<ApiClient> => {
    client ??= await connectToCluster(sources.flags, sources.env, NODE_RATE);
    return client;
  };
  return new DeviceRuleWatch({ connect, modes: ["offers"], saved: new SavedRules(path, status), status });
}
