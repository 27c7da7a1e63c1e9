import fc from "fast-check";
import { expect, test } from "vitest";
import { Scanner } from "../../../agent/core/devices/scanner.ts";
import { labelDevices, limitLabels } from "../../../agent/core/labels/device-labels.ts";
import { serialInKey } from "../../../agent/core/labels/hwlabel.ts";
import { configFrom, labelsFor, pci, usb } from "../../support/devices.ts";
import { scratchDir } from "../../support/scratch.ts";
import { FakeSysfs } from "../../support/sysfs.ts";

const EVERYTHING = "serials: true\nformats: [hwlabel, usb-labeler, nudl, nfd]";

test("product IDs 0000 and ffff are labelled like any other, hubs are not, and a class counts from any interface", async () => {
  const devices = [
    usb("0463:ffff"),
    usb("1234:0000", { interfaceClasses: ["01", "01", "e0"] }),
    usb("0bda:5411", { class: "09" }),
  ];
  expect(await labelsFor(devices, "catalog: false\nserials: true")).toEqual({
    "hwlabel/usb.0463.ffff": "true",
    "hwlabel/usb.0463.ffff.count": "1",
    "hwlabel/usb.1234.0000": "true",
    "hwlabel/usb.1234.0000.count": "1",
    "hwlabel/usb.class.audio": "true",
    "hwlabel/usb.class.wireless": "true",
  });
});

test("two adapters whose serials differ only in case give a count of 2 and two serial labels", async () => {
  expect(
    await labelsFor([usb("0403:6001", { serial: "ab1" }), usb("0403:6001", { serial: "AB1" })], "serials: true"),
  ).toEqual({
    "hwlabel/usb.0403.6001": "true",
    "hwlabel/usb.0403.6001.count": "2",
    "hwlabel/usb.0403.6001.serial.ab1": "true",
    "hwlabel/usb.0403.6001.serial.AB1": "true",
  });
});

test("a serial is verbatim up to 42 safe characters, and otherwise hashed", () => {
  for (const serial of ["A", "a-b", "9".repeat(42)]) expect(serialInKey(serial)).toBe(serial);
  for (const serial of ["-a", "a-", "a.b", "a_b", "9".repeat(43), "®"])
    expect(serialInKey(serial)).toMatch(/^sha256_[0-9a-f]{32}$/);
});

test("the PCI classes that get labels can be set", async () => {
  const devices = ["010802", "010601", "040300", "048000", "120000"].map((code) => pci("aaaa:0001", { class: code }));
  const classes = async (config: string) =>
    Object.keys(await labelsFor(devices, config)).flatMap((key) => /class\.(\w+)/.exec(key)?.[1] ?? []);
  expect(await classes("")).toEqual(["0108", "0480", "1200"]);
  expect(await classes("pciClasses: 01")).toEqual(["0108", "0106"]);
});

test("the usb-labeler and nudl formats label hubs too, and have no names", async () => {
  expect(
    await labelsFor(
      [usb("1d6b:0002", { class: "09" }), usb("1cf1:0030")],
      "formats: [usb-labeler, nudl]\nnudlPrefix: nudl.squat.ai",
    ),
  ).toEqual({
    "g4v.dev/usb.1d6b.0002": "true",
    "g4v.dev/usb.1cf1.0030": "true",
    "nudl.squat.ai/1d6b_0002": "true",
    "nudl.squat.ai/1cf1_0030": "true",
  });
});

test("past 256 labels, named ones are kept first and then those on the Node", () => {
  const labels = new Map(Array.from({ length: 300 }, (_, n) => [`hwlabel/k${String(n).padStart(3, "0")}`, "true"]));
  const limited = limitLabels({ labels, named: new Set(["hwlabel/k299"]) }, new Set(["hwlabel/k298"]));
  expect([...limited.labels.keys()].slice(253)).toEqual(["hwlabel/k253", "hwlabel/k298", "hwlabel/k299"]);
  expect(limited.warnings).toEqual([expect.stringContaining("left out 44 labels")]);
});

test("any bytes in any attribute give only valid labels, and leave the other devices alone", async () => {
  const sysfs = new FakeSysfs(scratchDir());
  const config = await configFrom(EVERYTHING, { sysfsRoot: sysfs.root });
  sysfs.plugUsb("1-2", { id: "0403:6001" });
  const usbFiles = [
    "idVendor",
    "idProduct",
    "bDeviceClass",
    "manufacturer",
    "product",
    "serial",
    "1-1:1.0/bInterfaceClass",
  ];
  const paths = [
    ...usbFiles.map((name) => `usb/1-1/${name}`),
    ...["vendor", "device", "class", "sriov_totalvfs"].map((name) => `pci/0000:01:00.0/${name}`),
  ];
  const bytes = fc.oneof(
    fc.uint8Array({ maxLength: 300 }),
    fc.string({ maxLength: 70 }).map((text) => Buffer.from(text)),
  );
  await fc.assert(
    fc.asyncProperty(fc.dictionary(fc.constantFrom(...paths), bytes, { maxKeys: 3 }), async (files) => {
      sysfs.plugUsb("1-1", { id: "1234:5678", serial: "A" });
      sysfs.plugPci("0000:01:00.0", { id: "10de:2204", class: "03" });
      sysfs.write("devices", files);
      const wanted = labelDevices(
        await new Scanner({ platform: "linux", execPath: "", distDir: "" }).scan(config.scan),
        config.labelling,
      );
      // Kubernetes' own expression for a qualified name.
      for (const [key, value] of wanted.labels)
        expect(`${key}=${value}`).toMatch(/^[a-z0-9.]+\/([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]=(true|\d+)$/);
      expect(wanted.warnings).toEqual([]);
      expect(wanted.labels.get("hwlabel/usb.0403.6001.count")).toBe("1");
    }),
    { seed: 2, numRuns: 150 },
  );
});

test("the order of devices changes nothing", async () => {
  const { labelling } = await configFrom(EVERYTHING);
  const ids = fc.constantFrom("0403:6001", "1cf1:0030", "1a6e:089a", "10de:2204");
  const device = fc.oneof(
    fc
      .tuple(ids, fc.string(), fc.constantFrom("03", "0e", "ff"))
      .map(([id, serial, code]) => usb(id, { serial, interfaceClasses: [code] })),
    fc.tuple(ids, fc.constantFrom("030000", "020000")).map(([id, code]) => pci(id, { class: code })),
  );
  const orders = fc
    .array(device)
    .chain((devices) => fc.tuple(fc.constant(devices), fc.shuffledSubarray(devices, { minLength: devices.length })));
  fc.assert(
    fc.property(orders, (both) => {
      const [a, b] = both.map((devices) => labelDevices({ devices, problems: [] }, labelling).labels);
      expect(a).toEqual(b);
    }),
    { seed: 3 },
  );
});
