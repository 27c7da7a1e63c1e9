import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { scratchDir } from "../support/scratch.ts";
import { numberAt } from "./fake-kubelet.ts";
import { gpu, miscDevices } from "./layouts.ts";
import { CONTROLLERS, file, ftdi, type Stick } from "./machine.ts";
import { METER } from "./rig.ts";
import { createStepped, failing, missing } from "./stepped.ts";

const ELEVEN_MINUTES = 11 * 60_000;
const create = (offer: unknown[] = ["meter"], rules: object[] = [METER]) =>
  createStepped(scratchDir(), { rules, offer });

/** A node on which one container holds this stick. */
async function holding(stick: Stick, ...config: Parameters<typeof create>) {
  const node = await create(...config);
  node.machine.plug(stick, "0/1");
  const [id] = await node.settle();
  return { node, id, container: node.allocate(id), starts: () => node.allocator.check([id]) };
}

test.each([
  ["no serial", undefined],
  ["a serial of zeros", "00000000"],
])("a stick with %s is known by its controller and port, whatever its bus is numbered", async (_, serial) => {
  const [mine, other] = [ftdi(serial), ftdi(serial)];
  const { node, id, container, starts } = await holding(mine);
  node.machine.plug(other, "1/1");
  node.machine.boot(CONTROLLERS.toReversed());
  expect(node.machine.whereIs(other).port).toBe("1-1");
  expect(container.owners()).toEqual(new Set());
  node.restart();
  expect(await node.settle()).toContain(id);
  expect(container.owners()).toEqual(new Set([mine]));

  node.machine.unplug(mine);
  node.machine.plug(mine, "0/2");
  await node.settle();
  expect(starts).toThrow("is not plugged in");
});

test("another model in a held stick's port is another device, though it has the same name", async () => {
  const rule = { name: "meter", match: { usb: ["0403:6001", "1a86:7523"] } };
  const mine = ftdi();
  const { node, starts } = await holding(mine, ["meter"], [rule]);
  node.machine.unplug(mine);
  node.machine.plug({ ...ftdi(), id: "1a86:7523" }, "0/1");
  expect(await node.settle()).toHaveLength(1);
  expect(starts).toThrow("is not plugged in");
});

test("a Coral keeps its holder when its firmware gives it another ID", async () => {
  const [fresh, loaded] = ["1a6e:089a", "18d1:9302"].map((id) => ({ id, interfaces: [{ class: "fe" }] }));
  const { node, id, container } = await holding(fresh, ["coral"], []);
  node.machine.unplug(fresh);
  node.machine.plug(loaded, "0/1");
  expect(await node.settle()).toEqual([id]);
  expect(container.owners()).toEqual(new Set([loaded]));
});

test("a twin is a second device, and is never taken for the held one, however long ago it was seen", async () => {
  const [mine, twin] = [ftdi("SAME"), ftdi("SAME")];
  const { node, id, container, starts } = await holding(mine);
  node.machine.plug(twin, "0/2");
  const both = await node.settle();
  expect(both).toEqual(expect.arrayContaining([id, expect.not.stringMatching(id)]));
  expect(container.owners()).toEqual(new Set([mine]));

  for (const stick of [mine, twin]) node.machine.unplug(stick);
  await node.settle(ELEVEN_MINUTES);
  node.restart();
  node.machine.plug(twin, "0/3");
  expect(await node.settle()).toEqual([expect.not.stringMatching(id)]);
  expect(starts).toThrow("is not plugged in");
});

test("an absent device is forgotten after ten minutes, unless it is held", async () => {
  const [mine, spare] = [ftdi("A"), ftdi("B")];
  const { node, id } = await holding(mine);
  node.machine.plug(spare, "0/2");
  await node.settle();
  for (const stick of [mine, spare]) node.machine.unplug(stick);
  await node.settle();
  expect(node.shares()).toHaveLength(2);
  await node.settle(ELEVEN_MINUTES);
  expect(node.shares()).toMatchObject([{ id, available: false }]);
});

