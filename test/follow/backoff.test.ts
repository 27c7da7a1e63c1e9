import { expect, test } from "vitest";
import { podFactsOf } from "../../agent/core/scheduling/cluster/pod-facts.ts";
import { OwnerBackoff } from "../../agent/follow/backoff.ts";
import { clusterOf, pod } from "../core/scheduling/objects.ts";

const MINUTE = 60_000;
const stranded = (name: string, node = "a", state = "left") => ({ pod: podFactsOf(pod(name, node)), state });

function afterEvicting(first = stranded("first")) {
  const backoff = new OwnerBackoff();
  backoff.record(clusterOf([pod("first", "a"), pod("sibling", "a")]), first, 0);
  return backoff;
}

test("a replacement that is stranded on the same node holds back all of its owner's pods for two minutes", () => {
  const [backoff, again, sibling] = [afterEvicting(), stranded("again"), stranded("sibling")];
  expect(backoff.check(sibling.pod, [sibling], 1)).toBeUndefined();
  const failed = { evicted: "first", replacement: "again", retryAt: 2 * MINUTE };
  for (const { pod } of [again, sibling]) expect(backoff.check(pod, [sibling, again], 1)).toEqual(failed);
  expect(backoff.check(again.pod, [again], 2 * MINUTE)).toBeUndefined();
});

test("a device that moves on is followed at once, but not one that goes out of reach on each node", () => {
  const [moved, stale] = [stranded("next", "b"), stranded("next", "b", "stale")];
  expect(afterEvicting().check(moved.pod, [moved], 1)).toBeUndefined();
  expect(afterEvicting(stranded("first", "a", "stale")).check(stale.pod, [stale], 1)).toBeDefined();
});

test("each failure doubles the wait, up to half an hour, and a quiet spell resets it", () => {
  const [backoff, next] = [new OwnerBackoff(), stranded("next")];
  let now = 0;
  const waits = [0, 0, 0, 0, 0, 0, 11].map((quietMinutes, index) => {
    const evictedAt = now + quietMinutes * MINUTE;
    backoff.record(clusterOf([]), stranded(`p${index}`), evictedAt);
    now = backoff.check(next.pod, [next], evictedAt).retryAt;
    return (now - evictedAt) / MINUTE;
  });
  expect(waits).toEqual([2, 4, 8, 16, 30, 30, 2]);
});
