import type { Counter, Gauge } from "prom-client";
import type { Config } from "../core/config/config.ts";
import type { Output } from "../core/daemon/output.ts";
import { countNames, type FoundDevice, type Snapshot } from "../core/daemon/snapshot.ts";
import type { Status } from "../core/telemetry/status.ts";

/**
 * The devices as the last scan found them, with no grace, so that a flapping one shows. A name has series once a
 * device has had it or it is expected, and for as long as the config gives it.
 */
export class DeviceMetrics implements Output {
  readonly #devices: Gauge<"bus">;
  readonly #named: Gauge<"name">;
  readonly #arrivals: Counter<"name">;
  readonly #names = new Set<string>();
  /** What the last scan found plugged in, each with the name that it counts for. */
  #plugs: Map<string, string> | undefined;
  #config: Config | undefined;

  constructor(status: Status) {
    this.#devices = status.gauge("devices", "Devices in the last scan, by bus: usb, pci or subsystem.", "bus");
    this.#named = status.gauge(
      "named_devices",
      "Devices of each name in the last scan that could count them, with no grace.",
      "name",
    );
    this.#arrivals = status.counter(
      "device_arrivals_total",
      "Arrivals of devices of each name, quick replugs too.",
      "name",
    );
    for (const bus of ["usb", "pci", "subsystem"]) this.#devices.set({ bus }, 0);
  }

  observe(snapshot: Snapshot, config: Config): void {
    if (config !== this.#config) this.#applyConfig(config);
    const byBus = { usb: 0, pci: 0, subsystem: 0 };
    for (const { bus } of [...snapshot.devices.map(({ device }) => device), ...snapshot.excluded]) byBus[bus]++;
    for (const [bus, count] of Object.entries(byBus)) this.#devices.set({ bus }, count);
    if (snapshot.unknown.wholeBus) return;

    const counts = countNames(snapshot);
    for (const name of counts.keys()) this.#track(name);
    for (const name of this.#names)
      if (!snapshot.unknown.hasName(name)) this.#named.set({ name }, counts.get(name) ?? 0);
    this.#countArrivals(snapshot);
  }

  #countArrivals({ devices, unknown, withFleeting }: Snapshot): void {
    const present = new Set(devices.map(({ device }) => device));
    for (const found of this.#plugs ? (withFleeting?.devices ?? devices) : []) {
      for (const name of found.names) {
        if (present.has(found.device) && this.#plugs?.has(plugOf(found, name))) continue;
        this.#track(name);
        this.#arrivals.inc({ name });
      }
    }
    // A device whose name is unknown just now does not arrive anew once it can be read again.
    const plugs = new Map([...(this.#plugs ?? [])].filter(([, name]) => unknown.hasName(name)));
    for (const found of devices) for (const name of found.names) plugs.set(plugOf(found, name), name);
    this.#plugs = plugs;
  }

  /** Forgets what is plugged in, so that a device that a new rule names does not count as an arrival. */
  #applyConfig(config: Config): void {
    this.#config = config;
    this.#plugs = undefined;
    const given = new Set(config.labelling.rules.rules.map(({ name }) => name));
    for (const name of this.#names) {
      if (given.has(name)) continue;
      this.#names.delete(name);
      for (const metric of [this.#named, this.#arrivals]) metric.remove({ name });
    }
    for (const { name } of config.expectations) this.#track(name);
  }

  /** A counter starts at 0, or its first rise would not show as one. */
  #track(name: string): void {
    this.#names.add(name);
    this.#arrivals.inc({ name }, 0);
  }
}

/** Identifies one plugging-in. A name may appear only once a driver is bound, and a replug changes the USB address. */
function plugOf({ device, identity }: FoundDevice, name: string): string {
  return `${name} ${identity.byPlace} ${device.bus === "usb" ? device.deviceNumber : ""}`;
}
