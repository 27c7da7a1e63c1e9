import { expect, test } from "vitest";
import { ReviewPacer } from "../../agent/follow/review-pacer.ts";

/** The times of the reviews in 25 s, with a change every 100 ms until `lastChangeAt`. */
function reviewTimes(lastChangeAt: number, reviewMs = 1000, leftovers = []) {
  const pacer = new ReviewPacer();
  pacer.begin(-60_000);
  pacer.end(-60_000 + reviewMs, "nothing");
  const times = [];
  for (let now = 0; now <= 25_000; now += 100) {
    if (now <= lastChangeAt) pacer.noteChange(now);
    if (!pacer.isDue(now)) continue;
    pacer.begin(now);
    pacer.end(now + reviewMs, leftovers[times.length] ?? "nothing");
    times.push(now);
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

test("an unfinished review goes on after a rest, and what changed meanwhile gets a review of its own", () => {
  expect(reviewTimes(0, 1000, ["pods"])).toEqual([300, 5300]);
  expect(reviewTimes(11_000, 1000, ["pods"])).toEqual([10_000, 15_000, 20_000]);
});

test("while room is reserved, a quiet cluster is judged again", () => {
  expect(reviewTimes(0, 100, ["replacements", "replacements"])).toEqual([300, 10_800, 21_300]);
});
