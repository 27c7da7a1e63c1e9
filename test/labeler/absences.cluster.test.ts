import { expect, onTestFinished, test } from "vitest";
import { ADAPTER_LABELS, createMachine, useControlPlane } from "../support/agent.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { runHwlabel } from "../support/product.ts";
import { scratchFile } from "../support/scratch.ts";
import { waitFor } from "../support/wait.ts";

const cluster = useControlPlane();
const STICK = { id: "1cf1:0030", product: "ConBee II", serial: "DE21" };
const STICK_LABELS = {
  "hwlabel/usb.1cf1.0030": "true",
  "hwlabel/usb.1cf1.0030.count": "1",
  "hwlabel/zigbee": "true",
  "hwlabel/zigbee.count": "1",
};

async function eventsOf(node: string) {
  const { items } = await cluster.request("GET", `/api/v1/events?fieldSelector=involvedObject.name=${node}`);
  return items.map(({ type, reason }: Record<string, string>) => `${type} ${reason}`).sort();
}

const hasEvents = (node: string, expected: string[]) =>
  waitFor("the Events", async () => expect(await eventsOf(node)).toEqual(expected) ?? true);

test("an expected stick that leaves is a label, a Warning, a metric and a row of devices --missing, until it is back", async () => {
  const machine = await createMachine(cluster);
  machine.sysfs.plugUsb("1-2", STICK);
  const config = scratchFile("c.yaml", "expect: [{name: zigbee, nodes: {site-type: shop}}]");
  const agent = machine.start([`--config=${config}`, "--removal-grace=0", "--listen=127.0.0.1:0"]);
  const missing = (...flags: string[]) =>
    runHwlabel(["devices", "--missing", "--node", machine.name, "--kubeconfig", cluster.kubeconfig, ...flags]);
  await agent.ready();
  machine.sysfs.unplugUsb("1-2");
  await machine.hasLabels(ADAPTER_LABELS);

  await machine.edit({ labels: { "site-type": "shop" } });
  await machine.hasLabels({ ...ADAPTER_LABELS, "site-type": "shop", "hwlabel/zigbee.missing": "1" });
  await hasEvents(machine.name, ["Normal DeviceRemoved", "Warning DeviceMissing"]);
  expect((await agent.get("/metrics")).text).toContain('hwlabel_missing_devices{name="zigbee"} 1\n');
  expect((await missing()).stdout).toMatch(/ zigbee +1 +0 +1cf1:0030 ConBee II +DE21 +1-2 +20\d\d-\S+Z\n$/);
  expect(JSON.parse((await missing("-o", "json")).stdout).missing).toMatchObject([
    { node: machine.name, name: "zigbee", expected: 1, present: 0, departures: [{ serial: "DE21", port: "1-2" }] },
  ]);

  machine.sysfs.plugUsb("1-2", STICK);
  await machine.hasLabels({ ...ADAPTER_LABELS, ...STICK_LABELS, "site-type": "shop" });
  await waitFor("DeviceRestored", async () => (await eventsOf(machine.name)).includes("Normal DeviceRestored"));
  expect((await agent.get("/metrics")).text).toContain('hwlabel_missing_devices{name="zigbee"} 0\n');
  expect(await missing()).toEqual({ code: 0, stdout: "", stderr: "no expected device is missing\n" });
});

test("a device that leaves while no agent runs gets one DeviceRemoved", async () => {
  const machine = await createMachine(cluster);
  await machine.once();
  machine.sysfs.unplugUsb("1-1");
  for (const _start of ["next", "later"]) {
    const agent = machine.start(["--removal-grace=0"]);
    await machine.hasLabels({});
    await agent.passes();
    await agent.stop();
  }
  expect(await eventsOf(machine.name)).toEqual(["Normal DeviceRemoved"]);
});

test("a device that leaves during an outage gets one DeviceRemoved, though a reply is lost too", async () => {
  const machine = await createMachine(cluster);
  const proxy = await startFaultProxy(cluster);
  onTestFinished(proxy.stop);
  const kubeconfig = cluster.writeKubeconfig({ token: machine.account.token }, proxy.url);
  const agent = machine.start([`--kubeconfig=${kubeconfig}`, "--removal-grace=0"]);
  await agent.ready();
  for (const verb of ["create", "patch"] as const) proxy.inject(verb, { status: 503 }, Infinity);
  machine.sysfs.unplugUsb("1-1");
  await agent.waitForLog(/cannot record an Event/);
  proxy.heal();
  proxy.inject("create", "lose-reply");
  await machine.hasLabels({});
  await waitFor("a try after the lost reply", () => proxy.seen.some(({ verb, fault }) => verb === "create" && !fault));
  await agent.passes();
  expect(await eventsOf(machine.name)).toEqual(["Normal DeviceRemoved"]);
});

test("quick replugs count as arrivals though no label moves, and a device's own text makes no series", async () => {
  const machine = await createMachine(cluster);
  machine.sysfs.plugUsb("1-2", STICK);
  const agent = machine.start(["--listen=127.0.0.1:0"]);
  await agent.ready();
  const named = async () => (await agent.get("/metrics")).text.match(/^.*\{name=.*$/gm);
  for (const arrivals of [1, 2]) {
    // Between two scans, so that only its new address tells.
    machine.sysfs.write("devices/usb/1-2", { devnum: String(40 + arrivals) });
    await waitFor("the arrival", async () => (await named())?.at(-1)?.endsWith(` ${arrivals}`));
  }
  expect(await machine.writes()).toHaveLength(1);
  machine.sysfs.plugUsb("1-3", { id: "abcd:0001", product: 'x"} 1\nhwlabel_labels{name="x' });
  await agent.passes();
  expect(await named()).toEqual([
    'hwlabel_named_devices{name="zigbee"} 1',
    'hwlabel_device_arrivals_total{name="zigbee"} 2',
  ]);
});
