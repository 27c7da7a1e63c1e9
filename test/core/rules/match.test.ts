import fc from "fast-check";
import { expect, test } from "vitest";
import { canonical } from "../../../agent/core/inventory/entry.ts";
import { narrowestMatch } from "../../../agent/core/inventory/select.ts";
import { escapeGlob, matchesGlob } from "../../../agent/core/rules/glob.ts";
import { labelsFor, namesFor, pci, usb } from "../../support/devices.ts";

const DEVICES = [
  usb("10c4:ea60", {
    port: "1-1",
    manufacturer: "Silicon Labs",
    product: "Zooz ZST10\u00a0700 Z-Wave Stick",
    serial: "0001",
    drivers: ["cp210x"],
  }),
  usb("10c4:ea60", { port: "1-2", product: "Sonoff  ZIGBEE Dongle" }),
  usb("0bda:5411", { port: "1-3", class: "09", interfaceClasses: ["09"] }),
  usb("5986:0706", { port: "1-4", class: "ef", interfaceClasses: ["0e", "01"] }),
  pci("8086:3e92", { class: "030000", drivers: ["i915"] }),
  pci("8086:154c", { port: "0000:02:02.0", virtualFunction: true }),
];

test.each([
  ["{usb: 10c4:ea60}", 2],
  ['{product: "*ZST10 700*"}', 1],
  ["{usb: 10c4:ea60, product: sonoff zigbee dongle}", 1],
  ["{usb: 10c4:ea60, product: zigbee}", 0],
  ['{manufacturer: "silicon*", product: "*zigbee*"}', 0],
  ['{usb: 10c4:ea60, serial: "*"}', 1],
  ["{usb: 10c4:ea60, port: 1-2}", 1],
  ["{driver: [cp210x, i915]}", 2],
  ["[{usb: 10c4:ea60}, {serial: 0001}, {pci: 8086:3e92}]", 3],
  ['{usb: "*", class: video}', 1],
  ["{usb: 0bda:*}", 1],
  ["{pci: 8086:*}", 2],
  ["{pci: 8086:*, class: 03, driver: i915}", 1],
  ["{pci: 10c4:ea60}", 0],
  ["{class: video}", 1],
  ["{pci: 8086:*, not: {driver: i915}}", 1],
  ["{usb: 10c4:ea60, not: {serial: 0001}}", 1],
  ["{usb: 10c4:ea60, not: {serial: 0001, port: 1-2}}", 2],
  ["{usb: 10c4:ea60, not: [{serial: 0001}, {port: 1-2}]}", 0],
  ['{usb: "*", not: {class: video}}', 3],
  ["[{usb: 10c4:ea60, not: {port: 1-2}}, {port: 1-2}]", 2],
])("the match %s fits %i devices", async (match, count) => {
  expect(await namesFor(DEVICES, `catalog: false\nrules: {name: it, match: ${match}}`)).toEqual(
    count ? { it: count } : {},
  );
});

test("a rule replaces the catalog entry of its name, and extra labels come with a match alone", async () => {
  const config = "rules: [{name: zigbee, match: {usb: aaaa:0001}, labels: {example.com/radio: mine}}]";
  expect(await namesFor([usb("1cf1:0030")], "")).toEqual({ zigbee: 1 });
  expect(Object.keys(await labelsFor([usb("1cf1:0030")], config))).toEqual([
    "hwlabel/usb.1cf1.0030",
    "hwlabel/usb.1cf1.0030.count",
  ]);
  expect(await labelsFor([usb("aaaa:0001")], config)).toMatchObject({
    "hwlabel/zigbee": "true",
    "example.com/radio": "mine",
  });
});

test("a rule that extends an entry keeps its devices, counts each once, and gives its labels to all", async () => {
  const config = "rules: {name: zigbee, extend: true, match: {usb: [aaaa:0001, 0451:16a8]}, labels: {a.io/b: c}}";
  const sticks = [usb("aaaa:0001"), usb("1cf1:0030"), usb("0451:16a8"), usb("aaaa:0001", { blocked: true })];
  expect(await namesFor(sticks, config)).toEqual({ zigbee: 3 });
  expect(await labelsFor([usb("1cf1:0030")], config)).toHaveProperty(["a.io/b"], "c");
});

test.each(["camera", "bluetooth", "audio", "dvb", "printer", "npu-intel"])(
  "a rule called %s gives what it would with no catalog",
  async (name) => {
    const everything = usb("1234:5678", { interfaceClasses: ["0e", "01", "07", "e0"], drivers: ["btusb"] });
    const tuner = {
      bus: "subsystem",
      subsystem: "dvb",
      name: "dvb0.frontend0",
      drivers: [],
      attributes: new Map(),
    } as const;
    const own = [usb("aaaa:0001", { blocked: true }), pci("aaaa:0001", { virtualFunction: true })];
    const config = `rules: {name: ${name}, match: [{usb: aaaa:0001}, {pci: aaaa:0001}]}`;
    expect(await namesFor([everything, tuner, pci("8086:7d1d")], "")).toHaveProperty([name], 1);
    expect(await namesFor([everything, tuner, pci("8086:7d1d"), ...own], config)).toHaveProperty([name], 2);
  },
);

