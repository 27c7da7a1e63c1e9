import type { Counter, Gauge } from "prom-client";
import type { Config } from "../../config/config.ts";
import { ApiError } from "../../kube/api-error.ts";
import { backoffMs } from "../../kube/flowcontrol/backoff.ts";
import type { NodePatch } from "../../kube/types/core.ts";
import type { Status } from "../../telemetry/status.ts";
import { messageOf } from "../../text/errors.ts";
import type { Controls, Output } from "../output.ts";
import type { Snapshot } from "../snapshot.ts";
import type { Absences } from "./absences.ts";
import { type Clock, timingOf } from "./clock.ts";
import { ConflictDetector } from "./conflict-detector.ts";
import type { NodeAccess } from "./own-node.ts";
import type { Changes } from "./patch.ts";
import { Planner } from "./planner.ts";
import { type Step, Writer } from "./writer.ts";

const MAX_KEYS_SHOWN = 10;

/** Keeps the Node's labels and annotations in step with the latest snapshot. */
export class NodeOutput implements Output {
  readonly #planner = new Planner();
  readonly #conflicts = new ConflictDetector();
  readonly #writer: Writer;
  readonly #metrics: Record<"labels" | "denied" | "lastSuccess", Gauge> & { readonly writes: Counter };
  #controls: Controls | undefined;
  #latest: { readonly snapshot: Snapshot; readonly config: Config } | undefined;
  /** The plan for the latest snapshot, until a request makes it stale. */
  #changes: Changes | undefined;
  #failures = 0;
  #retryAt = 0;
  #lastError: unknown;

