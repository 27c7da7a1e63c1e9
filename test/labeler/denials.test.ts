import { expect, test } from "vitest";
import { configFrom, usb } from "../support/devices.ts";
import { Simulation } from "./simulation.ts";

const DENIED = Array.from({ length: 100 }, (_, n) => `example.com/key-${n}`);
const CONFIG = JSON.stringify({
  rules: [{ name: "meter", match: { usb: "0403:6001" }, labels: Object.fromEntries(DENIED.map((key) => [key, "a"])) }],
});
const METER = usb("0403:6001");

test("with 100 labels denied, the others get through at once, and the search keeps to the rate limit", async () => {
  const world = new Simulation(await configFrom(CONFIG));
  world.deny = (keys) => (keys.some((key) => DENIED.includes(key)) ? "no" : undefined);
  const start = world.now;
  await world.see(METER);
  await world.wait(1000);
  expect(world.labels).toMatchObject({ "hwlabel/meter": "true", "hwlabel/usb.0403.6001.count": "1" });

  await world.see(METER, usb("abcd:0001", { port: "1-2" }));
  expect(world.labels, "an arrival does not wait for the search").toHaveProperty(["hwlabel/usb.abcd.0001"]);
  await world.wait(600_000);
  // The first request is the read of the Node.
  for (const [index, at] of world.requests.slice(1).entries()) expect(index).toBeLessThan(20 + (at - start) / 1000);
  expect(await world.status.registry.metrics()).toContain("hwlabel_denied_labels 100\n");

  expect(world.health.problems).toEqual([
    { cause: "denied", message: expect.stringMatching(/example\.com\/key-.*: no$/) },
  ]);

  const searched = world.requests.length;
  await world.see(METER, usb("abcd:0001", { port: "1-2" }), usb("abcd:0002", { port: "1-3" }));
  expect(world.requests.length - searched, "known denials are not searched again").toBe(1);
  await world.wait(3_600_000);
  expect(world.requests.length - searched).toBeLessThan(40);

  world.deny = () => undefined;
  await world.wait(1_200_000);
  expect(Object.keys(world.labels)).toEqual(expect.arrayContaining(DENIED));
  expect(world.health.problems).toEqual([]);
});
