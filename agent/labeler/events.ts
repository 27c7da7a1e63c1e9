import type { Departure } from "../core/inventory/annotation.ts";
import type { InventoryEntry } from "../core/inventory/entry.ts";
import { ApiError } from "../core/kube/api-error.ts";
import { Backoff } from "../core/kube/backoff.ts";
import type { EventRecord } from "../core/kube/requests.ts";
import { TokenBucket } from "../core/kube/token-bucket.ts";
import type { Status } from "../core/telemetry/status.ts";
import { messageOf } from "../core/text/errors.ts";
import type { Shortfall } from "./absences/shortfalls.ts";
import { seatOf } from "./device-changes.ts";
import type { Clock } from "./grace.ts";
import type { OwnNode } from "./own-node.ts";

/** The key determines the Event's name, so a retry cannot make a duplicate. */
export type NodeEvent = EventRecord & { readonly key: string };

export function arrivalEvent(entry: InventoryEntry, at: string): NodeEvent {
  const message = `${describe(entry)} arrived at ${entry.port}`;
  return { type: "Normal", reason: "DeviceAdded", message, at, key: at + seatOf(entry) };
}

export function departureEvent({ entry, leftAt, unobserved }: Departure): NodeEvent {
  const place = entry.port ? ` ${entry.port}` : "";
  const message = `${describe(entry)} has left${place}${unobserved ? ", while no agent was running" : ""}`;
  return { type: "Normal", reason: "DeviceRemoved", message, at: leftAt, key: leftAt + seatOf(entry) };
}

export function shortfallEvent({ name, expected, missing }: Shortfall, at: string): NodeEvent {
  const counts = `${expected} expected, ${expected - missing} present`;
  const common = { at, key: `${at} ${name} ${missing}` };
  return missing > 0
    ? { type: "Warning", reason: "DeviceMissing", message: `${name} is missing: ${counts}`, ...common }
    : { type: "Normal", reason: "DeviceRestored", message: `${name} is back: ${counts}`, ...common };
}

function describe({ bus, vendorId, productId, product, names }: InventoryEntry): string {
  const details = [product?.slice(0, 126), names?.join(", ")].filter(Boolean).join("; ");
  return `${bus} device${vendorId ? ` ${vendorId}:${productId}` : ""}${details ? ` (${details})` : ""}`;
}

export interface RecorderHandler {
  /** Asks for another call of `flush`, whose result says when the next Event is due. */
  readonly requeue: () => void;
  /** An Event has got through after failures. */
  readonly onRecovery: () => void;
}

const BURST = 10;
const REFILL_MS = 30_000;
const MAX_QUEUED = 100;
// A server that has just started may refuse what it allows a moment later.
const MAX_REFUSALS = 4;

/** Records Events about the Node in order, within a rate limit, and keeps them through an outage. */
export class EventRecorder {
  readonly #bucket = new TokenBucket(BURST, REFILL_MS);
  #queue: NodeEvent[] = [];
  /** The Event that is being sent or retried. Its retries take no further token. */
  #current: NodeEvent | undefined;
  #inFlight = false;
  readonly #backoff = new Backoff({ firstMs: 1000 });
  #refusals = 0;
  #enabled = true;

  constructor(
    private readonly node: Pick<OwnNode, "recordEvent">,
    private readonly status: Status,
    private readonly clock: Clock,
    private readonly handler: RecorderHandler,
  ) {}

  setEnabled(enabled: boolean): void {
    this.#enabled = enabled;
    if (enabled) return;
    this.#queue = [];
    this.#current = undefined;
  }

  add(event: NodeEvent): void {
    if (this.#enabled) this.#queue.push(event);
    if (this.#queue.length <= MAX_QUEUED) return;
    this.#takeFirst(["DeviceAdded"]);
    this.status.logOnce("events-dropped", "warn", [
      `more than ${MAX_QUEUED} Events are waiting, so the oldest are dropped`,
    ]);
  }

  /** Whether this Event is waiting for the rate limit or for a retry. */
  isDelayed({ key }: NodeEvent): boolean {
    return this.#current?.key === key ? this.#backoff.failures > 0 : this.#queue.some((event) => event.key === key);
  }

  /** Sends in the background, so that a slow Event delays no label. If the next Event must wait, it says until when. */
  flush(): number | undefined {
    if (this.#inFlight || (!this.#current && this.#queue.length === 0)) return undefined;
    const now = this.clock.now();
    if (this.#backoff.isWaiting(now)) return this.#backoff.retryAt;
    if (!this.#current) {
      const waitMs = this.#bucket.take(now);
      if (waitMs > 0) return now + waitMs;
      // A warning does not wait behind the Events of a noisy device.
      this.#current = this.#takeFirst(["DeviceMissing", "DeviceRestored"]);
      this.status.log.info({ reason: this.#current?.reason }, this.#current?.message);
    }
    if (this.#current) void this.#send(this.#current);
    return undefined;
  }

  /** Removes the oldest Event that has one of these reasons, or else the oldest of all. */
  #takeFirst(reasons: readonly string[]): NodeEvent | undefined {
    const index = this.#queue.findIndex(({ reason }) => reasons.includes(reason));
    return this.#queue.splice(Math.max(0, index), 1)[0];
  }

  async #send(event: NodeEvent): Promise<void> {
    this.#inFlight = true;
    try {
      await this.node.recordEvent(event);
      if (this.#backoff.failures > 0) this.handler.onRecovery();
      this.#current = undefined;
      this.#backoff.reset();
      this.status.logOnce("event", "warn", []);
    } catch (error) {
      this.status.countError("event");
      this.status.logOnce("event", "warn", [
        `cannot record an Event: ${messageOf(error).replace(/events? "[^"]*"/, "the Event")}`,
      ]);
      this.#backoff.fail(this.clock.now(), error);
      const refused = error instanceof ApiError && [400, 403, 404, 422].includes(error.status);
      if (refused && ++this.#refusals >= MAX_REFUSALS) this.#current = undefined;
    }
    if (!this.#current) this.#refusals = 0;
    this.#inFlight = false;
    if (this.flush() !== undefined) this.handler.requeue();
  }
}
