import { Counter, Gauge, type Registry } from "prom-client";
import { keyOfShare, nameOfHolder } from "./allocation/allocations.ts";
import type { Allocator } from "./allocation/allocator.ts";
import type { Staleness } from "./allocation/staleness.ts";
import type { DeviceState } from "./device-state.ts";
import type { OfferedDevice } from "./discovery/device-registry.ts";

/** Each figure is worked out when it is asked for, so a name that is withdrawn leaves no series behind. */
export function registerMetrics(
  registry: Registry,
  deviceState: DeviceState,
  allocator: Allocator,
  staleness: Staleness,
): void {
  type Sample = readonly [value: number, labels?: { state: string }];
  const family = (
    Kind: typeof Gauge | typeof Counter,
    name: string,
    help: string,
    read: (name: string) => Sample[],
    labelNames = ["name"],
  ): void => {
    const metric: Gauge | Counter = new Kind({
      name: `hwlabel_plugin_${name}`,
      help,
      labelNames,
      registers: [registry],
      collect() {
        metric.reset();
        for (const { name } of deviceState.offers)
          for (const [value, labels] of read(name)) metric.inc({ name, ...labels }, value);
      },
    });
  };
  const devices = (name: string): OfferedDevice[] => [
    ...new Set(deviceState.sharesNamed(name).map(({ device }) => device)),
  ];
  const usable = (name: string): string[] => devices(name).flatMap(({ key, trouble }) => (trouble ? [] : key));
  const heldKeys = (name: string): string[] =>
    deviceState.allocations.all.flatMap(
      ({ id, resource }) => (resource === `${deviceState.prefix}/${name}` && keyOfShare(id)) || [],
    );

  family(
    Gauge,
    "devices",
    "Offered devices, by state: healthy or unhealthy.",
    (name) => [
      [usable(name).length, { state: "healthy" }],
      [devices(name).length - usable(name).length, { state: "unhealthy" }],
    ],
    ["name", "state"],
  );
  family(Gauge, "holders", "Shares that pods hold.", (name) => [[heldKeys(name).length]]);
  family(Gauge, "stranded_holders", "Held shares whose device is away or unusable.", (name) => {
    const keys = new Set(usable(name));
    return [[heldKeys(name).filter((key) => !keys.has(key)).length]];
  });
  family(Gauge, "stale_holders", "Running containers whose device is plugged in, but at other numbers.", (name) => {
    const held = deviceState.sharesNamed(name).flatMap(({ allocation }) => allocation ?? []);
    // Where the kubelet's list cannot be read, each share counts as a container.
    const containers = held
      .filter((allocation) => staleness.isStale(allocation))
      .flatMap(({ id, holders }) => holders?.map(nameOfHolder) ?? id);
    return [[new Set(containers).size]];
  });
  family(Gauge, "registered", "1 while the kubelet knows of the name.", (name) => [
    [Number(deviceState.registered.has(name))],
  ]);
  family(Counter, "refusals_total", "Times that a container was refused its device.", (name) => [
    [allocator.refusals.get(name) ?? 0],
  ]);
}
