import type { Gauge } from "prom-client";
import type { Config } from "../../config/config.ts";
import type { Departure } from "../../inventory/annotation.ts";
import type { NodeMetadata } from "../../kube/types/core.ts";
import type { Status } from "../../telemetry/status.ts";
import type { Output } from "../output.ts";
import type { Snapshot } from "../snapshot.ts";
import { type Clock, timingOf } from "./clock.ts";
import { earliest } from "./grace.ts";
import { DeviceHistory, type HistoryListener } from "./history.ts";
import { planShortfalls, type Shortfall, type Shortfalls } from "./shortfalls.ts";

export interface Announcer extends HistoryListener {
  onShortfall(shortfall: Shortfall): void;
  /** Whether a departure's Event is waiting for the rate limit or for a retry. */
  isHeldUp(departure: Departure): boolean;
}

/** What has left and what is missing. The Node, the Events and the metrics all tell of it, so it is judged once, here. */
export class Absences implements Output {
  readonly #history: DeviceHistory;
  readonly #missing: Gauge<"name">;
  #shortfalls: Shortfalls | undefined;
  #shortfallDueAt: number | undefined;
  /** As last seen, so that an outage or a deleted Node changes no expectation. */
  #node: NodeMetadata | undefined;

  constructor(
    private readonly source: { readonly metadata: NodeMetadata | undefined },
    private readonly announcer: Announcer,
    status: Status,
    private readonly clock: Clock,
  ) {
    this.#history = new DeviceHistory(announcer, clock);
    this.#missing = status.gauge("missing_devices", "Expected devices of each name that are missing.", "name");
  }

  get departures(): Departure[] {
    return this.#history.departures.map((departure) =>
      this.announcer.isHeldUp(departure) ? { ...departure, unannounced: true } : departure,
    );
  }

  get shortfalls(): Shortfall[] {
    return [...(this.#shortfalls?.values() ?? [])].filter(({ missing }) => missing > 0);
  }

  get rescanAt(): number | undefined {
    return earliest([this.#history.dueAt, this.#shortfallDueAt]);
  }

  /** False if the Node has changed since the last snapshot, so that what is judged here may be out of date. */
  get current(): boolean {
    return this.source.metadata === undefined || this.source.metadata === this.#node;
  }

  observe(snapshot: Snapshot, config: Config): void {
    this.#node = this.source.metadata ?? this.#node;
    this.#history.observe(snapshot, config, this.#node);
    if (!this.#node) return;
    const plan = planShortfalls(this.#shortfalls, snapshot, config, this.#node, timingOf(snapshot, config, this.clock));
    this.#shortfalls = plan.shortfalls;
    this.#shortfallDueAt = plan.dueAt;
    this.#missing.reset();
    for (const { name, missing } of plan.shortfalls.values()) this.#missing.set({ name }, missing);
    for (const shortfall of plan.news) this.announcer.onShortfall(shortfall);
  }
}
