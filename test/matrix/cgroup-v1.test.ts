import { expect } from "vitest";
import { OWN_PATHS, useReplugRig } from "../support/guest/replug-rig.ts";
import { restartsAtAnUnplug } from "../support/guest/replug-steps.ts";
import { scenario } from "../support/scenario.ts";

const rig = useReplugRig({ cgroupV1: true });

scenario("on cgroup v1, a holder ends at the unplug and starts again with its stick", async (step) => {
  const others = () => Promise.all(["rooted", "bystander"].map(rig.pods.running));
  let before: string[];

  await step("the plugin says that it restarts containers here", async () => {
    await rig.plug("stranger", "own", "rooted");
    await rig.install();
    expect(await rig.pluginLog()).toMatch(/restarted when its device is unplugged: .*cgroup v1/);
    for (const pod of ["own", "rooted"]) await rig.createHolder(pod, { api: "device-plugin", runtime: "runc" });
    await rig.pods.create("bystander");
    before = await others();
  });

  await step("the holder waits while its stick is away, and then has it again", () => restartsAtAnUnplug(rig, "own"));

  await step("a plugin that returns from an outage ends the holder whose stick has moved meanwhile", async () => {
    const pid = await rig.pidOf("own");
    await rig.withPluginDown(() => rig.replug("stranger", "own"));
    await rig.untilEnded(pid);
    await rig.untilReaches("own", OWN_PATHS, "own");
  });

  await step("no other container has ended", async () => expect(await others()).toEqual(before));
});
