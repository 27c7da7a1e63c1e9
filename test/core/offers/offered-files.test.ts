import { expect, test } from "vitest";
import { describeOffers } from "../../../agent/cli/scan/offers.ts";
import { snapshotOf } from "../../../agent/core/daemon/snapshot.ts";
import { Scanner } from "../../../agent/core/devices/scanner.ts";
import { Sysfs } from "../../../agent/core/devices/sysfs.ts";
import * as layouts from "../../plugin/layouts.ts";
import { file, ftdi, Machine } from "../../plugin/machine.ts";
import { configFrom } from "../../support/devices.ts";
import { scratchDir } from "../../support/scratch.ts";
import { unpackSysfs } from "../../support/sysfs.ts";

const recorded = () => unpackSysfs("qemu-peripherals", scratchDir());

function machineWith(...steps: ((machine: Machine) => void)[]) {
  const machine = new Machine(scratchDir());
  for (const step of steps) step(machine);
  return machine.root;
}

/** For each offered device, its files below /dev, with raw USB as `usb`. Offers named in `restricted` are that. */
async function offersOn(sysfsRoot: string, text: string, restricted: string[] = []) {
  const loaded = await configFrom(text, { sysfsRoot });
  const offers = loaded.offers.map((offer) => ({ ...offer, restricted: restricted.includes(offer.name) }));
  const config = { ...loaded, offers };
  const scan = await new Scanner({ platform: "linux", execPath: "", distDir: "" }).scan(config.scan);
  expect(scan.problems).toEqual([]);
  const shown = describeOffers(snapshotOf(scan, config), config, new Sysfs(sysfsRoot));
  const devices = shown.offers.flatMap((offer) => offer.devices);
  return {
    files: devices.map(({ files }) =>
      files.map(({ kind, hostPath }) => (kind === "usb" ? "usb" : hostPath.slice("/dev/".length))).join(" "),
    ),
    warnings: shown.warnings.map((warning) => warning.replace(/^.*?: the device \S+ (at )?\S+ (\(.*?\) )?/, "")),
    /** The host's file at a path in the container. */
    at: (path: string) =>
      devices.flatMap(({ files }) => files).find(({ containerPaths }) => containerPaths.includes(path))?.hostPath,
  };
}

const offering = (match: string, more = "") => `rules: [{name: it, match: ${match}}]\noffer: [{name: it, ${more}}]`;

test.each([
  ["ups", ["hidraw0 usb/hiddev0 usb"]],
  ["printer", ["usb/lp1 usb"]],
  ["tun, fuse", ["net/tun", "fuse"]],
  ["zigbee, zwave", ["ttyUSB1", "ttyUSB0"]],
  ["zwave", ["ttyUSB0"]],
  ["rtl-sdr", [expect.stringMatching(/^swradio0 dvb.*frontend0.* usb$/)]],
  ["dvb", [["frontend0", "demux0", "dvr0", "net0"].map((name) => `dvb/adapter0/${name}`).join(" ")]],
  ["{name: rtl-sdr, files: [usb]}", ["usb"]],
])("on a recorded tree, offer: [%s] gives %j and no warning", async (offer, files) => {
  expect(await offersOn(recorded(), `offer: [${offer}]`)).toMatchObject({ files, warnings: [] });
});

test("on a recorded tree, a GPU that also gives the console is pointed to its render node", async () => {
  const gpu = "{pci: '1af4:1050'}";
  expect(await offersOn(recorded(), offering(gpu))).toMatchObject({
    files: ["dri/card0 dri/renderD128 fb0"],
    warnings: [expect.stringMatching(/^also gives \/dev\/fb0, .* files: \[render\]$/)],
  });
  expect((await offersOn(recorded(), offering(gpu, "files: [render]"))).files).toEqual(["dri/renderD128"]);
  expect((await offersOn(recorded(), offering(gpu, "files: [drm]"))).files).toEqual(["dri/card0 dri/renderD128"]);
});

