import { createTask, parse } from "node-cron";

const LONGEST_WAIT_MS = 3_600_000;

/**
 * Calls `onTick` on a cron schedule until the returned function is called. node-cron says when, but the timer is ours:
 * its own replays every missed slot when the clock jumps ahead, as a Raspberry Pi's does by weeks, and stalls when it jumps back.
 */
export function startPoll(schedule: string, onTick: () => void): () => void {
  const task = createTask(schedule, () => {});
  const msToNext =
    everyMinuteAlike(schedule) ??
    ((now: number): number => (task.getNextRuns(1)[0]?.getTime() ?? Number.POSITIVE_INFINITY) - now);
  let timer: NodeJS.Timeout;
  const arm = (): void => {
    const waitMs = msToNext(Date.now());
    // A timer may fire a millisecond early, and would then find the same slot again.
    timer = setTimeout(() => {
      arm();
      if (waitMs <= LONGEST_WAIT_MS) onTick();
    }, Math.min(waitMs, LONGEST_WAIT_MS) + 2);
  };
  arm();
  return () => {
    clearTimeout(timer);
    void task.destroy();
  };
}

/** A schedule that restricts only the seconds needs no calendar, whose time zone data costs megabytes. */
function everyMinuteAlike(schedule: string): ((now: number) => number) | undefined {
  if (!/^\S+(\s+\*){5}$/.test(schedule)) return undefined;
  const slots = parse(schedule).second.map((second) => second * 1000);
  return (now) => Math.min(...slots.map((slot) => 60_000 - ((now - slot) % 60_000)));
}
