import fc from "fast-check";
import { expect, test } from "vitest";
import { readDeclared } from "../../../../agent/core/config/config.ts";
import { mergeDeviceRules, withDeviceRules } from "../../../../agent/core/config/device-rules/merge.ts";
import { readDeviceRule } from "../../../../agent/core/config/device-rules/object.ts";
import { labelDevices } from "../../../../agent/core/labels/device-labels.ts";
import { configFrom, usb } from "../../../support/devices.ts";
import { BAD_ATTRIBUTES, deviceRule, GOOD_OBJECTS } from "./objects.ts";

const ANY = "match: [{port: 1-1}]";
const many = (count: number, stem = "r") => Array.from({ length: count }, (_, index) => `${stem}${index}`);

async function merge(text: string, objects: ReturnType<typeof deviceRule>[]) {
  const merged = mergeDeviceRules(await readDeclared({ name: "hwlabel.yaml", text }), objects.map(readDeviceRule));
  return { ...merged, kinds: Object.fromEntries(merged.problems.map(({ name, kind }) => [name, kind])) };
}

test("an object means what the same entries of the file mean, except that its offer is restricted", async () => {
  const spec = "{match: [{usb: '05e0:1200'}, {subsystem: drm}], expect: {nodes: {site: a}}, offer: {shares: 2}}";
  const objects = [readDeviceRule(deviceRule("scanner", spec))];
  const { config } = withDeviceRules(await configFrom("deviceRules: offers"), objects);
  const file = await configFrom(`
    rules: [{name: scanner, match: [{usb: '05e0:1200'}, {subsystem: drm}]}]
    expect: [{name: scanner, nodes: {site: a}}]
    offer: [{name: scanner, shares: 2}]`);
  const scan = { devices: [usb("05e0:1200")], problems: [] };
  expect(labelDevices(scan, config.labelling).labels.get("hwlabel/scanner")).toBe("true");
  expect(labelDevices(scan, config.labelling).labels).toEqual(labelDevices(scan, file.labelling).labels);
  expect([...config.scan.subsystems.keys()]).toEqual([...file.scan.subsystems.keys()]);
  expect(config.expectations).toEqual(file.expectations);
  expect(config.offers).toEqual([{ ...file.offers[0], restricted: true }]);
});

test("the agent accepts the good objects, and refuses bad attributes", () => {
  expect(GOOD_OBJECTS.map(readDeviceRule).filter((parsed) => "error" in parsed)).toEqual([]);
  for (const [object] of BAD_ATTRIBUTES) expect(readDeviceRule(object)).toHaveProperty("error");
});

test("a bad object is skipped by itself, with the field that is wrong", async () => {
  const { accepted, problems } = await merge("deviceRules: offers", [
    deviceRule("bad", "match: [{usb: '05e0'}]"),
    deviceRule("disk", `{${ANY}, offer: {files: [block]}}`),
    deviceRule("empty", "null"),
    deviceRule("good", ANY),
    deviceRule("zigbee", ANY),
  ]);
  expect(accepted).toEqual(["good"]);
  expect(problems.map(({ kind, message }) => `${kind}: ${message}`)).toEqual([
    'invalid: DeviceRule bad is skipped: spec.match[0].usb: expected vendor:product such as 10c4:ea60, got "05e0"',
    "invalid: DeviceRule disk is skipped: spec: only the config file can offer block files",
    "invalid: DeviceRule empty is skipped: spec: expected a map with match, got nothing",
    "invalid: DeviceRule zigbee is skipped: spec: zigbee is a name of the catalog; set extend: true to add to it, or choose another name",
  ]);
});

test("the file wins a clash of names, and of DeviceClasses", async () => {
  const file =
    "deviceRules: offers\nrules: [{name: meter, match: {port: 9-9}}, {name: A_b, match: {port: 9-9}}]\noffer: A_b";
  const objects = [deviceRule("meter", `{${ANY}, expect: {}}`), deviceRule("a-b", `{${ANY}, offer: {}}`)];
  const { kinds, ownRules, expectations } = await merge(file, objects);
  expect(kinds).toEqual({ meter: "clash", "a-b": "clash" });
  expect(ownRules.map(({ origin }) => origin)).toEqual(["hwlabel.yaml:2", "hwlabel.yaml:2"]);
  expect(expectations).toEqual([]);
});

test.each(["names", "offers"])(
  "with %s, an object cannot add a device to what the file hands to pods",
  async (mode) => {
    const file = `deviceRules: ${mode}\noffer: [zigbee, {name: gpu-amd, with: [kfd]}]`;
    const objects = ["zigbee", "kfd", "zwave"].map((name) => deviceRule(name, `{${ANY}, extend: true}`));
    const { kinds, accepted } = await merge(file, objects);
    expect(kinds).toEqual({ zigbee: "clash", kfd: "clash" });
    expect(accepted).toEqual(["zwave"]);
  },
);

test("with names, an object's offer is ignored and the rest of it holds", async () => {
  const merged = await merge("deviceRules: names", [deviceRule("a", `{${ANY}, expect: {}, offer: {}}`)]);
  expect(merged).toMatchObject({ accepted: ["a"], offers: [], expectations: [{ name: "a" }] });
  expect(merged.kinds).toEqual({ a: "offer-ignored" });
});

test("the limits count both sources, and the newest objects are left out in whatever order they were listed", async () => {
  const rules = many(996).map((name) => `{name: ${name}, match: {port: 1-1}}`);
  const file = await readDeclared({ name: "f", text: `deviceRules: offers\nrules: [${rules}]\noffer: [${many(99)}]` });
  const made = (name: string, day: number, more = "") =>
    deviceRule(name, `{${ANY}, ${more}}`, `2026-01-0${day}T00:00:00Z`);
  const objects = [
    made("z", 1, "offer: {}"),
    made("y", 2, "offer: {}"),
    made("c", 3),
    made("d", 3),
    made("e", 3),
    made("f", 3),
    made("a", 4),
  ];
  const anyOrder = fc.shuffledSubarray(objects.map(readDeviceRule), { minLength: objects.length });
  for (const listed of fc.sample(anyOrder, { seed: 1, numRuns: 20 })) {
    const { accepted, problems } = mergeDeviceRules(file, listed);
    expect(accepted).toEqual(["z", "c", "d", "e"]);
    expect(problems.map(({ name, message }) => `${name} ${/limit of ([^;]*)/.exec(message)?.[1]}`)).toEqual([
      "y 100 offers",
      "f 1000 rules",
      "a 1000 rules",
    ]);
  }
});

test("all specs together may be as large as the file", async () => {
  const large = { match: many(64).map(() => ({ product: "p".repeat(256), serial: "s".repeat(256) })) };
  const { accepted, kinds } = await merge("deviceRules: names", [
    ...many(32, "large").map((name) => deviceRule(name, large)),
    deviceRule("small", ANY),
  ]);
  expect(Object.values(kinds)).toEqual(["over-limit", "over-limit"]);
  expect(accepted).toContain("small");
});
