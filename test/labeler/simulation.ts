import type { Config } from "../../agent/core/config/config.ts";
import { describeUnknown, snapshotOf } from "../../agent/core/daemon/snapshot.ts";
import type { Device, Scan, UsbDevice } from "../../agent/core/devices/device.ts";
import { ApiError } from "../../agent/core/kube/api-error.ts";
import type { NodeMetadata, NodePatch } from "../../agent/core/kube/types.ts";
import { createLogger } from "../../agent/core/telemetry/logger.ts";
import { Status } from "../../agent/core/telemetry/status.ts";
import type { NodeEvent } from "../../agent/labeler/events.ts";
import { applyPatch } from "../../agent/labeler/own-node.ts";
import { NodeReconciler } from "../../agent/labeler/reconciler.ts";

/** The agent's own reconciler, with a clock, devices and a Node that a test moves by hand. */
export class Simulation {
  now = 1_000_000;
  bootedAt = 0;
  devices: Device[] = [];
  /** Came and went between two scans. */
  missed: UsbDevice[] = [];
  /** Problems that leave everything unknown. */
  problems: string[] = [];
  /** Replace it for a scan that fails in part. */
  scan = (): Scan => ({ devices: [...this.devices], problems: [...this.problems] });
  node: NodeMetadata | undefined = { uid: "first", labels: {}, annotations: {} };
  api: "up" | "down" | "losing-replies" = "up";
  eventsHang = false;
  /** What the agent sees while its watch lags behind. */
  frozen: { view: NodeMetadata | undefined } | undefined;
  readonly writes: { at: number; patch: NodePatch; before: NodeMetadata }[] = [];
  /** Gives admission's reason, if it refuses a patch of these labels. */
  deny = (_keys: string[]): string | undefined => undefined;
  /** When each request for the Node was made. */
  readonly requests: number[] = [];
  /** By key, as the API server keeps one Event of a name. */
  readonly events = new Map<string, NodeEvent>();
  readonly logs: { level: string; msg: string }[] = [];
  status!: Status;
  onScan = () => {};
  #reconciler!: NodeReconciler;
  #reconcileAt: number | undefined;
  #recorded = false;
  #scanAt = 0;
  #noteNodeChanged = () => {};

  constructor(public config: Config) {
    this.restart();
  }

  get labels() {
    return this.node?.labels ?? {};
  }

  get health() {
    return JSON.parse(this.node?.annotations?.["hwlabel/health"] ?? "null");
  }

  restart() {
    const world = this;
    const reach = () => {
      this.requests.push(this.now);
      if (this.api === "down") throw new Error("unreachable");
    };
    const node = {
      synced: false,
      get metadata() {
        return world.frozen ? world.frozen.view : world.node;
      },
      notFoundError: () => new Error("no Node"),
      refresh: async () => {
        reach();
        if (this.frozen) this.frozen.view = this.node;
        node.synced = true;
      },
      watch: async ({ onChange }: { onChange: () => void }) => {
        this.#noteNodeChanged = onChange;
      },
      patch: async (patch: NodePatch, dryRun: boolean) => {
        node.synced = false;
        reach();
        if (!this.node) throw node.notFoundError();
        const reason = this.deny(Object.keys(patch.labels));
        if (reason) {
          node.synced = true;
          throw new ApiError(403, reason);
        }
        node.synced = dryRun;
        if (dryRun) return;
        this.writes.push({ at: this.now, patch, before: this.node });
        this.node = applyPatch(this.node, patch);
        if (this.api === "losing-replies") throw new Error("the reply was lost");
        if (this.frozen) this.frozen.view = this.node;
        node.synced = true;
      },
      recordEvent: async (event: NodeEvent) => {
        this.#recorded = true;
        if (this.eventsHang) await new Promise(() => {});
        if (this.api === "down") throw new Error("unreachable");
        if (!this.events.has(event.key)) this.events.set(event.key, event);
        if (this.api === "losing-replies") throw new Error("the reply was lost");
      },
    };
    const clock = {
      now: () => this.now,
      bootedAt: this.bootedAt,
      dateOf: (time: number) => new Date(time).toISOString(),
    };
    this.status = new Status(createLogger("warn", (line) => this.logs.push(JSON.parse(line))));
    this.#reconciler = new NodeReconciler(node, this.status, clock);
    this.#reconcileAt = undefined;
    const rescan = async () => {
      this.#scanAt = this.now;
    };
    const requeue = () => {
      this.#reconcileAt = this.now;
    };
    this.#reconciler.start({ signal: new AbortController().signal, requeue, rescan });
  }

  get nextAt() {
    return Math.min(this.#scanAt, this.#reconcileAt ?? Infinity);
  }

  /** The Events so far, as `reason: message`. */
  get announced() {
    return [...this.events.values()].map(({ reason, message }) => `${reason}: ${message}`);
  }

  /** Someone else's edit, which the watch brings. */
  async edit(labels: NodePatch["labels"], annotations: NodePatch["annotations"] = {}) {
    this.node &&= applyPatch(this.node, { labels, annotations });
    this.#noteNodeChanged();
    await this.wake();
  }

  /** A scan of the devices as they are now, which may have begun earlier. */
  async wake(takenAt = this.now) {
    this.onScan();
    const snapshot = snapshotOf(this.scan(), this.config, { takenAt, fleeting: this.missed.splice(0) });
    this.status.setProblem("scan", describeUnknown(snapshot, this.config));
    this.#reconciler.observe(snapshot, this.config);
    const { rescanAt = Infinity } = this.#reconciler;
    if (rescanAt <= takenAt) throw new Error("the reconciler asks for scans without end");
    this.#scanAt = Math.min(this.now + 300_000, rescanAt);
    await this.#reconcile();
  }

  /** The kernel's `add` event for a USB device, with no scan. */
  async announce(device: UsbDevice) {
    this.now++;
    this.#reconciler.observeArrival({ ...device, interfaceClasses: [], partial: true }, this.config);
    if (this.#reconcileAt === this.now) await this.#reconcile();
  }

  /** Lets time go by, with only the scans and retries that the agent's own timers would start. */
  async wait(ms: number) {
    const end = this.now + ms;
    while (this.nextAt < end) {
      this.now = Math.max(this.now + 1, this.nextAt);
      if (this.#scanAt <= this.now) await this.wake();
      if ((this.#reconcileAt ?? Infinity) <= this.now) await this.#reconcile();
    }
    this.now = Math.max(this.now, end);
  }

  async #reconcile() {
    this.#reconcileAt = undefined;
    const nextAt = await this.#reconciler.reconcile();
    this.#reconcileAt ??= nextAt;
    // Events are sent in the background.
    if (this.#recorded) await new Promise(setImmediate);
    this.#recorded = false;
  }

  async see(...devices: Device[]) {
    this.devices = devices;
    await this.wake();
  }
}
