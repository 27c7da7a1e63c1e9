import { expect, test } from "vitest";
import { FILE_KINDS } from "../../../agent/core/devices/file-kinds.ts";
import catalog from "../../../agent/core/rules/catalog.json" with { type: "json" };
import { piBoard } from "../../plugin/layouts.ts";
import { Machine } from "../../plugin/machine.ts";
import { runHwlabel } from "../../support/product.ts";
import { scratchDir } from "../../support/scratch.ts";
import { FakeSysfs, unpackSysfs } from "../../support/sysfs.ts";

// Workloads select on these. Add to the list; never take from it.
const RELEASED_NAMES =
  `airspy audio bluetooth camera cec coral dvb fuse gps gpu-amd gpu-intel gpu-nvidia hackrf hailo kfd kvm movidius
  npu-amd npu-intel printer rtl-sdr sdrplay tun ups yubihsm zigbee zwave`.split(/\s+/);

const usb =
  (id, product?, more = {}) =>
  (sysfs, slot) =>
    sysfs.plugUsb(`1-${slot}`, { id, product, ...more });
const pci =
  (id, code, more = {}) =>
  (sysfs, slot) =>
    sysfs.plugPci(`0000:${String(slot).padStart(2, "0")}:00.0`, { id, class: code, ...more });
const having = (interfaces, more = {}) => usb("1234:5678", undefined, { interfaces: interfaces.split(" "), ...more });
const ofClass = (subsystem, name, driver?) => (sysfs, slot) => {
  sysfs.write(`devices/platform/${slot}/${name}`, {});
  sysfs.link(`class/${subsystem}/${name}`, `devices/platform/${slot}/${name}`);
  if (!driver) return;
  sysfs.write(`bus/platform/drivers/${driver}`, {});
  sysfs.link(`devices/platform/${slot}/driver`, `bus/platform/drivers/${driver}`);
  sysfs.link(`devices/platform/${slot}/${name}/device`, `devices/platform/${slot}`);
};
const byId = (ids) => ids.split(" ").map((id) => usb(id));

/** How many devices each name counts. */
async function namesOn(root, ...flags) {
  const { code, stdout, stderr } = await runHwlabel(["scan", "--sysfs-root", root, "-o", "json", ...flags]);
  expect(code, stderr).toBe(0);
  const { labels } = JSON.parse(stdout);
  const named = Object.keys(labels).filter((key) => !key.includes("."));
  return Object.fromEntries(named.map((key) => [key.replace("hwlabel/", ""), Number(labels[`${key}.count`])]));
}

function namesOf(devices) {
  const sysfs = new FakeSysfs(scratchDir());
  for (const [index, plug] of devices.entries()) plug(sysfs, index + 1);
  return namesOn(sysfs.root);
}

test("the recorded home lab gets its names with no config, and none with --no-catalog", async () => {
  const root = unpackSysfs("homelab", scratchDir());
  expect(await namesOn(root)).toEqual({
    zigbee: 1,
    zwave: 2,
    camera: 1,
    coral: 1,
    ups: 1,
    "gpu-intel": 1,
    "gpu-nvidia": 1,
  });
  expect(await namesOn(root, "--no-catalog")).toEqual({});
});

