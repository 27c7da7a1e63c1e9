const MAX_WAIT_MS = 3_600_000;

/**
 * Calls `onTick` on a cron schedule. node-cron says when, but the timer is ours:
 * its own replays every missed slot when the clock jumps ahead, as a Raspberry Pi's does by weeks, and stalls when it jumps back.
 */
export class Poll {
  #schedule: string | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly onTick: () => void,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  async follow(schedule: string): Promise<void> {
    if (schedule === this.#schedule) return;
    this.#schedule = schedule;
    const msToNext = await parseSchedule(schedule);
    if (schedule !== this.#schedule || this.signal.aborted) return;
    const arm = (): void => {
      const waitMs = msToNext(Date.now());
      // A timer may fire a millisecond early, and would then find the same slot again.
      this.#timer = setTimeout(fire, Math.min(waitMs, MAX_WAIT_MS) + 2, waitMs <= MAX_WAIT_MS);
    };
    const fire = (due: boolean): void => {
      arm();
      if (due) this.onTick();
    };
    clearTimeout(this.#timer);
    arm();
  }
}

/** Gives a function that says how long it is until the next slot. */
async function parseSchedule(schedule: string): Promise<(now: number) => number> {
  const { createTask, parse } = await import("node-cron");
  // A schedule that restricts only the seconds needs no calendar, whose time zone data costs megabytes.
  if (/^\S+(\s+\*){5}$/.test(schedule)) return everyMinute(parse(schedule).second);
  return (now) => {
    const task = createTask(schedule, () => {});
    const [next] = task.getNextRuns(1);
    void task.destroy();
    return (next?.getTime() ?? Number.POSITIVE_INFINITY) - now;
  };
}

function everyMinute(seconds: readonly number[]): (now: number) => number {
  const slots = seconds.map((second) => second * 1000).sort((a, b) => a - b);
  const nextMinute = 60_000 + (slots[0] ?? 0);
  return (now) => (slots.find((slot) => slot > now % 60_000) ?? nextMinute) - (now % 60_000);
}
