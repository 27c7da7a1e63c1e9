import { expect, test } from "vitest";
import { losses } from "./losses.ts";

test("a changed value, a lost field and a lost item are each a loss, and an addition is none", () => {
  expect(losses({ a: 1, b: { c: 1 }, d: [1, 2], e: [{ f: 1 }] }, { a: 2, d: [2, 3], e: [{ f: 1, g: 1 }] })).toEqual([
    ".a: 1 became 2",
    ".b is gone",
    ".d lacks 1",
  ]);
});
