import { afterAll, afterEach, beforeAll } from "vitest";
import { type ReplugRig, type Setup, startReplugRig } from "../support/guest/replug-rig.ts";
import { followsACoral, followsItsStick, gainsNothing } from "../support/guest/replug-steps.ts";
import { scenario } from "../support/scenario.ts";

const SETUP: Setup = { api: "device-plugin", runtime: "runc" };

let rig: ReplugRig;

beforeAll(async () => {
  rig = await startReplugRig();
});
afterAll(() => rig?.stop());
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await rig.report());
});

scenario("with liveReplug, a running container keeps its own device and reaches no other", async (step) => {
  await step("the chart installs", () => rig.install({ api: SETUP.api, liveReplug: true }));
  await followsItsStick(step, rig, SETUP);
  await gainsNothing(step, rig, SETUP);
  await followsACoral(step, rig, SETUP);
});
