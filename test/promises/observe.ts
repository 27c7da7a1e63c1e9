import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import { runHwlabel, startHwlabel } from "../support/product.ts";
import { unpackSysfs } from "../support/sysfs.ts";

const FIXTURES = join(import.meta.dirname, "../fixtures");
const FIRST_COMMANDS = ["scan", "run", "devices", "rule", "cleanup", "pin", "why", "follow"];

export const NODE = "released";
export const RELEASES = {
  "93ccbbb": { dir: join(FIXTURES, "released"), commands: FIRST_COMMANDS },
  "9be8d87": { dir: join(FIXTURES, "released-9be8d87"), commands: [...FIRST_COMMANDS, "plugin"] },
};

const POD = {
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "waiting" },
  spec: { nodeSelector: { "hwlabel/zigbee": "true", "hwlabel/gps": "true" }, containers: [{ name: "a", image: "a" }] },
};
const VARIABLES = {
  HWLABEL_PREFIX: "devices.example.com",
  HWLABEL_SERIALS: "true",
  HWLABEL_CATALOG: "false",
  HWLABEL_PCI_CLASSES: "03,06",
  HWLABEL_FORMATS: "hwlabel,nudl",
  HWLABEL_NUDL_PREFIX: "nudl.example.com",
};

/** All that a build of hwlabel shows to scripts, dashboards and the cluster, on the recorded trees. */
export async function observe(cluster: ControlPlane, { dir, commands }, program?: string) {
  const config = join(dir, "config.yaml");
  const [homelab, hubs] = (["homelab", "qemu-hubs"] as const).map((tree) =>
    unpackSysfs(tree, mkdtempSync(join(cluster.dir, "tree-"))),
  );
  const env = { HWLABEL_KUBECONFIG: cluster.kubeconfig, HWLABEL_SYSFS_ROOT: homelab, NODE_NAME: NODE };
  const print = async (args: string[], more = {}, stdin = "") =>
    (await runHwlabel(args, { program, env: { ...env, ...more }, stdin })).stdout;
  const json = async (args: string[], more = {}) =>
    JSON.parse((await print([...args, "-o", "json"], more)).replaceAll(FIXTURES, ""), withoutWording);

  await cluster.createNode(NODE);
  await cluster.request("POST", "/api/v1/namespaces/default/pods", POD);
  const agent = startHwlabel(["run", "--config", config], { program, env });
  const metrics = await Promise.all([agent.waitForLog(/serving probes/), agent.waitForLog(/labels are up to date/)])
    .then(async ([{ port }]) => (await fetch(`http://127.0.0.1:${port}/metrics`)).text())
    .finally(agent.stop);
  const { labels, annotations } = (await cluster.node(NODE)).metadata;

  const flags: Record<string, string[]> = {};
  for (const command of commands)
    flags[command] = (await print([command, "--help"])).match(/(?<=^ {2}(-\w, )?)--?[\w-]+( <)?/gm) ?? [];
  return {
    flags,
    metrics: metrics.match(/^# TYPE .*|^hwlabel_\w+(\{.*\})?/gm),
    node: { labels, annotations },
    scan: await json(["scan", "--explain", "--config", config]),
    scanByDefault: await json(["scan", "--sysfs-root", hubs]),
    labelsByVariables: (await json(["scan"], VARIABLES)).labels,
    devices: await json(["devices", "--node", NODE]),
    ...(commands.includes("plugin") && {
      summary: await json(["devices", "--summary"]),
      missing: await json(["devices", "--missing"]),
      request: await print(["pin", "--request", "zigbee", "-f", "-"], {}, JSON.stringify(POD)),
    }),
    why: await json(["why", POD.metadata.name]),
    rule: await print(["rule", "meter", "1-2"]),
    pin: await print(["pin", "zigbee", "--at-least", "2", "-f", "-"], {}, JSON.stringify(POD)),
  };
}

/** Sentences are for people, and may be reworded. */
function withoutWording(key: string, value: unknown) {
  if (key === "warnings" && Array.isArray(value)) return value.map((warning) => typeof warning);
  return key === "message" || key === "remedy" ? typeof value : value;
}
