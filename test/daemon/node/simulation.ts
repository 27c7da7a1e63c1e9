import type { Config } from "../../../agent/config/config.ts";
import { applyPatch } from "../../../agent/daemon/node/dry-run-node.ts";
import type { KeyedNotice } from "../../../agent/daemon/node/notices.ts";
import { clusterOutputs } from "../../../agent/daemon/node/outputs.ts";
import type { Output } from "../../../agent/daemon/output.ts";
import { snapshotOf } from "../../../agent/daemon/snapshot.ts";
import type { Device, UsbDevice } from "../../../agent/devices/device.ts";
import { ApiError } from "../../../agent/kube/api-error.ts";
import type { NodeMetadata, NodePatch } from "../../../agent/kube/types/core.ts";
import { createLogger } from "../../../agent/telemetry/logger.ts";
import { Status } from "../../../agent/telemetry/status.ts";

/** The agent's own outputs, with a clock, devices and a Node that a test moves by hand. */
export class Simulation {
  now = 1_000_000;
  bootedAt = 0;
  devices: Device[] = [];
  /** Came and went between two scans. */
  missed: UsbDevice[] = [];
  problems: string[] = [];
  node: NodeMetadata | undefined = { uid: "first", labels: {}, annotations: {} };
  api: "up" | "down" | "losing-replies" = "up";
  /** What the agent sees while its watch lags behind. */
  frozen: { view: NodeMetadata | undefined } | undefined;
  readonly writes: { at: number; patch: NodePatch; before: NodeMetadata }[] = [];
  /** Gives admission's reason, if it refuses a patch of these labels. */
  deny = (_keys: string[]): string | undefined => undefined;
  /** When each request for the Node was made. */
  readonly requests: number[] = [];
  /** By key, as the API server keeps one Event of a name. */
  readonly events = new Map<string, KeyedNotice>();
  readonly logs: { level: string; msg: string }[] = [];
  status!: Status;
  onScan = () => {};
  #outputs: readonly Output[] = [];
  #flushAt = new Map<Output, number | undefined>();
  #scanAt = 0;
  #noteNodeChanged = () => {};

  constructor(public config: Config) {
    this.restart();
  }

  get labels() {
    return this.node?.labels ?? {};
  }

  restart() {
    const world = this;
    const reach = () => {
      this.requests.push(this.now);
      if (this.api === "down") throw new Error("unreachable");
    };
    const node = {
      sure: false,
      get metadata() {
        return world.frozen ? world.frozen.view : world.node;
      },
      missing: () => new Error("no Node"),
      refresh: async () => {
        reach();
        if (this.frozen) this.frozen.view = this.node;
        node.sure = true;
      },
      watch: async ({ onChange }: { onChange: () => void }) => {
        this.#noteNodeChanged = onChange;
      },
      patch: async (patch: NodePatch, dryRun: boolean) => {
        node.sure = false;
        reach();
        if (!this.node) throw node.missing();
        const reason = this.deny(Object.keys(patch.labels));
        if (reason) {
          node.sure = true;
          throw new ApiError(403, reason);
        }
        node.sure = dryRun;
        if (dryRun) return;
        this.writes.push({ at: this.now, patch, before: this.node });
        this.node = applyPatch(this.node, patch);
        if (this.api === "losing-replies") throw new Error("the reply was lost");
        if (this.frozen) this.frozen.view = this.node;
        node.sure = true;
      },
    };
    const record = async (notice: KeyedNotice) => {
      if (this.api === "down") throw new Error("unreachable");
      if (!this.events.has(notice.key)) this.events.set(notice.key, notice);
      if (this.api === "losing-replies") throw new Error("the reply was lost");
    };
    const clock = {
      now: () => this.now,
      bootedAt: this.bootedAt,
      dateOf: (time: number) => new Date(time).toISOString(),
    };
    this.status = new Status(createLogger("warn", (line) => this.logs.push(JSON.parse(line))));
    this.#outputs = clusterOutputs(node, record, this.status, clock);
    this.#flushAt.clear();
    const rescan = async () => {
      this.#scanAt = this.now;
    };
    for (const output of this.#outputs) output.start?.({ signal: new AbortController().signal, requeue() {}, rescan });
  }

  get nextAt() {
    return Math.min(this.#scanAt, ...[...this.#flushAt.values()].filter((time) => time !== undefined));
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

  async wake() {
    this.onScan();
    const scan = { devices: [...this.devices], problems: [...this.problems] };
    const snapshot = snapshotOf(scan, this.config, { takenAt: this.now, fleeting: this.missed.splice(0) });
    const flushes = [];
    this.#scanAt = this.now + 300_000;
    for (const output of this.#outputs) {
      output.observe(snapshot, this.config);
      if ((output.rescanAt ?? Infinity) <= this.now) throw new Error("an output asks for scans without end");
      this.#scanAt = Math.min(this.#scanAt, output.rescanAt ?? this.#scanAt);
      flushes.push(this.#flush(output));
    }
    await Promise.all(flushes);
  }

  /** Lets time go by, with only the scans and flushes that the agent's own timers would start. */
  async wait(ms: number) {
    const end = this.now + ms;
    while (this.nextAt < end) {
      this.now = Math.max(this.now + 1, this.nextAt);
      if (this.#scanAt <= this.now) await this.wake();
      for (const [output, at] of this.#flushAt) if (at !== undefined && at <= this.now) await this.#flush(output);
    }
    this.now = Math.max(this.now, end);
  }

  async #flush(output: Output) {
    this.#flushAt.set(output, await output.reconcile?.());
  }

  async see(...devices: Device[]) {
    this.devices = devices;
    await this.wake();
  }
}
