// An upgrade from the release 9be8d87 while pods hold devices, under each API, and then a reboot. All share one guest.
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { chartWithPlugin } from "../manifests/helm.ts";
import { buildRelease } from "../promises/build-release.ts";
import { stateDir } from "../support/control-plane/daemon.ts";
import { buildThinProduct } from "../support/guest/images.ts";
import { importImage, NODE } from "../support/guest/kubelet.ts";
import { POLL, type ReplugRig, type Setup, startReplugRig } from "../support/guest/replug-rig.ts";
import { OWN_PATHS } from "../support/guest/replug-steps.ts";
import { runHwlabel } from "../support/product.ts";
import { scenario } from "../support/scenario.ts";

const RELEASED = { repository: "localhost/released", tag: "9be8d87" };
const KUBELET_CHECKPOINT = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";
const ALL_OWN = OWN_PATHS.map(() => "own");

let rig: ReplugRig;

beforeAll(async () => {
  rig = await startReplugRig("DRAExtendedResource=true,ResourceHealthStatus=true");
  const source = stateDir("hwlabel-release-");
  const dist = await buildRelease(RELEASED.tag, source.path);
  await importImage(rig.guest, await buildThinProduct(rig.guest, `${RELEASED.repository}:${RELEASED.tag}`, dist));
  source.remove();
});
afterAll(() => rig?.stop());
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await rig.report());
});

const hwlabel = async (...args: string[]) =>
  (await runHwlabel(args, { env: { KUBECONFIG: rig.cluster.kubeconfig } })).stdout;
const annotation = async () => (await rig.cluster.node(NODE)).metadata.annotations["hwlabel/allocations"] ?? "";

for (const api of ["device-plugin", "dra"] as const) {
  scenario(`a holder keeps its stick through an upgrade from 9be8d87, with ${api}`, async (step) => {
    const setup: Setup = { api, runtime: "runc" };
    let container: string;

    await step("the released plugin gives a pod its stick", async () => {
      await rig.plug("own", "stranger");
      await rig.install({ api }, { image: RELEASED }, chartWithPlugin);
      await rig.createHolder("own", setup);
      container = await rig.pods.running("own");
      expect(await rig.reach("own", OWN_PATHS)).toEqual(ALL_OWN);
      expect(await annotation()).not.toMatch(/"pod":"own"/);
    });

    await step("after the upgrade the same container has it, and the annotation names the pod", async () => {
      await rig.install({ api });
      await expect.poll(annotation, POLL).toMatch(/"pod":"own"/);
      expect(await rig.reach("own", OWN_PATHS)).toEqual(ALL_OWN);
      expect(await rig.pods.running("own")).toBe(container);
    });

    await step("a replug that renumbers the stick is reported, and a restart gets the stick back", async () => {
      await rig.unplug("own", "stranger");
      await rig.plug("stranger", "own");
      await expect.poll(() => hwlabel("why", "own"), POLL).toContain("can no longer reach it");
      await rig.pods.crash("own");
      expect(await rig.reach("own", OWN_PATHS)).toEqual(ALL_OWN);
      await expect.poll(() => hwlabel("why", "own"), POLL).not.toContain("can no longer reach it");
      await rig.pods.remove("own");
      await rig.unplug("own", "stranger");
      await expect.poll(annotation, POLL).not.toMatch(/"pod":"own"/);
    });
  });
}

scenario("with extendedResources, one line of limits is served by DRA", async (step) => {
  // While a Node still lists a former device plugin's resource, even at 0, the scheduler of 1.34 does not ask DRA for it.
  await step("the manual's command takes the device plugin's resource off the Node", async () => {
    await rig.install({ api: "dra", extendedResources: true });
    const status = async () => (await rig.cluster.node(NODE)).status;
    await expect.poll(() => rig.guest.exec(`cat ${KUBELET_CHECKPOINT} || true`), POLL).not.toContain("hwlabel/own");
    await expect.poll(async () => (await status()).capacity["hwlabel/own"] ?? "0", POLL).toBe("0");
    const patch = '{"status": {"capacity": {"hwlabel/own": null}}}';
    await rig.cluster.kubectl(["patch", "node", NODE, "--subresource=status", "-p", patch]);
    await expect.poll(async () => Object.keys((await status()).allocatable), POLL).not.toContain("hwlabel/own");
  });

  await step("a bare pod waits for its stick, and then opens it", async () => {
    await rig.pods.create("own", { resources: { limits: { "hwlabel/own": 1 } } });
    await expect.poll(() => rig.pods.events("own"), POLL).toContain("FailedScheduling");
    await rig.plug("own", "stranger");
    expect(await rig.reach("own", OWN_PATHS)).toEqual(ALL_OWN);
    expect((await rig.pods.get("own")).status.extendedResourceClaimStatus).toBeDefined();
  });

  await step("the same pod has its stick after a reboot", async () => {
    const { metadata } = await rig.pods.get("own");
    await rig.kubelet.reboot(rig.guest.renumberUsb);
    expect(await rig.reach("own", OWN_PATHS)).toEqual(ALL_OWN);
    expect(await rig.pods.get("own")).toMatchObject({ metadata: { uid: metadata.uid }, status: { phase: "Running" } });
    await rig.pods.remove("own");
    await rig.unplug("own", "stranger");
  });
});

scenario("the status of a pod with a claim shows its device's health", async (step) => {
  const health = async () => {
    const [container] = (await rig.pods.get("own")).status.containerStatuses;
    return container.allocatedResourcesStatus?.[0].resources[0].health;
  };

  await step("a stick that is there is healthy", async () => {
    await rig.install({ api: "dra" });
    await rig.plug("own");
    await rig.createHolder("own", { api: "dra", runtime: "runc" });
    await rig.pods.running("own");
    await expect.poll(health, POLL).toBe("Healthy");
  });

  await step("it is unhealthy while it is away, and healthy when it is back", async () => {
    await rig.unplug("own");
    await expect.poll(health, POLL).toBe("Unhealthy");
    await rig.plug("own");
    await expect.poll(health, POLL).toBe("Healthy");
  });
});