test("on a recorded tree, a sound card comes with ALSA's timer", async () => {
  const text = "rules: [{name: timer, match: {subsystem: sound, name: timer}}]\noffer: [{name: audio, with: timer}]";
  expect((await offersOn(recorded(), text)).files).toEqual([expect.stringMatching(/controlC0 .*pcmC0D0p snd\/timer$/)]);
});

const adapter = (number: number, ...names: string[]) => names.map((name) => `dvb/adapter${number}/${name}`).join(" ");
const amd = (machine: Machine) => layouts.gpu(machine, "1002:744c", "amdgpu");
const plug =
  (stick, place = "0/2") =>
  (machine: Machine) =>
    machine.plug(stick(), place);
const tuner = (machine: Machine) => layouts.rtl2832u(machine, "15f4:0131", 2);
const chips = (machine: Machine) => {
  layouts.gpioChip(machine, 0, 32, "soc");
  layouts.gpioChip(machine, 1, 0, "expander");
};
const ROCKCHIP = `
rules:
  - {name: codec, match: {subsystem: mpp_class}}
  - {name: rga, match: {subsystem: misc, name: rga}}
  - {name: heaps, match: {subsystem: dma_heap}}
offer: [{name: codec, with: [rga, heaps]}]`;

test.each([
  [
    "an RTL-SDR keeps its DVB files and gains raw USB",
    [layouts.rtl2832u],
    "offer: [rtl-sdr]",
    [`${adapter(0, "demux0", "dvr0", "frontend0", "net0")} lirc0 usb`],
  ],
  [
    "an RTL-SDR's remote control does not withhold raw USB",
    [layouts.rtl2832u],
    "offer: [{name: rtl-sdr, files: usb}]",
    ["usb"],
  ],
  ["a USB tuner can stream", [tuner], "offer: [dvb]", [adapter(0, "frontend0", "demux0", "dvr0", "frontend1", "net0")]],
  [
    "each adapter of a PCI tuner has its own files",
    [layouts.twinTunerCard],
    "offer: [{name: dvb, files: dvb}]",
    [adapter(0, "frontend0", "demux0", "dvr0", "frontend1", "net0"), adapter(1, "frontend0", "demux0", "dvr0", "net0")],
  ],
  [
    "a tuner's file that is offered by itself stays with that offer",
    [layouts.twinTunerCard],
    "rules: [{name: net, match: {subsystem: dvb, name: dvb1.net0}}]\noffer: [dvb, net]",
    [expect.any(String), adapter(1, "frontend0", "demux0", "dvr0"), adapter(1, "net0")],
  ],
  [
    "each Hailo card gets its own parentless node",
    [
      (machine) => layouts.hailo(machine, "0000:02:00.0", false),
      (machine) => layouts.hailo(machine, "0000:01:00.0", false),
    ],
    "offer: [hailo]",
    ["hailo1", "hailo0"],
  ],
  [
    "a newer Hailo driver's node is given once",
    [(machine) => layouts.hailo(machine, "0000:01:00.0", true)],
    "offer: [hailo]",
    ["hailo0"],
  ],
  ["a GPIO chip by the name of its file", [chips], offering("{subsystem: gpio, name: gpiochip0}"), ["gpiochip0"]],
  ["a GPIO chip by its label", [chips], offering("{subsystem: gpio, attributes: {label: expander}}"), ["gpiochip1"]],
  ["ROCm", [amd, layouts.kfd], "offer: [{name: gpu-amd, files: [render], with: [kfd]}]", ["dri/renderD128 kfd"]],
  ["Rockchip's codec", [layouts.rockchip], ROCKCHIP, ["mpp_service rga dma_heap/cma dma_heap/system"]],
  [
    "the kernel's own devices",
    [layouts.miscDevices, layouts.kfd],
    "offer: [kvm, {name: tun, shares: 1000}, kfd]",
    ["kvm", "net/tun", "kfd"],
  ],
  [
    "one offer of two interfaces is one device",
    [plug(layouts.twoRadios)],
    offering("{usb: '10c4:8a2a', interface: [0, 1]}"),
    ["ttyUSB0 ttyUSB1"],
  ],
  [
    "an offer of the whole stick gets nothing once an interface is taken",
    [plug(layouts.twoRadios)],
    "rules: [{name: stick, match: {usb: '10c4:8a2a'}}]\noffer: [zigbee, stick]",
    ["ttyUSB1"],
  ],
  [
    "a stick's other interface can be a companion",
    [plug(layouts.twoRadios)],
    "offer: [{name: zigbee, with: zwave}]",
    ["ttyUSB1 ttyUSB0"],
  ],
])("%s", async (_, steps, text, files) => {
  expect(await offersOn(machineWith(...steps), text)).toMatchObject({ files, warnings: [] });
});

