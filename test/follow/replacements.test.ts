import { expect, test } from "vitest";
import { Replacements } from "../../agent/follow/replacements.ts";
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
