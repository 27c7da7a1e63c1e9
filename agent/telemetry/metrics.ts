import { SCAN_SECONDS_BUCKETS, type Status } from "./status.ts";

export const METRICS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8";

type Sample = readonly [suffix: string, value: number | boolean];

/**
 * The Prometheus text format. Every name and label here is a constant, so nothing needs escaping, and a client
 * library would cost the agent more memory than its own code does.
 */
export function renderMetrics(status: Status): string {
  const scans = status.scans.complete + status.scans.incomplete;
  return [
    family("devices", "gauge", "Devices found by the last scan.", by("bus", status.devices)),
    family("labels", "gauge", "Labels that the last scan gave.", [["", status.labels]]),
    family("denied_labels", "gauge", "Changes that the API server denies.", [["", status.deniedLabels]]),
    family("scans_total", "counter", "Scans made.", by("result", status.scans)),
    family("scan_duration_seconds", "histogram", "How long scans took.", [
      ...SCAN_SECONDS_BUCKETS.map((bound, index): Sample => [`_bucket{le="${bound}"}`, status.scanBuckets[index] ?? 0]),
      ['_bucket{le="+Inf"}', scans],
      ["_sum", status.scanSeconds],
      ["_count", scans],
    ]),
    family("writes_total", "counter", "Patches applied to the Node.", [["", status.writes]]),
    family("errors_total", "counter", "Failures.", by("kind", status.errors)),
    family("config_valid", "gauge", "0 while the config on disk is broken.", [["", status.configValid]]),
    family("hotplug_active", "gauge", "1 if kernel events are heard, 0 if only polling.", [["", status.hotplug]]),
    family("last_success_timestamp_seconds", "gauge", "When the Node last agreed with a complete scan.", [
      ["", status.lastSuccessSeconds],
    ]),
  ].join("");
}

function by(label: string, values: Readonly<Record<string, number>>): Sample[] {
  return Object.entries(values).map(([name, value]) => [`{${label}="${name}"}`, value]);
}

function family(name: string, type: string, help: string, samples: readonly Sample[]): string {
  const lines = samples.map(([suffix, value]) => `hwlabel_${name}${suffix} ${Number(value)}\n`);
  return `# HELP hwlabel_${name} ${help}\n# TYPE hwlabel_${name} ${type}\n${lines.join("")}`;
}
