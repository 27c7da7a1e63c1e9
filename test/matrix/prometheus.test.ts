// A real Prometheus, with the chart's alerts and dashboard, beside a real agent and plugin. The plugin needs root.
import { writeFileSync } from "node:fs";
import { expect, onTestFinished } from "vitest";
import { objectsIn, renderChart } from "../manifests/helm.ts";
import { startFakeKubelet } from "../plugin/fake-kubelet.ts";
import { ftdi, Machine } from "../plugin/machine.ts";
import { useControlPlane } from "../support/agent.ts";
import { startDaemon } from "../support/control-plane/daemon.ts";
import { freePort } from "../support/control-plane/ports.ts";
import { findDebianProgram } from "../support/debian-program.ts";
import { startHwlabel } from "../support/product.ts";
import { scenario } from "../support/scenario.ts";
import { scratchDir } from "../support/scratch.ts";

const cluster = useControlPlane();
const POLL = { timeout: 120_000, interval: 500 };
const NODE = "shop-17";
const VALUES = {
  ...{ rules: [{ name: "meter", match: { usb: "0403:6001" } }], offer: ["meter"], expect: ["meter"] },
  ...{ removalGrace: "0s", bootGrace: "0s", pollSchedule: "* * * * * *" },
  ...Object.fromEntries(["plugin", "podMonitor", "alerts", "dashboard"].map((part) => [part, { enabled: true }])),
};

/** Scrapes each job's port every second, with the labels that the chart's PodMonitors give. */
async function startPrometheus(dir: string, { groups }, ports: Record<string, number>) {
  // The alerts' test with promtool covers how long each waits. Here they wait two seconds.
  for (const rule of groups.flatMap(({ rules }) => rules)) rule.for &&= "2s";
  writeFileSync(`${dir}/rules.json`, JSON.stringify({ groups }));
  const config = {
    global: { scrape_interval: "1s", evaluation_interval: "1s" },
    rule_files: ["rules.json"],
    scrape_configs: Object.entries(ports).map(([job_name, port]) => ({
      job_name,
      static_configs: [{ targets: [`127.0.0.1:${port}`], labels: { node: NODE } }],
    })),
  };
  writeFileSync(`${dir}/prometheus.json`, JSON.stringify(config));
  const address = `127.0.0.1:${await freePort()}`;
  const flags = [
    `--config.file=${dir}/prometheus.json`,
    `--storage.tsdb.path=${dir}/data`,
    `--web.listen-address=${address}`,
  ];
  const daemon = startDaemon(await findDebianProgram("prometheus", "prometheus"), flags, `${dir}/prometheus.log`);
  onTestFinished(() => daemon.stop());
  await daemon.ready(async () => (await fetch(`http://${address}/-/ready`)).ok);
  async function ask(path: string, parameters = {}) {
    const { data, error } = await (
      await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`)
    ).json();
    if (error) throw new Error(error);
    return data;
  }
  return {
    ask,
    values: async (query: string) => (await ask("query", { query })).result.map(({ value }) => Number(value[1])),
    firing: async () => (await ask("alerts")).alerts.filter(({ state }) => state === "firing"),
  };
}

scenario("Prometheus scrapes the agent and the plugin, raises the alert, and fills the dashboard", async (step) => {
  const dir = scratchDir();
  const objects = objectsIn(await renderChart(VALUES));
  const named = (kind: string, name: string) =>
    objects.find((each) => each.kind === kind && each.metadata.name === name);
  writeFileSync(`${dir}/config.yaml`, named("ConfigMap", "hwlabel").data["config.yaml"]);
  const [machine, stick] = [new Machine(`${dir}/sys`), ftdi("A50285BI")];
  machine.plug(stick, "0/1");
  await cluster.createNode(NODE);
  const kubelet = await startFakeKubelet(dir);
  onTestFinished(kubelet.stop);

  async function start(...args: string[]) {
    const flags = [`--config=${dir}/config.yaml`, `--sysfs-root=${machine.root}`, "--listen=127.0.0.1:0"];
    const program = startHwlabel([...args, ...flags], { env: { KUBECONFIG: cluster.kubeconfig, NODE_NAME: NODE } });
    onTestFinished(async () => void (await program.stop()));
    return (await program.waitForLog(/serving probes/)).port;
  }
  const [agentJob, pluginJob] = objects
    .filter(({ kind }) => kind === "PodMonitor")
    .map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);
  const prometheus = await startPrometheus(dir, named("PrometheusRule", "hwlabel").spec, {
    [agentJob]: await start("run"),
    [pluginJob]: await start("plugin", `--kubelet-dir=${dir}`, `--run-dir=${dir}/run`, `--cgroup-dir=${dir}`),
  });
  const reaches = (query: string, value: number) => expect.poll(() => prometheus.values(query), POLL).toEqual([value]);
  const missing = async () =>
    (await prometheus.firing()).filter(({ labels }) => labels.alertname === "HwlabelDeviceMissing");

  await step("both are scraped, and a held stick raises no alert", async () => {
    const resource = await kubelet.watch("hwlabel/meter");
    await resource.allocate(...(await resource.until(1)));
    await reaches("sum(up)", 2);
    await reaches("hwlabel_plugin_holders", 1);
    await reaches("hwlabel_missing_devices", 0);
    expect(await missing()).toEqual([]);
  });

  await step("HwlabelDeviceMissing fires when the stick goes, and ends when it is back", async () => {
    machine.unplug(stick);
    const summary = expect.stringContaining("The node shop-17 lacks 1 of its expected meter");
    await expect
      .poll(missing, POLL)
      .toMatchObject([{ labels: { node: NODE, name: "meter" }, annotations: { summary } }]);
    machine.plug(stick, "0/1");
    await expect.poll(missing, POLL).toEqual([]);
  });

  await step("once the stick has flapped and gone, every query of the dashboard has data", async () => {
    machine.unplug(stick);
    await reaches("hwlabel_named_devices", 0);
    machine.plug(stick, "0/1");
    await reaches("hwlabel_device_arrivals_total", 2);
    machine.unplug(stick);

    const { metadata, data } = named("ConfigMap", "hwlabel-dashboard");
    expect(metadata.labels).toHaveProperty("grafana_dashboard", "1");
    const { panels, templating } = JSON.parse(data["hwlabel.json"]);
    const [, series, label] = /^label_values\((.*), (\w+)\)$/.exec(
      templating.list.find(({ name }) => name === "node").query,
    );
    expect(await prometheus.ask(`label/${label}/values`, { "match[]": series })).toEqual([NODE]);
    const queries = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
    expect(queries.length).toBeGreaterThan(10);
    for (const query of queries) {
      const numbers = async (node: string) =>
        (await prometheus.values(query.replaceAll("$node", node))).filter(Number.isFinite);
      await expect.poll(() => numbers(".*"), { ...POLL, message: query }).not.toEqual([]);
      expect(await numbers("another"), query).toEqual([]);
    }
  });
});
