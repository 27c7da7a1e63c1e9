import { expect, test } from "vitest";
import { checkRandomClusters } from "../follow/model.ts";

test("over several rounds in many random clusters, follow evicts only to help", async () => {
  const { evicted, reasons } = await checkRandomClusters({
    seed: Number(process.env.SEED ?? 2),
    worlds: 90,
    rounds: 3,
  });
  console.log(`${evicted.length} evictions, and ${reasons.length} reasons to stay`);
  // The run has come across every kind of owner and request.
  expect(new Set(evicted.map(({ kind }) => kind))).toEqual(new Set(["Deployment", "OrderedReady", "Parallel", "Job"]));
  expect(new Set(evicted.map(({ by }) => by))).toEqual(new Set(["label", "offer", "admin"]));
});
