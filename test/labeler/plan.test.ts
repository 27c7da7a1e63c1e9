import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { type Inventory, parseInventory } from "../../agent/core/inventory/annotation.ts";
import type { NodeMetadata } from "../../agent/core/kube/types.ts";
import { formatOwned } from "../../agent/core/labels/ownership.ts";
import { applyPatch } from "../../agent/labeler/own-node.ts";
import { planLabels } from "../../agent/labeler/plan/labels.ts";
import { partsOf, patchFor } from "../../agent/labeler/plan/patch.ts";
import { configFrom, pci, usb } from "../support/devices.ts";
import { Simulation } from "./simulation.ts";

const COUNT = "hwlabel/usb.0403.6001.count";
const adapters = (count: number) =>
  Array.from({ length: count }, (_, n) => usb("0403:6001", { port: `1-${n + 1}`, drivers: ["ftdi_sio"] }));
const simulate = async (config = "") => new Simulation(await configFrom(config));
const inventoryText = (world: Simulation) => world.node?.annotations?.["hwlabel/devices"] ?? "";
const inventory = (world: Simulation) => parseInventory(inventoryText(world)) as Inventory;

describe("the grace", () => {
  test("lets each fall of a count wait out its own fifteen seconds", async () => {
    const world = await simulate();
    await world.see(...adapters(3));
    await world.see(...adapters(2));
    await world.wait(10_000);
    await world.see();
    const counts = [];
    for (const ms of [4900, 200, 9800, 200]) counts.push(await world.wait(ms).then(() => world.labels[COUNT]));
    expect(counts).toEqual(["3", "2", "2", undefined]);
    expect(world.writes).toHaveLength(3);
  });

  test("lowers a count to the most seen, even while a twin flaps", async () => {
    const world = await simulate();
    await world.see(...adapters(3));
    for (let second = 0; second < 20; second++)
      await world.see(...adapters(1 + (second % 2))).then(() => world.wait(1000));
    expect(world.labels[COUNT]).toBe("2");
  });

  test("never runs out for a device that keeps arriving between scans, but does for one that has left meanwhile", async () => {
    const world = await simulate();
    await world.see(...adapters(2));
    for (let second = 0; second < 40; second++) {
      world.missed = adapters(1);
      await world.see().then(() => world.wait(1000));
    }
    expect([world.labels[COUNT], inventory(world).groups.length, world.writes.length]).toEqual(["1", 1, 2]);
  });

  test("starts again after an incomplete scan", async () => {
    const world = await simulate();
    await world.see(...adapters(1));
    await world.see();
    await world.wait(14_000);
    for (const problems of [["unreadable"], []]) await Object.assign(world, { problems }).wake();
    await world.wait(14_000);
    expect(world.labels[COUNT]).toBe("1");
    await world.wait(2000);
    expect(world.labels).toEqual({});
  });

  test("lasts until the host has been up for two minutes", async () => {
    const world = await simulate();
    await world.see(...adapters(1));
    world.bootedAt = world.now;
    world.restart();
    await world.see();
    await world.wait(119_000);
    expect(world.labels[COUNT]).toBe("1");
    await world.wait(2000);
    expect(world.labels).toEqual({});
  });

  test("leaves no gap, and a count of 1, while a Coral loads its firmware", async () => {
    const world = await simulate();
    await world.see(usb("1a6e:089a"));
    await world.see().then(() => world.wait(1000));
    await world.see(usb("18d1:9302", { port: "2-1" })).then(() => world.wait(60_000));
    expect(
      world.writes.slice(1).flatMap(({ patch }) => Object.keys(patch.labels).filter((key) => key.includes("coral"))),
    ).toEqual([]);
    expect(world.labels).toEqual({
      "hwlabel/coral": "true",
      "hwlabel/coral.count": "1",
      "hwlabel/usb.18d1.9302": "true",
      "hwlabel/usb.18d1.9302.count": "1",
    });
  });

  test("covers an extra label whose value changes because a device has left", async () => {
    const rules = ["aaaa", "bbbb"].map(
      (id) => `{name: ${id}, match: {usb: ${id}:0001}, labels: {example.com/kind: ${id}}}`,
    );
    const world = await simulate(`rules: [${rules}]`);
    await world.see(usb("aaaa:0001"), usb("bbbb:0001"));
    await world.see(usb("bbbb:0001"));
    expect(world.labels["example.com/kind"]).toBe("aaaa");
    await world.wait(16_000);
    expect(world.labels["example.com/kind"]).toBe("bbbb");
  });
});

