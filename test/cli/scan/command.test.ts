import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { runHwlabel } from "../../support/product.ts";
import { scratchDir, scratchFile } from "../../support/scratch.ts";
import { FakeSysfs, unpackSysfs } from "../../support/sysfs.ts";

const scan = (root: string, ...flags: string[]) => runHwlabel(["scan", "--sysfs-root", root, ...flags]);
const scanJson = async (root: string, ...flags: string[]) =>
  JSON.parse((await scan(root, "-o", "json", ...flags)).stdout);
const recorded = (name: string) => readFileSync(`${import.meta.dirname}/../../fixtures/qemu-hubs/${name}`, "utf8");
const counted = (counts: Record<string, number>) =>
  Object.fromEntries(
    Object.entries(counts).flatMap(([name, count]) => [
      [`hwlabel/${name}`, "true"],
      [`hwlabel/${name}.count`, `${count}`],
    ]),
  );

test("the devices of a real kernel's sysfs are those that lsusb and lspci listed", async () => {
  const { devices, labels, warnings } = await scanJson(unpackSysfs("qemu-hubs", scratchDir()), "--serials");
  const found = (bus: string, describe: (device: Record<string, string>) => string) =>
    devices
      .filter((device: { bus: string }) => device.bus === bus)
      .map(describe)
      .sort();
  const lsusb = [...recorded("lsusb.txt").matchAll(/^Bus (\d+) Device (\d+): ID (\S+)/gm)];
  const lspci = [...recorded("lspci-nnk.txt").matchAll(/^(\S+) .*? \[(\w{4})\]: .* \[(\w{4}:\w{4})\]/gm)];
  expect(found("usb", (d) => `${d.busNumber} ${d.deviceNumber} ${d.vendorId}:${d.productId}`)).toEqual(
    lsusb.map(([, bus, number, id]) => `${Number(bus)} ${Number(number)} ${id}`).sort(),
  );
  expect(found("pci", (d) => `${d.port} ${d.class.slice(0, 4)} ${d.vendorId}:${d.productId}`)).toEqual(
    lspci.map(([, address, code, id]) => `0000:${address} ${code} ${id}`).sort(),
  );
  expect(warnings).toEqual([]);
  expect(labels).toEqual({
    ...counted({ "usb.0403.6001": 2, "usb.0627.0001": 1, "usb.08e6.4433": 1, "usb.46f4.0001": 1 }),
    "hwlabel/usb.0403.6001.serial.A50285BI": "true",
    "hwlabel/usb.0403.6001.serial.FT9XK2LM": "true",
    // printf %s 68284-0000:00:05.0-1.2.3 | sha256sum
    "hwlabel/usb.0627.0001.serial.sha256_64fd9a253fbc024b8f782c468baadfb8": "true",
    "hwlabel/usb.08e6.4433.serial.sha256_5930794ed62b8a8c43d09816897b311b": "true",
    "hwlabel/usb.46f4.0001.serial.0123456789AB": "true",
    "hwlabel/usb.class.hid": "true",
    "hwlabel/usb.class.smartcard": "true",
    "hwlabel/usb.class.storage": "true",
  });
});

test("the table shows strings, serial, port, driver and device files", async () => {
  const { stdout } = await scan(unpackSysfs("qemu-hubs", scratchDir()));
  expect(stdout).toMatch(/^usb +0403:6001 +QEMU QEMU USB SERIAL +FT9XK2LM +1-1\.2\.1 +ftdi_sio +\/dev\/ttyUSB1 /m);
  expect(stdout).toMatch(/^usb +0409:55aa .* 1-1 +hub +- /m);
  expect(stdout).toContain("\nhwlabel/usb.0403.6001.count=2\n");
});

