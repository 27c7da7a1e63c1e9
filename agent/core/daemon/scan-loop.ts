import type { Config } from "../config/config.ts";
import type { Scan } from "../devices/device.ts";
import type { Scanner } from "../devices/scanner.ts";
import { backoffMs } from "../kube/backoff.ts";
import type { Status } from "../telemetry/status.ts";
import { Loop } from "./loop.ts";
import { type Snapshot, snapshotOf } from "./snapshot.ts";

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
  #failures = 0;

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

  readonly wake = (): void => this.#loop.wake();

  /** Resolves once a scan that began after this call has been given to the outputs. */
  readonly rescan = (): Promise<void> =>
    new Promise((resolve) => {
      this.#waiting.push(resolve);
      this.wake();
    });

  async #pass(): Promise<number> {
    const { scanner, onScan, onSnapshot } = this.parts;
    const config = this.parts.config.current;
    const served = this.#waiting.length;
    const takenAt = performance.now();
    const scan = await scanner.scan(config.scan);
    const snapshot = snapshotOf(scan, config, { takenAt, fleeting: scanner.missedBy(scan) });
    const wanted = onSnapshot(snapshot, config).filter((time) => time !== undefined);
    onScan(scan);
    this.#report(snapshot);
    for (const resolve of this.#waiting.splice(0, served)) resolve();

    this.#failures = snapshot.complete ? 0 : this.#failures + 1;
    const waitMs = snapshot.complete ? RESCAN_MS : backoffMs(this.#failures);
    return Math.min(performance.now() + waitMs, ...wanted);
  }

  #report({ devices, excluded, labels, problems, complete, takenAt }: Snapshot): void {
    const { status } = this.parts;
    status.recordScan(complete, (performance.now() - takenAt) / 1000);
    const shown = problems.slice(0, MAX_PROBLEMS_SHOWN);
    status.logOnce(
      "scan",
      "error",
      shown.map((problem) => `incomplete scan, so no device counts as gone: ${problem}`),
    );
    status.log.debug({ devices: devices.length + excluded.length, labels: labels.size }, "scanned");
  }
}
