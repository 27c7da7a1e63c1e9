import { readDeclared } from "../../core/config/config.ts";
import { mergeDeviceRules } from "../../core/config/device-rules/merge.ts";
import { DEVICE_RULE_API_VERSION, DEVICE_RULES_PATH, readDeviceRule } from "../../core/config/device-rules/object.ts";
import { UsageError } from "../../core/text/errors.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { ComponentSet } from "./components.ts";
import type { JudgedRules } from "./input.ts";

/** Judges the DeviceRules as the agents do, against the config in their ConfigMap. Undefined if there are none. */
export async function readRules(
  reader: ClusterReader,
  sets: readonly ComponentSet[],
): Promise<JudgedRules | undefined> {
  // The API server checks rights before it looks for a resource, so a 403 on the list would not show that it exists.
  const discovery = () => reader.client.request("GET", `/apis/${DEVICE_RULE_API_VERSION}`);
  if (!(await reader.attempt("devicerules", discovery))) return undefined;
  const objects = await reader.list("devicerules", DEVICE_RULES_PATH, {}, readDeviceRule);
  if (!objects?.length) return undefined;

  const config = await readAgentConfig(reader, sets);
  if (config?.settings.deviceRules === "off") {
    const message = (name: string): string =>
      `DeviceRule ${name} has no effect, since the agents run with deviceRules: off`;
    const problems = objects.map(({ name }) => ({ name, kind: "off", message: message(name) }));
    return { accepted: [], problems, withConfig: true };
  }
  const file = config ?? (await readDeclared({ name: "", text: "deviceRules: offers" }));
  const { accepted, problems } = mergeDeviceRules(file, objects);
  return { accepted, problems, withConfig: config !== undefined };
}

async function readAgentConfig(reader: ClusterReader, sets: readonly ComponentSet[]) {
  const agents = sets.find(({ component, configMap }) => component === "agent" && configMap);
  if (!agents) return undefined;
  const path = `/api/v1/namespaces/${agents.namespace}/configmaps/${agents.configMap}`;
  const configMap = await reader.attempt("configmaps", () =>
    reader.client.request<{ data?: Record<string, string> }>("GET", path),
  );
  const text = configMap?.data?.["config.yaml"];
  if (text === undefined) return undefined;
  return readDeclared({ name: "config.yaml", text }).catch((error) => {
    // It may be a newer release's, with settings that this command does not know.
    if (error instanceof UsageError) return undefined;
    throw error;
  });
}
