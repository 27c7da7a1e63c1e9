import { readDeclared } from "../../core/config/config.ts";
import { mergeDeviceRules } from "../../core/config/device-rules/merge.ts";
import { DEVICE_RULE_API_VERSION, DEVICE_RULES_PATH, readDeviceRule } from "../../core/config/device-rules/object.ts";
import type { NodeReport } from "../../core/inventory/node-report.ts";
import { UsageError } from "../../core/text/errors.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { sentence } from "../why/finding.ts";
import type { ComponentSet } from "./components.ts";
import type { Problem } from "./problem.ts";

/** The DeviceRules, as the agents judge them. */
export interface JudgedRules {
  readonly accepted: readonly string[];
  readonly problems: readonly { readonly name: string; readonly kind: string; readonly message: string }[];
  /** False if the agents' config file was not found, so that a clash with it would go unseen. */
  readonly withConfig: boolean;
}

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

const REMEDIES: Readonly<Record<string, string>> = {
  off: "Set deviceRules to names or offers, or delete the object.",
  "offer-ignored": "Set deviceRules to offers, or remove the object's offer.",
  "over-limit": "`kubectl get devicerules` lists them; the oldest are kept.",
};

export function badRules({ problems }: JudgedRules): Problem[] {
  return problems.map(({ name, kind, message }) => ({
    kind: "bad-rule",
    name,
    message: sentence(message),
    remedy: REMEDIES[kind] ?? `Run: kubectl edit devicerule ${name}`,
    foldKey: kind,
  }));
}

export function unmatchedRules({ accepted }: JudgedRules, nodes: Iterable<Pick<NodeReport, "counts">>): Problem[] {
  const unmatched = new Set(accepted);
  for (const { counts } of nodes) for (const name of counts.keys()) unmatched.delete(name);
  return [...unmatched].map((name) => ({
    kind: "unmatched-rule",
    name,
    message: `DeviceRule ${name} matches no device on any node that reports.`,
    remedy: "Compare its match with what `hwlabel devices` lists, or plug the device in.",
  }));
}