test("a home lab gets these labels and no others", async () => {
  expect((await scanJson(unpackSysfs("homelab", scratchDir()))).labels).toEqual({
    ...counted({
      camera: 1,
      zigbee: 1,
      zwave: 2,
      coral: 1,
      ups: 1,
      "gpu-intel": 1,
      "gpu-nvidia": 1,
      "pci.10de.2204": 1,
      "pci.8086.3e92": 1,
    }),
    ...counted({
      "usb.10c4.ea60": 2,
      "usb.0658.0200": 1,
      "usb.1a6e.089a": 1,
      "usb.051d.0002": 1,
      "usb.5986.0706": 1,
      "usb.1a86.7523": 1,
    }),
    "hwlabel/pci.class.0300.10de": "true",
    "hwlabel/pci.class.0300.8086": "true",
    "hwlabel/usb.class.communications": "true",
    "hwlabel/usb.class.hid": "true",
    "hwlabel/usb.class.video": "true",
  });
});

test("a machine with no USB bus gets its PCI labels and no error", async () => {
  const sysfs = new FakeSysfs(scratchDir());
  sysfs.remove("bus/usb");
  sysfs.plugPci("0000:01:00.0", { id: "15b3:1017", class: "0200" });
  sysfs.plugPci("0000:01:00.1", { id: "15b3:1018", class: "0200", physfn: "0000:01:00.0" });
  expect(await scanJson(sysfs.root)).toMatchObject({ warnings: [] });
  expect((await scanJson(sysfs.root)).labels).toEqual({
    ...counted({ "pci.15b3.1017": 1 }),
    "hwlabel/pci.class.0200.15b3": "true",
  });
});

test("bus and device numbers are decimal", async () => {
  const sysfs = new FakeSysfs(scratchDir());
  sysfs.plugUsb("3-1", { id: "0403:6001" });
  sysfs.write("devices/usb/3-1", { devnum: "14" });
  expect((await scanJson(sysfs.root)).devices).toMatchObject([
    { busNumber: 3, deviceNumber: 14, deviceFiles: ["/dev/bus/usb/003/014"] },
  ]);
});

test("a device's text stays text in the table, JSON and YAML", async () => {
  const sysfs = new FakeSysfs(scratchDir());
  const strings = { manufacturer: "a\nb: [c] #d", product: "\u001b[2J\u009b\u202e\u007f\u{e0041}®", serial: "0123" };
  sysfs.plugUsb("1-1", { id: "0658:0200", ...strings });
  const [table, json, yaml] = await Promise.all(
    ["table", "json", "yaml"].map(async (format) => (await scan(sysfs.root, "-o", format)).stdout),
  );
  for (const text of [table, json, yaml]) expect(text.replaceAll("\n", "")).toMatch(/^[ -~®]+$/);
  expect(table.split("\n\n")[0].split("\n")).toHaveLength(2);
  expect(JSON.parse(json).devices[0]).toMatchObject(strings);
  expect(parse(yaml, { version: "1.1" })).toEqual(JSON.parse(json));
});

test("--explain names the near miss and its field, what matched, and loose rules", async () => {
  const sysfs = new FakeSysfs(scratchDir());
  sysfs.plugUsb("1-1", { id: "10c4:ea60", product: "CP2102 USB to UART Bridge Controller" });
  sysfs.plugUsb("1-2", { id: "0764:0501" });
  const rules = [
    "{name: battery, match: {usb: 0746:0501}}",
    '{name: radio, match: {usb: 10c4:ea60, product: "*zigbee*"}}',
    "{name: bridge, match: {usb: 10c4:ea60}}",
    "{name: vendor, match: {usb: 0bda:*}}",
  ];
  const { stdout, stderr } = await scan(
    sysfs.root,
    "--explain",
    "--config",
    scratchFile("c.yaml", `rules:\n- ${rules.join("\n- ")}`),
  );
  expect(stdout).toMatch(
    /battery \(.*c\.yaml:2\)\n.*nearest is usb 0764:0501 at 1-2\n +usb: the rule wants "0746:0501", the device has "0764:0501"/,
  );
  expect(stdout).toMatch(
    /radio .*\n.*nearest is usb 10c4:ea60.*\n +product: the rule wants "\*zigbee\*", the device has "CP2102/,
  );
  expect(stdout).toMatch(/bridge .*\n +matches usb 10c4:ea60/);
  expect(stderr.trimEnd().split("\n")).toEqual([
    expect.stringMatching(/c\.yaml:4: rule bridge rests on the shared ID 10c4:ea60/),
    expect.stringMatching(/c\.yaml:5: rule vendor rests on the vendor 0bda alone/),
  ]);
});

