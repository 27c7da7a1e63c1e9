import { setTimeout as sleep } from "node:timers/promises";
import type { Gauge } from "prom-client";
import type { Config } from "../core/config/config.ts";
import type { Controls, Output } from "../core/daemon/output.ts";
import type { Snapshot } from "../core/daemon/snapshot.ts";
import type { UsbDevice } from "../core/devices/device.ts";
import { HEALTH } from "../core/inventory/health.ts";
import { ApiError } from "../core/kube/api-error.ts";
import { Backoff } from "../core/kube/backoff.ts";
import type { Status } from "../core/telemetry/status.ts";
import { messageOf } from "../core/text/errors.ts";
import { Absences } from "./absences/absences.ts";
import { EventRecorder } from "./events.ts";
import { type Clock, earliest, timingOf } from "./grace.ts";
import type { OwnNode } from "./own-node.ts";
import type { NodeChanges } from "./plan/patch.ts";
import { type PlanInput, Planner } from "./plan/planner.ts";
import { HEALTH_PART, NodeWriter } from "./writer.ts";

/** Keeps the Node's labels, annotations and Events in step with the latest snapshot. */
export class NodeReconciler implements Output {
  readonly #events: EventRecorder;
  readonly #absences: Absences;
  readonly #planner = new Planner();
  readonly #writer: NodeWriter;
  readonly #gauges: Record<"labels" | "lastSuccess", Gauge>;
  #controls: Controls | undefined;
  #latest: { readonly snapshot: Snapshot; readonly config: Config } | undefined;
  /** The latest plan, until a request makes it stale. */
  #changes: NodeChanges | undefined;
  readonly #backoff = new Backoff();
  /** The last request failed for an unreachable server or a missing Node, and not with an error reply. */
  #unreachable = false;

