import type { Config } from "../config/config.ts";
import type { Snapshot } from "./snapshot.ts";

/** Something that the daemon keeps in step with the devices. No output holds up another, or stalls the scans. */
export interface Output {
  /** Runs once, before the first snapshot. If it fails, the daemon does not start. */
  start?(controls: Controls): void | Promise<void>;
  /** Is given every snapshot at once, with the config that named its devices. It must do no slow work. */
  observe(snapshot: Snapshot, config: Config): void;
  /**
   * Does the slow work for the latest snapshot, and gives the time for another try, if it wants one. It runs after
   * each snapshot, but never twice at once: the snapshots that come meanwhile fold into one more run.
   */
  reconcile?(): Promise<number | undefined>;
  /** When it needs a new scan even though nothing has happened, as at the end of a grace. */
  readonly rescanAt?: number | undefined;
  /** Runs once when the daemon stops, which waits for it. */
  stop?(): void | Promise<void>;
}

/** Times are those of `performance.now()`. */
export interface Controls {
  /** Aborts when the daemon stops. */
  readonly signal: AbortSignal;
  /** Runs this output's `reconcile` again. */
  readonly requeue: () => void;
  /** Resolves once a scan that began after this call has been given to every output. */
  readonly rescan: () => Promise<void>;
}
