import { uptime } from "node:os";
import type { Config } from "../core/config/config.ts";
import type { Snapshot } from "../core/daemon/snapshot.ts";
import type { GraceTiming } from "./plan/grace.ts";

export interface Clock {
  /** Monotonic, so that a wall clock that jumps neither ends nor extends a grace. */
  readonly now: () => number;
  /** When the host booted, on that clock. */
  readonly bootedAt: number;
  /** A time on that clock, in RFC 3339. */
  readonly dateOf: (time: number) => string;
}

export function hostClock(): Clock {
  return {
    now: () => performance.now(),
    bootedAt: performance.now() - uptime() * 1000,
    dateOf: (time) => new Date(Date.now() - performance.now() + time).toISOString(),
  };
}

/** Graces are measured to the start of a scan, since it cannot vouch for anything later. */
export function timingOf({ takenAt }: Snapshot, { settings }: Config, { bootedAt }: Clock): GraceTiming {
  return { now: takenAt, graceMs: settings.removalGrace, notBefore: bootedAt + settings.bootGrace };
}
