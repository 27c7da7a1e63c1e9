import type { Gauge } from "prom-client";
import type { Config } from "../../core/config/config.ts";
import { countNames, type Snapshot } from "../../core/daemon/snapshot.ts";
import type { Departure } from "../../core/inventory/annotation.ts";
import { HEALTH, parseHealth } from "../../core/inventory/health.ts";
import type { NodeMetadata } from "../../core/kube/types.ts";
import { missingName, nameInKey } from "../../core/labels/hwlabel.ts";
import { OWNED, parseOwned } from "../../core/labels/ownership.ts";
import type { Unknown } from "../../core/labels/unknown.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { departureEvent, type EventRecorder, shortfallEvent } from "../events.ts";
import { type Clock, earliest, timingOf } from "../grace.ts";
import { DeviceHistory } from "./history.ts";
import { planShortfalls, type Shortfall, type ShortfallPlan } from "./shortfalls.ts";

/** Tracks which devices have left and which expected ones are missing, for the Node, its Events and the metrics. */
export class Absences {
  /** While the DeviceRules cannot be read: the names on the Node that came from one that is not known. */
  heldNames: ReadonlySet<string> | undefined;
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

  /** What the scan leaves unknown, together with the names whose DeviceRules cannot be read. */
  unknownIn({ unknown }: Snapshot): Unknown {
    const held = this.heldNames;
    if (!held) return unknown;
    return {
      ...unknown,
      hasName: (name) => held.has(name) || unknown.hasName(name),
      hasLabel: (key) => held.has(nameInKey(key) ?? "") || unknown.hasLabel(key),
    };
  }

  observe(scanned: Snapshot, config: Config, latestNode: NodeMetadata | undefined): void {
    const node = latestNode ?? this.#node;
    this.#node = node;
    this.heldNames = this.#namesToHold(scanned, config);
    const snapshot = { ...scanned, unknown: this.unknownIn(scanned) };
    this.#history.observe(snapshot, config, node);
    if (!node) return;

    const timing = timingOf(snapshot, config, this.clock);
    this.#plan = planShortfalls(this.#plan?.shortfalls, { snapshot, config, node, timing, heldNames: this.heldNames });
    this.#missing.reset();
    for (const { name, missing } of this.#plan.shortfalls.values()) this.#missing.set({ name }, missing);
    for (const shortfall of this.#plan.changed)
      this.events.add(shortfallEvent(shortfall, this.clock.dateOf(this.clock.now())));
  }

  /** Goes over the last snapshot again if the Node has changed, since its labels decide which devices are expected. */
  observeNode(snapshot: Snapshot, config: Config, node: NodeMetadata | undefined): void {
    if (node && node !== this.#node) this.observe({ ...snapshot, withFleeting: undefined }, config, node);
  }

  #namesToHold(snapshot: Snapshot, config: Config): Set<string> | undefined {
    const { certainNames } = config;
    if (!certainNames || !this.#node) return undefined;
    const names = this.heldNames ?? publishedDeviceRuleNames(this.#node, snapshot, config);
    return new Set([...names].filter((name) => !certainNames.has(name)));
  }
}

/** The Node says which they are, unless an agent before 0.2 wrote it. Then they are those that no known rule explains. */
function publishedDeviceRuleNames(node: NodeMetadata, snapshot: Snapshot, { expectations }: Config): readonly string[] {
  const health = parseHealth(node.annotations?.[HEALTH]);
  if (typeof health !== "string") return health.deviceRules;

  const seen = countNames(snapshot);
  const names: string[] = [];
  for (const key of parseOwned(node.annotations?.[OWNED]).labels) {
    const name = nameInKey(key);
    if (name === undefined) continue;
    const isUnexplained = missingName(key)
      ? !expectations.some((expectation) => expectation.name === name)
      : Number(node.labels?.[key]) > (seen.get(name) ?? 0);
    if (isUnexplained) names.push(name);
  }
  return names;
}
