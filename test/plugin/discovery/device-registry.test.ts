import { expect, test } from "vitest";
import { scratchDir } from "../../support/scratch.ts";
import * as layouts from "../layouts.ts";
import { CONTROLLERS, ftdi, type Stick } from "../machine.ts";
import { createStepped, missing } from "../stepped.ts";

type Node = Awaited<ReturnType<typeof createStepped>>;

const freeShare = (node: Node, name: string) =>
  node.shares().find((share) => share.name === name && share.available)?.id;

async function withTwoRadios(config: object) {
  const node = await createStepped(scratchDir(), config);
  const stick = layouts.twoRadios();
  node.machine.plug(stick, "0/1");
  await node.settle();
  return { node, stick };
}

test("a stick is offered after one scan, unless another takes its port between its strings and its files", async () => {
  const rules = [{ name: "meter", match: { usb: "0403:6001", serial: "OWN" } }];
  const node = await createStepped(scratchDir(), { rules, offer: ["meter"] });
  const [own, stranger] = [ftdi("OWN"), ftdi("STRANGER")];
  node.machine.plug(own, "0/1");
  await node.scan();
  const holder = node.allocate(freeShare(node, "meter"));

  await node.scan((scan) => {
    node.machine.unplug(own);
    node.machine.plug(stranger, "0/1");
    return scan;
  });
  expect(node.available()).toEqual([]);
  expect(holder.owners()).toEqual(new Set());

  node.machine.plug(own, "0/2");
  await node.scan();
  expect(holder.owners()).toEqual(new Set([own]));
});

test("two pods share a stick by its interfaces, and keep them through a move and a restart", async () => {
  const { node, stick } = await withTwoRadios({ offer: ["zigbee", "zwave"] });
  const [zigbee, zwave] = ["zigbee", "zwave"].map((name) => node.allocate(freeShare(node, name)));
  expect(new Set(Object.values(zigbee.numbers()))).toEqual(new Set(["c188:1"]));
  expect(new Set(Object.values(zwave.numbers()))).toEqual(new Set(["c188:0"]));

  node.machine.unplug(stick);
  expect(await node.settle()).toEqual([]);
  node.machine.plug(ftdi("A"), "0/1");
  node.machine.plug(stick, "1/4");
  node.restart();
  expect((await node.settle()).sort()).toEqual([...zigbee.ids, ...zwave.ids].sort());
  expect(zigbee.numbers()["/dev/hwlabel/zigbee"]).toBe("c188:2");
  expect(zwave.numbers()["/dev/hwlabel/zwave"]).toBe("c188:1");
});

test.each([undefined, ["serial", "usb"]])(
  "a pod that holds a whole stick (files: %j) keeps all of it when the stick is split, and the other half waits",
  async (files) => {
    const rules = [{ name: "zigbee", match: { usb: "10c4:8a2a" } }];
    const { node } = await withTwoRadios({ rules, offer: [{ name: "zigbee", files }] });
    const holder = node.allocate(freeShare(node, "zigbee"));
    const before = holder.numbers();
    expect(before).toMatchObject({ "/dev/hwlabel/zigbee": "c188:0", "/dev/hwlabel/zigbee-1": "c188:1" });

    await holder.saved;
    await node.configure({ offer: [{ name: "zigbee", files }, "zwave"] });
    node.restart();
    node.clearRun();
    expect(await node.settle()).toEqual(holder.ids);
    expect(holder.numbers()).toEqual(before);
    expect(node.shares().find(({ name }) => name === "zwave").problem.message).toBe("is still held as hwlabel/zigbee");

    // The replacement comes before the kubelet's list shows that the first pod has gone.
    holder.end();
    expect(new Set(Object.values(node.allocate(...holder.ids).numbers()))).toEqual(new Set(["c188:1"]));
    expect(freeShare(node, "zwave")).toBeDefined();
  },
);

test("a stick is not offered whole while a pod holds one of its interfaces", async () => {
  const { node } = await withTwoRadios({ offer: ["zigbee", "zwave"] });
  const holder = node.allocate(freeShare(node, "zwave"));
  await node.configure({ rules: [{ name: "stick", match: { usb: "10c4:8a2a" } }], offer: ["stick"] });
  expect(await node.settle()).toEqual([]);
  holder.end();
  await node.settle();
  expect(await node.settle()).toHaveLength(1);
});

const gps = (): Stick => ({ ...ftdi("GPS12345"), id: "1546:01a8" });