test("a scan that cannot read a stick withdraws nothing, but lets no container start on trust", async () => {
  const { node, id, starts } = await holding(ftdi("A"));
  expect(await node.settle(ELEVEN_MINUTES, missing("1-1"))).toEqual([id]);
  expect(starts).toThrow("cannot be read");
  await node.scan(missing("usb2"));
  expect(starts).not.toThrow();
});

test("a device with no driver is not waited for again after a scan that could not read it", async () => {
  const { node, id } = await holding({ ...ftdi("A"), interfaces: [{ class: "ff" }] });
  await node.scan(missing("1-1"));
  await node.scan();
  await node.scan();
  expect(node.available()).toEqual([id]);
});

test("a scan that misses the tty that a rule names withdraws nothing", async () => {
  const node = await create(["port"], [{ name: "port", match: { subsystem: "tty" } }]);
  node.machine.plug(ftdi("A"), "0/1");
  const before = await node.settle();
  expect(before).toHaveLength(1);
  expect(await node.settle(6000, missing("ttyUSB0"))).toEqual(before);
});

test("an incomplete scan still shows that a stick has left, if another has its port", async () => {
  const mine = ftdi("A");
  const { node, id } = await holding(mine);
  node.machine.unplug(mine);
  node.machine.plug(ftdi("B"), "0/1");
  expect(await node.settle(6000, missing())).toEqual([expect.not.stringMatching(id)]);
});

test("a held stick that the kernel blocks stays listed as unusable, and its container is told why", async () => {
  const mine = ftdi("A");
  const { node, id, container, starts } = await holding(mine);
  node.machine.sysfs.write(node.machine.whereIs(mine).folder, { authorized: "0" });
  await node.scan();
  expect(node.shares()).toMatchObject([{ id, available: false }]);
  expect(starts).toThrow("is blocked");
  expect(container.owners()).toEqual(new Set());
});

test("a stick whose driver is late is not offered as raw USB meanwhile", async () => {
  const node = await create();
  await node.settle();
  const stick = { id: "0403:6001", interfaces: [{ class: "ff" }] };
  node.machine.plug(stick, "0/1");
  expect(await node.settle(100)).toEqual([]);
  const path = `${node.machine.whereIs(stick).folder}/1-1:1.0`;
  node.machine.sysfs.link(`${path}/driver`, "bus/usb/drivers/cdc_acm");
  node.machine.addFiles(stick, path, [file("tty", 166, "ttyACM#")]);
  await node.scan();
  expect(node.allocate(...node.available()).numbers()["/dev/hwlabel/meter"]).toBe("c166:0");
});

test("lowering shares gives no new holder until enough have ended", async () => {
  const node = await create([{ name: "meter", shares: 3 }]);
  node.machine.plug(ftdi("A"), "0/1");
  const ids = await node.settle();
  const [second, third] = [node.allocate(ids[1]), node.allocate(ids[2])];
  await node.configure({ rules: [METER], offer: ["meter"] });
  expect(await node.settle()).toEqual([]);
  expect(() => node.allocator.check([ids[2]])).not.toThrow();
  second.end();
  expect(await node.settle()).toEqual([]);
  third.end();
  expect(await node.settle()).toEqual([ids[0]]);
});

test("a container starts again after its libusb program has taken the device from the HID driver", async () => {
  const hid = { class: "03", driver: "usbhid", files: [file("hidraw", 245, "hidraw#")] };
  const ups = { id: "051d:0002", serial: "U", interfaces: [hid] };
  const { node, container, starts } = await holding(ups, ["ups"], []);
  node.machine.sysfs.remove(`${node.machine.whereIs(ups).folder}/1-1:1.0/hidraw`);
  await node.settle();
  starts();
  expect(Object.values(container.numbers())).toEqual(["c0:1", "c189:1"]);
});

