export interface Timing {
  /** Monotonic. */
  readonly now: number;
  readonly graceMs: number;
  /** The end of the boot grace. */
  readonly notBefore: number;
}

/** Complete scans have seen no more than `atMost` since `since`. A plain label counts as 1, or 0 when missed. */
interface Step {
  readonly atMost: number;
  readonly since: number;
}

/** Oldest and highest step first. */
export type GraceTimer = readonly Step[];
export type GraceTimers = ReadonlyMap<string, GraceTimer>;

/** What a hold becomes when `seen` are present of the `published`. Only a complete scan starts a step. */
export function advanceGrace(
  hold: GraceTimer,
  seen: number,
  published: number,
  complete: boolean,
  now: number,
): GraceTimer {
  const steps: Step[] = [];
  for (const step of complete ? [...hold, { atMost: seen, since: now }] : hold) {
    const atMost = Math.max(step.atMost, seen);
    if (atMost < (steps.at(-1)?.atMost ?? published)) steps.push({ atMost, since: step.since });
  }
  return steps;
}

/** How far the published number may fall by now, if at all. */
export function releasedLevel(hold: GraceTimer, timing: Timing): number | undefined {
  return hold.findLast((step) => dueAt(step, timing) <= timing.now)?.atMost;
}

export function nextRelease(holds: GraceTimers, timing: Timing): number | undefined {
  const dueTimes = [...holds.values()].flat().map((step) => dueAt(step, timing));
  return earliest(dueTimes.filter((due) => due > timing.now));
}

export function earliest(times: readonly (number | undefined)[]): number | undefined {
  return times.reduce((a, b) => (a === undefined || (b !== undefined && b < a) ? b : a), undefined);
}

function dueAt(step: Step, timing: Timing): number {
  return Math.max(step.since + timing.graceMs, timing.notBefore);
}