const printerWithCardReader = () => ({
  id: "03f0:2b17",
  interfaces: [{ class: "07", driver: "usblp", files: [file("usbmisc", 180, "usb/lp#")] }, { class: "08" }],
});

test.each([
  [
    [layouts.rtl2832u],
    "offer: [{name: rtl-sdr, files: [dvb]}]",
    "gives no raw USB, which librtlsdr opens; to add it, say files: [usb, dvb]",
  ],
  [
    [layouts.rtl2832u],
    offering("{serial: '00000001'}"),
    "gives no raw USB, which librtlsdr opens; to add it, say files: [usb, dvb, other]",
  ],
  [
    [plug(printerWithCardReader)],
    "offer: [printer]",
    "gives no raw USB, which would reach its block files; add block to files to allow it: files: [usb, other, block]",
  ],
  [
    [plug(layouts.twoRadios)],
    offering("{usb: '10c4:8a2a', interface: 1}", "files: [serial, usb]"),
    "gives no raw USB, which would reach its other interfaces; take interface out of the rule",
  ],
  [
    [plug(() => ({ id: "1546:01a8", interfaces: [{ class: "02" }] }))],
    "offer: [gps]",
    "has no serial file, which gpsd opens: is its driver missing?",
  ],
  [
    [(machine) => layouts.hailo(machine, "0000:01:00.0", false), amd],
    "rules: [{name: node, match: {subsystem: hailo_chardev}}]\noffer: [hailo, {name: gpu-amd, with: node}]",
    "is offered with node, which has no file to give",
  ],
  [
    [layouts.vfioCard],
    "offer: [gpu-nvidia]",
    "is set aside for a VM: it is bound to vfio-pci, so its own driver makes no files",
  ],
  [
    [(machine) => layouts.gpu(machine, "10de:2204", "nvidia")],
    "offer: [gpu-nvidia]",
    "gives less than its usual software needs: CUDA opens /dev/nvidia*, which sysfs does not list; use NVIDIA's device plugin",
  ],
  [
    [(machine) => layouts.gpu(machine, "1002:74a1", "amdgpu", { code: "1200" })],
    "offer: [gpu-amd]",
    "needs kfd too for ROCm; say with: [kfd]",
  ],
  [
    [(machine) => layouts.gpu(machine, "8086:3e92", "i915", { display: true })],
    "offer: [gpu-intel]",
    "also gives /dev/fb0, /dev/i2c-0, which reach the console and the monitors; for compute and video, say files: [render]",
  ],
  [
    [amd],
    "offer: [{name: gpu-amd, with: kfd}]",
    "is offered with kfd, which has no device here that is not itself offered",
  ],
  [
    [amd, layouts.kfd],
    "rules: [{name: compute, match: {subsystem: kfd}}]\noffer: [{name: gpu-amd, with: kfd}, compute]",
    "is offered with kfd, which has no device here that is not itself offered",
  ],
  [
    [amd, plug(layouts.usbDisk)],
    "rules: [{name: disk, match: {class: storage}}]\noffer: [{name: gpu-amd, with: disk}]",
    "is offered with disk, which has no file to give",
  ],
])("an offer says what it lacks: $2", async (steps, text, warning) => {
  expect((await offersOn(machineWith(...steps), text)).warnings).toEqual([warning]);
});