describe("the device annotation", () => {
  test("keeps its bytes through a shuffled scan, and when an older version wrote it in another order", async () => {
    const world = await simulate();
    await world.see(...adapters(3), pci("10de:2204"));
    const annotations = world.node?.annotations ?? {};
    const { devices } = JSON.parse(annotations["hwlabel/devices"]);
    const reordered = devices
      .reverse()
      .map((device: object) => ({ extra: 1, ...Object.fromEntries(Object.entries(device).reverse()) }));
    const owned = JSON.stringify(
      { labels: JSON.parse(annotations["hwlabel/owned"]).labels.reverse(), version: 1 },
      null,
      1,
    );
    world.node = {
      ...world.node,
      annotations: {
        ...annotations,
        "hwlabel/owned": owned,
        "hwlabel/devices": JSON.stringify({ devices: reordered, version: 1 }, null, 2),
      },
    };
    world.restart();
    await world.see(...world.devices.toReversed()).then(() => world.wait(3_600_000));
    expect(world.writes).toHaveLength(1);
  });

  test("changes one entry when one device changes", async () => {
    const world = await simulate();
    const fingerprints = () =>
      JSON.parse(inventoryText(world)).devices.map((device: { fingerprint: string }) => device.fingerprint);
    await world.see(...adapters(3));
    const before = fingerprints();
    await world.see(...adapters(2), { ...adapters(1)[0], port: "2-9" }).then(() => world.wait(60_000));
    expect(fingerprints().filter((fingerprint: string) => !before.includes(fingerprint))).toHaveLength(1);
    expect([fingerprints().length, world.writes.length]).toEqual([3, 2]);
  });

  test("ignores a device that is half torn down or half set up during a replug", async () => {
    const world = await simulate();
    const whole = usb("0403:6001", { serial: "A", drivers: ["ftdi_sio"], serialPaths: ["/dev/serial/by-id/a"] });
    for (const devices of [[whole], [usb("0403:6001")], [], [usb("0403:6001", { serial: "A" })], [whole]])
      await world.see(...devices).then(() => world.wait(1000));
    await world.wait(60_000);
    expect(world.writes).toHaveLength(1);
  });

  test("drops serials, and then itself, as soon as it is told to", async () => {
    const world = await simulate();
    await world.see(usb("0403:6001", { serial: "SECRET", serialPaths: ["/dev/serial/by-id/usb-SECRET"] }));
    expect(inventoryText(world)).toContain("SECRET");
    await Object.assign(world, { config: await configFrom("deviceAnnotation: no-serials") }).wake();
    expect(inventoryText(world)).toMatch(/^(?!.*SECRET).*"0403"/);
    await Object.assign(world, { config: await configFrom("deviceAnnotation: off") }).wake();
    expect(inventoryText(world)).toBe("");
  });

  test.each([
    ["like", () => "154c", 0],
    ["unlike", (n: number) => n.toString(16).padStart(4, "0"), 800],
  ])(
    "fits 1,000 %s PCI functions under 16 KiB, accounts for all, and sits out a replug",
    async (_kind, productId, leastOmitted) => {
      const world = await simulate();
      const functions = Array.from({ length: 1000 }, (_, n) =>
        pci(`8086:${productId(n)}`, { port: `0000:${n}`, virtualFunction: true }),
      );
      const stick = usb("1cf1:0030", { serial: "DE1" });
      const total = () => inventory(world).groups.reduce((sum, group) => sum + group.count, inventory(world).omitted);
      await world.see(...functions, stick);
      expect(Buffer.byteLength(inventoryText(world))).toBeLessThan(16 * 1024);
      expect(inventory(world).groups[0].entry).toMatchObject({ names: ["zigbee"], serial: "DE1", port: "1-1" });
      expect([total(), inventory(world).omitted >= leastOmitted]).toEqual([1001, true]);

      world.restart();
      await world.see(...functions.slice(5, -5));
      await world.see(stick, ...functions.toReversed()).then(() => world.wait(60_000));
      expect(world.writes).toHaveLength(1);
      await world.see(stick, ...functions.slice(5, -5)).then(() => world.wait(60_000));
      expect(total()).toBe(991);
    },
  );
});

test("a denied label is retried ever more seldom, and forgotten when its device leaves during incomplete scans", async () => {
  const world = Object.assign(await simulate(), {
    deny: (keys: string[]) => (keys.includes(COUNT) ? "no" : undefined),
  });
  await world.see(...adapters(1)).then(() => world.wait(3_600_000));
  expect(world.labels).toEqual({ "hwlabel/usb.0403.6001": "true" });
  expect(world.requests.length).toBeLessThan(30);
  world.problems = ["unreadable"];
  world.now += 600_000;
  await world.see();
  expect(world.nextAt).toBeGreaterThan(world.now);
});

test("a plan, once applied, leaves nothing to do and touches no key of anyone else's", () => {
  const key = fc.constantFrom("hwlabel/a", "hwlabel/a.count", "hwlabel/b", "hwlabel/b.count", "other/c", "constructor");
  const labels = fc.dictionary(key, fc.constantFrom("true", "1", "2", "x", ""));
  fc.assert(
    fc.property(labels, labels, fc.uniqueArray(key), (published, wanted, owned) => {
      const given = {
        labels: new Map(Object.entries(wanted)),
        named: new Set<string>(),
        isUnknown: () => false,
        adopts: () => false,
        isShortfall: () => false,
      };
      const patchOf = (node: NodeMetadata) => {
        const plan = planLabels(
          node,
          given,
          { timers: new Map(), written: new Map() },
          { now: 0, graceMs: 0, notBefore: 0 },
        );
        const changes = { labels: plan, annotations: new Map(), ownedFits: true, warnings: [], complete: true };
        return patchFor(changes, new Set(partsOf(changes)));
      };
      const before = { labels: published, annotations: { "hwlabel/owned": formatOwned(owned), note: "mine" } };
      const after = applyPatch(before, patchOf(before) ?? { labels: {}, annotations: {} });
      const foreign = Object.entries(published).filter(([name]) => !(owned as string[]).includes(name));
      expect(after).toEqual({
        labels: { ...Object.fromEntries(foreign), ...wanted },
        annotations: { "hwlabel/owned": formatOwned(Object.keys(wanted)), note: "mine" },
      });
      expect(patchOf(after)).toBeUndefined();
    }),
    { seed: 4, numRuns: 2000 },
  );
});
