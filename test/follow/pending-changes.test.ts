import { expect, test } from "vitest";
import { PendingChanges } from "../../agent/follow/pending-changes.ts";

/** The times of the reviews in 25 s, with a change every 100 ms until `lastChangeAt`. */
function reviewTimes(lastChangeAt: number, reviewMs = 1000) {
  const [changes, times] = [new PendingChanges(), []];
  for (let now = 0; now <= 25_000; now += 100) {
    if (now <= lastChangeAt) changes.add(now);
    if (!changes.areDue(now, reviewMs)) continue;
    times.push(now);
    changes.clear();
  }
  return times;
}

test("a burst of changes is judged once, just after it ends", () => {
  expect(reviewTimes(3000)).toEqual([3300]);
});

test("a large cluster that never pauses is judged every ten seconds", () => {
  expect(reviewTimes(25_000)).toEqual([10_000, 20_100]);
});

test("a cluster that is cheap to judge does not wait for a pause", () => {
  expect(reviewTimes(1000, 2)).toEqual([100, 300, 500, 700, 900, 1100]);
});
