import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { DEVICE_RULES_PATH } from "../../agent/core/config/device-rules/object.ts";
import { defineDeviceRules, deviceRule, READ_RULES } from "../core/config/device-rules/objects.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import type { FakeSysfs } from "../support/sysfs.ts";
import { waitFor } from "../support/wait.ts";
import type { Figure } from "./figure.ts";
import { createSubject, memoryMiB, withCluster } from "./subject.ts";

const CHART_LIMIT_MIB = 128;
const FILE_BYTES = 1024 * 1024 - 100;

const times = <T>(count: number, make: (n: number) => T) => Array.from({ length: count }, (_, n) => make(n));
const hex = (n: number) => (n % 0x10000).toString(16).padStart(4, "0");
const thousandRules = (alternatives: number) =>
  times(1000, (rule) => ({
    name: `rule-${rule}`,
    match: times(alternatives, (n) => ({ usb: `${hex(rule)}:${hex(n)}`, serial: `S${rule}-${n}*` })),
  }));
const rules = (alternatives: number) => stringify({ rules: thousandRules(alternatives) });
/** As many of `item` as fit in a file. */
const filled = (before: string, item: string, after: string) =>
  before + item.repeat((FILE_BYTES - before.length - after.length) / item.length) + after;
const featureRules = (expression: (rule: number) => object) =>
  stringify({
    kind: "NodeFeatureRule",
    metadata: { name: "large" },
    spec: {
      rules: times(1000, (rule) => ({
        name: `rule-${rule}`,
        labels: { [`rule-${rule}`]: "true" },
        matchFeatures: [{ feature: "usb.device", matchExpressions: { serial: expression(rule) } }],
      })),
    },
  });

function plugThousands(sysfs: FakeSysfs) {
  const text = (n: number) => `${n}`.padEnd(126, "x");
  for (let n = 0; n < 1000; n++) {
    const port = `${10 + Math.floor(n / 100)}-${1 + (n % 100)}`;
    sysfs.plugUsb(port, { id: `1234:${hex(n)}`, manufacturer: text(n), product: text(n), serial: text(n) });
  }
  for (let n = 0; n < 4000; n++) sysfs.plugPci(`${hex(n + 1)}:00:00.0`, { id: `8086:${hex(n)}`, class: "0200" });
}

/** Stores them as `kubectl apply` does, with a copy of each in an annotation. */
async function applyRules(cluster: ControlPlane, objects: ReturnType<typeof thousandRules>) {
  await defineDeviceRules(cluster);
  for (const { name, match } of objects) {
    const object = deviceRule(name, { match });
    const annotations = { "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify(object) };
    await cluster.request("POST", DEVICE_RULES_PATH, { ...object, metadata: { name, annotations } });
  }
}

/** Makes the agent list every object again while it holds the old list, and shows that the newest is in force. */
async function relist(cluster: ControlPlane, node: string) {
  await cluster.stopApi("SIGKILL");
  await cluster.startApi();
  const edit = { spec: { match: [{ usb: "0403:6001" }] } };
  await waitFor("the edit", () => cluster.request("PATCH", `${DEVICE_RULES_PATH}/rule-999`, edit));
  await waitFor("its label", async () => (await cluster.labels(node))["hwlabel/rule-999"], 120_000);
}

interface Load {
  objects?: ReturnType<typeof thousandRules>;
  config?: string;
  nfdRules?: string;
  plug?: (sysfs: FakeSysfs) => void;
}

const LOADS: Record<string, Load> = {
  "1,000 rules of 5 alternatives": { config: rules(5) },
  "1,000 rules of 20 alternatives": { config: rules(20) },
  "the most values in a config": { config: filled("exclude: {serial: [", "a,", "a]}") },
  "the most matches in a config": { config: filled("rules: {name: a, match: [", "{port: a},", "{port: a}]}") },
  "1,000 NodeFeatureRules of 30 values": {
    nfdRules: featureRules((rule) => ({ op: "In", value: times(30, (n) => `S${rule}-${n}`) })),
  },
  "1,000 NodeFeatureRules of patterns": {
    nfdRules: featureRules((rule) => ({ op: "InRegexp", value: times(10, (n) => `^S${rule}-${n}[a-f]{1,40}$`) })),
  },
  "the most values in a NodeFeatureRule": {
    nfdRules: filled(
      "kind: NodeFeatureRule\nspec: {rules: [{name: a, matchFeatures: [{feature: usb.device, matchExpressions: {serial: [",
      "a,",
      "a]}}]}]}",
    ),
  },
  "1,000 USB devices and 4,000 PCI functions": { plug: plugThousands },
  "those devices and the 20 alternatives": { config: rules(20), plug: plugThousands },
  "1,000 DeviceRules of 20 alternatives, listed twice": { objects: thousandRules(20) },
};

/**
 * The peak over a start and two reloads, in each of which the agent holds the old config and the new. A container is
 * killed for its anonymous memory only: the rest is Node's executable, which the kernel can drop and read again.
 */
async function measureLoad(cluster: ControlPlane, name: string, load: Load, node: string): Promise<Figure> {
  const subject = await createSubject(cluster, node);
  load.plug?.(subject.sysfs);
  const [config, nfdRules] = ["config", "nfd"].map((file) => join(cluster.dir, `${node}-${file}.yaml`));
  const write = (round: number) => {
    writeFileSync(`${config}.new`, `${load.config ?? ""}\n# ${round}\n`);
    renameSync(`${config}.new`, config);
  };
  write(0);
  writeFileSync(nfdRules, load.nfdRules ?? "");
  if (load.objects)
    await Promise.all([applyRules(cluster, load.objects), cluster.grant(subject.account.user, [READ_RULES])]);
  const agent = subject.startAgent(
    `--config=${config}`,
    "--log-level=debug",
    ...(load.nfdRules ? [`--nfd-rules=${nfdRules}`] : []),
    ...(load.objects ? ["--device-rules=names"] : []),
  );
  const logged = (pattern: RegExp) =>
    waitFor(
      `a log line like ${pattern}`,
      () => {
        if (!agent.alive()) throw new Error(`the agent ended: ${agent.output.stderr}`);
        return pattern.test(agent.output.stderr);
      },
      120_000,
    );
  try {
    await logged(/labels are up to date/);
    await logged(/listening for kernel events/);
    for (const round of [1, 2]) {
      agent.output.stderr = "";
      write(round);
      await logged(/reloaded the config.*"scanned"/s);
    }
    if (load.objects) await relist(cluster, node);
    const peak = memoryMiB(agent.pid, "VmHWM");
    const anonymous = peak - memoryMiB(agent.pid, "RssFile");
    const bytes = (load.config ?? "").length + (load.nfdRules ?? "").length;
    return {
      name: `${name}${bytes > 0 ? `, ${Math.round(bytes / 1000)} kB` : ""}`,
      measured: `${peak.toFixed(0)} MiB at the peak, ${anonymous.toFixed(0)} of them anonymous`,
      target: `under ${CHART_LIMIT_MIB} MiB anonymous`,
      met: anonymous < CHART_LIMIT_MIB,
    };
  } finally {
    await agent.stop();
  }
}

export default withCluster(async (cluster) => {
  const figures: Figure[] = [];
  for (const [name, load] of Object.entries(LOADS))
    figures.push(await measureLoad(cluster, name, load, `limit-${figures.length}`));
  return figures;
});