test("rule finds a device here by its device file, and what it prints names that device alone", async () => {
  const root = unpackSysfs("qemu-hubs", scratchDir());
  const { stdout } = await runHwlabel(["rule", "meter", "/dev/ttyUSB1", "--sysfs-root", root]);
  expect(stdout).toBe('rules:\n  - name: meter\n    match: {usb: "0403:6001", serial: "FT9XK2LM"}\n');
  expect((await scanJson(root, "--config", scratchFile("c.yaml", stdout))).labels).toMatchObject(counted({ meter: 1 }));
});

const OFFERS = `
rules:
  - {name: meter, match: {serial: A50285BI}}
  - {name: disk, match: {usb: "46f4:0001"}}
  - {name: reader, match: {usb: "08e6:4433"}}
  - {name: ide, match: {pci: "8086:7010"}}
offer: [{name: meter, path: /dev/ttyS9, shares: 2}, disk, reader, ide, zigbee]
`;

test("the table shows what would be offered and where, and warns of a device with no file to give", async () => {
  const { stdout, stderr } = await scan(
    unpackSysfs("qemu-hubs", scratchDir()),
    "--config",
    scratchFile("c.yaml", OFFERS),
  );
  const byId = "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_A50285BI-if00-port0";
  expect(stdout.slice(stdout.indexOf("OFFER ")).replace(/ {2,}/g, "|").split("\n")).toEqual([
    "OFFER|SHARES|DEVICE|KIND|FILE|IN THE CONTAINER",
    `hwlabel/meter|2|0403:6001 at 1-1.1|serial|/dev/ttyUSB0|/dev/hwlabel/meter,${byId},/dev/ttyS9`,
    "hwlabel/disk|1|46f4:0001 at 2-2|-|-|-",
    "hwlabel/reader|1|08e6:4433 at 1-3|usb|/dev/bus/usb/001/005|/dev/bus/usb/001/005",
    "hwlabel/ide|1|8086:7010 at 0000:00:01.1|-|-|-",
    "hwlabel/zigbee|1|(none here)|-|-|-",
    "",
  ]);
  expect(stderr.split("\n")).toEqual([
    "warning: hwlabel/disk: the device 46f4:0001 at 2-2 has no file to give: it has /dev/bsg/0:0:0:0, /dev/sda; list what you want in files, such as files: [block]",
    expect.stringMatching(/^warning: hwlabel\/reader: .* has no file but raw USB: is its driver missing\?/),
    "warning: hwlabel/ide: the device 8086:7010 at 0000:00:01.1 has no file to give: is its driver missing?",
    "",
  ]);
});

test("JSON has offers only if the config has", async () => {
  const root = unpackSysfs("qemu-hubs", scratchDir());
  expect(await scanJson(root)).not.toHaveProperty("offers");
  const { offers } = await scanJson(root, "--config", scratchFile("c.yaml", OFFERS));
  const path = "/dev/bus/usb/001/005";
  expect(offers[2]).toEqual({
    name: "reader",
    resource: "hwlabel/reader",
    shares: 1,
    devices: [{ device: "08e6:4433 at 1-3", files: [{ kind: "usb", hostPath: path, containerPaths: [path] }] }],
  });
});

test("a device that the kernel has not authorized is shown as blocked, and is not offered", async () => {
  const sysfs = new FakeSysfs(scratchDir());
  sysfs.plugUsb("1-1", { id: "1cf1:0030", product: "ConBee II", authorized: "0", interfaces: [] });
  const config = scratchFile("c.yaml", 'rules: [{name: mine, match: {usb: "1cf1:0030"}}]\noffer: [mine]');
  expect((await scan(sysfs.root)).stdout).toMatch(/^usb +1cf1:0030 .* - +\(blocked\)$/m);
  expect((await scan(sysfs.root, "--config", config)).stdout).toMatch(
    / mine \(blocked\)$[\s\S]*^hwlabel\/mine +1 +\(none here\)/m,
  );
});
