import { expect, test } from "vitest";
import { configFrom, usb } from "../support/devices.ts";
import { Simulation } from "./simulation.ts";

const ADAPTER = usb("0403:6001", { port: "1-1" });
const STICK = usb("1cf1:0030", { port: "1-2" });
const present = (name: string, count = 1) => ({ [`hwlabel/${name}`]: "true", [`hwlabel/${name}.count`]: `${count}` });
const ADAPTER_LABELS = present("usb.0403.6001");
const STICK_LABELS = { ...present("usb.1cf1.0030"), ...present("zigbee") };

async function withAdapter(config = "") {
  const world = new Simulation(await configFrom(config));
  await world.see(ADAPTER);
  return world;
}

test("a device is labelled from its kernel event, and listed and announced only after the scan", async () => {
  const world = await withAdapter();
  await world.announce(STICK);
  expect(world.labels).toEqual({ ...ADAPTER_LABELS, ...STICK_LABELS });
  expect([Object.keys(world.writes[1].patch.annotations), world.announced]).toEqual([["hwlabel/owned"], []]);
  await world.see(ADAPTER, STICK);
  expect(world.writes.slice(2).map(({ patch }) => patch.labels)).toEqual([{}]);
  expect(world.announced).toEqual([expect.stringMatching(/^DeviceAdded/)]);
});

test("a scan that began before the event does not take the labels away, and a later one does", async () => {
  const world = await withAdapter("removalGrace: 0");
  const began = world.now;
  await world.announce(STICK);
  await world.wake(began);
  expect(world.labels).toEqual({ ...ADAPTER_LABELS, ...STICK_LABELS });
  await world.wake();
  expect(world.labels).toEqual(ADAPTER_LABELS);
});

test("an event alone changes no count, since the device may only have moved to another port", async () => {
  const world = await withAdapter();
  await world.see(ADAPTER, { ...ADAPTER, port: "1-3" });
  await world.announce({ ...ADAPTER, port: "1-4" });
  expect([world.labels, world.writes.length]).toEqual([present("usb.0403.6001", 2), 2]);
});

test("an event neither ends nor restarts the grace of another device", async () => {
  const world = await withAdapter();
  await world.see();
  await world.wait(14_000);
  await world.announce(STICK);
  expect(world.labels).toEqual({ ...ADAPTER_LABELS, ...STICK_LABELS });
  await world.see(STICK);
  await world.wait(2000);
  expect(world.labels).toEqual(STICK_LABELS);
});

test("a device that its serial might exclude waits for the scan", async () => {
  const world = await withAdapter("exclude: [{usb: '1cf1:0030', serial: spare}]");
  await world.announce(STICK);
  expect(world.labels).toEqual(ADAPTER_LABELS);
});

test("an event under a config that no scan has used yet waits for the scan", async () => {
  const world = await withAdapter();
  world.config = await configFrom("prefix: example.com");
  await world.announce(STICK);
  expect(world.labels).toEqual(ADAPTER_LABELS);
});

test("an Event that the API server never answers delays no label", async () => {
  const world = await withAdapter();
  world.eventsHang = true;
  await world.see(ADAPTER, STICK);
  await world.see(ADAPTER, STICK, usb("abcd:0001", { port: "1-3" }));
  expect([world.labels["hwlabel/usb.abcd.0001"], world.announced]).toEqual(["true", []]);
});
