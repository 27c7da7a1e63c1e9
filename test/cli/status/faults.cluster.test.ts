import { test } from "vitest";
import { defineDeviceRules } from "../../core/config/device-rules/objects.ts";
import { useControlPlane } from "../../support/agent.ts";
import { checkFaults } from "./faults.ts";

const cluster = useControlPlane();

// test/matrix/status.test.ts has every fault, under both APIs.
test("status fails while a label or a pod is wrong, and passes once it is mended", async () => {
  await defineDeviceRules(cluster);
  await checkFaults(cluster, "device-plugin", 1, [
    "nothing else is wrong",
    "the agent is killed",
    "the agent is cut off",
    "the plugin is stopped",
    "a rule cannot be evaluated",
    "the config is broken",
    "hwlabel/owned is newer",
  ]);
});
