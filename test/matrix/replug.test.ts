// The combinations that test/system/replug.test.ts leaves out, in one guest. Each scenario leaves no pod and no stick.
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { podLogs } from "../support/guest/kubelet.ts";
import { FAILS, POLL, type ReplugRig, type Setup, startReplugRig } from "../support/guest/replug-rig.ts";
import { followsACoral, followsItsStick, gainsNothing, OWN_PATHS } from "../support/guest/replug-steps.ts";
import { scenario } from "../support/scenario.ts";

let rig: ReplugRig;

beforeAll(async () => {
  rig = await startReplugRig();
});
afterAll(() => rig?.stop());
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await rig.report());
});

async function clearAway() {
  await rig.pods.remove("own");
  await rig.unplug("own", "stranger");
}

scenario("liveReplug with the device plugin API and crun", async (step) => {
  const setup: Setup = { api: "device-plugin", runtime: "crun" };
  await step("the chart installs", () => rig.install({ api: setup.api, liveReplug: true }));
  await followsItsStick(step, rig, setup);

  await step(
    "without its capabilities the plugin says why, and a marked pod still restarts with its stick",
    async () => {
      const securityContext = { capabilities: { drop: ["ALL"], add: ["MKNOD"] } };
      await rig.install({ api: setup.api, liveReplug: true, securityContext });
      expect(await podLogs(rig.guest, "hwlabel")).toMatch(/liveReplug cannot work on this node: .*EPERM.*SYS_ADMIN/);
      expect(await rig.reach("own", OWN_PATHS)).toEqual(["own", "own", "own"]);

      await rig.unplug("own", "stranger");
      await rig.plug("own", "stranger");
      expect(await rig.reach("own", OWN_PATHS)).toEqual([FAILS, FAILS, FAILS]);
      await rig.pods.crash("own");
      await rig.untilReaches("own", OWN_PATHS, "own");
      expect(await rig.pods.exec("own", `stat -c %F ${OWN_PATHS[0]}`)).toBe("character special file\n");
    },
  );
  await clearAway();
});

scenario("liveReplug with DRA and crun", async (step) => {
  const setup: Setup = { api: "dra", runtime: "crun" };
  await step("the chart installs", () => rig.install({ api: setup.api, liveReplug: true }));
  await followsItsStick(step, rig, setup);
  await gainsNothing(step, rig, setup);
  await clearAway();
});

scenario("liveReplug with DRA and runc", async (step) => {
  const setup: Setup = { api: "dra", runtime: "runc" };
  await step("the chart installs", () => rig.install({ api: setup.api, liveReplug: true }));
  await followsItsStick(step, rig, setup);
  await followsACoral(step, rig, setup);

  await step("a claim's container does not start while there is no plugin to follow it", async () => {
    const runOn = (selector: object) =>
      rig.cluster.request("PATCH", "/apis/apps/v1/namespaces/hwlabel/daemonsets/hwlabel-plugin", {
        spec: { template: { spec: { nodeSelector: selector } } },
      });
    await runOn({ nowhere: "true" });
    await expect.poll(() => rig.cluster.kubectl(["get", "pods", "--namespace=hwlabel", "-oname"]), POLL).toBe("");
    await rig.pods.crash("own");
    await expect.poll(() => rig.pods.events("own"), POLL).toMatch(/\/proc\/\d+\/oom_score/);
    await runOn({ nowhere: null });
    await rig.untilReaches("own", OWN_PATHS, "own");
  });
  await clearAway();
});
