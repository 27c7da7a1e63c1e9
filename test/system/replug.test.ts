import { type Setup, useReplugRig } from "../support/guest/replug-rig.ts";
import { followsACoral, followsItsStick, gainsNothing } from "../support/guest/replug-steps.ts";
import { scenario } from "../support/scenario.ts";

const SETUP: Setup = { api: "device-plugin", runtime: "runc" };

const rig = useReplugRig();

scenario("with default values and Talos's sysctls, a container keeps its device and reaches no other", async (step) => {
  await step("the chart installs with only rules and offers", () => rig.install());
  await followsItsStick(step, rig, SETUP);
  await gainsNothing(step, rig, SETUP);
  await followsACoral(step, rig, SETUP);
});
