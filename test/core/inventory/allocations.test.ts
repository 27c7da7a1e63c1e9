import { expect, test } from "vitest";
import {
  devicesHeldBy,
  formatAllocations,
  MAX_ALLOCATIONS_BYTES,
  parseAllocations,
} from "../../../agent/core/inventory/allocations.ts";

const at = (time) => `2026-03-01T${time}Z`;
const holder = { namespace: "shop", pod: "till-0", container: "app", since: at("10:00:00.250") };
const device = {
  id: "usb-0403-6001-3fa9c2d41b07",
  name: "meter",
  entry: { bus: "usb", vendorId: "0403", productId: "6001", serial: "A1", port: "1-3" },
  shares: 1,
  held: 1,
  free: 0,
  holders: [holder],
};
const allocations = {
  api: "device-plugin",
  prefix: "hwlabel",
  offers: ["meter", "zigbee"],
  devices: [device],
  omitted: 0,
};
const problem = { cause: "absent", message: "is not plugged in", since: at("11:00:00.000") };
const withDevice = (fields) => JSON.stringify({ version: 1, ...allocations, devices: [{ ...device, ...fields }] });

test("what is written reads back, and a device's text cannot steer a terminal", () => {
  const odd = { ...allocations, devices: [{ ...device, problem, entry: { bus: "usb", product: "a\u202e\u009bb" } }] };
  expect(formatAllocations(odd)).toContain("a\\u202e\\u009bb");
  expect(parseAllocations(formatAllocations(odd))).toEqual(odd);
});

test.each([
  [undefined, "absent"],
  ['{"version":2}', "newer"],
  ["null", "damaged"],
  [formatAllocations(allocations).slice(0, -5), "damaged"],
  [withDevice({ free: -1 }), "damaged"],
  [withDevice({ entry: { bus: "usb", port: 3 } }), "damaged"],
  [withDevice({ holders: [{ ...holder, since: "yesterday" }] }), "damaged"],
])("%s is %s", (text, state) => expect(parseAllocations(text)).toBe(state));

test("a newer plugin's fields are passed over, and its causes still count as problems", () => {
  const read = parseAllocations(withDevice({ colour: "red", problem: { ...problem, cause: "too-hot" } }));
  expect(read.devices).toEqual([{ ...device, problem: { ...problem, cause: "other" } }]);
});

test("over the cap, holders that are in order are left out first, and counted", () => {
  const holders = Array.from({ length: 1000 }, (_, index) => ({ ...holder, pod: `pod-${index}` }));
  const unguarded = { ...holder, problem: { cause: "unguarded", message: "why" } };
  const away = { ...device, id: "usb-0403-6001-000000000000", problem };
  const text = formatAllocations({ ...allocations, devices: [{ ...device, holders: [...holders, unguarded] }, away] });
  const { devices, offers, omitted } = parseAllocations(text);
  expect(Buffer.byteLength(text)).toBeLessThanOrEqual(MAX_ALLOCATIONS_BYTES);
  expect([offers, devices[0].holders.at(-1), devices[1]]).toEqual([allocations.offers, unguarded, away]);
  expect(devices[0].holders.length + omitted).toBe(1001);
});

test("a StatefulSet's next pod does not inherit what its namesake held", () => {
  const heldBy = (startTime, namespace = "shop") =>
    devicesHeldBy(allocations, { namespace, name: "till-0", startTime });
  expect(heldBy(at("10:00:01"))).toEqual([{ device, holder }]);
  expect([heldBy(at("10:05:00")), heldBy(undefined), heldBy(at("10:00:01"), "lab")]).toEqual([[], [], []]);
});

test("a plugin that says that all is well is told apart from one that says nothing", () => {
  const problemsRead = (problems) => parseAllocations(formatAllocations({ ...allocations, problems })).problems;
  const broken = [{ cause: "config", message: "the config is broken" }];
  expect([undefined, [], broken].map(problemsRead)).toEqual([undefined, [], broken]);
  expect(parseAllocations(JSON.stringify({ version: 1, ...allocations, problems: null }))).toBe("damaged");
});

test.each([
  ["unguarded", "unguarded"],
  ["too-hot", "other"],
])("a holder's problem %s reads as %s", (written, cause) => {
  const read = parseAllocations(withDevice({ holders: [{ ...holder, problem: { cause: written, message: "why" } }] }));
  expect(read.devices[0].holders).toEqual([{ ...holder, problem: { cause, message: "why" } }]);
});

test("what the release ebb72e7 stored reads without its fields about replugs", () => {
  const holders = [{ ...holder, stale: { since: at("11:00:00.000") } }];
  const stored = { version: 1, ...allocations, liveReplug: true, devices: [{ ...device, holders }] };
  expect(parseAllocations(JSON.stringify(stored))).toEqual(allocations);
});
