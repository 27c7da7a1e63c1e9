import { describe, expect, test } from "vitest";
import { type Inventory, parseInventory } from "../../agent/core/inventory/annotation.ts";
import { configFrom, pci, usb } from "../support/devices.ts";
import { Simulation } from "./simulation.ts";

const STICK = usb("1cf1:0030", { product: "ConBee II", serial: "DE21", port: "1-2" });
const REMOVED = "DeviceRemoved: usb device 1cf1:0030 (ConBee II; zigbee) has left 1-2";
const gpus = (count: number) =>
  Array.from({ length: count }, (_, n) => pci("10de:2330", { class: "030200", port: `0000:0${n}:00.0` }));
const simulate = async (config = "") => new Simulation(await configFrom(config));
const annotation = (world: Simulation) => world.node?.annotations?.["hwlabel/devices"] ?? "";
const departures = (world: Simulation) => (parseInventory(annotation(world)) as Inventory).departures;
const shortfallEvents = (world: Simulation) => world.announced.filter((text) => /^Device(Missing|Restored)/.test(text));

describe("an expectation", () => {
  const EIGHT = "expect: [{name: gpu-nvidia, atLeast: 8}]";
  const MISSING = "hwlabel/gpu-nvidia.missing";

  test("that is no longer met shows after the grace as a label, an Event and a metric, and clears at once", async () => {
    const world = await simulate(EIGHT);
    const state = async () => [
      world.labels[MISSING],
      /^hwlabel_missing_devices.*/m.exec(await world.status.registry.metrics())?.[0],
    ];
    await world.see(...gpus(8));
    await world.see(...gpus(6));
    await world.wait(14_900);
    expect(await state()).toEqual([undefined, 'hwlabel_missing_devices{name="gpu-nvidia"} 0']);
    await world.wait(200);
    expect(await state()).toEqual(["2", 'hwlabel_missing_devices{name="gpu-nvidia"} 2']);
    await world.see(...gpus(7));
    expect(world.labels[MISSING]).toBe("1");
    await world.see(...gpus(8));
    expect(await state()).toEqual([undefined, 'hwlabel_missing_devices{name="gpu-nvidia"} 0']);
    expect(shortfallEvents(world)).toEqual([
      "DeviceMissing: gpu-nvidia is missing: 8 expected, 6 present",
      "DeviceRestored: gpu-nvidia is back: 8 expected, 8 present",
    ]);
  });

  test("of a device that never came waits out the boot grace, and then the agent idles with no write", async () => {
    const world = await simulate(EIGHT);
    world.bootedAt = world.now;
    world.restart();
    await world.see();
    await world.wait(119_000);
    expect(world.labels).toEqual({});
    await world.wait(2000);
    expect(world.labels).toEqual({ [MISSING]: "8" });
    const writes = world.writes.length;
    await world.wait(3_600_000);
    world.restart();
    await world.wake();
    await world.wait(3_600_000);
    expect([world.writes.length, shortfallEvents(world).length]).toEqual([writes, 1]);
  });

  test("is never unmet by an incomplete scan, nor met by one that finds no more", async () => {
    const world = await simulate(EIGHT);
    world.problems = ["unreadable"];
    await world.see();
    await world.wait(600_000);
    expect(world.labels).toEqual({});
    world.problems = [];
    await world.see(...gpus(7));
    await world.wait(16_000);
    world.problems = ["unreadable"];
    await world.see();
    await world.wait(600_000);
    expect(world.labels[MISSING]).toBe("1");
  });

  test("follows the Node's own labels, and the highest that fits counts", async () => {
    const world = await simulate("expect: [{name: gpu-nvidia}, {name: gpu-nvidia, atLeast: 8, nodes: {pool: a3}}]");
    await world.see(...gpus(1));
    await world.wait(60_000);
    expect(world.labels[MISSING]).toBeUndefined();
    await world.edit({ pool: "a3" });
    await world.wait(16_000);
    expect(world.labels[MISSING]).toBe("7");
    await world.edit({ pool: "small" });
    expect(world.labels[MISSING]).toBeUndefined();
    expect(shortfallEvents(world)).toHaveLength(1);
  });

  test("of 999 missing names leaves room for the labels of the devices that are there, and of those that come", async () => {
    const names = Array.from({ length: 999 }, (_, n) => `absent-${n}`);
    const rules = names.map((name) => ({ name, match: { usb: "ffff:0001" } }));
    const world = await simulate(JSON.stringify({ rules, expect: names.map((name) => ({ name })) }));
    const ofDevices = () => Object.keys(world.labels).filter((key) => !key.endsWith(".missing"));
    await world.see(STICK);
    const ofStick = ofDevices();
    await world.wait(60_000);
    expect([ofDevices(), Object.keys(world.labels).length]).toEqual([ofStick, 256]);
    await world.see(STICK, usb("abcd:0001", { port: "1-3" }));
    expect(ofDevices()).toEqual([...ofStick, "hwlabel/usb.abcd.0001", "hwlabel/usb.abcd.0001.count"]);
    expect(Object.keys(world.labels)).toHaveLength(256);

    expect(world.health.problems).toEqual([{ cause: "label-limit", message: expect.stringMatching(/^left out 749 /) }]);
    expect(world.health.missing).toHaveLength(100);
  });

  test("that was met again while no agent ran is announced by the next", async () => {
    const world = await simulate(EIGHT);
    await world.see(...gpus(7));
    await world.wait(16_000);
    world.restart();
    await world.see(...gpus(8));
    expect([world.labels[MISSING], shortfallEvents(world).at(-1)]).toEqual([undefined, expect.stringMatching(/back/)]);
  });
});