test("a rule whose attribute cannot be read leaves every other offer true", async () => {
  const odd = { name: "odd", match: { usb: "1a86:7523", attributes: { speed_limit: { atLeast: 0 } } } };
  const [mine, other] = [ftdi("A"), { ...ftdi("B"), id: "1a86:7523" }];
  const { node, id, container, starts } = await holding(mine, ["odd", "meter"], [odd, METER]);
  node.machine.plug(other, "0/3");
  symlinkSync("/dev/null", `${node.machine.root}/${node.machine.whereIs(other).folder}/speed_limit`);
  const settle = () =>
    node.settle(6000, (scan) => {
      expect(scan.problems).toHaveLength(1);
      return scan;
    });
  expect(await settle()).toEqual([id]);
  starts();

  node.machine.unplug(mine);
  expect(await settle()).toEqual([]);
  expect(starts).toThrow("is not plugged in");
  node.machine.plug(mine, "1/2");
  expect(await settle()).toEqual([id]);
  expect(container.owners()).toEqual(new Set([mine]));
});

test.each([
  ["device", "cannot be read"],
  ["strings", "is not plugged in"],
] as const)("beside another model's unreadable %s, an unplugged stick is withdrawn and %s", async (what, reason) => {
  const mine = ftdi("A");
  const { node, id, starts } = await holding(mine);
  node.machine.plug({ ...ftdi("B"), id: "1a86:7523" }, "0/3");
  expect(await node.settle(6000, failing(what, "1-3"))).toEqual([id]);
  starts();
  node.machine.unplug(mine);
  expect(await node.settle(6000, failing(what, "1-3"))).toEqual([]);
  expect(starts).toThrow(reason);
});

test("a stick whose root hub's strings cannot be read is not taken for absent", async () => {
  const { node, id } = await holding(ftdi("A"));
  expect(await node.settle(6000, failing("strings", "usb1"))).toEqual([id]);
});

test("a holder of a GPU starts again with the console that an earlier release gave it, and a new one gets none", async () => {
  const node = await create([{ name: "gpu-intel", shares: 2 }], []);
  gpu(node.machine, "8086:a780", "i915", { display: true });
  const [old, spare] = await node.settle();
  await node.allocate(old).saved;
  const record = JSON.parse(readFileSync(node.files.record, "utf8"));
  record.holds[0].slots.push("other-fb-0");
  writeFileSync(node.files.record, JSON.stringify(record));
  node.clearRun();
  node.restart();
  await node.settle();

  node.allocator.check([old]);
  expect(numberAt(node.nodes.hostPath(old.slice(0, -2), "other-fb-0"))).toBe("c29:0");
  expect(Object.values(node.allocate(spare).numbers())).not.toContain("c29:0");
});

test.each([
  ["at once", 0],
  ["after a long pull of its image", 60_000],
])("a stick stays held through a rename while an init container, which starts %s, runs", async (_, pullMs) => {
  const node = await create();
  node.machine.plug(ftdi("A"), "0/1");
  const [id] = await node.settle();
  // The kubelet never lists an init container.
  node.allocate(id).end();
  await node.settle(pullMs);
  const containers = [{ podUid: "1", name: "flash", shares: [id] }];
  node.guard.containers = containers;
  await node.settle();

  await node.configure({ rules: [{ ...METER, name: "gauge" }], offer: ["gauge"] });

  for (const _restart of [1, 2]) {
    expect(await node.settle(ELEVEN_MINUTES)).toEqual([]);
    expect(() => node.allocate(id)).toThrow("is still held as hwlabel/meter");
    node.restart();
    node.guard.containers = containers;
  }
  node.guard.containers = [];
  expect(await node.settle()).toEqual([id]);
});

test("where no container can be guarded, USB devices are withheld with the reason, and others are not", async () => {
  const node = await create(["meter", "tun"]);
  node.machine.plug(ftdi("A"), "0/1");
  miscDevices(node.machine);
  const [tun, stick] = await node.settle();
  node.guard.cannotGuard = "it needs hostPID";

  expect(await node.settle()).toEqual([tun]);
  for (const ask of [() => node.allocate(stick), () => node.allocator.check([stick])])
    expect(ask).toThrow(/is withheld, .*: it needs hostPID$/);
});
