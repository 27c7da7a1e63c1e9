// An upgrade while pods of the earlier releases hold devices, under each API, and then a reboot. All share one guest.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { problemsIn, whyOf } from "../cli/status/commands.ts";
import { buildRelease } from "../promises/build-release.ts";
import { stateDir } from "../support/control-plane/daemon.ts";
import { buildThinProduct } from "../support/guest/images.ts";
import { importImage, NODE } from "../support/guest/kubelet.ts";
import { OWN_PATHS, offering, POLL, type Setup, useReplugRig } from "../support/guest/replug-rig.ts";
import { scenario } from "../support/scenario.ts";

const REPOSITORY = "localhost/released";
/** Each admits one holder, which runs on through the upgrades to the later ones. */
const EARLIER = [
  { pod: "oldest", tag: "9be8d87", plugin: {} },
  { pod: "plain", tag: "ebb72e7", plugin: { liveReplug: false } },
  { pod: "live", tag: "ebb72e7", plugin: { liveReplug: true } },
];
const HOLDERS = EARLIER.map(({ pod }) => pod);
const KUBELET_CHECKPOINT = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";
const ALL_OWN = OWN_PATHS.map(() => "own");

const rig = useReplugRig({ systemd: true, featureGates: "DRAExtendedResource=true,ResourceHealthStatus=true" });
let sources: ReturnType<typeof stateDir>;

beforeAll(async () => {
  // liveReplug did not work on a hardened kernel.
  await rig.guest.exec("sysctl -w net.core.bpf_jit_harden=0 kernel.kptr_restrict=0");
  sources = stateDir("hwlabel-release-");
  for (const tag of new Set(EARLIER.map(({ tag }) => tag))) {
    mkdirSync(join(sources.path, tag));
    const dist = await buildRelease(tag, join(sources.path, tag));
    await importImage(rig.guest, await buildThinProduct(rig.guest, `${REPOSITORY}:${tag}`, dist));
  }
});
afterAll(() => sources?.remove());

for (const api of ["device-plugin", "dra"] as const) {
  scenario(`holders keep their stick through an upgrade, with ${api}`, async (step) => {
    const setup: Setup = { api, runtime: "runc", offer: "own" };
    const offer = offering(HOLDERS.length);
    const containers: string[] = [];

    await step("the stick is there", () => rig.plug("own", "stranger"));
    for (const { pod, tag, plugin } of EARLIER) {
      await step(`${tag} with ${JSON.stringify(plugin)} gives it to a pod`, async () => {
        const values = { offer, image: { repository: REPOSITORY, tag } };
        await rig.install({ enabled: true, api, ...plugin }, values, join(sources.path, tag, "manifests/chart"));
        await rig.createHolder(pod, setup);
        if (plugin.liveReplug) await rig.untilFollowed(pod);
        containers.push(await rig.pods.running(pod));
        expect(await rig.reach(pod, OWN_PATHS)).toEqual(ALL_OWN);
        if (tag === "9be8d87") expect(await rig.annotation()).not.toContain(`"pod":"${pod}"`);
      });
    }

    await step("after the upgrade the same containers have it, and status calls them unguarded", async () => {
      await rig.install({ enabled: true, api, liveReplug: true }, { offer });
      await rig.createHolder("new", setup);
      const unguarded = HOLDERS.map((pod) => `unguarded ${pod}`);
      await expect.poll(() => problemsIn(rig.cluster), POLL).toEqual(expect.arrayContaining(unguarded));
      expect(await whyOf(rig.cluster, "live")).toMatch(/^unguarded: /);
      for (const pod of HOLDERS) expect(await rig.reach(pod, OWN_PATHS)).toEqual(ALL_OWN);
      expect(await Promise.all(HOLDERS.map(rig.pods.running))).toEqual(containers);
    });

    await step("their shares go to no other pod until one is recreated", async () => {
      await expect.poll(() => rig.pods.events("new"), POLL).toContain("FailedScheduling");
      await rig.pods.remove("oldest");
      await rig.untilFollowed("new");
    });

    await step("through a replug the new pod is followed, and the old ones get the stick by a restart", async () => {
      await rig.replug("stranger", "own");
      await rig.untilReaches("new", OWN_PATHS, "own");
      expect(await Promise.all(["plain", "live"].map(rig.pods.running))).toEqual(containers.slice(1));
      for (const pod of ["plain", "live"]) await rig.pods.crash(pod);
      for (const pod of ["plain", "live"]) expect(await rig.reach(pod, OWN_PATHS)).toEqual(ALL_OWN);
      expect(await problemsIn(rig.cluster)).not.toContain("unguarded new");
      await rig.pods.remove("plain", "live", "new");
      await rig.unplug("own", "stranger");
      await expect.poll(rig.annotation, POLL).not.toContain('"pod":');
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
