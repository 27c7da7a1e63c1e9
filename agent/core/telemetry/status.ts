import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { compareText } from "../text/compare.ts";
import type { Log } from "./logger.ts";

const ERROR_KINDS = ["scan", "api", "config", "event"] as const;
// A message may quote a rule or a path of any length, and a Node has little room for annotations.
const MAX_MESSAGE_LENGTH = 1000;
const SCAN_SECONDS_BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5];

/** A lasting reason why a daemon does only a part of its job. Each program reports these on its Node. */
export interface DaemonProblem {
  readonly cause: string;
  readonly message: string;
}

/** What a daemon knows of itself, for the log, the probes and the metrics. An output adds metrics of its own. */
export class Status {
  ready = false;
  hotplug = false;
  readonly registry = new Registry();
  readonly #errors = this.counter("errors_total", "Failures, by kind: scan, api, config or event.", "kind");
  readonly #scans = this.counter("scans_total", "Scans, by result: complete or incomplete.", "result");
  readonly #scanSeconds = new Histogram({
    name: "hwlabel_scan_duration_seconds",
    help: "How long scans took.",
    buckets: SCAN_SECONDS_BUCKETS,
    registers: [this.registry],
  });
  readonly #said = new Map<string, ReadonlySet<string>>();
  readonly #problems = new Map<string, DaemonProblem>();
  readonly #problemListeners: (() => void)[] = [];

  constructor(readonly log: Log) {
    for (const kind of ERROR_KINDS) this.#errors.inc({ kind }, 0);
    for (const result of ["complete", "incomplete"]) this.#scans.inc({ result }, 0);
    this.#flag("config_valid", "0 while the config on disk is broken.", () => !this.#problems.has("config"));
    this.#flag("hotplug_active", "1 if kernel events are heard, 0 if only polling.", () => this.hotplug);
  }

  /** In a fixed order, so that the same problems always give the same annotation. */
  get problems(): DaemonProblem[] {
    return [...this.#problems.values()].sort((a, b) => compareText(a.cause, b.cause));
  }

  /** With no message the problem is over. Returns whether anything changed. */
  setProblem(cause: string, message: string | undefined): boolean {
    const before = this.#problems.get(cause)?.message;
    if (message === undefined) this.#problems.delete(cause);
    else this.#problems.set(cause, { cause, message: message.slice(0, MAX_MESSAGE_LENGTH) });
    const changed = this.#problems.get(cause)?.message !== before;
    if (changed) for (const listener of this.#problemListeners) listener();
    return changed;
  }

  onProblemsChange(listener: () => void): void {
    this.#problemListeners.push(listener);
  }

  gauge<Label extends string>(name: string, help: string, ...labelNames: Label[]): Gauge<Label> {
    return new Gauge({ name: `hwlabel_${name}`, help, labelNames, registers: [this.registry] });
  }

  counter<Label extends string>(name: string, help: string, ...labelNames: Label[]): Counter<Label> {
    return new Counter({ name: `hwlabel_${name}`, help, labelNames, registers: [this.registry] });
  }

  countError(kind: (typeof ERROR_KINDS)[number]): void {
    this.#errors.inc({ kind });
  }

  recordScan(complete: boolean, seconds: number): void {
    this.#scans.inc({ result: complete ? "complete" : "incomplete" });
    if (!complete) this.countError("scan");
    this.#scanSeconds.observe(seconds);
  }

  /** Logs what is new under a topic. A lasting problem is said once, and again only if it goes and comes back. */
  logOnce(topic: string, level: "warn" | "error", messages: readonly string[]): void {
    const before = this.#said.get(topic);
    for (const message of messages) if (!before?.has(message)) this.log[level](message);
    this.#said.set(topic, new Set(messages));
  }

  #flag(name: string, help: string, read: () => boolean): void {
    const collect = (): void => gauge.set(Number(read()));
    const gauge: Gauge = new Gauge({ name: `hwlabel_${name}`, help, collect, registers: [this.registry] });
  }
}
