import { expect, test } from "vitest";
import { configFrom, namesFor, pci, usb } from "../../support/devices.ts";
import { runHwlabel } from "../../support/product.ts";
import { scratchDir, scratchFile } from "../../support/scratch.ts";
import { FakeSysfs } from "../../support/sysfs.ts";

const rule = (match: string) => `rules: [{name: it, match: ${match}}]`;

test.each([
  ["{atLeast: 16Gi}", "17179869184", true],
  ["{atLeast: 16Gi}", "17163091968", false],
  ["{atLeast: 16G}", "17163091968", true],
  ["{atLeast: 1.7179869184e+10}", "17179869184", true],
  ["{atMost: 12}", "1.5", true],
  ["{atLeast: 0, atMost: 0}", "0", true],
  ["{atLeast: 0}", "-1", false],
  ["{atLeast: 8, atMost: 16}", "0x10", true],
  ["{atLeast: 8, atMost: 16}", "17", false],
  ["{atMost: 16}", "8.0 GT/s PCIe", false],
  ["{atMost: 16}", "", false],
  ["{atMost: 16}", undefined, false],
])("%s against the attribute %j is %s", async (range, text, isMatch) => {
  const device = pci("1234:5678", { attributes: new Map(text === undefined ? [] : [["x", text]]) });
  expect(await namesFor([device], rule(`{pci: '*', attributes: {x: ${range}}}`))).toEqual(isMatch ? { it: 1 } : {});
});

test("a range that no number fits is refused", async () => {
  await expect(configFrom(rule("{usb: '*', attributes: {speed: {atLeast: 1Ki, atMost: 1k}}}"))).rejects.toThrow(
    "rules[0].match.attributes.speed: no number is at least 1Ki and at most 1k",
  );
});

test("`interface` goes by the interface's number, and labels still count USB devices", async () => {
  const modem = usb("2c7c:0125", { interfaceClasses: ["ff", "ff"], interfaceNumbers: [2, 4] });
  expect(await namesFor([modem], rule("{usb: '2c7c:*', interface: [2, 4]}"))).toEqual({ it: 1 });
  expect(await namesFor([modem], rule("{usb: '2c7c:*', interface: 1}"))).toEqual({});
});

test.each([
  [
    "{subsystem: video4linux, name: 'video[0-9]*'}",
    'name: "video[0-9]*" is matched as it is written',
    'write "video?*"',
  ],
  [
    "{subsystem: block, attributes: {size: '>=16'}}",
    'attributes.size: ">=16" is matched as text',
    "write {atLeast: 16}",
  ],
  [
    "{usb: '*', not: {product: '^(Foo|Bar)$'}}",
    'product: "^(Foo|Bar)$" is matched as it is written',
    "a list of alternatives",
  ],
])("%s gets a warning that says how to write it", async (match, fault, remedy) => {
  const { warnings } = await configFrom(rule(match));
  expect(warnings).toEqual([expect.stringContaining(`hwlabel.yaml:1: rule it: ${fault}`)]);
  expect(warnings[0]).toContain(remedy);
});

test("brackets that a device really has get no warning", async () => {
  const text = rule("{usb: '*', product: '[u-blox 8]*', attributes: {queue/scheduler: '*[mq-deadline]*'}}");
  expect((await configFrom(text)).warnings).toEqual([]);
});

test("scan reads the attributes of USB and PCI devices, and --explain says why a number fails", async () => {
  const sysfs = new FakeSysfs(scratchDir());
  sysfs.plugPci("0000:03:00.0", { id: "1002:744c", class: "0300" });
  sysfs.write("devices/pci/0000:03:00.0", {
    mem_info_vram_total: "25753026560",
    current_link_width: "8",
    current_link_speed: "16.0 GT/s PCIe",
  });
  for (const [port, speed] of [
    ["1-1", "480"],
    ["2-1", "5000"],
  ]) {
    sysfs.plugUsb(port, { id: "18d1:9302" });
    sysfs.write(`devices/usb/${port}`, { speed });
  }
  const config = scratchFile(
    "hwlabel.yaml",
    `rules:
  - {name: big-gpu, match: {pci: "1002:*", attributes: {mem_info_vram_total: {atLeast: 16Gi}}}}
  - {name: fast-coral, match: {usb: "18d1:9302", attributes: {speed: {atLeast: 5000}}}}
  - {name: full-width, match: {pci: "1002:*", attributes: {current_link_width: {atLeast: 16}}}}
  - {name: gen4, match: {pci: "1002:*", attributes: {current_link_speed: {atLeast: 16}}}}`,
  );
  const args = ["scan", "--sysfs-root", sysfs.root, "--config", config];
  const [table, json] = await Promise.all([runHwlabel([...args, "--explain"]), runHwlabel([...args, "-o", "json"])]);
  expect(table.stdout).toContain("hwlabel/big-gpu.count=1\n");
  expect(table.stdout).toContain("hwlabel/fast-coral.count=1\n");
  expect(table.stdout).toContain(
    'current_link_width: the rule wants at least 16, the device has "8", which is out of range',
  );
  expect(table.stdout).toContain('the device has "16.0 GT/s PCIe", which is not a number');
  expect(JSON.parse(json.stdout).devices[0].attributes).toEqual({ speed: "480" });
});
