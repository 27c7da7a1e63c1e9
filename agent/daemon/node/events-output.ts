import type { Config } from "../../config/config.ts";
import type { Departure } from "../../inventory/annotation.ts";
import type { InventoryEntry } from "../../inventory/entry.ts";
import { ApiError } from "../../kube/api-error.ts";
import { backoffMs } from "../../kube/flowcontrol/backoff.ts";
import { TokenBucket } from "../../kube/flowcontrol/token-bucket.ts";
import type { Status } from "../../telemetry/status.ts";
import { messageOf } from "../../text/errors.ts";
import type { Output } from "../output.ts";
import type { Snapshot } from "../snapshot.ts";
import type { Announcer } from "./absences.ts";
import type { Clock } from "./clock.ts";
import { arrivalNotice, departureNotice, type KeyedNotice, shortfallNotice } from "./notices.ts";
import type { Shortfall } from "./shortfalls.ts";

const BURST = 10;
const REFILL_MS = 30_000;
const MAX_WAITING = 100;
// A server that has just started may refuse what it allows a moment later.
const MAX_REFUSALS = 4;

/** Records Events about the Node in order, within a rate limit, and keeps them through an outage. */
export class EventsOutput implements Output, Announcer {
  readonly #bucket = new TokenBucket(BURST, REFILL_MS);
  #waiting: KeyedNotice[] = [];
  /** The one that has its token, and keeps it through retries, which the backoff paces. */
  #sending: KeyedNotice | undefined;
  #failures = 0;
  #refusals = 0;
  #retryAt = 0;
  #enabled = true;

  constructor(
    private readonly record: (notice: KeyedNotice) => Promise<void>,
    private readonly status: Status,
    private readonly clock: Clock,
    /** Called when an Event gets through after failures. */
    private readonly onRecovery: () => void = () => {},
  ) {}

  onArrival(entry: InventoryEntry): void {
    this.#queue(arrivalNotice(entry, this.#date()));
  }

  onDeparture(departure: Departure): void {
    this.#queue(departureNotice(departure));
  }

  onShortfall(shortfall: Shortfall): void {
    this.#queue(shortfallNotice(shortfall, this.#date()));
  }

  isHeldUp(departure: Departure): boolean {
    const { key } = departureNotice(departure);
    return (
      this.#enabled &&
      (this.#sending?.key === key ? this.#failures > 0 : this.#waiting.some((notice) => notice.key === key))
    );
  }

  observe(_snapshot: Snapshot, { settings }: Config): void {
    this.#enabled = settings.events;
    if (this.#enabled) return;
    this.#waiting = [];
    this.#sending = undefined;
  }

  async reconcile(): Promise<number | undefined> {
    while (this.#sending || this.#waiting.length > 0) {
      const now = this.clock.now();
      if (now < this.#retryAt) return this.#retryAt;
      if (!this.#sending) {
        const waitMs = this.#bucket.take(now);
        if (waitMs > 0) return now + waitMs;
        this.#sending = this.#next();
      }
      if (this.#sending) await this.#send(this.#sending);
    }
    return undefined;
  }

  /** A warning does not wait behind the comings and goings of a noisy device. */
  #next(): KeyedNotice | undefined {
    const urgent = this.#waiting.findIndex(({ reason }) => reason === "DeviceMissing" || reason === "DeviceRestored");
    const [notice] = this.#waiting.splice(Math.max(0, urgent), 1);
    if (notice) this.status.log.info({ reason: notice.reason }, notice.message);
    return notice;
  }

  async #send(notice: KeyedNotice): Promise<void> {
    try {
      await this.record(notice);
      if (this.#failures > 0) this.onRecovery();
      this.#failures = 0;
      this.status.logOnce("event", "warn", []);
    } catch (error) {
      this.status.countError("event");
      this.status.logOnce("event", "warn", [
        `cannot record an Event: ${messageOf(error).replace(/events? "[^"]*"/, "the Event")}`,
      ]);
      this.#retryAt = this.clock.now() + backoffMs(++this.#failures, error, { firstMs: 1000 });
      const refused = error instanceof ApiError && [400, 403, 404, 422].includes(error.status);
      if (!refused || ++this.#refusals < MAX_REFUSALS) return;
    }
    this.#sending = undefined;
    this.#refusals = 0;
  }

  #queue(notice: KeyedNotice): void {
    this.#waiting.push(notice);
    if (this.#waiting.length <= MAX_WAITING) return;
    const leastMissed = this.#waiting.findIndex(({ reason }) => reason === "DeviceAdded");
    this.#waiting.splice(Math.max(0, leastMissed), 1);
    this.status.logOnce("events-dropped", "warn", [
      `more than ${MAX_WAITING} Events are waiting, so the oldest are dropped`,
    ]);
  }

  #date(): string {
    return this.clock.dateOf(this.clock.now());
  }
}
