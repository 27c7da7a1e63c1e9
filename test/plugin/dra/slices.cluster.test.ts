import { mkdirSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { useControlPlane } from "../../support/agent.ts";
import { SLICES } from "../../support/claims.ts";
import { waitFor } from "../../support/wait.ts";
import { file, ftdi } from "../machine.ts";
import { METER } from "../rig.ts";
import { createDraRig } from "./rig.ts";

const cluster = useControlPlane();
const CONFIG = { rules: [METER], offer: ["meter"] };
const POLL = { timeout: 60_000 };

test("a device has every attribute, as empty text where it has no value, and the Node owns the slice", async () => {
  const rig = await createDraRig(cluster, CONFIG);
  rig.machine.plug(ftdi(), "0/1");
  const { status } = await rig.start();

  expect(await rig.until(1)).toEqual([
    {
      ...{ id: expect.stringMatching(/^usb-0403-6001-\w{12}-0$/), name: "meter", bus: "usb", class: "00" },
      ...{ vendorId: "0403", productId: "6001", port: "1-1", driver: "ftdi_sio" },
      ...{ manufacturer: "", product: "", serial: "" },
    },
  ]);
  const { uid } = (await cluster.node(rig.node)).metadata;
  expect(await rig.slices()).toMatchObject([
    {
      metadata: { ownerReferences: [{ kind: "Node", uid }] },
      spec: { driver: "hwlabel", pool: { name: rig.node, resourceSliceCount: 1 } },
    },
  ]);
  expect(status.ready).toBe(false);
  await rig.kubelet.register("hwlabel");
  await expect.poll(() => status.ready, POLL).toBe(true);
});

test("a PCI device adds its NUMA node and its root", async () => {
  const rig = await createDraRig(cluster, { offer: ["gpu-intel"] });
  const { sysfs } = rig.machine;
  const folder = "devices/pci0000:80/0000:80:01.0/0000:81:00.0";
  sysfs.write(folder, { vendor: "0x8086", device: "0x56a0", class: "0x030000", numa_node: "1" });
  rig.machine.addFiles({}, folder, [file("drm", 226, "dri/renderD128")]);
  sysfs.link("bus/pci/devices/0000:81:00.0", folder);
  await rig.start();

  expect(await rig.until(1)).toMatchObject([
    { bus: "pci", port: "0000:81:00.0", numaNode: 1, "resource.kubernetes.io/pcieRoot": "pci0000:80" },
  ]);
});

test("strings that are too long, and differ only at their ends, are valid and stay different", async () => {
  const rig = await createDraRig(cluster, CONFIG);
  for (const port of [1, 2])
    rig.machine.plug({ ...ftdi(`${"ü".repeat(60)}${port}`), product: '😀"'.repeat(40) }, `0/${port}`);
  await rig.start();

  const [one, other] = await rig.until(2);

  expect(one.serial).toMatch(/^ü{25}~[0-9a-f]{12}$/);
  expect(other.serial).not.toBe(one.serial);
});

test("a plug or an unplug is one write, and a device that is not offered or a restart is none", async () => {
  const rig = await createDraRig(cluster, CONFIG);
  const [stick, later] = [ftdi("A"), ftdi("B")];
  const first = await rig.start();
  await expect.poll(rig.slices, POLL).toHaveLength(1);
  rig.machine.plug(stick, "0/1");
  await rig.until(1);
  rig.machine.plug({ ...ftdi("C"), id: "1234:5678" }, "0/2");
  await first.allocator.refresh();
  await first.stop();

  const { status } = await rig.start();
  await rig.kubelet.register("hwlabel");
  await expect.poll(() => status.ready, POLL).toBe(true);
  rig.machine.plug(later, "0/3");
  await rig.until(2);
  rig.machine.unplug(stick);

  expect(await rig.until(1)).toMatchObject([{ serial: "B" }]);
  expect((await rig.writes()).map(({ verb }) => verb)).toEqual(["create", "update", "update", "update"]);
});

test("a slice that is deleted, emptied or doubled is put right", async () => {
  const rig = await createDraRig(cluster, CONFIG);
  rig.machine.plug(ftdi("A"), "0/1");
  await rig.start();
  const devices = await rig.until(1);
  const path = async () => `${SLICES}/${(await rig.slices())[0].metadata.name}`;

  await cluster.request("DELETE", await path());
  expect(await rig.until(1)).toEqual(devices);
  await cluster.request("PATCH", await path(), { spec: { devices: null } });
  expect(await rig.until(1)).toEqual(devices);
  await cluster.request("POST", SLICES, { metadata: { generateName: "copy-" }, spec: (await rig.slices())[0].spec });
  expect(await rig.until(1)).toEqual(devices);
});

test("a pool past 128 shares is split, with each device's first share first, and shrinks with its offer", async () => {
  const rig = await createDraRig(cluster, { rules: [METER], offer: [{ name: "meter", shares: 100 }] });
  const sticks = [ftdi("A"), ftdi("B"), ftdi("C")];
  for (const [index, stick] of sticks.entries()) rig.machine.plug(stick, `0/${index + 1}`);
  await rig.start();

  expect(new Set((await rig.until(300)).map(({ id }) => id)).size).toBe(300);
  const specs = (await rig.slices()).map(({ spec }) => spec);
  expect(specs.map(({ devices }) => devices.length).sort()).toEqual([128, 128, 44]);
  expect(specs.map(({ pool }) => pool)).toEqual(
    Array(3).fill({ name: rig.node, generation: 1, resourceSliceCount: 3 }),
  );
  for (const { devices } of specs)
    expect(new Set(devices.slice(0, 3).map(({ attributes }) => attributes.serial.string)).size).toBe(3);

  rig.configure(CONFIG);
  await expect.poll(rig.slices, POLL).toMatchObject([{ spec: { pool: { resourceSliceCount: 1 } } }]);
  await rig.until(3);
});

test("a loose stick never makes a large pool incomplete, and touches only the slices that hold it", async () => {
  const rig = await createDraRig(cluster, { rules: [METER], offer: [{ name: "meter", shares: 100 }] });
  for (let port = 1; port <= 8; port++) rig.machine.plug(ftdi(`S${port}`), `0/${port}`);
  await rig.start();
  await rig.until(800);
  const loose = ftdi("LOOSE");
  rig.machine.plug(loose, "1/1");
  await rig.until(900);
  const pools = async () => (await rig.slices()).map(({ spec }) => spec.pool);
  const whole = Array(8).fill({ name: rig.node, generation: 2, resourceSliceCount: 8 });
  await expect.poll(pools, POLL).toEqual(whole);
  const before = (await rig.writes()).length;

  rig.machine.unplug(loose);
  await rig.until(800);
  rig.machine.plug(loose, "1/1");
  await rig.until(900);

  expect(await pools()).toEqual(whole);
  expect((await rig.writes()).length - before).toBeLessThanOrEqual(4);
});

test.each(["running", "restarted"])("an incomplete scan withdraws nothing from a plugin that is %s", async (state) => {
  const rig = await createDraRig(cluster, CONFIG);
  const stick = ftdi("A");
  rig.machine.plug(stick, "0/1");
  const first = await rig.start();
  await rig.until(1);
  if (state === "restarted") await first.stop();
  const vendor = `${rig.machine.sysfs.root}/${rig.machine.whereIs(stick).folder}/idVendor`;
  rmSync(vendor);
  mkdirSync(vendor);
  if (state === "restarted") await rig.start();

  rig.machine.plug(ftdi("B"), "0/2");

  expect((await rig.until(2)).map(({ serial }) => serial).sort()).toEqual(["A", "B"]);
  expect(await rig.writes()).toHaveLength(2);
  rig.machine.unplug(stick);
  expect(await rig.until(1)).toMatchObject([{ serial: "B" }]);
});

test("a runtime that has no CDI is offered no device, and the plugin says why and is not ready", async () => {
  const rig = await createDraRig(cluster, CONFIG, "containerd://1.6.20~ds1");
  rig.machine.plug(ftdi("A"), "0/1");
  const { said, status, controller } = await rig.start();
  await rig.kubelet.register("hwlabel");

  await waitFor("the empty pool", () => said(/^published$/).length);
  const [outcome] = await rig.prepare(await rig.allocate([...controller.plan.shares.keys()]));

  expect(outcome.error).toContain("containerd://1.6.20~ds1 has no CDI");
  expect(said(/has no CDI, and would/)[0].level).toBe("error");
  expect(await rig.published()).toEqual([]);
  expect(status.ready).toBe(false);
});

test("a Node that has registered again owns the next slice", async () => {
  const rig = await createDraRig(cluster, CONFIG);
  await rig.start();
  await expect.poll(rig.slices, POLL).toHaveLength(1);
  await cluster.request("DELETE", `/api/v1/nodes/${rig.node}`);
  const { metadata } = await cluster.createNode(rig.node);

  await cluster.request("DELETE", `${SLICES}/${(await rig.slices())[0].metadata.name}`);

  await expect.poll(rig.slices, POLL).toMatchObject([{ metadata: { ownerReferences: [{ uid: metadata.uid }] } }]);
});

test("a plug during an outage of the API server is published after it", async () => {
  const rig = await createDraRig(cluster, CONFIG);
  const { said } = await rig.start();
  await expect.poll(rig.slices, POLL).toHaveLength(1);
  await cluster.stopApi("SIGKILL");
  rig.machine.plug(ftdi("A"), "0/1");
  await waitFor("an error", () => said(/ResourceSlices, and will keep trying/).length);

  await cluster.startApi();

  expect(await rig.until(1)).toMatchObject([{ serial: "A" }]);
});
