import { read, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { idNames } from "../../../agent/core/devices/id-names.ts";
import { Scanner } from "../../../agent/core/devices/scanner.ts";
import { serialPathOf } from "../../../agent/core/devices/serial-path.ts";
import { type ReadInThread, Sysfs } from "../../../agent/core/devices/sysfs.ts";
import { configFrom, namesFor, usb } from "../../support/devices.ts";
import { scratchDir, scratchFile } from "../../support/scratch.ts";
import { FakeSysfs } from "../../support/sysfs.ts";

async function setUp(config = "", readInThread: ReadInThread = read, deadlineMs = 30_000) {
  const sysfs = new FakeSysfs(`${scratchDir()}/sys`);
  const request = (await configFrom(config, { sysfsRoot: sysfs.root })).scan;
  const scanner = new Scanner(
    { platform: "linux", execPath: "", distDir: "" },
    (root) => new Sysfs(root, deadlineMs, readInThread),
  );
  return { sysfs, scanner, scan: () => scanner.scan(request) };
}

test("strings are trimmed, and absent when their files are missing or empty", async () => {
  const { sysfs, scan } = await setUp();
  sysfs.plugUsb("1-1", {
    id: "051D:0002",
    manufacturer: "",
    serial: " 5B00  ",
    interfaces: ["02", "0a"],
    driver: "cdc_acm",
    tty: "ttyACM0",
  });
  const serialPaths = ["/dev/serial/by-id/usb-051d_0002_5B00-if00"];
  expect(await scan()).toEqual({
    devices: [
      usb("051d:0002", {
        deviceNumber: 2,
        serial: "5B00",
        interfaceClasses: ["02", "0a"],
        classCodes: ["020000", "0a0000"],
        drivers: ["cdc_acm"],
        serialPaths,
      }),
    ],
    problems: [],
  });
});

test("a device that vanishes in the middle of its reads is no problem", async () => {
  const { sysfs, scan } = await setUp("", (...args) => {
    sysfs.unplugUsb("1-1");
    read(...args);
  });
  sysfs.plugUsb("1-1", { id: "0403:6001", product: "gone" });
  sysfs.plugUsb("1-2", { id: "1234:5678" });
  expect(await scan()).toMatchObject({ devices: [{ port: "1-2" }], problems: [] });
});

test("nor is a dangling link, or a folder whose ID files have already gone", async () => {
  const { sysfs, scan } = await setUp();
  sysfs.plugPci("0000:01:00.0", { id: "10de:2204", class: "03" });
  sysfs.remove("devices/pci/0000:01:00.0/vendor");
  sysfs.link("bus/usb/devices/1-1", "devices/usb/1-1");
  expect(await scan()).toEqual({ devices: [], problems: [] });
});

test("a root that vanishes in the middle of a scan is a problem", async () => {
  const { sysfs, scan } = await setUp("", (...args) => {
    renameSync(sysfs.root, `${sysfs.root}.away`);
    read(...args);
  });
  sysfs.plugUsb("1-1", { id: "0403:6001", product: "gone" });
  expect((await scan()).problems).toEqual([expect.stringContaining("does not exist")]);
});

test("a bus that cannot be read is a problem, and the other bus still counts", async () => {
  const { sysfs, scan } = await setUp();
  sysfs.remove("bus/usb/devices");
  sysfs.write("bus/usb", { devices: "" });
  sysfs.plugPci("0000:01:00.0", { id: "10de:2204", class: "03" });
  expect(await scan()).toMatchObject({
    devices: [{ bus: "pci" }],
    problems: [expect.stringMatching(/bus\/usb\/devices: ENOTDIR/)],
  });
});

test("reads that hang time out, are never stacked, still give the IDs, and are taken up again when they return", async () => {
  const hanging: (() => void)[] = [];
  let hang = true;
  const { sysfs, scan } = await setUp(
    "",
    (...args) => (hang ? hanging.push(() => args[5](null, 0)) : args[5](null, 0)),
    20,
  );
  for (const port of ["1-1", "1-2", "1-3", "1-4", "1-5"]) sysfs.plugUsb(port, { id: "0403:6001", serial: "A" });
  expect((await scan()).problems[0]).toMatch(/1-1\/serial: no answer/);
  const again = await scan();
  expect([again.devices.length, again.problems.length, hanging.length]).toEqual([5, 5, 2]);
  hang = false;
  for (const finish of hanging) finish();
  expect((await scan()).problems).toEqual([]);
});

test("a device that the kernel announces is given back only if it is still there", async () => {
  const { sysfs, scanner, scan } = await setUp();
  sysfs.plugUsb("1-1", { id: "0403:6001" });
  await scan();
  const [there, gone] = ["1-1", "1-9"].map((port) => usb("0403:6001", { port, partial: true }));
  expect([scanner.noteUsbArrival(there), scanner.noteUsbArrival(gone)]).toEqual([there, undefined]);
});

test("a device that was announced, and gone again before the scan, is reported once as it was last known", async () => {
  const { sysfs, scanner, scan } = await setUp();
  sysfs.plugUsb("1-1", { id: "0403:6001", serial: "A" });
  scanner.noteUsbArrival(usb("0403:6001"));
  expect(scanner.missedBy(await scan())).toEqual([]);
  sysfs.unplugUsb("1-1");
  scanner.noteUsbArrival(usb("0403:6001"));
  expect(scanner.missedBy(await scan())).toEqual([
    usb("0403:6001", { deviceNumber: 2, classCodes: ["ff0000"], serial: "A" }),
  ]);
  expect(scanner.missedBy(await scan())).toEqual([]);
});

test("a blocked device is known as one from its first event, even if it leaves before a scan", async () => {
  const { sysfs, scanner, scan } = await setUp();
  sysfs.plugUsb("usb1", { id: "1d6b:0002", class: "09", interfaces: [] });
  sysfs.write("devices/usb/usb1", { authorized: "1", authorized_default: "0" });
  await scan();
  for (const [port, authorized] of [
    ["1-1", "0"],
    ["1-2", "1"],
  ] as const)
    sysfs.plugUsb(port, { id: "1cf1:0030", authorized });
  const arrived = ["1-1", "1-2", "1-3"].flatMap(
    (port) => scanner.noteUsbArrival(usb("1cf1:0030", { port, partial: true })) ?? [],
  );
  const blocked = (devices) => devices.filter((device) => device.blocked).map((device) => device.port);
  expect(blocked(arrived)).toEqual(["1-1"]);
  const found = await scan();
  expect([blocked(found.devices), blocked(scanner.missedBy(found))]).toEqual([["1-1"], ["1-3"]]);
});

test("a device with no strings is not taken to have no interfaces while the kernel is adding them", async () => {
  const { sysfs, scan } = await setUp("", (...args) => {
    sysfs.write("devices/usb/1-1/1-1:1.0", { bInterfaceClass: "03" });
    read(...args);
  });
  sysfs.plugUsb("1-1", { id: "0627:0001", interfaces: [] });
  sysfs.write("devices/usb/1-1", { bNumInterfaces: "" });
  expect((await scan()).devices).toMatchObject([{ interfaceClasses: ["03"] }]);
});

describe("a subsystem rule", () => {
  const DISPLAY = "rules: {name: display, match: {subsystem: drm, name: card*-*, attributes: {status: connected}}}";
  const connector = (sysfs: FakeSysfs, name: string, attributes = {}) => {
    sysfs.write(`devices/pci/0000:00:02.0/drm/${name}`, attributes);
    sysfs.link(`class/drm/${name}`, `devices/pci/0000:00:02.0/drm/${name}`);
  };

  test("finds a connected display, and reads only what it names", async () => {
    let reads = 0;
    const { sysfs, scan } = await setUp(DISPLAY, (...args) => {
      reads++;
      read(...args);
    });
    connector(sysfs, "card0-HDMI-A-1", { status: "connected", edid: "other" });
    connector(sysfs, "card0-DP-1", { status: "disconnected" });
    connector(sysfs, "renderD128", { status: "connected" });
    sysfs.write("class/drm", { version: "drm 1.1.0" });
    const { devices, problems } = await scan();
    expect({ problems, reads, names: await namesFor([...devices], DISPLAY) }).toEqual({
      problems: [],
      reads: 2,
      names: { display: 1 },
    });
    expect(devices[0]).toMatchObject({ parent: "0000:00:02.0" });
  });

  test("finds Bluetooth on a UART by its parent's driver, and a device on a bus", async () => {
    const config =
      "rules: [{name: bt, match: {subsystem: bluetooth, driver: hci_uart*}}, {name: rtc, match: {subsystem: i2c, name: 1-0068}}]";
    const { sysfs, scan } = await setUp(config);
    for (const folder of [
      "devices/serial0-0/bluetooth/hci0",
      "bus/serial/drivers/hci_uart_bcm",
      "devices/i2c-1/1-0068",
    ])
      sysfs.write(folder, {});
    sysfs.link("devices/serial0-0/driver", "bus/serial/drivers/hci_uart_bcm");
    sysfs.link("devices/serial0-0/bluetooth/hci0/device", "devices/serial0-0");
    sysfs.link("class/bluetooth/hci0", "devices/serial0-0/bluetooth/hci0");
    sysfs.link("bus/i2c/devices/1-0068", "devices/i2c-1/1-0068");
    expect(await namesFor([...(await scan()).devices], config)).toEqual({ bluetooth: 1, bt: 1, rtc: 1 });
  });

  test("reads the attributes that `not` names", async () => {
    const config = "rules: {name: display, match: {subsystem: drm, not: {attributes: {status: disconnected}}}}";
    const { sysfs, scan } = await setUp(config);
    connector(sysfs, "card0-HDMI-A-1", { status: "connected" });
    connector(sysfs, "card0-DP-1", { status: "disconnected" });
    expect(await namesFor([...(await scan()).devices], config)).toEqual({ display: 1 });
  });

  test.each([
    ["on the machine", { "of_node/compatible": Buffer.from("nvidia,gv11b\0nvidia,ga10b\0") }],
    ["in a pod", { uevent: "OF_COMPATIBLE_0=nvidia,gv11b\nOF_COMPATIBLE_1=nvidia,ga10b\nOF_COMPATIBLE_N=2" }],
  ])("matches any one entry of a device tree's list, %s", async (_where, files) => {
    const wanted = { first: "nvidia,gv11b", last: "nvidia,ga10b", both: "*gv11b*ga10b*", part: "nvidia", count: "2" };
    const rules = Object.entries(wanted).map(([name, text]) => ({
      name,
      match: { subsystem: "platform", attributes: { "of_node/compatible": text } },
    }));
    const config = JSON.stringify({ rules });
    const { sysfs, scan } = await setUp(config);
    sysfs.write("devices/platform/gpu/of_node", {});
    sysfs.write("devices/platform/gpu", files);
    sysfs.link("bus/platform/devices/gpu", "devices/platform/gpu");
    expect(await namesFor([...(await scan()).devices], config)).toEqual({ first: 1, last: 1, both: 1 });
  });

  test("does not follow a link out of sysfs", async () => {
    const { sysfs, scan } = await setUp(DISPLAY);
    connector(sysfs, "card0-DP-1");
    symlinkSync(scratchFile("secret", "connected"), `${sysfs.root}/class/drm/card0-DP-1/status`);
    expect(await scan()).toMatchObject({
      devices: [{ attributes: new Map(), unreadAttributes: ["status"] }],
      problems: [expect.stringContaining("leads outside sysfs")],
    });
  });
});

test.each([
  [
    { manufacturer: "ITead", product: "Sonoff Zigbee 3.0 USB Dongle Plus", serial: "7c1e" },
    "ITead_Sonoff_Zigbee_3.0_USB_Dongle_Plus_7c1e",
  ],
  [{ product: "USB2.0-Ser!" }, "1a86_USB2.0-Ser_"],
  [{ manufacturer: "Prolific Inc.", product: "a  b/../c", serial: "x,y" }, "Prolific_Inc._a_b_.._c"],
  [{ manufacturer: " ", product: "USB Serial" }, "_USB_Serial"],
  [{ manufacturer: "M\t", product: " P ", serial: "A1\t" }, "M_P"],
  [{ manufacturer: "M", product: "P", serial: "   " }, "M_P"],
  [{ manufacturer: "M\u00a0", product: "a\\x\\b😀" }, "M\u00a0_a\\x_b😀"],
  [{ manufacturer: "M", product: `${"ab  ".repeat(15)}cdef` }, `M_${"ab_".repeat(15)}cde`],
  [{ manufacturer: "M", product: `${"a".repeat(62)} b` }, `M_${"a".repeat(62)}`],
  [{ manufacturer: "M", product: `${"a".repeat(61)}€` }, `M_${"a".repeat(61)}__`],
])("udev's name for %j is worked out", async (strings, name) => {
  const { sysfs, scan } = await setUp();
  sysfs.plugUsb("1-1", { id: "1a86:7523", tty: "ttyUSB0", ...strings });
  const [device] = (await scan()).devices;
  const path = `/dev/serial/by-id/usb-${name}-if00-port0`;
  expect(device).toMatchObject({ serialPaths: [path] });
  expect(device.bus === "usb" && serialPathOf(device, "00", "0")).toBe(path);
});

test("names come from usb.ids or pci.ids, compressed or not, and from the right vendor", () => {
  const dir = scratchDir();
  const text = "0658  Sigma\n# note\n\t0200  Stick\n\t\t0300  Interface\n0659  Other\n\t0300  Theirs\n";
  writeFileSync(`${dir}/usb.ids`, text);
  writeFileSync(`${dir}/pci.ids.gz`, gzipSync(text));
  for (const bus of ["usb", "pci"]) {
    expect(idNames([dir])(bus, "0658", "0200")).toEqual({ vendor: "Sigma", product: "Stick" });
    expect(idNames([dir])(bus, "0658", "0300")).toEqual({ vendor: "Sigma" });
  }
  expect(idNames([])("usb", "0658", "0200")).toEqual({});
});