  constructor(
    private readonly node: NodeAccess,
    private readonly absences: Absences,
    private readonly status: Status,
    private readonly clock: Clock,
  ) {
    this.#writer = new Writer((patch, dryRun) => {
      this.#planner.noteSending(patch);
      return node.patch(patch, dryRun);
    }, clock.now);
    this.#metrics = {
      labels: status.gauge("labels", "Labels that the last scan gave."),
      denied: status.gauge("denied_labels", "Changes that the API server denies."),
      lastSuccess: status.gauge("last_success_timestamp_seconds", "When the Node last agreed with a complete scan."),
      writes: status.counter("writes_total", "Patches applied to the Node."),
    };
  }

  /** The server's reason for each part that it denies. */
  get denied(): ReadonlyMap<string, string> {
    return this.#writer.denials.denied;
  }

  get rescanAt(): number | undefined {
    // With no Node nothing is planned, and the last plan's time would stay in the past.
    return this.node.metadata && this.#planner.dueAt;
  }

  start(controls: Controls): void {
    this.#controls = controls;
    const onChange = (): void => {
      this.status.logOnce("watch", "warn", []);
      this.noteServerIsUp();
      // Drift is repaired from a new scan, as the device may be what has changed.
      void controls.rescan();
    };
    const onError = (error: unknown): void => {
      this.status.countError("api");
      this.status.logOnce("watch", "warn", [`cannot watch the Node, and will keep trying: ${messageOf(error)}`]);
    };
    void this.node.watch({ onChange, onError }, controls.signal);
  }

  /** A server that was unreachable, or a Node that was missing, is worth another try now. */
  noteServerIsUp(): void {
    if (this.#lastError === undefined || this.#lastError instanceof ApiError) return;
    this.#retryAt = 0;
    void this.#controls?.rescan();
  }

  observe(snapshot: Snapshot, config: Config): void {
    // A new config usually comes with a new policy.
    if (config !== this.#latest?.config) this.#writer.denials.forget();
    // A device that the kernel announced has not been missing, even if it was gone again before the scan.
    if (snapshot.withFleeting) this.#plan(snapshot.withFleeting, config);
    this.#latest = { snapshot, config };
    this.#changes = this.#plan(snapshot, config);
    if (snapshot.glance) return;
    this.#metrics.labels.set(snapshot.labels.size);
    this.status.logOnce("labels", "warn", snapshot.warnings);
  }

  async reconcile(): Promise<number | undefined> {
    if (this.clock.now() < this.#retryAt) return this.#retryAt;
    try {
      const step = await this.publish();
      this.#failures = 0;
      this.#lastError = undefined;
      this.status.logOnce("api", "error", []);
      return step.did === "wait" ? this.clock.now() + step.ms : this.#writer.denials.retryAt;
    } catch (error) {
      this.#lastError = error;
      this.#retryAt = this.clock.now() + backoffMs(++this.#failures, error);
      this.status.countError("api");
      this.status.logOnce("api", "error", [messageOf(error)]);
      return this.#retryAt;
    }
  }

  /** Sends until the Node has all that it may have, or the rate limit says to wait. */
  async publish(): Promise<Exclude<Step, { did: "send" }>> {
    while (this.#latest) {
      if (!this.node.sure) {
        await this.node.refresh();
        this.#changes = undefined;
      }
      const { snapshot, config } = this.#latest;
      const changes = this.#changes ?? this.#replan(snapshot, config);
      this.#changes = undefined;
      if (!changes) throw this.node.missing();
      const step = await this.#writer.step(changes);
      this.#changes = undefined;
      if (step.did === "send") {
        if (step.applied) this.#noteApplied(step.applied);
        continue;
      }
      if (snapshot !== this.#latest.snapshot) continue;
      if (!snapshot.glance) this.#report(changes, snapshot, step.did === "nothing");
      return step;
    }
    return { did: "nothing" };
  }

  /** The same snapshot, against a Node that a request has shown anew. A grace that this starts needs a scan to time it. */
  #replan(snapshot: Snapshot, config: Config): Changes | undefined {
    const before = [this.rescanAt, this.absences.rescanAt];
    if (!this.absences.current) this.absences.observe({ ...snapshot, withFleeting: undefined }, config);
    const changes = this.#plan(snapshot, config);
    const after = [this.rescanAt, this.absences.rescanAt];
    if (after.some((time, index) => time !== undefined && time !== before[index])) void this.#controls?.rescan();
    return changes;
  }

  #plan(snapshot: Snapshot, config: Config): Changes | undefined {
    const { metadata } = this.node;
    return (
      metadata && this.#planner.plan(metadata, snapshot, config, this.absences, timingOf(snapshot, config, this.clock))
    );
  }

  #noteApplied(patch: NodePatch): void {
    this.#planner.noteApplied(patch);
    this.#metrics.writes.inc();
    const changes = Object.entries(patch.labels);
    const set = Object.fromEntries(changes.filter(([, value]) => value !== null));
    const removed = changes.filter(([, value]) => value === null).map(([key]) => key);
    this.status.log.info({ set, removed, annotations: Object.keys(patch.annotations) }, "updated the Node");
    const contested = this.#conflicts.noteApplied(patch, this.clock.now()).slice(0, MAX_KEYS_SHOWN).join(", ");
    if (contested)
      this.status.log.warn(
        `something else keeps changing ${contested} on this Node; kubectl get node --show-managed-fields -o yaml may say what`,
      );
  }

  #report(changes: Changes, snapshot: Snapshot, upToDate: boolean): void {
    const { status, denied } = this;
    this.#metrics.denied.set(denied.size);
    status.logOnce("plan", "warn", changes.warnings);
    const denials = [...denied].map(
      ([part, reason]) => `the API server denies ${part}, so the rest go without it: ${reason}`,
    );
    status.logOnce("denied", "error", denials);
    if (!snapshot.complete || !(upToDate || this.#writer.denials.searching)) return;
    if (!status.ready) status.log.info({ labels: snapshot.labels.size }, "labels are up to date");
    status.ready = true;
    this.#metrics.lastSuccess.set(Math.floor(Date.now() / 1000));
  }
}
