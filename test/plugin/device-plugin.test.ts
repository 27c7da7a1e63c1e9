import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { preferredShares } from "../../agent/plugin/device-plugin.ts";
import { waitFor } from "../support/wait.ts";
import { startFakeKubelet } from "./fake-kubelet.ts";
import { ftdi } from "./machine.ts";
import { createRig, METER } from "./rig.ts";

const CONFIG = { rules: [METER], offer: ["meter"] };
const PATH = "/dev/hwlabel/meter";

test("a container gets its stick at a stable path and by its by-id name, to read and write", async () => {
  const { machine, kubelet, start, reached } = await createRig(CONFIG);
  const stick = { ...ftdi("A1"), product: "FT232R" };
  machine.plug(stick, "0/1");
  const plugin = await start();
  const meter = await kubelet.watch("hwlabel/meter");
  const [id] = await meter.until(1);
  expect(meter.lists).toEqual([{ [id]: "Healthy" }]);
  expect(await meter.ask("getDevicePluginOptions", {})).toMatchObject({ preStartRequired: true });

  const container = await meter.allocate(id);
  expect(reached(container)).toEqual({ [PATH]: stick, "/dev/serial/by-id/usb-0403_FT232R_A1-if00-port0": stick });
  expect(container.devices.map(({ permissions }) => permissions)).toEqual(["rw", "rw"]);
  expect(container.mounts).toEqual([]);
  await meter.preStart(id);
  await waitFor("readiness", () => plugin.status.ready);
});

test("a container whose stick is away is refused with the reason, said once, until the stick is back", async () => {
  const { machine, kubelet, start, reached } = await createRig(CONFIG);
  const [mine, other] = [ftdi("A1"), ftdi("B2")];
  machine.plug(mine, "0/1");
  const plugin = await start();
  const meter = await kubelet.watch("hwlabel/meter");
  const [id] = await meter.until(1);
  const container = await meter.allocate(id);

  machine.unplug(mine);
  machine.plug(other, "0/1");
  expect(reached(container)[PATH]).toBeUndefined();
  const reason = "hwlabel/meter: the device 0403:6001 at 1-1 is not plugged in";
  for (const _ of [1, 2]) await expect(meter.preStart(id)).rejects.toThrow(reason);
  expect(await meter.until(1, 1)).not.toContain(id);
  expect(plugin.said(/kept a container from starting/)).toHaveLength(1);
  const metrics = (await plugin.status.registry.metrics()).split("\n").filter((line) => /^hwlabel_plugin/.test(line));
  expect(metrics).toEqual([
    'hwlabel_plugin_devices{name="meter",state="healthy"} 1',
    'hwlabel_plugin_devices{name="meter",state="unhealthy"} 1',
    'hwlabel_plugin_holders{name="meter"} 1',
    'hwlabel_plugin_stranded_holders{name="meter"} 1',
    'hwlabel_plugin_unguarded_holders{name="meter"} 0',
    'hwlabel_plugin_registered{name="meter"} 1',
    'hwlabel_plugin_refusals_total{name="meter"} 2',
  ]);

  machine.plug(mine, "1/4");
  await meter.preStart(id);
  expect(reached(container)[PATH]).toBe(mine);
});

test("sticks that swap numbers while the plugin is down lead nowhere, and then to their own holders", async () => {
  const { machine, kubelet, start, reached } = await createRig(CONFIG);
  const sticks = [ftdi("A1"), ftdi()];
  for (const [index, stick] of sticks.entries()) machine.plug(stick, `0/${index + 1}`);
  const plugin = await start();
  const meter = await kubelet.watch("hwlabel/meter");
  const ids = await meter.until(2);
  const containers = [await meter.allocate(ids[0]), await meter.allocate(ids[1])];
  const holdings = () => containers.map((container) => reached(container)[PATH]);
  const before = holdings();
  expect(new Set(before)).toEqual(new Set(sticks));

  await plugin.stop();
  expect(holdings()).toEqual(before);
  for (const stick of sticks) machine.unplug(stick);
  machine.plug(sticks[1], "0/2");
  machine.plug(sticks[0], "1/7");
  expect(holdings()).toEqual([undefined, undefined]);

  await start();
  const again = await kubelet.watch("hwlabel/meter");
  await again.until(2);
  expect(again.lists).toEqual([meter.lists.at(-1)]);
  expect(holdings()).toEqual(before);
});