test.each([
  [amd, "{name: gpu-amd, files: drm, path: /dev/dri/renderD128}", "/dev/dri/renderD128", "/dev/dri/renderD128"],
  [amd, "{name: gpu-amd, path: /dev/dri/renderD130}", "/dev/dri/renderD130", "/dev/dri/renderD128"],
  [amd, "{name: gpu-amd, path: /dev/gpu}", "/dev/gpu", "/dev/dri/card0"],
  [tuner, "{name: dvb, path: /dev/tuner}", "/dev/tuner", "/dev/dvb/adapter0/frontend0"],
  [tuner, "{name: dvb, path: /dev/dvb/adapter3/dvr0}", "/dev/dvb/adapter3/dvr0", "/dev/dvb/adapter0/dvr0"],
  [plug(layouts.twoRadios), "{name: zigbee, path: /dev/ttyUSB0}", "/dev/ttyUSB0", "/dev/ttyUSB1"],
  [plug(layouts.twoRadios), "zigbee", "/dev/hwlabel/zigbee", "/dev/ttyUSB1"],
  [plug(layouts.twoRadios), "{name: zigbee, with: zwave}", "/dev/hwlabel/zwave", "/dev/ttyUSB0"],
])("with the offer $1, the path $2 leads to $3", async (step, offer, path, hostPath) => {
  expect((await offersOn(machineWith(step), `offer: [${offer}]`)).at(path)).toBe(hostPath);
});

test("`path` stays on the file that it had before the catalog added raw USB", async () => {
  expect((await offersOn(recorded(), "offer: [{name: ups, path: /dev/ups}]")).at("/dev/ups")).toBe("/dev/hidraw0");
});

const EVERY_KIND = "files: [serial, usb, hidraw, other, block, input]";

test.each([
  ["{usb: '0781:5581'}", "usb sg0 sda"],
  ["{usb: '046d:c31c'}", "usb hidraw0 input/event0"],
  ["{subsystem: hidraw}", "hidraw0"],
  ["{subsystem: block}", "sda"],
  ["{subsystem: misc, name: uinput}", "uinput"],
])("a restricted offer gives nothing of %s, directly or through `with`", async (match, unrestricted) => {
  const root = machineWith(
    plug(layouts.usbDisk),
    plug(layouts.keyboard, "0/3"),
    plug(ftdi, "0/4"),
    layouts.miscDevices,
  );
  const sorted = ({ files }) => files.map((names) => names.split(" ").sort().join(" "));
  expect(sorted(await offersOn(root, offering(match, EVERY_KIND)))).toEqual(sorted({ files: [unrestricted] }));
  for (const more of [EVERY_KIND, ""])
    expect((await offersOn(root, offering(match, more), ["it"])).files).toEqual([""]);

  const rules = `rules: [{name: it, match: {usb: '0403:6001'}}, {name: prize, match: ${match}}]`;
  const text = `${rules}\noffer: [{name: it, files: [serial, block, input], with: prize}]`;
  expect((await offersOn(root, text)).files).toEqual([expect.stringMatching(/^ttyUSB0 ./)]);
  expect((await offersOn(root, text, ["it"])).files).toEqual(["ttyUSB0"]);
});

test("a restricted offer gives raw USB where that is safe, and takes no companion from another offer", async () => {
  expect((await offersOn(recorded(), "offer: [ups]", ["ups"])).files).toEqual(["hidraw0 usb/hiddev0 usb"]);
  const text =
    "rules: [{name: mine, match: {subsystem: kfd}}]\noffer: [{name: gpu-amd, files: render, with: kfd}, mine]";
  expect((await offersOn(machineWith(amd, layouts.kfd), text, ["mine"])).files).toEqual(["dri/renderD128 kfd"]);
});