test.each(
  Object.entries({
    zigbee: [
      ...byId("1cf1:0030 0451:16a8 0451:16c8 303a:831a"),
      usb("10c4:ea60", "Sonoff Zigbee 3.0 USB Dongle Plus"),
      usb("1a86:55d4", "SONOFF ZIGBEE 3.0 USB DONGLE PLUS V2"),
      usb("10c4:ea60", "SONOFF Dongle Lite MG21"),
      usb("10c4:ea60", "SkyConnect v1.0"),
      usb("10c4:ea60", "Home Assistant Connect ZBT-1"),
      usb("10c4:ea60", "SMLIGHT SLZB-07"),
      usb("0403:6015", "ConBee III"),
      usb("303a:4001", "ZBT-2"),
      usb("10c4:8b34"),
      usb("1a86:7523", "TubesZB"),
      usb("1a86:7523", "ZigStar Stick"),
      usb("0403:6015", "zzh", { manufacturer: "Electrolama" }),
      usb("067b:2303", "USB-Serial Controller", { manufacturer: "zigate_PL2303" }),
      usb("10c4:ea60", "slae.sh cc2652rb stick - slaesh's iot stuff"),
    ],
    zwave: [
      usb("0658:0200"),
      usb("10c4:ea60", "Zooz ZST10\u00a0700 Z-Wave Stick"),
      usb("1a86:55d4", "800 Z-Wave Stick"),
      usb("303a:4001", "ZWA-2"),
      usb("10c4:ea60", "SONOFF ZWave Dongle-PZG23"),
      usb("10c4:ea60", "Z-Wave kit", { manufacturer: "TubesZB" }),
    ],
    coral: [...byId("1a6e:089a 18d1:9302"), pci("1ac1:089a", "0880")],
    "rtl-sdr": byId("0bda:2838 0bda:2832 0ccd:00d3 0413:6680"),
    ups: [
      ...byId("051d:0002 0764:0501 0764:0601 0463:ffff 09ae:3016 09ae:0001 3746:ffff 06da:0003"),
      usb("0001:0000", "MEC0003"),
      usb("0001:0000", "ATCL FOR UPS"),
    ],
    gps: byId("1546:01a6 1546:01a7 1546:01a8 1546:01a9 1546:01ab"),
    movidius: byId("03e7:2485 03e7:f63b 03e7:f63c 03e7:f63d"),
    sdrplay: byId("1df7:3000 1df7:3050 1df7:3060"),
    hackrf: byId("1d50:6089 1d50:cc15"),
    tun: [ofClass("misc", "tun")],
    fuse: [ofClass("misc", "fuse")],
    kvm: [ofClass("misc", "kvm")],
    kfd: [ofClass("kfd", "kfd")],
    yubihsm: byId("1050:0030"),
    "gpu-intel": [pci("8086:3e92", "0300"), pci("8086:56c0", "0380")],
    "gpu-nvidia": [pci("10de:2204", "0300"), pci("10de:20b0", "0302")],
    "gpu-amd": [pci("1002:73bf", "0300"), pci("1002:740f", "0380"), pci("1002:74a1", "1200")],
    "npu-intel": [pci("8086:7d1d", "1200"), pci("8086:643e", "1200")],
    "npu-amd": [pci("1022:1502", "1180"), pci("1022:17f0", "1180")],
    cec: [usb("2548:1002"), ofClass("cec", "cec0", "vc4_hdmi")],
    camera: [having("0e0100 0e0200", { class: "ef" })],
    bluetooth: [
      having("e00101 e00101", { class: "e0" }),
      having("ff0101", { driver: "btusb" }),
      ofClass("bluetooth", "hci1", "hci_uart_bcm"),
    ],
    audio: [having("010100 010200 030000"), having("010120 010220 010300")],
    dvb: [ofClass("dvb", "dvb0.frontend0"), ofClass("dvb", "dvb1.frontend0")],
    printer: [having("070102 ff")],
  }),
)("each well-known %s device gets that name and no other", async (name, devices) => {
  expect(await namesOf(devices)).toEqual({ [name]: devices.length });
});

test("a stick with two radios gets both names", async () => {
  expect(await namesOf([usb("10c4:8a2a", "HubZ Smart Home Controller")])).toEqual({ zigbee: 1, zwave: 1 });
});

test("bare bridges, and a known vendor's other products, get no name", async () => {
  const [phone, hub, network, securityKey, modem] = byId("18d1:4ee7 0bda:5411 0bda:8153 1050:0407 1546:1102");
  const bridges = [
    ...catalog.sharedIds.map(({ id }) => usb(id)),
    ...byId("1a86:7523 067b:2303 0403:6001 0403:6015 0001:0000 0665:5161 0925:1234"),
    usb("0001:0000", "Backups"),
    usb("10c4:ea60", "CP2102N USB to UART Bridge Controller"),
    usb("1a86:55d4", "USB Single Serial"),
    usb("303a:4001", "Espressif Device"),
  ];
  const audio = [pci("10de:1aef", "0403"), pci("1002:ab28", "0403"), pci("8086:a348", "0403")];
  const serverDisplays = [
    pci("1a03:2000", "0300"),
    pci("102b:0536", "0300"),
    pci("1002:515e", "0300"),
    pci("1002:4752", "0300"),
  ];
  expect(await namesOf([phone, hub, network, securityKey, modem, ...bridges, ...audio, ...serverDisplays])).toEqual({});
});

