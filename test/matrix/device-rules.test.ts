import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { stringify } from "yaml";
import { deviceRule } from "../core/config/device-rules/objects.ts";
import { NODE } from "../support/guest/kubelet.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { scenario } from "../support/scenario.ts";

const POLL = { timeout: 400_000, interval: 500 };

let node: TestNode;
beforeAll(async () => {
  node = await startNode();
});
afterAll(() => node?.stop());
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await node.report());
});

scenario("a DeviceRule gives a stick to a restricted pod on a real kubelet", async (step) => {
  await step("from kubectl apply to an open device", async () => {
    const values = { deviceRules: "offers", plugin: { enabled: true } };
    await node.plugSerial("stick", { serial: "A1", port: "1", bus: "usb.0" });
    await node.install(values);
    await node.cluster.kubectl(
      ["apply", "-f-"],
      stringify(deviceRule("meter", "{match: [{usb: '0403:6001'}], offer: {}}")),
    );
    await node.pods.create("app", { resources: { limits: { "hwlabel/meter": 1 } } });
    await node.pods.exec("app", "printf hello >/dev/hwlabel/meter");
    await expect.poll(() => node.guest.received("stick"), POLL).toContain("hello");
  });

  await step("deleting the object withdraws the offer, and the pod keeps running", async () => {
    await node.cluster.kubectl(["delete", "devicerule", "meter"]);
    await expect.poll(async () => (await node.cluster.node(NODE)).status.allocatable["hwlabel/meter"], POLL).toBe("0");
    await node.pods.exec("app", "printf again >/dev/hwlabel/meter");
    await expect.poll(() => node.guest.received("stick"), POLL).toContain("again");
  });
});