describe("a departure", () => {
  test("is recorded with its port and the time that it was first missed, until the device is back", async () => {
    const world = await simulate();
    await world.see(STICK);
    await world.wait(5000);
    const leftAt = new Date(world.now).toISOString();
    await world.see();
    await world.wait(16_000);
    world.restart();
    await world.see();
    await world.wait(60_000);
    expect(departures(world)).toMatchObject([{ entry: { names: ["zigbee"], serial: "DE21", port: "1-2" }, leftAt }]);
    expect(world.announced).toEqual([REMOVED]);
    await world.see({ ...STICK, port: "2-1" });
    expect(departures(world)).toEqual([]);
  });

  test("keeps the date that another agent on the Node gave it, but not that of an earlier departure", async () => {
    const world = await simulate();
    await world.see(STICK);
    const leftAt = world.now;
    await world.see();
    await world.wait(16_000);
    const dated = (time: number) => new Date(time).toISOString();
    const own = annotation(world);
    for (const [earlierMs, kept] of [
      [1, leftAt - 1],
      [60_000, leftAt],
    ]) {
      await world.edit({}, { "hwlabel/devices": own.replace(dated(leftAt), dated(leftAt - earlierMs)) });
      expect(departures(world).map(({ leftAt }) => leftAt)).toEqual([dated(kept)]);
    }
  });

  test.each(["down", "losing-replies"] as const)("gets one Event though the API server is %s", async (api) => {
    const world = await simulate();
    await world.see(STICK);
    world.api = api;
    await world.see();
    await world.wait(600_000);
    world.api = "up";
    await world.wait(600_000);
    world.restart();
    await world.see();
    await world.wait(600_000);
    expect([world.announced, departures(world).length]).toEqual([[REMOVED], 1]);
  });

  test("gets its Event though the device is back before the API server", async () => {
    const world = await simulate();
    await world.see(STICK);
    world.api = "down";
    await world.see();
    await world.wait(60_000);
    await world.see(STICK);
    world.api = "up";
    await world.wait(600_000);
    expect(world.announced).toEqual([REMOVED, expect.stringMatching(/^DeviceAdded/)]);
  });

  test("while no agent ran gets one Event, from the next agent alone", async () => {
    const world = await simulate();
    await world.see(STICK);
    for (const _start of ["next", "later"]) {
      world.restart();
      await world.see();
      await world.wait(60_000);
    }
    expect(world.announced).toEqual([`${REMOVED}, while no agent was running`]);
    expect(departures(world)).toMatchObject([{ unobserved: true }]);
  });

  test("is not what a change of config makes", async () => {
    const world = await simulate();
    await world.see(STICK, usb("abcd:0001", { port: "1-3" }));
    world.config = await configFrom("catalog: false\nexclude: [{usb: 'abcd:0001'}]");
    await world.wake();
    await world.wait(60_000);
    expect([world.announced, departures(world)]).toEqual([[], []]);
  });

  test("keeps no serial where the annotation shows none", async () => {
    const world = await simulate();
    await world.see(STICK);
    await world.see();
    await world.wait(16_000);
    expect(annotation(world)).toContain("DE21");
    world.config = await configFrom("deviceAnnotation: no-serials");
    await world.wake();
    expect([departures(world).length, annotation(world).includes("DE21")]).toEqual([1, false]);
  });

  test("of a named device outlasts those of a hundred strangers, within the cap", async () => {
    const world = await simulate();
    await world.see(STICK);
    for (let id = 1000; id < 1100; id++) await world.see(usb(`abcd:${id}`)).then(() => world.wait(16_000));
    expect(departures(world).at(-1)?.entry.names).toEqual(["zigbee"]);
    expect(departures(world)[0].entry.productId).toBe("1098");
    expect(JSON.stringify(JSON.parse(annotation(world)).departures).length).toBeLessThanOrEqual(4096);
  });
});

test("at the label limit the Node's health lists the missing device, through a restart too", async () => {
  const rules = Array.from({ length: 128 }, (_, n) => ({ name: `name-${n}`, match: { usb: "abcd:0001" } }));
  const world = await simulate(JSON.stringify({ rules, expect: ["zigbee"] }));
  await world.see(usb("abcd:0001"));
  await world.wait(16_000);
  world.restart();
  await world.wake();
  expect(world.labels).not.toHaveProperty(["hwlabel/zigbee.missing"]);
  expect(world.health).toMatchObject({
    problems: [{ cause: "label-limit" }],
    missing: [{ name: "zigbee", expected: 1, present: 0 }],
  });
  expect([world.writes.length, shortfallEvents(world).length]).toEqual([2, 1]);
});

test("the agent is not ready while it cannot write a change", async () => {
  const world = await simulate();
  await world.see(STICK);
  world.api = "down";
  await world.wait(600_000);
  expect(world.status.ready).toBe(true);
  await world.see(STICK, usb("abcd:0001"));
  expect(world.status.ready).toBe(false);
  world.api = "up";
  await world.wait(60_000);
  expect(world.status.ready).toBe(true);
});
