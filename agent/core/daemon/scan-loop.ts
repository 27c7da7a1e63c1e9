import type { Config } from "../config/config.ts";
import type { Scan } from "../devices/device.ts";
import type { Scanner } from "../devices/scanner.ts";
import { Backoff } from "../kube/backoff.ts";
import type { Status } from "../telemetry/status.ts";
import { Loop } from "./loop.ts";
import { describeUnknown, type Snapshot, snapshotOf } from "./snapshot.ts";

export interface ScanLoopParts {
  readonly config: { readonly current: Config };
  readonly scanner: Pick<Scanner, "scan" | "missedBy">;
  readonly onScan: (scan: Scan) => void;
  /** Gives the times at which the outputs need another scan. */
  readonly onSnapshot: (snapshot: Snapshot, config: Config) => readonly (number | undefined)[];
  readonly status: Status;
  readonly signal: AbortSignal;
}

const RESCAN_MS = 5 * 60_000;
const MAX_PROBLEMS_SHOWN = 10;

/** Scans when it is woken, and gives each snapshot to the outputs. */
export class ScanLoop {
  readonly #loop: Loop;
  readonly #waiting: (() => void)[] = [];
  readonly #backoff = new Backoff();
  #lastWasComplete = false;
  /** What kernel events have named since the last scan began. Undefined once anything else has asked for a scan. */
  #changed: Set<string> | undefined;

  constructor(private readonly parts: ScanLoopParts) {
    const { status, signal } = parts;
    this.#loop = new Loop(
      () => this.#pass(),
      (error) => status.log.error({ err: error }, "a scan failed"),
      signal,
    );
  }

  get alive(): boolean {
    return this.#loop.alive;
  }

  readonly wake = (): void => {
    this.#changed = undefined;
    this.#loop.wake();
  };

  /** Asks for a scan that reads only the devices on these sysfs paths anew. */
  readonly wakeFor = (paths: readonly string[]): void => {
    for (const name of paths.flatMap((path) => path.split("/"))) this.#changed?.add(name);
    this.#loop.wake();
  };

  /** Resolves once a scan that began after this call has been given to the outputs. */
  readonly rescan = (): Promise<void> =>
    new Promise((resolve) => {
      this.#waiting.push(resolve);
      this.wake();
    });

  async #pass(): Promise<number> {
    const { scanner, status, onScan, onSnapshot } = this.parts;
    const config = this.parts.config.current;
    const served = this.#waiting.length;
    const takenAt = performance.now();
    // With no event, it is the loop's own timer that has asked.
    const changed = this.#changed?.size ? this.#changed : undefined;
    this.#changed = new Set();
    const scan = await scanner.scan(config.scan, changed);
    const snapshot = snapshotOf(scan, config, { takenAt, fleeting: scanner.missedBy(scan) });
    // A read can fail once as its device leaves. The Node hears of a problem only if the next scan has one too.
    if (!this.#lastWasComplete) status.setProblem("scan", describeUnknown(snapshot, config));
    this.#lastWasComplete = snapshot.complete;
    const wanted = onSnapshot(snapshot, config).filter((time) => time !== undefined);
    onScan(scan);
    this.#report(snapshot);
    for (const resolve of this.#waiting.splice(0, served)) resolve();

    if (snapshot.complete) this.#backoff.reset();
    else this.#backoff.fail(performance.now());
    return Math.min(this.#backoff.retryAt ?? performance.now() + RESCAN_MS, ...wanted);
  }

  #report({ devices, excluded, labels, problems, complete, takenAt }: Snapshot): void {
    const { status } = this.parts;
    status.recordScan(complete, (performance.now() - takenAt) / 1000);
    const shown = problems.slice(0, MAX_PROBLEMS_SHOWN);
    status.logOnce(
      "scan",
      "error",
      shown.map((problem) => `incomplete scan, so what depends on this stays as it was: ${problem}`),
    );
    status.log.debug({ devices: devices.length + excluded.length, labels: labels.size }, "scanned");
  }
}