test.each([
  ["a phone that shares its connection", having("e00103 0a0000", { class: "e0" })],
  ["a MIDI keyboard", having("010100 010300")],
  ["Intel's FPGA card", pci("8086:0b30", "1200")],
  ["a virtual Bluetooth adapter", ofClass("bluetooth", "hci0")],
  ["the kernel's side of a Pulse-Eight adapter, which counts on USB", ofClass("cec", "cec0", "pulse8-cec")],
  ["a disk controller, whose PCI class is USB's for audio", pci("8086:a352", "0106")],
  ["a tuner's other files", ofClass("dvb", "dvb0.demux0")],
  ["another device of the kernel's", ofClass("misc", "cuse")],
  ["a Bluetooth connection", ofClass("bluetooth", "hci0:11", "hci_uart_bcm")],
])("%s gets no name", async (_what, device) => {
  expect(await namesOf([device])).toEqual({});
});

test("a USB Bluetooth adapter counts once, though the kernel also lists it by class", async () => {
  const adapter = [having("e00101", { driver: "btusb" }), ofClass("bluetooth", "hci0", "btusb")];
  expect(await namesOf(adapter)).toEqual({ bluetooth: 1 });
});

test("a Raspberry Pi's board has Bluetooth and CEC", async () => {
  const machine = new Machine(scratchDir());
  piBoard(machine);
  expect(await namesOn(machine.root)).toEqual({ bluetooth: 1, cec: 1 });
});

test("virtual functions and blocked devices are not counted", async () => {
  const functions = Array(7).fill(pci("8086:46d1", "0300", { physfn: "0000:01:00.0" }));
  const blocked = usb("1cf1:0030", "ConBee II", { authorized: "0", interfaces: [] });
  expect(await namesOf([pci("8086:46d1", "0300"), ...functions, blocked])).toEqual({ "gpu-intel": 1 });
});

test("a released name is never removed or renamed", () => {
  expect(catalog.entries.map(({ name }) => name).sort()).toEqual(RELEASED_NAMES);
});

test("each alternative has a source, and rests on neither a shared ID nor a vendor alone", () => {
  const shared = new Set(catalog.sharedIds.map(({ id }) => id));
  for (const alternative of catalog.entries.flatMap(({ match }) => match)) {
    const { usb, pci, subsystem, class: code, protocol, driver, product, manufacturer, ...others } = alternative;
    const { name: _name, not: _not, subclass: _subclass, what, source, ...rest } = others;
    expect({ what, source, rest }, what).toEqual({
      what: expect.any(String),
      source: expect.stringMatching(/^[\w.-]+\.(com|org|cz)\b/),
      rest: {},
    });
    for (const id of subsystem ? [] : [usb ?? pci].flat()) {
      expect(id).toMatch(/^([0-9a-f]{4}|\*):([0-9a-f]{4}|\*)$/);
      if (shared.has(id))
        for (const text of [product ?? manufacturer].flat()) expect(text, id).toMatch(/[a-z]{2}[a-z0-9]/i);
      if (id.endsWith("*")) expect(code ?? protocol ?? driver ?? product, id).toBeDefined();
    }
  }
});

test.each(catalog.entries)(
  "$name says what its usual software opens on every device, with a source",
  ({ software, kinds = [] }) => {
    expect(FILE_KINDS).toEqual(expect.arrayContaining(kinds));
    expect(software.at(-1)).not.toHaveProperty("when");
    for (const { opens, caveat, source } of software) {
      expect(source).toMatch(/^[\w.-]+\.(com|org)\//);
      expect(opens ?? caveat).toBeDefined();
      expect(FILE_KINDS).toEqual(expect.arrayContaining(opens ?? []));
    }
  },
);
