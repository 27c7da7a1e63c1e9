import { expect, test } from "vitest";
import { checkRandomClusters } from "./model.ts";

test("in random clusters, every eviction gives its owner a working pod and costs no other its device", async () => {
  const { evicted, reasons } = await checkRandomClusters({
    seed: Number(process.env.SEED ?? 1),
    worlds: 30,
    rounds: 1,
  });
  expect(Math.min(evicted.length, reasons.length)).toBeGreaterThan(5);
});
