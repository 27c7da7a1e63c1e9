// What the plugin says of itself: its readiness and its metrics.
import { Counter, Gauge, type Registry } from "prom-client";
import type { Status } from "../core/telemetry/status.ts";
import { type Allocation, nameOfHolder } from "./allocation/allocations.ts";
import type { Allocator } from "./allocator.ts";
import type { Controller } from "./controller.ts";

/** The plugin is ready while the kubelet knows of every offered name, and the Node does not show an outdated report. */
export class Readiness {
  #registered: ReadonlySet<string> = new Set();
  #isReportOutdated = false;

  constructor(
    private readonly controller: Controller,
    private readonly status: Status,
  ) {}

  isRegistered(name: string): boolean {
    return this.#registered.has(name);
  }

  noteRegistered(names: readonly string[]): void {
    this.#registered = new Set(names);
    this.#update();
  }

  noteReport({ isOutdated }: { readonly isOutdated: boolean }): void {
    this.#isReportOutdated = isOutdated;
    this.#update();
  }

  #update(): void {
    const { plan } = this.controller;
    this.status.ready = !!plan && !this.#isReportOutdated && plan.offers.every(({ name }) => this.isRegistered(name));
  }
}

export interface MetricSources {
  readonly controller: Controller;
  readonly allocator: Allocator;
  readonly readiness: Readiness;
}

/** Each figure is worked out when it is asked for, so a name that is withdrawn leaves no series behind. */
export function registerMetrics(registry: Registry, sources: MetricSources): void {
  const register = (
    Kind: typeof Gauge | typeof Counter,
    name: string,
    help: string,
    read: (name: string, state?: string) => number,
    states?: readonly string[],
  ): void => {
    const metric: Gauge | Counter = new Kind({
      name: `hwlabel_plugin_${name}`,
      help,
      labelNames: states ? ["name", "state"] : ["name"],
      registers: [registry],
      collect() {
        metric.reset();
        for (const { name } of sources.controller.plan?.offers ?? []) {
          if (!states) metric.inc({ name }, read(name));
          else for (const state of states) metric.inc({ name, state }, read(name, state));
        }
      },
    });
  };
  const held = (name: string): Allocation[] => {
    const { plan } = sources.controller;
    const resource = `${plan?.prefix}/${name}`;
    return plan?.allocations.filter((allocation) => allocation.resource === resource && !allocation.adminClaim) ?? [];
  };
  const countDevices = (name: string, state?: string): number => {
    const devices = sources.controller.plan?.devices.filter(({ offer }) => offer.name === name) ?? [];
    return devices.filter(({ problem }) => state === (problem ? "unhealthy" : "healthy")).length;
  };
  const countStranded = (name: string): number => {
    const shares = held(name).map(({ id }) => sources.controller.plan?.shares.get(id));
    return shares.filter((share) => share?.name !== name || share.device.problem).length;
  };
  const countUnguarded = (name: string): number => {
    const holders = held(name).flatMap((allocation) => sources.controller.plan?.holders.get(allocation) ?? []);
    return new Set(holders.filter(({ problem }) => problem?.cause === "unguarded").map(nameOfHolder)).size;
  };

  register(Gauge, "devices", "Offered devices, by state: healthy or unhealthy.", countDevices, [
    "healthy",
    "unhealthy",
  ]);
  register(Gauge, "holders", "Shares that pods hold.", (name) => held(name).length);
  register(Gauge, "stranded_holders", "Held shares whose device is away or unusable.", countStranded);
  register(
    Gauge,
    "unguarded_holders",
    "Running containers that the plugin can neither follow nor end.",
    countUnguarded,
  );
  register(Gauge, "registered", "1 while the kubelet knows of the name.", (name) =>
    Number(sources.readiness.isRegistered(name)),
  );
  register(Counter, "refusals_total", "Times that a container was refused its device.", (name) =>
    sources.allocator.refusalsOf(name),
  );
}
