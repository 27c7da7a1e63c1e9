import { expect, test } from "vitest";
import { podFactsOf } from "../../agent/core/scheduling/cluster/pod-facts.ts";
import { OwnerBackoff, Replacements } from "../../agent/follow/replacements.ts";
import { clusterOf, LEFT, pod } from "../core/scheduling/objects.ts";

const [one, two, settled] = [pod("one", "a"), pod("two", "a"), pod("settled", "c")];
const MINUTE = 60_000;

function afterEvicting(...names: string[]) {
  const [replacements, before] = [new Replacements(), clusterOf([one, two, settled])];
  for (const name of names) replacements.expect(before, before.pods.get(`default/${name}`), ["b"]);
  const awaited = (pods, now = 0) => replacements.update(clusterOf([settled, ...pods]), now).map(({ of }) => of.name);
  return { replacements, awaited };
}

test("room is kept until the new pod has a node, and one new pod stands for one eviction", () => {
  const { awaited } = afterEvicting("one", "two");
  expect(awaited([pod("new", undefined)])).toEqual(["one", "two"]);
  expect(awaited([pod("new", "b")])).toEqual(["two"]);
  expect(awaited([pod("new", "b")])).toEqual(["two"]);
  expect(awaited([pod("new", "b"), pod("two", "b", { metadata: { uid: "again" } })])).toEqual([]);
});

test("the wait for a pod that never comes begins once the old one has gone", () => {
  const { awaited } = afterEvicting("one");
  expect(awaited([pod("one", "a", { metadata: { deletionTimestamp: LEFT } })], 10 * MINUTE)).toEqual(["one"]);
  expect([11, 12, 13].map((minutes) => awaited([], minutes * MINUTE))).toEqual([["one"], ["one"], []]);
});

test("an eviction with no clear answer keeps its room for a while", () => {
  const { awaited, replacements } = afterEvicting("one");
  replacements.doubt("one", 0);
  expect([1, 2].map((minutes) => awaited([one], minutes * MINUTE))).toEqual([["one"], []]);
});

const stranded = (name: string, node = "a") => podFactsOf(pod(name, node));

function backoffAfterEvicting() {
  const backoff = new OwnerBackoff();
  backoff.record(clusterOf([pod("first", "a"), pod("sibling", "a")]), stranded("first"), 0);
  return backoff;
}

test("a replacement that is stranded on the same node holds back all of its owner's pods for two minutes", () => {
  const [backoff, again, sibling] = [backoffAfterEvicting(), stranded("again"), stranded("sibling")];
  expect(backoff.check(sibling, [sibling], 1)).toBeUndefined();
  const failed = { evicted: "first", replacement: "again", retryAt: 2 * MINUTE };
  for (const each of [again, sibling]) expect(backoff.check(each, [sibling, again], 1)).toEqual(failed);
  expect(backoff.check(again, [again], 2 * MINUTE)).toBeUndefined();
});

test("a device that moves on is followed at once", () => {
  const moved = stranded("next", "b");
  expect(backoffAfterEvicting().check(moved, [moved], 1)).toBeUndefined();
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
