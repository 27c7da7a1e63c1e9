import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ftdi } from "../machine.ts";
import { createFakeNode } from "./fake-node.ts";

const RULES = [{ name: "meter", match: { usb: "0403:6001" } }];
const METER = "/dev/hwlabel/meter";

/** The stick `own` is ttyUSB0, and has been allocated. */
async function allocated() {
  const fake = await createFakeNode({ rules: RULES, offer: ["meter"] });
  const [own, other] = [ftdi("OWN"), ftdi("OTHER")];
  fake.machine.plug(own, "0/1");
  const [share] = await fake.settle();
  const edits = fake.node.allocate(share);
  await edits.saved;
  /** Leaves `other` at ttyUSB0 and `own` at ttyUSB1. */
  const swap = () => {
    fake.machine.unplug(own);
    fake.machine.plug(other, "0/2");
    fake.machine.plug(own, "0/1");
  };
  return { fake, own, other, share, edits, swap };
}

test("a holder's filter and paths move with its device, and a container with no marker is not touched", async () => {
  const { fake, own, other, share, edits } = await allocated();
  const [holder, bystander] = [fake.start([edits]), fake.start([], ["c188:0"])];
  const [holdersFilter, bystandersFilter] = [holder.programs(), bystander.programs()];
  await fake.pass();
  expect([holder.paths()[METER], fake.output.isFollowed(share)]).toEqual(["c188:0", true]);
  expect(holder.programs()[0]).toBe(holdersFilter[0]);

  fake.machine.unplug(own);
  fake.machine.plug(other, "0/2");
  await fake.node.scan();
  expect([holder.ttys(), holder.paths()[METER]]).toEqual([[], undefined]);

  fake.machine.plug(own, "0/3");
  await fake.settle();
  expect([holder.ttys(), holder.paths()[METER]]).toEqual([[1], "c188:1"]);
  expect(bystander.programs()[0]).toBe(bystandersFilter[0]);
  expect([bystander.paths(), fake.log]).toEqual([{}, []]);
});

test("a container that the plugin first sees after a restart and a replug loses only the number that hwlabel gave", async () => {
  const { fake, edits, swap } = await allocated();
  const holder = fake.start([edits], ["c188:3"]);
  swap();
  fake.restart();
  await fake.settle();
  expect(holder.ttys()).toEqual([1, 3]);
});

test("a container that restarts with Allocate's old answer keeps its device's old number from another plugin", async () => {
  const { fake, own, edits, swap } = await allocated();
  swap();
  await fake.settle();
  const holder = fake.start([edits], ["c188:0"]);
  fake.machine.unplug(own);
  await fake.settle();
  expect(holder.ttys()).toEqual([0]);
});

test("a device that is no longer offered stays with its holder, through a restart, until it is unplugged", async () => {
  const { fake, edits, swap } = await allocated();
  const holder = fake.start([edits]);
  await fake.settle();
  await fake.node.configure({ rules: RULES, offer: [] });
  await fake.settle();
  fake.restart();
  await fake.settle();
  expect([holder.ttys(), holder.paths()[METER]]).toEqual([[0], "c188:0"]);

  swap();
  await fake.settle();
  expect([holder.ttys(), holder.paths()[METER]]).toEqual([[], undefined]);
});

test("a path that two of a container's offers name is left as the runtime made it", async () => {
  const rules = ["A", "B"].map((serial) => ({ name: serial.toLowerCase(), match: { usb: "0403:6001", serial } }));
  const fake = await createFakeNode({ rules, offer: rules.map(({ name }) => ({ name, path: "/dev/ttyUSB0" })) });
  fake.machine.plug(ftdi("A"), "0/1");
  fake.machine.plug(ftdi("B"), "0/2");
  const holder = fake.start((await fake.settle()).map((share) => fake.node.allocate(share)));
  await fake.pass();
  expect(holder.paths()).toMatchObject({ "/dev/hwlabel/a": "c188:0", "/dev/hwlabel/b": "c188:1" });
  expect(Object.keys(holder.paths())).not.toContain("/dev/ttyUSB0");
});

test("a container that is still starting is tried again soon, with no warning, and then the plugin rests", async () => {
  const { fake, edits } = await allocated();
  const holder = fake.start([edits]);
  fake.faults.dev = "EACCES";
  expect(await fake.pass(60_000)).toBeLessThan(100);
  fake.faults.dev = undefined;
  expect(await fake.pass(50)).toBeUndefined();
  expect([holder.paths()[METER], fake.log]).toEqual(["c188:0", []]);
});

type Case = Awaited<ReturnType<typeof allocated>> & { holder: { programs: () => Buffer[] } };
const markerFile = ({ edits }: Case) =>
  `${edits.devices.find(({ number }) => number.startsWith("c4095:")).hostPath}.json`;

test.each<[string, (setup: Case) => unknown, string]>([
  ["a denied call", ({ fake }) => Object.assign(fake.faults, { bpf: "bpf: EPERM" }), "bpf: EPERM"],
  ["a filter of another shape", ({ holder }) => holder.programs()[0].fill(0x69, 0, 1), "not of a kind that hwlabel"],
  ["a damaged record", (setup) => writeFileSync(markerFile(setup), '{"shares":[],"files":[]}'), "missing or damaged"],
])("%s changes nothing in the container, and is reported once", async (_, spoil, reason) => {
  const setup = await allocated();
  const { fake, share } = setup;
  // With a second holder, the node still has a marker to look for.
  fake.machine.plug(ftdi("THIRD"), "1/1");
  await fake.node.allocate((await fake.settle()).find((id) => id !== share)).saved;
  const holder = fake.start([setup.edits]);
  const [filter] = holder.programs();
  spoil({ ...setup, holder });
  setup.swap();
  fake.restart();
  await fake.settle();
  await fake.pass(30_000);
  await fake.pass(30_000);

  expect(holder.programs()[0]).toBe(filter);
  expect([holder.paths(), fake.output.isFollowed(share)]).toEqual([{}, false]);
  expect(fake.log).toEqual([
    expect.stringMatching(new RegExp(`^liveReplug cannot follow the container 1: .*${reason}`)),
  ]);
});

test("a device is handed out with no marker when the marker cannot be saved", async () => {
  const fake = await createFakeNode({ rules: RULES, offer: ["meter"] });
  fake.machine.plug(ftdi(), "0/1");
  const [share] = await fake.settle();
  fake.faults.disk = "ENOSPC";
  expect(new Set(Object.values(fake.node.allocate(share).numbers()))).toEqual(new Set(["c188:0"]));
  expect(fake.log).toContain("liveReplug cannot mark a container: ENOSPC");
});

test("an allocation gets its old marker even if the folder was lost", async () => {
  const { fake, share, edits } = await allocated();
  rmSync(`${fake.dir}/markers`, { recursive: true });
  fake.restart();
  await fake.settle();
  expect(fake.node.allocator.editsFor([share]).devices).toEqual(edits.devices);
});

test("a marker's files are removed once its holder has ended and its device is forgotten", async () => {
  const { fake, own, edits } = await allocated();
  const holder = fake.start([edits]);
  const files = () => readdirSync(`${fake.dir}/markers`);
  const forget = async () => {
    for (let round = 0; round < 2; round++) await fake.node.settle(11 * 60_000);
    await fake.pass();
  };
  fake.machine.unplug(own);
  edits.end();
  await forget();
  expect(files()).toHaveLength(3);
  holder.end();
  await forget();
  expect(files()).toEqual([]);
});
