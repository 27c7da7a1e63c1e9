import { afterAll, beforeAll, expect, onTestFailed, test } from "vitest";
import { release } from "../manifests/release.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { type Guest, startGuest } from "../support/guest/guest.ts";
import { NODE, podLogs, startKubelet } from "../support/guest/kubelet.ts";
import { imageArchive } from "../support/image/image.ts";

const POLL = { timeout: 240_000, interval: 500 };

let cluster: ControlPlane;
let guest: Guest;

beforeAll(async () => {
  const archive = await imageArchive();
  cluster = await startControlPlane({ scheduler: true, controllers: true });
  guest = await startGuest(cluster.port);
  await startKubelet(guest, cluster, [archive]);
});

afterAll(() => Promise.all([guest?.stop(), cluster?.stop()]));

test("on a real kubelet, a privileged agent reads a new device's serial through libusb, and follow starts", async () => {
  onTestFailed(async () => {
    console.error(await cluster.kubectl(["describe", "pods", "--namespace=hwlabel"]), await podLogs(guest, "hwlabel"));
  });
  await release(cluster, { privileged: true, usbSource: "libusb", serials: true, follow: { enabled: true } });
  await cluster.kubectl(["rollout", "status", "daemonset/hwlabel", "--namespace=hwlabel", "--timeout=240s"]);

  await guest.plug("usb-serial", "adapter", { serial: "A50285BI" });

  await expect.poll(() => cluster.labels(NODE), POLL).toHaveProperty(["hwlabel/usb.0403.6001.serial.A50285BI"]);
  await expect.poll(() => podLogs(guest, "hwlabel"), POLL).toContain('"msg":"watching"');
  const { items } = await cluster.request("GET", "/api/v1/namespaces/hwlabel/pods");
  expect(items.map((pod) => pod.status.containerStatuses[0].restartCount)).toEqual([0, 0]);
  expect(await guest.exec("ls /dev")).not.toContain("termination-log");
});
