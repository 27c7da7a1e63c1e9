export interface GraceTiming {
  /** Monotonic. */
  readonly now: number;
  readonly graceMs: number;
  /** The end of the boot grace. */
  readonly notBefore: number;
}

/** No scan since `since` has found more than `atMost` devices. A label with no count stands for 1 device. */
interface Step {
  readonly atMost: number;
  readonly since: number;
}

/** Each fall of a count waits out its own grace, so a timer has a step for each: oldest and highest first. */
export type GraceTimer = readonly Step[];
export type GraceTimers = ReadonlyMap<string, GraceTimer>;

/** The timer after a scan found `seen` of the `published` devices. Only a complete scan starts a step. */
export function advanceGrace(
  timer: GraceTimer,
  seen: number,
  published: number,
  complete: boolean,
  now: number,
): GraceTimer {
  const steps: Step[] = [];
  for (const step of complete ? [...timer, { atMost: seen, since: now }] : timer) {
    const atMost = Math.max(step.atMost, seen);
    if (atMost < (steps.at(-1)?.atMost ?? published)) steps.push({ atMost, since: step.since });
  }
  return steps;
}

/** The number to which the published one may fall now; undefined while no grace has ended. */
export function releasedLevel(timer: GraceTimer, timing: GraceTiming): number | undefined {
  return timer.findLast((step) => dueAt(step, timing) <= timing.now)?.atMost;
}

export function nextRelease(timers: GraceTimers, timing: GraceTiming): number | undefined {
  const dueTimes = [...timers.values()].flat().map((step) => dueAt(step, timing));
  return earliest(dueTimes.filter((due) => due > timing.now));
}

export function earliest(times: readonly (number | undefined)[]): number | undefined {
  return times.reduce((a, b) => (a === undefined || (b !== undefined && b < a) ? b : a), undefined);
}

function dueAt(step: Step, timing: GraceTiming): number {
  return Math.max(step.since + timing.graceMs, timing.notBefore);
}