test("every holder gets the companion, which is not counted, and follows it through a replug", async () => {
  const node = await createStepped(scratchDir(), {
    offer: [{ name: "gpu-amd", files: ["render"], with: ["kfd", "gps"] }],
  });
  const receiver = gps();
  for (const index of [0, 1]) layouts.gpu(node.machine, "1002:744c", "amdgpu", { index });
  layouts.kfd(node.machine);
  expect(await node.settle()).toEqual([]);
  expect(node.shares()[0].device.problem.message).toBe(
    "is offered with gps, which has no device here that is not itself offered",
  );

  node.machine.plug(receiver, "0/1");
  const holders = (await node.settle()).map((id) => node.allocate(id));
  expect(holders).toHaveLength(2);
  for (const holder of holders)
    expect(holder.numbers()).toMatchObject({ "/dev/kfd": "c235:0", "/dev/hwlabel/gps": "c188:0" });
  expect(await node.settle(6000, missing("1-1", "kfd"))).toHaveLength(2);

  // Before the plugin has heard of it, a stranger has the companion's number.
  node.machine.unplug(receiver);
  node.machine.plug(ftdi("STRANGER"), "0/1");
  expect(holders[0].numbers()["/dev/hwlabel/gps"]).toBeUndefined();
  expect(await node.settle()).toEqual([]);

  node.machine.plug(receiver, "1/2");
  expect(await node.settle()).toHaveLength(2);
  expect(holders[1].numbers()["/dev/hwlabel/gps"]).toBe("c188:1");
});

test("a container with two devices gets each companion once, raw USB included", async () => {
  const node = await createStepped(scratchDir(), {
    offer: [{ name: "gpu-amd", files: ["render"], with: ["coral", "gps"] }],
  });
  for (const index of [0, 1]) layouts.gpu(node.machine, "1002:744c", "amdgpu", { index });
  node.machine.plug({ id: "1a6e:089a", interfaces: [{ class: "fe" }] }, "0/1");
  node.machine.plug(gps(), "0/2");
  const { devices, mounts } = node.allocate(...(await node.settle()));
  expect(devices.map(({ containerPath }) => containerPath).sort()).toEqual([
    "/dev/dri/by-path/pci-0000:03:00.0-render",
    "/dev/dri/by-path/pci-0000:04:00.0-render",
    "/dev/dri/renderD128",
    "/dev/dri/renderD129",
    expect.stringMatching(/^\/dev\/hwlabel\/\.usb\/with-/),
    "/dev/hwlabel/gps",
    expect.stringContaining("/dev/serial/by-id/"),
  ]);
  expect(mounts.map(({ containerPath }) => containerPath)).toContain("/dev/bus/usb");
});

test("a device that a pod still holds is nobody's companion", async () => {
  const node = await createStepped(scratchDir(), { offer: ["gps"] });
  layouts.gpu(node.machine, "1002:744c", "amdgpu");
  node.machine.plug(gps(), "0/1");
  const holder = node.allocate(...(await node.settle()));
  await node.configure({ offer: [{ name: "gpu-amd", with: ["gps"] }] });
  expect(await node.settle()).toEqual([]);
  holder.end();
  await node.settle();
  await node.settle();
  expect(await node.settle()).toHaveLength(1);
});

const raw = (id: string, serial?: string): Stick => ({ id, serial, interfaces: [{ class: "ff" }] });
const UNBOOTED = () => raw("03e7:2485", "03e72485");
const booted = (serial = "14442C10814B0AD100") => raw("03e7:f63b", serial);

/** A pod that holds the first stick. `becomes` replaces the last stick, and says whether the pod then reaches it. */
async function holding(first: Stick, match: object = { usb: "*", class: "ff" }) {
  const node = await createStepped(scratchDir(), {
    rules: [{ name: "it", match }],
    offer: [{ name: "it", files: ["usb"] }],
  });
  let current = first;
  node.machine.plug(first, "0/1");
  const holder = node.allocate(...(await node.settle()));
  async function becomes(next: Stick, place = "0/1", absentMs = 0) {
    node.machine.unplug(current);
    if (absentMs > 0) await node.settle(absentMs);
    current = next;
    node.machine.plug(next, place);
    await node.settle();
    return holder.owners().has(next);
  }
  return { node, holder, becomes };
}

