import { expect, test } from "vitest";
import { explanationText } from "../../../agent/cli/scan/explanation.ts";
import { explainRule, looseness } from "../../../agent/core/rules/explain.ts";
import { configFrom, pci, usb } from "../../support/devices.ts";

/** What --explain says, without the file's folder and the line of idle catalog names. */
async function explained(devices, config = "") {
  const { rules } = (await configFrom(config)).labelling.rules;
  const text = explanationText(
    rules.map((rule) => explainRule(rule, devices, new Set(devices))),
    [],
  );
  return text
    .replace(/\(\/.*\//g, "(")
    .split("\n")
    .slice(1, -2);
}

const UPSES = [usb("051d:0002"), usb("aaaa:0001", { port: "1-2" })];

test("a rule that replaces a catalog entry is named, with the devices that lose the name", async () => {
  expect(await explained(UPSES, "rules: {name: ups, match: {usb: aaaa:0001}}")).toEqual([
    "ups (hwlabel.yaml:1, replaces the catalog's entry)",
    "  matches usb aaaa:0001 at 1-2",
    "  would match usb 051d:0002 at 1-1, but this rule replaces the catalog's entry; add extend: true to keep both",
  ]);
});

test("a rule that extends an entry shows the devices of both", async () => {
  expect(await explained(UPSES, "rules: {name: ups, extend: true, match: {usb: aaaa:0001}}")).toEqual([
    "ups (hwlabel.yaml:1, extends the catalog's entry)",
    "  matches usb 051d:0002 at 1-1",
    "  matches usb aaaa:0001 at 1-2",
  ]);
});

test("an extension's nearest device and its warnings are about its own match", async () => {
  const config = "rules: {name: ups, extend: true, match: {usb: aaaa:0011}}";
  expect((await explained([usb("051d:0006"), usb("aaaa:0002")], config))[1]).toContain("nearest is usb aaaa:0002");
  const { rules } = (await configFrom("rules: {name: gps, extend: true, match: {usb: 067b:2303}}")).labelling.rules;
  expect(rules.filter((rule) => rule.origin).flatMap(looseness)).toEqual([expect.stringContaining("067b:2303")]);
});

test("a device that `not` rules out is shown with the match that did it", async () => {
  const cards = [pci("aaaa:0001"), pci("aaaa:0001", { port: "0000:02:00.0", drivers: ["vfio-pci"] })];
  expect(
    await explained(cards, "rules: {name: it, match: {pci: aaaa:*, not: [{class: 04}, {driver: vfio*}]}}"),
  ).toEqual([
    "it (hwlabel.yaml:1)",
    "  matches pci aaaa:0001 at 0000:01:00.0",
    '  would match pci aaaa:0001 at 0000:02:00.0, but it is ruled out by not: {driver: "vfio*"}',
  ]);
  expect(
    (await explained([cards[1]], "rules: {name: it, match: {pci: aaaa:0002, not: {driver: vfio*}}}")).slice(2),
  ).toEqual([
    '    pci: the rule wants "aaaa:0002", the device has "aaaa:0001"',
    '    not: the rule rules out {driver: "vfio*"}',
  ]);
});

test("the catalog says which devices it does not count, and nothing of classes that a device is not of", async () => {
  const devices = [usb("1cf1:0030", { blocked: true }), pci("8086:46d1", { class: "030000", virtualFunction: true })];
  expect(await explained(devices)).toEqual([
    "gpu-intel (catalog)",
    "  would match pci 8086:46d1 at 0000:01:00.0, but it is a virtual function",
    "zigbee (catalog)",
    "  would match usb 1cf1:0030 at 1-1, but it is blocked",
  ]);
});
