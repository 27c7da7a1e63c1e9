import { ApiError } from "../../core/kube/api-error.ts";
import { backoffMs } from "../../core/kube/backoff.ts";
import { TokenBucket } from "../../core/kube/token-bucket.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { messageOf } from "../../core/text/errors.ts";
import type { Clock } from "../clock.ts";
import type { OwnNode } from "../own-node.ts";
import type { NodeEvent } from "./messages.ts";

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
  #failures = 0;
  #refusals = 0;
  #retryAt = 0;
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
    return this.#current?.key === key ? this.#failures > 0 : this.#queue.some((event) => event.key === key);
  }

  /** Sends in the background, so that a slow Event delays no label. If the next Event must wait, it says until when. */
  flush(): number | undefined {
    if (this.#inFlight || (!this.#current && this.#queue.length === 0)) return undefined;
    const now = this.clock.now();
    if (now < this.#retryAt) return this.#retryAt;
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
      if (this.#failures > 0) this.handler.onRecovery();
      this.#current = undefined;
      this.#failures = 0;
      this.status.logOnce("event", "warn", []);
    } catch (error) {
      this.status.countError("event");
      this.status.logOnce("event", "warn", [
        `cannot record an Event: ${messageOf(error).replace(/events? "[^"]*"/, "the Event")}`,
      ]);
      this.#retryAt = this.clock.now() + backoffMs(++this.#failures, error, { firstMs: 1000 });
      const refused = error instanceof ApiError && [400, 403, 404, 422].includes(error.status);
      if (refused && ++this.#refusals >= MAX_REFUSALS) this.#current = undefined;
    }
    if (!this.#current) this.#refusals = 0;
    this.#inFlight = false;
    if (this.flush() !== undefined) this.handler.requeue();
  }
}