test.each([
  ["a phone that changes mode", raw("04e8:6860", "AAAA0001"), raw("04e8:6864", "AAAA0001"), true],
  [
    "a board whose bootloader has another vendor's ID",
    raw("1d50:614e", "2064378D5948"),
    raw("0483:df11", "2064378D5948"),
    true,
  ],
  ["a Coral that loads its firmware", raw("1a6e:089a"), raw("18d1:9302"), true],
  ["a Movidius that loads its firmware", UNBOOTED(), booted(), true],
  ["an Arduino that enters its bootloader", raw("2341:8036", "HIDPC"), raw("2341:0036"), true],
  ["another phone", raw("04e8:6860", "AAAA0001"), raw("04e8:6864", "AAAA0002"), false],
  ["another Movidius that is booted already", booted(), booted("18443010D1245C1200"), false],
  ["another model with no serial", raw("04e8:6860"), raw("04e8:6864"), false],
  ...["0001", "00000001", "0123456789ABCDEF", "12345678", "SERIAL", "111111"].map(
    (serial): [string, Stick, Stick, boolean] => [
      `another model with the serial ${serial}`,
      raw("10c4:ea60", serial),
      raw("0bda:2838", serial),
      false,
    ],
  ),
])("in the holder's port, $0: the same device is $3", async (_, first, second, isSame) => {
  const { node, becomes } = await holding(first);
  expect(await becomes(second)).toBe(isSame);
  expect(node.shares()).toHaveLength(isSame ? 1 : 2);
  node.restart();
  expect(await becomes(first)).toBe(true);
});

test("a phone that has changed mode is still known in another port, in either mode", async () => {
  const { becomes } = await holding(raw("04e8:6860", "AAAA0001"));
  expect(await becomes(raw("04e8:6864", "AAAA0001"))).toBe(true);
  expect(await becomes(raw("04e8:6860", "AAAA0001"), "1/3")).toBe(true);
  expect(await becomes(raw("04e8:6864", "AAAA0001"), "0/2")).toBe(true);
});

test("a device gives nothing in a mode that its rule does not match, and says so", async () => {
  const { node, becomes } = await holding(raw("04e8:6860", "AAAA0001"), { usb: "04e8:6860" });
  expect(await becomes(raw("04e8:6864", "AAAA0001"))).toBe(false);
  expect(node.shares()[0].device.problem.message).toContain("it has changed its ID to 04e8:6864");
  expect(await becomes(raw("04e8:6860", "AAAA0001"))).toBe(true);
});

test("two Movidius cameras with one power-on serial each stay with their holder", async () => {
  const { node, becomes } = await holding(UNBOOTED());
  const twin = UNBOOTED();
  node.machine.plug(twin, "0/2");
  await node.settle();
  const second = node.allocate(node.shares().find((share) => !share.allocation).id);
  for (const next of [booted(), UNBOOTED(), booted()]) {
    expect(await becomes(next)).toBe(true);
    expect(second.owners()).toEqual(new Set([twin]));
  }
});

test("a swapped Movidius is told apart once it boots, and a booted one long after is not taken for the first", async () => {
  const swapped = await holding(UNBOOTED());
  await swapped.becomes(booted());
  await swapped.becomes(UNBOOTED());
  for (const next of [booted("18443010D1245C1200"), UNBOOTED(), booted("18443010D1245C1200")])
    expect(await swapped.becomes(next)).toBe(false);
  expect(swapped.node.shares()).toHaveLength(2);

  expect(await (await holding(UNBOOTED())).becomes(booted(), "0/1", 120_000)).toBe(false);
});

test("a Movidius that boots onto the USB 3 half of its connector is the same device", async () => {
  const { node, holder } = await holding(UNBOOTED());
  const { machine } = node;
  machine.sysfs.remove("bus/usb/devices/1-1");
  const camera = booted();
  machine.plug(camera, "1/4");
  // As port.c links them: a device to its port, and that to its peer on the other bus.
  const port = (bus: number, number: number) =>
    `devices/pci/${CONTROLLERS[bus - 1]}/usb${bus}/${bus}-0:1.0/usb${bus}-port${number}`;
  machine.sysfs.write(port(1, 1), {});
  machine.sysfs.link(`${port(2, 4)}/peer`, port(1, 1));
  machine.sysfs.link(`${machine.whereIs(camera).folder}/port`, port(2, 4));
  await node.settle();
  expect(holder.owners()).toEqual(new Set([camera]));
});
