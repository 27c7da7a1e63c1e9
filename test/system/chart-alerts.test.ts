import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { objectsIn, renderChart } from "../manifests/helm.ts";
import { run } from "../support/control-plane/run.ts";
import { findDebianProgram } from "../support/debian-program.ts";
import { scratchDir } from "../support/scratch.ts";

// An hour of samples, a minute apart.
const CASES = {
  HwlabelDown: { metric: "up", well: "1x60", ill: "0x60" },
  HwlabelStale: { metric: "hwlabel_last_success_timestamp_seconds", well: "0+60x60", ill: "0x60" },
  HwlabelConfigInvalid: { metric: "hwlabel_config_valid", well: "1x60", ill: "0x60" },
  HwlabelLabelsDenied: { metric: "hwlabel_denied_labels", well: "0x58 3 3", ill: "3x60" },
  HwlabelPollingOnly: { metric: "hwlabel_hotplug_active", well: "1x60", ill: "0x60" },
  HwlabelDeviceMissing: { metric: "hwlabel_missing_devices", well: "0x56 1x3", ill: "0x50 1x9" },
  // A hub with eight sticks is plugged in once; a lone stick comes back every two minutes.
  HwlabelDeviceFlapping: {
    metric: "hwlabel_device_arrivals_total",
    well: "0x55 8x4",
    ill: "0x48 1 1 2 2 3 3 4 4 5 5 6 6",
    beside: { metric: "hwlabel_named_devices", well: "0x55 8x4", ill: "1x60" },
  },
  HwlabelPluginDown: { job: "hwlabel-plugin", metric: "up", well: "1x55 0x4", ill: "0x60" },
  HwlabelPluginNotRegistered: {
    job: "hwlabel-plugin",
    metric: "hwlabel_plugin_registered",
    well: "1x55 0x4",
    ill: "0x60",
  },
  HwlabelHeldDeviceAway: {
    job: "hwlabel-plugin",
    metric: "hwlabel_plugin_stranded_holders",
    well: "0x57 1x2",
    ill: "1x60",
  },
  HwlabelUnguardedHolder: {
    job: "hwlabel-plugin",
    metric: "hwlabel_plugin_unguarded_holders",
    well: "0x57 1x2",
    ill: "1x60",
  },
};

function seriesOf({ job = "hwlabel", metric, well, ill }) {
  return [
    { series: `${metric}{job="hwlabel/${job}",node="well"}`, values: well },
    { series: `${metric}{job="hwlabel/${job}",node="ill"}`, values: ill },
    { series: `${metric}{job="another",node="elsewhere"}`, values: ill },
  ];
}

test("each alert fires for the node that has its fault, and for no other", async () => {
  const objects = objectsIn(
    await renderChart({ plugin: { enabled: true }, podMonitor: { enabled: true }, alerts: { enabled: true } }),
  );
  const { spec } = objects.find((object) => object.kind === "PrometheusRule");
  expect(spec.groups.flatMap((group) => group.rules).map((rule) => rule.alert)).toEqual(Object.keys(CASES));

  const tests = Object.entries(CASES).map(([alert, samples]) => ({
    interval: "1m",
    input_series: [...seriesOf(samples), ...("beside" in samples ? seriesOf(samples.beside) : [])],
    promql_expr_test: [
      {
        expr: 'count by (alertname, node) (ALERTS{alertstate="firing"})',
        eval_time: "60m",
        exp_samples: [{ labels: `{alertname="${alert}",node="ill"}`, value: 1 }],
      },
    ],
  }));
  const cwd = scratchDir();
  writeFileSync(join(cwd, "rules.json"), JSON.stringify(spec));
  writeFileSync(join(cwd, "tests.json"), JSON.stringify({ rule_files: ["rules.json"], tests }));
  const promtool = await findDebianProgram("promtool", "promtool", "prometheus");
  expect(await run(promtool, ["test", "rules", "tests.json"], { cwd })).toContain("SUCCESS");
});
