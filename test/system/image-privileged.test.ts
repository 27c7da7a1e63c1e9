import { expect, onTestFinished, test } from "vitest";
import { release } from "../manifests/release.ts";
import { startControlPlane } from "../support/control-plane/control-plane.ts";
import { startGuest } from "../support/guest/guest.ts";
import { NODE, podLogs, startKubelet } from "../support/guest/kubelet.ts";
import { imageArchive } from "../support/image/image.ts";

const POLL = { timeout: 240_000, interval: 500 };

test("on a real kubelet, a privileged agent reads a new device's serial through libusb, and follow starts", async () => {
  const archive = await imageArchive();
  const cluster = await startControlPlane({ scheduler: true, controllers: true });
  onTestFinished(cluster.stop);
  const guest = await startGuest(cluster.port);
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.error(await podLogs(guest, "hwlabel"));
    await guest.stop();
  });
  await startKubelet(guest, cluster, [archive]);
  await release(cluster, { privileged: true, usbSource: "libusb", serials: true, follow: { enabled: true } });
  await cluster.kubectl(["rollout", "status", "daemonset/hwlabel", "--namespace=hwlabel", "--timeout=240s"]);

  await guest.plug("usb-serial", "adapter", { serial: "A50285BI" });

  await expect.poll(() => cluster.labels(NODE), POLL).toHaveProperty(["hwlabel/usb.0403.6001.serial.A50285BI"]);
  await expect.poll(() => podLogs(guest, "hwlabel"), POLL).toContain('"msg":"watching"');
  const { items } = await cluster.request("GET", "/api/v1/namespaces/hwlabel/pods");
  expect(items.map((pod) => pod.status.containerStatuses[0].restartCount)).toEqual([0, 0]);
  expect(await guest.exec("ls /dev")).not.toContain("termination-log");
}, 1_500_000);
