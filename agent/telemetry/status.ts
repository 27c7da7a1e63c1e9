import type { Log } from "./logger.ts";

export type ErrorKind = "scan" | "api" | "config" | "event";

export const SCAN_SECONDS_BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5];

/** What the agent knows of itself, for the probes and metrics to read. */
export class Status {
  ready = false;
  hotplug = false;
  configValid = true;
  labels = 0;
  deniedLabels = 0;
  writes = 0;
  lastSuccessSeconds = 0;
  readonly devices = { usb: 0, pci: 0, subsystem: 0 };
  readonly scans = { complete: 0, incomplete: 0 };
  readonly errors: Record<ErrorKind, number> = { scan: 0, api: 0, config: 0, event: 0 };
  /** Cumulative, one for each of SCAN_SECONDS_BUCKETS. */
  readonly scanBuckets = SCAN_SECONDS_BUCKETS.map(() => 0);
  scanSeconds = 0;
  #said = new Map<string, ReadonlySet<string>>();

  constructor(readonly log: Log) {}

  recordScan(complete: boolean, seconds: number): void {
    this.scans[complete ? "complete" : "incomplete"]++;
    if (!complete) this.errors.scan++;
    this.scanSeconds += seconds;
    for (const [index, bound] of SCAN_SECONDS_BUCKETS.entries()) {
      if (seconds <= bound) this.scanBuckets[index] = (this.scanBuckets[index] ?? 0) + 1;
    }
  }

  /** Logs what is new under a topic. A lasting trouble is said once, and again only if it goes and comes back. */
  say(topic: string, level: "warn" | "error", messages: readonly string[]): void {
    const before = this.#said.get(topic);
    for (const message of messages) if (!before?.has(message)) this.log[level](message);
    this.#said.set(topic, new Set(messages));
  }
}
