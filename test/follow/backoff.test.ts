import { expect, test } from "vitest";
import { podFactsOf } from "../../agent/core/scheduling/cluster/pod-facts.ts";
import { OwnerBackoff } from "../../agent/follow/backoff.ts";
import { clusterOf, pod } from "../core/scheduling/objects.ts";

const MINUTE = 60_000;
const stranded = (name: string, node = "a") => podFactsOf(pod(name, node));

function afterEvicting() {
  const backoff = new OwnerBackoff();
  backoff.record(clusterOf([pod("first", "a"), pod("sibling", "a")]), stranded("first"), 0);
  return backoff;
}

test("a replacement that is stranded on the same node holds back all of its owner's pods for two minutes", () => {
  const [backoff, again, sibling] = [afterEvicting(), stranded("again"), stranded("sibling")];
  expect(backoff.check(sibling, [sibling], 1)).toBeUndefined();
  const failed = { evicted: "first", replacement: "again", retryAt: 2 * MINUTE };
  for (const each of [again, sibling]) expect(backoff.check(each, [sibling, again], 1)).toEqual(failed);
  expect(backoff.check(again, [again], 2 * MINUTE)).toBeUndefined();
});

test("a device that moves on is followed at once", () => {
  const moved = stranded("next", "b");
  expect(afterEvicting().check(moved, [moved], 1)).toBeUndefined();
});

test("each failure doubles the wait, up to half an hour, and a quiet spell resets it", () => {
  const [backoff, next] = [new OwnerBackoff(), stranded("next")];
  let now = 0;
  const waits = [0, 0, 0, 0, 0, 0, 11].map((quietMinutes, index) => {
    const evictedAt = now + quietMinutes * MINUTE;
    backoff.record(clusterOf([]), stranded(`p${index}`), evictedAt);
    now = backoff.check(next, [next], evictedAt).retryAt;
    return (now - evictedAt) / MINUTE;
  });
  expect(waits).toEqual([2, 4, 8, 16, 30, 30, 2]);
});
