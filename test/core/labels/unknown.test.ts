import { read, readlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { describeUnknown, snapshotOf } from "../../../agent/core/daemon/snapshot.ts";
import { Scanner } from "../../../agent/core/devices/scanner.ts";
import { type ReadInThread, Sysfs } from "../../../agent/core/devices/sysfs.ts";
import { configFrom } from "../../support/devices.ts";
import { scratchDir, scratchFile } from "../../support/scratch.ts";
import { FakeSysfs } from "../../support/sysfs.ts";
import { rule, ruleObject, term } from "../nfd/rules.ts";

const DELAY = "power/autosuspend_delay_ms";
const STICK = { bus: "usb", vendorId: "1cf1", productId: "0030", port: "1-1" };
const GPU = { bus: "pci", vendorId: "10de", productId: "2204", port: "0000:01:00.0" };
const NAMES = ["mine", "zigbee", "gpu-nvidia", "tun"];
const ID_KEYS = ["usb.1cf1.0030", "usb.0403.6001.count", "usb.class.hid", "pci.10de.2204"].map(
  (key) => `hwlabel/${key}`,
);

/** Scans a machine with a stick and a GPU, on which each read of a file whose path has this ending gives EIO. */
async function scanWith(settings: object, failing = "no file", spoil = (_sysfs: FakeSysfs) => {}) {
  const sysfs = new FakeSysfs(`${scratchDir()}/sys`);
  sysfs.plugUsb(STICK.port, { id: "1cf1:0030", serial: "DE21" });
  sysfs.plugPci(GPU.port, { id: "10de:2204", class: "03" });
  sysfs.write(`devices/pci/${GPU.port}/power`, { autosuspend_delay_ms: "0", control: "on" });
  spoil(sysfs);
  const readOrFail: ReadInThread = (...args) => {
    if (!readlinkSync(`/proc/self/fd/${args[0]}`).endsWith(failing)) read(...args);
    else args[5](Object.assign(new Error("EIO: i/o error, read"), { code: "EIO" }), 0);
  };
  const config = await configFrom(JSON.stringify(settings), { sysfsRoot: sysfs.root });
  const machine = { platform: "linux", execPath: "", distDir: "" };
  const scanner = new Scanner(machine, (root) => new Sysfs(root, 30_000, readOrFail));
  const snapshot = snapshotOf(await scanner.scan(config.scan), config);
  const { hasName, hasDevice, hasLabel } = snapshot.unknown;
  return {
    snapshot,
    message: describeUnknown(snapshot, config),
    unknown: [
      ...NAMES.filter(hasName),
      ...[STICK, GPU].filter(hasDevice).map(({ bus }) => bus),
      ...ID_KEYS.filter(hasLabel),
    ],
  };
}

const mine = (match: object) => ({ rules: [{ name: "mine", match, labels: { "example.com/extra": "a" } }] });

test.each([
  ["asks for", { pci: "*", attributes: { [DELAY]: { atLeast: 0 } } }],
  ["rules out", { pci: "*", not: { attributes: { [DELAY]: "5" } } }],
])("an unreadable attribute makes only the rule unknown that %s it", async (_how, match) => {
  const { snapshot, unknown, message } = await scanWith(mine(match), DELAY);
  expect(unknown).toEqual(["mine"]);
  expect(snapshot.devices.map(({ names }) => names)).toEqual([["zigbee"], ["gpu-nvidia"]]);
  expect(["hwlabel/mine", "hwlabel/mine.count", "example.com/extra"].map(snapshot.unknown.hasLabel)).not.toContain(
    false,
  );
  expect(message).toMatch(/the names mine, .*autosuspend_delay_ms: EIO/);
});

test.each([
  ["fails by another attribute", { pci: "*", attributes: { [DELAY]: "0", "power/control": "auto" } }, undefined],
  ["meets by another alternative", [{ pci: "*", attributes: { [DELAY]: "0" } }, { pci: "10de:*" }], "true"],
])("a rule is known in spite of it, if the device %s", async (_how, match, label) => {
  const { snapshot, unknown } = await scanWith(mine(match), DELAY);
  expect([snapshot.complete, unknown, snapshot.labels.get("hwlabel/mine")]).toEqual([false, [], label]);
});

test("a device that an unreadable attribute might exclude gives no label, and loses none", async () => {
  const { snapshot, unknown } = await scanWith({ exclude: [{ pci: "*", attributes: { [DELAY]: "5" } }] }, DELAY);
  expect(unknown).toEqual(["gpu-nvidia", "pci", "hwlabel/pci.10de.2204"]);
  expect(snapshot.labels.has("hwlabel/gpu-nvidia")).toBe(false);
});

test("a subsystem whose name is too long for the kernel makes only its rule unknown", async () => {
  const { unknown, message } = await scanWith(mine({ subsystem: "a".repeat(256) }));
  expect(unknown).toEqual(["mine"]);
  expect(message).toContain("ENAMETOOLONG");
});

test("a USB device whose strings cannot be read leaves other models known", async () => {
  const { unknown } = await scanWith(mine({ usb: "1cf1:*", serial: "DE21" }), "serial");
  expect(unknown).toEqual(["mine", "usb", "hwlabel/usb.1cf1.0030", "hwlabel/usb.class.hid"]);
});

test("a PCI device whose IDs cannot be read might be any PCI device at that address", async () => {
  const spoil = (sysfs: FakeSysfs) => sysfs.write(`devices/pci/${GPU.port}`, { vendor: "junk" });
  const { snapshot, unknown } = await scanWith({}, undefined, spoil);
  expect(unknown).toEqual(["gpu-nvidia", "pci", "hwlabel/pci.10de.2204"]);
  expect(snapshot.unknown.hasDevice({ ...GPU, port: "0000:02:00.0" })).toBe(false);
});

test("the labels of other formats and of NodeFeatureRules are unknown only if their devices are", async () => {
  const vendor = (id: string) => ({ vendor: { op: "In", value: [id] } });
  const rules = [
    rule("on-usb", term("usb.device", vendor("1cf1"))),
    rule("on-pci", term("pci.device", vendor("8086"))),
  ];
  const nfdRules = scratchFile("rules.json", JSON.stringify(ruleObject("test", rules)));
  const { snapshot } = await scanWith({ nfdRules, formats: ["nudl", "nfd"] }, "serial");
  const ofNfd = (name: string) => `feature.node.kubernetes.io/${name}`;
  const unknown = ["nudl.devic.es/1cf1_0030", ofNfd("usb-ff_1cf1_0030.present"), ofNfd("on-usb")];
  const known = ["nudl.devic.es/0403_6001", ofNfd("pci-0300_8086.present"), ofNfd("on-pci")];
  expect([...unknown, ...known].filter(snapshot.unknown.hasLabel)).toEqual(unknown);
});