  constructor(
    private readonly node: OwnNode,
    private readonly status: Status,
    private readonly clock: Clock,
    private readonly inPod = false,
  ) {
    this.#events = new EventRecorder(node, status, clock, {
      requeue: () => this.#controls?.requeue(),
      // After an outage the annotation must follow the Events at once, or a restart in between would repeat them.
      onRecovery: () => this.#retryIfUnreachable(),
    });
    this.#absences = new Absences(this.#events, status, clock);
    this.#writer = new NodeWriter(node, this.#planner, status, clock);
    this.#gauges = {
      labels: status.gauge("labels", "Labels that the last scan gave."),
      lastSuccess: status.gauge(
        "last_success_timestamp_seconds",
        "When the Node last agreed with a complete scan. It moves at least every five minutes.",
      ),
    };
  }

  get rescanAt(): number | undefined {
    // With no Node nothing is planned, and the last plan's time would stay in the past.
    return earliest([this.#absences.dueAt, this.node.metadata && this.#planner.dueAt]);
  }

  start(controls: Controls): void {
    this.#controls = controls;
    const onChange = (): void => {
      this.status.logOnce("watch", "warn", []);
      this.#retryIfUnreachable();
      // Drift is repaired from a new scan, as the device may be what has changed.
      void controls.rescan();
    };
    const onError = (error: unknown): void => {
      this.status.countError("api");
      this.status.logOnce("watch", "warn", [`cannot watch the Node, and will keep trying: ${messageOf(error)}`]);
    };
    void this.node.watch({ onChange, onError }, controls.signal);
  }

  observe(snapshot: Snapshot, config: Config): void {
    // A new config usually comes with a new admission policy.
    if (config !== this.#latest?.config) this.#writer.denials.forget();
    this.#latest = { snapshot, config };
    this.#events.setEnabled(config.settings.events);
    this.#absences.observe(snapshot, config, this.node.metadata);
    this.#events.flush();
    // A device that came and went between two scans was present, which restarts its grace.
    if (snapshot.withFleeting) this.#plan(snapshot.withFleeting, config);
    this.#changes = this.#plan(snapshot, config);
    this.#gauges.labels.set(snapshot.labels.size);
    this.status.logOnce("labels", "warn", snapshot.warnings);
  }

  /** Labels a USB device from the IDs in its kernel event. A scan would have to wait until its drivers are bound. */
  observeArrival(device: UsbDevice, config: Config): void {
    const input = config === this.#latest?.config && this.#planInput(this.#latest.snapshot, config);
    if (!input) return;
    const changes = this.#planner.planArrival(input, device, this.clock.now());
    if (changes.labels.changes.size === 0) return;
    this.#changes = changes;
    this.#controls?.requeue();
  }

  async reconcile(): Promise<number | undefined> {
    const syncAt = this.#backoff.isWaiting(this.clock.now()) ? this.#backoff.retryAt : await this.#syncOrBackOff();
    return earliest([syncAt, this.#events.flush()]);
  }

  /** Writes one snapshot, and throws if a request fails. Gives the server's reason for each part that it denied. */
  async reconcileOnce(snapshot: Snapshot, config: Config): Promise<ReadonlyMap<string, string>> {
    this.observe(snapshot, config);
    for (let waitMs = await this.#sync(); waitMs > 0; waitMs = await this.#sync()) await sleep(waitMs);
    return this.#writer.denials.denied;
  }

  async #syncOrBackOff(): Promise<number | undefined> {
    try {
      const waitMs = await this.#sync();
      this.#backoff.reset();
      this.#unreachable = false;
      this.status.logOnce("api", "error", []);
      return waitMs > 0 ? this.clock.now() + waitMs : this.#writer.denials.retryAt;
    } catch (error) {
      this.#unreachable = !(error instanceof ApiError);
      // The Node may still say that all is well, so only the probe can say otherwise.
      this.status.ready = false;
      this.status.countError("api");
      this.status.logOnce("api", "error", [messageOf(error)]);
      return this.#backoff.fail(this.clock.now(), error);
    }
  }

  /** Is called when the server answers again. A server that had replied with an error still gets its whole backoff. */
  #retryIfUnreachable(): void {
    if (!this.#unreachable) return;
    this.#backoff.cutShort();
    void this.#controls?.rescan();
  }

  /** Sends patches until nothing is left to send, and gives 0, or until the rate limit asks for a wait, and gives that. */
  async #sync(): Promise<number> {
    while (this.#latest) {
      if (!this.node.synced) {
        await this.node.refresh();
        this.#changes = undefined;
      }
      const { snapshot, config } = this.#latest;
      const changes = this.#changes ?? this.#replan(snapshot, config);
      this.#changes = undefined;
      if (!changes) throw this.node.notFoundError();
      const waitMs = await this.#writer.sendNext(changes);
      this.#changes = undefined;
      const hasNewProblem = this.#writer.reportDenials();
      if (waitMs === "sent" || hasNewProblem || snapshot !== this.#latest.snapshot) continue;
      this.#report(changes, snapshot, waitMs === 0);
      return waitMs;
    }
    return 0;
  }

  /** Plans the same snapshot again, after a request has updated the Node. */
  #replan(snapshot: Snapshot, config: Config): NodeChanges | undefined {
    const { rescanAt } = this;
    this.#absences.observeNode(snapshot, config, this.node.metadata);
    const changes = this.#plan(snapshot, config);
    // The scan loop reads `rescanAt` only after a scan, so a grace that has just begun needs one.
    if (this.rescanAt !== undefined && this.rescanAt !== rescanAt) void this.#controls?.rescan();
    return changes;
  }

  #plan(snapshot: Snapshot, config: Config): NodeChanges | undefined {
    const input = this.#planInput(snapshot, config);
    return input && this.#planner.plan(input);
  }

  #planInput(snapshot: Snapshot, config: Config): PlanInput | undefined {
    const node = this.node.metadata;
    if (!node) return undefined;
    const { heldNames, departures, shortfalls } = this.#absences;
    return {
      node,
      snapshot,
      config,
      timing: timingOf(snapshot, config, this.clock),
      heldNames,
      unknown: this.#absences.unknownIn(snapshot),
      departures,
      shortfalls,
      problems: this.status.problems,
      inPod: this.inPod,
    };
  }

  #report(changes: NodeChanges, snapshot: Snapshot, upToDate: boolean): void {
    const { status } = this;
    status.logOnce("plan", "warn", changes.warnings);
    const { denied, searching } = this.#writer.denials;
    if (!changes.complete || !(upToDate || searching)) return;
    const isHealthOutdated = denied.has(HEALTH_PART) && this.node.metadata?.annotations?.[HEALTH] !== undefined;
    if (!status.ready && !isHealthOutdated) status.log.info({ labels: snapshot.labels.size }, "labels are up to date");
    status.ready = !isHealthOutdated;
    if (snapshot.complete) this.#gauges.lastSuccess.set(Math.floor(Date.now() / 1000));
  }
}
