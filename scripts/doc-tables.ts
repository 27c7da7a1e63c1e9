import { flagOf } from "../agent/core/config/flags-and-env.ts";
import { SETTINGS, type Setting } from "../agent/core/config/settings.ts";
import { DeviceRuleWatch } from "../agent/core/daemon/device-rules/watch.ts";
import catalog from "../agent/core/rules/catalog.json" with { type: "json" };
import { Status } from "../agent/core/telemetry/status.ts";
import { DeviceMetrics } from "../agent/labeler/device-metrics.ts";
import { NodeReconciler } from "../agent/labeler/reconciler.ts";
import { registerMetrics } from "../agent/plugin/telemetry.ts";
import { textOf } from "../test/docs/pages.ts";
import { rendered } from "../test/manifests/helm.ts";

const code = (text?: string) => (text ? `\`${text}\`` : "");
const sentence = (text: string) => text.replace(/^[a-z]/, (first) => first.toUpperCase()).replace(/\.?$/, ".");

function table(heading: string[], rows: string[][]) {
  return [heading, heading.map(() => "---"), ...rows].map((cells) => `|${cells.join("|")}|\n`).join("");
}

function settingsTable() {
  const rows = Object.entries<Setting>(SETTINGS).map(([name, { fallback, help }]) => [
    code(name),
    code(flagOf(name)),
    code(fallback),
    sentence(help),
  ]);
  return table(["Field", "Flag", "Default", "Meaning"], rows);
}

function catalogTable() {
  const use = ({ name, opens = [], with: other, caveat = "" }) =>
    caveat
      ? `${name} ${caveat.replace(/\/dev\/[^\s,]+/, "`$&`")}.`
      : `${name} opens ${opens.map(code).join(" and ")}${other ? `, with ${code(other)}` : ""}.`;
  const rows = catalog.entries.map(({ name, software, kinds }) => {
    // A model's own interface is a detail of the same use.
    const uses = software.filter((each) => !("interface" in each)).map(use);
    const opened = software.flatMap(({ opens = [] }) => opens.filter((kind) => kind !== "render"));
    const given = kinds ? [...new Set([...kinds, ...opened])].map(code).join(", ") || "None" : "The defaults";
    return [code(name), given, [...new Set(uses)].join(" ").replace(/^a /, "A ")];
  });
  return table(["Name", "Kinds that belong to it", "Its usual software, and the kind of file that it opens"], rows);
}

/** Each unit declares its metrics as it is made, and uses its other parts only later. */
function metricsTable() {
  const status = new Status(undefined);
  new DeviceMetrics(status);
  new NodeReconciler(undefined, status, undefined);
  new DeviceRuleWatch({ status });
  registerMetrics(status.registry, undefined);
  const rows = status.registry
    .getMetricsAsArray()
    .map(({ name, labelNames, help }) => [code(labelNames.length ? `${name}{${labelNames}}` : name), help]);
  return table(["Metric", "Meaning"], rows);
}

async function alertsTable() {
  const on = { enabled: true };
  const [{ spec }] = await rendered("PrometheusRule", { plugin: on, podMonitor: on, alerts: on });
  const placeholders = (summary: string) =>
    summary.replace("{{ $value }}", "N").replace(/{{ \$labels\.(\w+) }}/g, (_all, label) => label.toUpperCase());
  const rows = spec.groups
    .flatMap(({ rules }) => rules)
    .map((rule) => [code(rule.alert), rule.for ?? "", placeholders(rule.annotations.summary)]);
  return table(["Alert", "After", "Summary"], rows);
}

const TABLES = {
  "docs/reference/config.md": { settings: settingsTable },
  "docs/reference/catalog.md": { catalog: catalogTable },
  "docs/reference/metrics.md": { metrics: metricsTable, alerts: alertsTable },
};

/** The pages that have tables from a definition, by path. A table stands between `<!--NAME-->` and `<!--end-->`. */
export async function generatedPages() {
  const pages = new Map<string, string>();
  for (const [page, tables] of Object.entries(TABLES)) {
    let text = textOf(page);
    for (const [name, write] of Object.entries(tables)) {
      const place = new RegExp(`<!--${name}-->.*?<!--end-->`, "s");
      if (!place.test(text)) throw new Error(`${page} has no place for the table of ${name}`);
      const content = await write();
      text = text.replace(place, () => `<!--${name}-->\n\n${content}\n<!--end-->`);
    }
    pages.set(page, text);
  }
  return pages;
}