test("a name that is added is offered, one that is dropped is withdrawn, and a broken config changes nothing", async () => {
  const { machine, kubelet, start, configure } = await createRig({ rules: [METER] });
  machine.plug(ftdi("A1"), "0/1");
  const plugin = await start();
  await waitFor("readiness", () => plugin.status.ready);
  expect(await kubelet.plugins()).toEqual([]);

  configure({ rules: [METER], offer: ["meter", "zigbee"] });
  const [meter, zigbee] = [await kubelet.watch("hwlabel/meter"), await kubelet.watch("hwlabel/zigbee")];
  await Promise.all([meter.until(1), zigbee.until(0)]);

  configure({ offer: [{ name: "zigbee", shares: 0 }] });
  await waitFor("the complaint", () => plugin.said(/config is broken/).length);
  expect(await kubelet.plugins()).toHaveLength(2);

  configure({ rules: [METER], offer: ["zigbee"] });
  await waitFor("the stream's end", meter.ended);
  expect(await kubelet.plugins()).toMatchObject([{ name: "hwlabel/zigbee", type: "DevicePlugin" }]);
  expect(zigbee.ended()).toBe(false);
});

test("a held stick that gets another name waits for its holder to end", async () => {
  const { machine, kubelet, start, configure } = await createRig(CONFIG);
  machine.plug(ftdi("A1"), "0/1");
  await start();
  const meter = await kubelet.watch("hwlabel/meter");
  const [id] = await meter.until(1);
  const container = await meter.allocate(id);

  configure({ rules: [METER, { ...METER, name: "gauge" }], offer: ["gauge", "meter"] });
  const gauge = await kubelet.watch("hwlabel/gauge");
  await gauge.until(0, 1);
  await expect(gauge.allocate(id)).rejects.toThrow("is still held as hwlabel/meter");
  await expect(meter.preStart(id)).rejects.toThrow("the device is offered as hwlabel/gauge instead");

  container.end();
  expect(await gauge.until(1)).toEqual([id]);
});

test("a stick that the kubelet lists for a claim is kept back, even with no record of it", async () => {
  const { machine, kubelet, start, kubeletDir, runDir } = await createRig(CONFIG);
  machine.plug(ftdi("A1"), "0/1");
  const plugin = await start();
  const [id] = await (await kubelet.watch("hwlabel/meter")).until(1);
  await plugin.stop();
  for (const path of [`${kubeletDir}/plugins_registry/hwlabel/.record.json`, `${runDir}/record.json`]) rmSync(path);
  const claimant = { claims: [{ devices: [{ name: id }] }] };
  kubelet.containers.add(claimant);

  await start();
  const meter = await kubelet.watch("hwlabel/meter");
  await meter.until(0, 1);
  await expect(meter.allocate(id)).rejects.toThrow("is still held through dra");
  kubelet.containers.delete(claimant);
  await meter.until(1);
});

test("a container that asks for two shares is steered to two devices", async () => {
  const { machine, kubelet, start } = await createRig({ rules: [METER], offer: [{ name: "meter", shares: 3 }] });
  for (const port of [1, 2]) machine.plug(ftdi(`S${port}`), `0/${port}`);
  await start();
  const meter = await kubelet.watch("hwlabel/meter");
  const available = await meter.until(6);
  const { containers } = await meter.ask("getPreferredAllocation", { containers: [{ available, count: 2 }] });
  expect(containers[0].ids).toEqual([available[0], available[3]]);
});

test("shares are chosen round by round, past those that are required, and from the least busy device first", () => {
  const sharesOf = (device: string, count: number) =>
    Array.from({ length: count }, (_, index) => `dev-${device.repeat(12)}-${index}`);
  const [a, b, c] = [sharesOf("a", 2), sharesOf("b", 3), sharesOf("c", 1)];
  expect(preferredShares([...a, ...b, ...c], [], 5)).toEqual([b[0], a[0], c[0], b[1], a[1]]);
  expect(preferredShares([...a, ...b, ...c], [b[2]], 4)).toEqual([b[2], a[0], c[0], b[0]]);
  expect(preferredShares(c, [], 2)).toEqual(c);
});

