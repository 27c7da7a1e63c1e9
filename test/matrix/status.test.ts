import { beforeAll, test } from "vitest";
import { checkFaults, FAULTS } from "../cli/status/faults.ts";
import { defineDeviceRules } from "../core/config/device-rules/objects.ts";
import { useControlPlane } from "../support/agent.ts";

const cluster = useControlPlane();
beforeAll(() => defineDeviceRules(cluster));

const ALL = Object.keys(FAULTS);

test("status tells the truth through every fault, with the device plugin API", () =>
  checkFaults(cluster, "device-plugin", 2, ALL));

// The agent's faults are the same under either API.
test("status tells the truth through the plugin's faults with DRA", () =>
  checkFaults(
    cluster,
    "dra",
    3,
    ALL.filter((name) => /plugin|stick|allocations/.test(name)),
  ));
