import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { CLAIMS, request } from "../support/claims.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { WITH_GPU } from "../support/guest/peripherals.ts";
import { scenario } from "../support/scenario.ts";

const GPU_ID = "1af4:1050";
const BY_PATH = ["by-path/pci-0000:00:10.0-card", "by-path/pci-0000:00:10.0-render"];
const PODS = ["monitor", "first", "second"];

let node: TestNode;
beforeAll(async () => {
  node = await startNode({ ...WITH_GPU, programs: { debian: ["mesa-utils-bin", "libegl-mesa0", "libgl1-mesa-dri"] } });
  await loadDrivers("virtio_gpu", "vgem");
  await node.install({
    plugin: { api: "dra" },
    rules: [{ name: "gpu", match: { pci: GPU_ID } }],
    offer: [{ name: "gpu", shares: 2, path: "/dev/dri/renderD128" }],
  });
});
afterAll(() => node?.stop());
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await node.report());
});

/** The first one gets card0 and renderD128. vgem is a second GPU, which no offer names. */
async function loadDrivers(...modules: string[]) {
  for (const [index, module] of modules.entries())
    await node.guest.exec(`modprobe ${module}; until [ -e /dev/dri/card${index} ]; do usleep 100000; done`);
}

async function createClaimingPod(name: string, options: object = {}) {
  const requests = [request("gpu", "gpu", undefined, options)];
  await node.cluster.request("POST", CLAIMS, { metadata: { name }, spec: { devices: { requests } } });
  const resourceClaims = [{ name: "gpu", resourceClaimName: name }];
  await node.pods.create(name, { resources: { claims: [{ name: "gpu" }] } }, { resourceClaims });
  await node.pods.running(name);
}

/**
 * Mesa lists its devices, and starts a driver on each. The emulated GPU has no 3D, so its driver is kms_swrast, which
 * draws into the GPU's buffers. Plain swrast is the device that Mesa always adds, and it needs no GPU.
 */
async function expectMesaToOpenOneGpu(pod: string) {
  // Its exit code counts the platforms that do not start, such as X11.
  const output = await node.pods.exec(pod, "EGL_LOG_LEVEL=debug eglinfo.x86_64-linux-gnu 2>/dev/shm/log || true");
  const devices = output.split("\nDevice #").slice(1);
  const drivers = devices.map((text) => /EGL driver name: (\w+)/.exec(text)?.[1]);
  expect(drivers, pod).toEqual(["kms_swrast", "swrast"]);
  const opened = await node.pods.exec(pod, "sed -n 's/.*pci id for fd [0-9]*: //p' /dev/shm/log | sort -u");
  expect(opened, pod).toBe(`${GPU_ID}, driver virtio_gpu\n`);
}

/** The minor number behind each of the pod's files in /dev/dri. */
async function minorsIn(pod: string) {
  const listing = await node.pods.exec(pod, "cd /dev/dri; stat -L -c '%n %T' card* renderD* by-path/*");
  const rows = listing.trim().split("\n");
  return Object.fromEntries(rows.map((row) => row.split(" ")).map(([name, hex]) => [name, Number.parseInt(hex, 16)]));
}

scenario("restricted pods share a GPU through claims", async (step) => {
  await step("an admin claim takes no share, so two apps run beside it on two shares", async () => {
    await node.cluster.kubectl(["label", "namespace", "default", "resource.kubernetes.io/admin-access=true"]);
    await createClaimingPod("monitor", { adminAccess: true, allocationMode: "All" });
    await createClaimingPod("first");
    await createClaimingPod("second");
  });

  await step("each has the GPU's nodes and not the console, and Mesa opens the GPU", async () => {
    expect(await node.guest.exec("ls /sys/class/drm/card0/device/graphics")).toBe("fb0\n");
    for (const pod of PODS) {
      expect(await minorsIn(pod)).toEqual({ card0: 0, renderD128: 128, [BY_PATH[0]]: 0, [BY_PATH[1]]: 128 });
      expect(await node.pods.exec(pod, "ls /dev")).not.toContain("fb0");
      await expectMesaToOpenOneGpu(pod);
    }
  });

  await step("after a reboot in which another GPU takes its numbers, Mesa still finds it, and only once", async () => {
    await node.kubelet.reboot(() => loadDrivers("vgem", "virtio_gpu"));
    for (const pod of PODS) {
      const byPath = { [BY_PATH[0]]: 1, [BY_PATH[1]]: 129 };
      expect(await minorsIn(pod)).toEqual({ card1: 1, renderD128: 129, renderD129: 129, ...byPath });
      await expectMesaToOpenOneGpu(pod);
    }
  });
});