test("a pod-resources socket that is slow is said to have timed out, and is a problem until it answers", async () => {
  const { kubelet, start } = await createRig(CONFIG);
  const resume = kubelet.stall();
  const { status } = await start();
  await expect
    .poll(() => status.problems, { timeout: 30_000 })
    .toEqual([
      { cause: "pod-resources", message: expect.stringMatching(/timed out after 3 seconds; the node may be/) },
    ]);
  resume();
  await waitFor("the problem to end", () => status.problems.length === 0);
});

test("a socket that someone deletes comes back", async () => {
  const { kubelet, start } = await createRig(CONFIG);
  await start();
  rmSync(await kubelet.register("hwlabel/meter"));
  await (await kubelet.watch("hwlabel/meter")).until(0);
});

test("on a full disk no new pod gets a device, a holder still restarts, and the cause is said once", async () => {
  const { machine, kubelet, start, kubeletDir } = await createRig(CONFIG);
  const record = `${kubeletDir}/plugins_registry/hwlabel/.record.json`;
  for (const port of [1, 2]) machine.plug(ftdi(`S${port}`), `0/${port}`);
  const plugin = await start();
  const meter = await kubelet.watch("hwlabel/meter");
  const [held, free] = await meter.until(2);
  await meter.allocate(held);
  await meter.preStart(held);
  mkdirSync(`${record}.new`);

  await expect(meter.allocate(free)).rejects.toThrow("cannot save what is held");
  machine.plug(ftdi("S3"), "0/3");

  await waitFor("the third stick to be kept back", () => Object.values(meter.lists.at(-1)).includes("Unhealthy"));
  await meter.preStart(held);
  expect(plugin.said(/^cannot save/)).toHaveLength(1);
  rmSync(`${record}.new`, { recursive: true });
  await meter.until(3);
  await meter.allocate(free);
  expect(readFileSync(record, "utf8")).toContain(free);
});

test("with no list from the kubelet, devices are handed out, unless the checkpoint is lost too", async () => {
  const { machine, kubelet, start, kubeletDir, runDir } = await createRig(CONFIG);
  rmSync(`${kubeletDir}/pod-resources/kubelet.sock`);
  machine.plug(ftdi("A1"), "0/1");
  const first = await start();
  const meter = await kubelet.watch("hwlabel/meter");
  const [id] = await meter.until(1);
  await meter.allocate(id);
  await meter.preStart(id);
  expect(first.said(/pod-resources/)).toHaveLength(1);
  await first.stop();
  writeFileSync(`${kubeletDir}/plugins_registry/hwlabel/.record.json`, '{"version":1,"kno');
  rmSync(runDir, { recursive: true });

  const second = await start();

  const again = await kubelet.watch("hwlabel/meter");
  await again.until(0, 1);
  await expect(again.allocate(id)).rejects.toThrow("the kubelet has not listed its pods");
  expect(second.said(/cannot read .*record/)).toHaveLength(1);
  onTestFinished((await startFakeKubelet(kubeletDir)).stop);
  await again.until(1);
});

test("a device whose node cannot be made is Unhealthy, with the cause said once, until it can", async () => {
  const { machine, kubelet, start } = await createRig(CONFIG);
  machine.plug(ftdi("A1"), "0/1");
  let full = true;
  const plugin = await start({
    makeNode(path, number) {
      if (full) throw new Error("mknod: ENOSPC");
      writeFileSync(path, number);
    },
  });
  const meter = await kubelet.watch("hwlabel/meter");
  await meter.until(0, 1);
  await expect(meter.preStart(...Object.keys(meter.lists[0]))).rejects.toThrow("has no device node: mknod: ENOSPC");
  expect(plugin.said(/^hwlabel.* has no device node/)).toHaveLength(1);
  full = false;
  await meter.until(1);
});
