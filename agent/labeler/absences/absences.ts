import type { Gauge } from "prom-client";
import type { Config } from "../../core/config/config.ts";
import type { Snapshot } from "../../core/daemon/snapshot.ts";
import type { Departure } from "../../core/inventory/annotation.ts";
import type { NodeMetadata } from "../../core/kube/types.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { type Clock, timingOf } from "../clock.ts";
import { departureEvent, shortfallEvent } from "../events/messages.ts";
import type { EventRecorder } from "../events/recorder.ts";
import { earliest } from "../plan/grace.ts";
import { type HeldNames, holdNames } from "./held-names.ts";
import { DeviceHistory } from "./history.ts";
import { planShortfalls, type Shortfall, type ShortfallPlan } from "./shortfalls.ts";

/** Tracks which devices have left and which expected ones are missing, for the Node, its Events and the metrics. */
export class Absences {
  held: HeldNames | undefined;
  readonly #history: DeviceHistory;
  readonly #missing: Gauge<"name">;
  #plan: ShortfallPlan | undefined;
  /** As last seen, so that an outage or a deleted Node changes no expectation. */
  #node: NodeMetadata | undefined;

  constructor(
    private readonly events: EventRecorder,
    status: Status,
    private readonly clock: Clock,
  ) {
    this.#history = new DeviceHistory((event) => events.add(event), clock);
    this.#missing = status.gauge("missing_devices", "Expected devices of each name that are missing.", "name");
  }

  get departures(): Departure[] {
    return this.#history.departures.map((departure) =>
      this.events.isDelayed(departureEvent(departure)) ? { ...departure, unannounced: true } : departure,
    );
  }

  get shortfalls(): Shortfall[] {
    return [...(this.#plan?.shortfalls.values() ?? [])].filter(({ missing }) => missing > 0);
  }

  /** When the next grace ends. */
  get dueAt(): number | undefined {
    return earliest([this.#history.dueAt, this.#plan?.dueAt]);
  }

  observe(snapshot: Snapshot, config: Config, node: NodeMetadata | undefined): void {
    this.#node = node ?? this.#node;
    this.held = this.#node && holdNames(this.held, snapshot, config, this.#node);
    this.#history.observe(snapshot, config, this.#node, this.held);
    if (!this.#node) return;
    const timing = timingOf(snapshot, config, this.clock);
    this.#plan = planShortfalls(this.#plan?.shortfalls, snapshot, config, this.#node, timing, this.held);
    this.#missing.reset();
    for (const { name, missing } of this.#plan.shortfalls.values()) this.#missing.set({ name }, missing);
    for (const shortfall of this.#plan.changed)
      this.events.add(shortfallEvent(shortfall, this.clock.dateOf(this.clock.now())));
  }

  /** Goes over the last snapshot again if the Node has changed, since its labels decide which devices are expected. */
  observeNode(snapshot: Snapshot, config: Config, node: NodeMetadata | undefined): void {
    if (node && node !== this.#node) this.observe({ ...snapshot, withFleeting: undefined }, config, node);
  }
}
