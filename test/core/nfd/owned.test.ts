import { expect, test } from "vitest";
import { nfdOwnedKeys } from "../../../agent/core/nfd/labels.ts";

test("the keys of every NFD instance are listed in full", () => {
  const keys = nfdOwnedKeys({
    "nfd.node.kubernetes.io/feature-labels": "cpu-cpuid.AVX,example.com/gpu",
    "second.nfd.node.kubernetes.io/feature-labels": "zigbee",
  });
  expect([...keys]).toEqual([
    "feature.node.kubernetes.io/cpu-cpuid.AVX",
    "example.com/gpu",
    "feature.node.kubernetes.io/zigbee",
  ]);
});

test("an empty list and other annotations own nothing", () => {
  const keys = nfdOwnedKeys({
    "nfd.node.kubernetes.io/feature-labels": "",
    "nfd.node.kubernetes.io/feature-annotations": "a",
    "notnfd.node.kubernetes.io/feature-labels": "b",
  });
  expect([...keys]).toEqual([]);
});
