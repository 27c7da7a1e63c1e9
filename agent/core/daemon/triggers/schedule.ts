import { createTask, parse } from "node-cron";

/** The seconds of a schedule that restricts nothing else. Such a one needs no calendar, whose time zone data costs megabytes. */
export function secondsOfEveryMinute(schedule: string): number[] | undefined {
  return /^\S+(\s+\*){5}$/.test(schedule) ? parse(schedule).second : undefined;
}

export function nextRun(schedule: string): number {
  const task = createTask(schedule, () => {});
  const [next] = task.getNextRuns(1);
  void task.destroy();
  return next?.getTime() ?? Number.POSITIVE_INFINITY;
}
