// The grace: how long a label, a listed device or a met expectation outlives the device.
import { uptime } from "node:os";
import type { Config } from "../core/config/config.ts";
import type { Snapshot } from "../core/daemon/snapshot.ts";
import { entryKey, type InventoryEntry } from "../core/inventory/entry.ts";
import type { Unknown } from "../core/labels/unknown.ts";
import { compareEntries, type Faded } from "./device-changes.ts";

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

export interface GraceTiming {
  readonly now: number;
  readonly graceMs: number;
  /** The end of the boot grace. */
  readonly notBefore: number;
}

/** Graces are measured to the start of a scan, since it cannot vouch for anything later. */
export function timingOf({ takenAt }: Snapshot, { settings }: Config, { bootedAt }: Clock): GraceTiming {
  return { now: takenAt, graceMs: settings.removalGrace, notBefore: bootedAt + settings.bootGrace };
}

/** No scan since `since` has found more than `atMost` devices. A label with no count stands for 1 device. */
interface Step {
  readonly atMost: number;
  readonly since: number;
}

/**
 * Each fall of a count waits out its own grace, so a timer has a step for each: oldest and highest first.
 * While a count is unknown its timer is dropped, because the device may have come back unseen.
 */
export type GraceTimer = readonly Step[];
export type GraceTimers = ReadonlyMap<string, GraceTimer>;

/** The timer after a scan found `seen` of the `published` devices. */
export function advanceGrace(timer: GraceTimer, seen: number, published: number, now: number): GraceTimer {
  const steps: Step[] = [];
  for (const step of [...timer, { atMost: seen, since: now }]) {
    const atMost = Math.max(step.atMost, seen);
    if (atMost < (steps.at(-1)?.atMost ?? published)) steps.push({ atMost, since: step.since });
  }
  return steps;
}

/** The number to which the published one may fall now; undefined while no grace has ended. */
export function releasedLevel(timer: GraceTimer, timing: GraceTiming): number | undefined {
  return timer.findLast((step) => dueAt(step, timing) <= timing.now)?.atMost;
}

export function nextRelease(timers: Iterable<GraceTimer>, timing: GraceTiming): number | undefined {
  const dueTimes = [...timers].flat().map((step) => dueAt(step, timing));
  return earliest(dueTimes.filter((due) => due > timing.now));
}

export function earliest(times: readonly (number | undefined)[]): number | undefined {
  const given = times.filter((time) => time !== undefined);
  return given.length > 0 ? given.reduce((a, b) => Math.min(a, b)) : undefined;
}

function dueAt(step: Step, timing: GraceTiming): number {
  return Math.max(step.since + timing.graceMs, timing.notBefore);
}

export interface GracedEntries {
  readonly entries: readonly InventoryEntry[];
  readonly arrived: readonly InventoryEntry[];
  /** Each with the time at which scans began to miss it. */
  readonly left: readonly { readonly entry: InventoryEntry; readonly since: number }[];
  readonly timers: Map<string, GraceTimer>;
}

/** The devices to list. As with labels, a device is added at once, and removed only after the grace. */
export function applyGrace(
  before: readonly InventoryEntry[],
  seen: readonly InventoryEntry[],
  unknown: Unknown,
  running: GraceTimers,
  timing: GraceTiming,
): GracedEntries {
  const { stayed, arrived, faded } = compareEntries(before, seen);
  const entries = [...stayed, ...arrived];
  const left: { entry: InventoryEntry; since: number }[] = [];
  const timers = new Map<string, GraceTimer>();
  const twins = new Map<string, number>();
  for (const device of faded) {
    if (mayBeUnchanged(device, unknown)) {
      entries.push(device.before);
      continue;
    }
    // Folded devices have equal entries, and each needs a timer of its own.
    const key = entryKey(device.before);
    twins.set(key, (twins.get(key) ?? 0) + 1);
    const timerName = `${twins.get(key)}${key}`;
    const timer = advanceGrace(running.get(timerName) ?? [], 0, 1, timing.now);
    timers.set(timerName, timer);
    if (releasedLevel(timer, timing) === undefined) entries.push(device.before);
    else if (device.now) entries.push(device.now);
    else left.push({ entry: device.before, since: timer[0]?.since ?? timing.now });
  }
  return { entries, arrived, left, timers };
}

/** Whether a device could look missing, or poorer, only because of what is unknown. */
function mayBeUnchanged({ before, now }: Faded, unknown: Unknown): boolean {
  if (unknown.hasDevice(before)) return true;
  // A subsystem device, which has no IDs, is listed only while a rule names it.
  const mayBeThere = now !== undefined || before.vendorId === undefined;
  return mayBeThere && (before.names ?? []).some(unknown.hasName);
}