test.each([
  ["{product: x}", {}],
  ["{driver: usbhid}", {}],
  ["{class: 03}", {}],
  ["{usb: 0627:0001, not: {serial: x}}", {}],
  ["{port: 1-2}", { it: 1 }],
  ["{usb: 0627:0002, product: x}", { it: 1 }],
])("a device that is known by its IDs alone waits for what `not: %s` has to know", async (veto, names) => {
  const arriving = usb("0627:0001", { partial: true, interfaceClasses: [] });
  expect(await namesFor([arriving], `rules: {name: it, match: {usb: 0627:*, not: ${veto}}}`)).toEqual(names);
});

test.each(["{driver: usbhid}", "{class: 03}"])("exclude: %s spares a device that has no interfaces", async (match) => {
  const labelsOf = (more) => labelsFor([usb("0403:6001", { interfaceClasses: [], ...more })], `exclude: ${match}`);
  expect(await labelsOf({})).toHaveProperty(["hwlabel/usb.0403.6001"]);
  // Its interfaces come once it is allowed.
  expect(await labelsOf({ blocked: true })).toEqual({});
});

test("an exclusion can make an exception", async () => {
  const config = "exclude: {usb: 10c4:*, not: {product: '*zigbee*'}}";
  expect(await namesFor(DEVICES.slice(0, 2), config)).toEqual({ zigbee: 1 });
});

test("rules that disagree on an extra label give one result in either order", async () => {
  const rules = ["a", "b"].map((name) => `{name: ${name}, match: {usb: 10c4:ea60}, labels: {example.com/x: ${name}}}`);
  for (const order of [rules, rules.toReversed()])
    expect((await labelsFor(DEVICES, `rules: [${order}]`))["example.com/x"]).toBe("a");
});

test("an excluded device gets no label in any format, nor do its subsystem devices", async () => {
  const video = {
    bus: "subsystem",
    subsystem: "video4linux",
    name: "video0",
    parent: "1-1",
    drivers: [],
    attributes: new Map(),
  } as const;
  const config =
    "formats: hwlabel,nudl,nfd,usb-labeler\nserials: true\nrules: {name: camera, match: {subsystem: video4linux}}\n";
  const devices = [usb("1cf1:0030", { serial: "A", interfaceClasses: ["0e"] }), video];
  expect(await namesFor(devices, config)).toEqual({ zigbee: 1, camera: 1 });
  expect(await labelsFor(devices, `${config}exclude: {usb: 1cf1:0030}`)).toEqual({});
});

test("a device that is still being set up gets no label that an exclusion might take back", async () => {
  const arriving = usb("0627:0001", { partial: true, interfaceClasses: [] });
  for (const match of ["{class: 03}", "{usb: 0627:0001, serial: x}"])
    expect(await labelsFor([arriving], `exclude: ${match}`)).toEqual({});
  expect(await labelsFor([arriving], "exclude: {usb: 0627:0002, serial: x}")).toHaveProperty(["hwlabel/usb.0627.0001"]);
});

test("globs agree with regular expressions, and any text escapes to a glob that matches it", () => {
  const over = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });
  const asRegExp = (glob: string) => new RegExp(`^${glob.replaceAll("?", ".").replaceAll("*", ".*")}$`, "u");
  fc.assert(
    fc.property(
      over("a", "😀", "*", "?"),
      over("a", "😀", "😁", "*"),
      (glob, text) => matchesGlob(glob, text) === asRegExp(glob).test(text),
    ),
    { seed: 1, numRuns: 2000 },
  );
  fc.assert(
    fc.property(fc.oneof(fc.string({ unit: "binary" }), over("\\", "*", "?", "a")), (text) =>
      matchesGlob(escapeGlob(text), text),
    ),
    { seed: 1, numRuns: 1000 },
  );
});

test("a glob with many stars does not run away", () => {
  expect(matchesGlob(`${"*a".repeat(100)}b`, "a".repeat(4096))).toBe(false);
});

const BRIDGE = "CP2102 USB to UART Bridge Controller";

test.each([
  ["its ID, where that is enough", usb("1cf1:0030", { product: "ConBee II", serial: "DE1" }), [], { usb: "1cf1:0030" }],
  [
    "its product, where the ID is shared",
    usb("10c4:ea60", { product: "Sky*Connect", serial: "abcdef" }),
    [],
    { usb: "10c4:ea60", product: "Sky\\*Connect" },
  ],
  [
    "its serial, where the product is only the chip's",
    usb("10c4:ea60", { product: BRIDGE, serial: "abcdef" }),
    [],
    { usb: "10c4:ea60", serial: "abcdef" },
  ],
  [
    "its serial, beside a twin",
    usb("1cf1:0030", { product: "P", serial: "A" }),
    [usb("1cf1:0030", { product: "P", serial: "B", port: "1-2" })],
    { usb: "1cf1:0030", serial: "A" },
  ],
  [
    "its port, where serials differ only in case",
    usb("1cf1:0030", { serial: "a" }),
    [usb("1cf1:0030", { serial: "A", port: "1-2" })],
    { usb: "1cf1:0030", port: "1-1" },
  ],
])("the narrowest rule for a device uses %s", (_what, device, others, match) => {
  expect(narrowestMatch(canonical(device), others.map(canonical)).match).toEqual(match);
});
