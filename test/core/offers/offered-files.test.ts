import { expect, test } from "vitest";
import * as layouts from "../../plugin/layouts.ts";
import { file, ftdi, type Machine } from "../../plugin/machine.ts";
import { scratchDir } from "../../support/scratch.ts";
import { unpackSysfs } from "../../support/sysfs.ts";
import { machineWith, offeredOn, offering, offersOn, plug } from "./offers-on.ts";

const recorded = () => unpackSysfs("qemu-peripherals", scratchDir());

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

test("on a recorded tree, a GPU gives the console only if `files` lists it", async () => {
  const gpu = "{pci: '1af4:1050'}";
  expect(await offersOn(recorded(), offering(gpu))).toMatchObject({
    files: ["dri/card0 dri/renderD128"],
    warnings: [],
  });
  expect((await offersOn(recorded(), offering(gpu, "files: [other]"))).files).toEqual(["fb0"]);
  expect((await offersOn(recorded(), offering(gpu, "files: [render]"))).files).toEqual(["dri/renderD128"]);
  expect((await offersOn(recorded(), offering(gpu, "files: [drm]"))).files).toEqual(["dri/card0 dri/renderD128"]);
});

test("on a recorded tree, a sound card comes with ALSA's timer", async () => {
  const text = "rules: [{name: timer, match: {subsystem: sound, name: timer}}]\noffer: [{name: audio, with: timer}]";
  for (const config of ["offer: [audio]", text])
    expect((await offersOn(recorded(), config)).files).toEqual(["snd/controlC0 snd/pcmC0D0p snd/timer"]);
});

const adapter = (number: number, ...names: string[]) => names.map((name) => `dvb/adapter${number}/${name}`).join(" ");
const amd = (machine: Machine) => layouts.gpu(machine, "1002:744c", "amdgpu");
const tuner = (machine: Machine) => layouts.rtl2832u(machine, "15f4:0131", 2);
const chips = (machine: Machine) => {
  layouts.gpioChip(machine, 0, 32, "soc");
  layouts.gpioChip(machine, 1, 0, "expander");
};
const intel = (machine: Machine) => layouts.gpu(machine, "8086:3e92", "i915", { display: true });
const sound = [plug(layouts.webcam), layouts.alsaTimer];
const ADB = "{class: ff, subclass: '42', protocol: '01'}";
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
  ["a camera has no microphone", sound, "offer: [camera]", ["video0 video1 media0"]],
  ["a microphone has no picture", sound, "offer: [audio]", ["snd/controlC1 snd/pcmC1D0c snd/timer"]],
  [
    "`files` gives both functions of a webcam",
    sound,
    "offer: [{name: camera, files: [video, sound]}]",
    ["video0 video1 snd/controlC1 snd/pcmC1D0c snd/timer"],
  ],
  [
    "rules for its interfaces give them to two pods",
    sound,
    `rules:
      - {name: picture, match: {usb: '045e:0779', interface: 0}}
      - {name: voice, match: {usb: '045e:0779', interface: 2}}
offer: [picture, voice]`,
    ["video0 video1 media0", "snd/controlC1 snd/pcmC1D0c snd/timer"],
  ],
  ["a GPU has no console, I2C or AUX file", [intel], "offer: [gpu-intel]", ["dri/card0 dri/renderD128"]],
  ["nor has it under a user's rule", [intel], offering("{pci: '8086:*'}"), ["dri/card0 dri/renderD128"]],
  ["nor has its card node", [intel], offering("{subsystem: drm, name: card0}"), ["dri/card0"]],
  ["a rule for the console gives it", [intel], offering("{subsystem: graphics}"), ["fb0"]],
  [
    "an optical drive has its SCSI generic file, and nothing of the disk beside it",
    [layouts.sataController],
    offering("{subsystem: block, name: 'sr*'}", "files: [block]"),
    ["sr0 sg1"],
  ],
  [
    "a UPS under a user's rule has raw USB",
    [plug(layouts.ups)],
    offering("{usb: '0764:0601'}"),
    ["hidraw0 usb/hiddev0 usb"],
  ],
  [
    "a security key gives no keystrokes",
    [plug(layouts.securityKey)],
    offering("{usb: '1050:*'}"),
    ["hidraw1 usb/hiddev0"],
  ],
  [
    "`input` allows them",
    [plug(layouts.securityKey)],
    offering("{usb: '1050:*'}", "files: [hidraw, input]"),
    ["hidraw0 hidraw1 input/event0"],
  ],
  [
    "a codec whose nodes have one index gives them all",
    [layouts.piVideo],
    offering("{subsystem: platform, name: bcm2835-codec}"),
    ["video10 video11 video12 video18 video31"],
  ],
  [
    "so does an ISP that counts twice",
    [layouts.piVideo],
    offering("{subsystem: platform, name: bcm2835-isp}"),
    ["video13 video20 video14 video21 video15 video22 video16 video23"],
  ],
  ["a phone that is named by its ADB interface has raw USB", [plug(layouts.phone)], offering(ADB), ["ttyACM0 usb"]],
  ["one that is named by its modem has none", [plug(layouts.phone)], offering("{class: communications}"), ["ttyACM0"]],
  [
    "a network adapter has raw USB if it is listed",
    [plug(layouts.canAdapter)],
    offering("{class: ff}", "files: usb"),
    ["usb"],
  ],
  ["a Raspberry Pi's CEC adapter", [layouts.piBoard], "offer: [cec]", ["cec0"]],
  ["AMD's NPU", [layouts.amdNpu], "offer: [npu-amd]", ["accel/accel0"]],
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
  [
    [plug(layouts.securityKey)],
    offering("{class: smartcard}"),
    "gives no raw USB, which would reach its input files; add input to files to allow it: files: [usb, hidraw, other, input]",
  ],
  ...[layouts.keyboard, layouts.wirelessReceiver].map((stick) => [
    [plug(stick)],
    offering("{class: hid}"),
    "has no file to give: /dev/hidraw0 carries keystrokes; to allow that, say files: [hidraw, input]",
  ]),
  [
    [layouts.sataController],
    offering("{subsystem: block, name: sr0}"),
    "has no file to give: it has /dev/sr0, /dev/sg1; list what you want in files, such as files: [block]",
  ],
  [
    [plug(layouts.modem)],
    offering("{usb: '2c7c:0125'}", "path: /dev/ttyUSB2"),
    "has 4 serial ports, and /dev/ttyUSB2 leads to the first, which is the node's /dev/ttyUSB0; to choose another, add interface: 1, 2 or 3 to the rule",
  ],
])("an offer says what it lacks: $2", async (steps, text, warning) => {
  expect((await offersOn(machineWith(...steps), text)).warnings).toEqual([warning]);
});

test.each([
  [layouts.ethernetAdapter, offering("{class: ff}"), /^is a network adapter, .*hostNetwork.*files: \[usb\]/],
  [layouts.canAdapter, offering("{class: ff}"), /^is a network adapter, /],
  [layouts.bluetoothAdapter, offering("{class: wireless}"), /^is a Bluetooth adapter, .*BlueZ.*D-Bus/],
  [layouts.bluetoothAdapter, "offer: [bluetooth]", /^is a Bluetooth adapter, /],
])("an adapter gives no raw USB, and says why: $1", async (stick, text, warning) => {
  expect(await offersOn(machineWith(plug(stick)), text)).toMatchObject({
    files: [""],
    warnings: [expect.stringMatching(warning)],
  });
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

test.each([
  ["tty", "ttyS0"],
  ["tty", "hvc0"],
  ["graphics", "fb0"],
  ["misc", "watchdog"],
  ["ipmi", "ipmi0"],
  ["i2c-dev", "i2c-0"],
])("only the config file can offer the %s device %s", async (subsystem, name) => {
  const root = machineWith(layouts.nodeControls);
  const match = `{subsystem: ${subsystem}, name: ${name}}`;
  expect((await offersOn(root, offering(match))).files).toEqual([name]);
  for (const more of ["", "files: [serial, other]"]) {
    expect(await offersOn(root, offering(match, more), ["it"])).toMatchObject({
      files: [""],
      warnings: [expect.stringContaining(`only the config file can offer /dev/${name}`)],
    });
  }
});

test("a restricted offer gives a USB adapter's ports, and what the catalog names", async () => {
  const root = machineWith(plug(layouts.i2cBridge), layouts.miscDevices, layouts.amdNpu, intel);
  const text = "rules: [{name: it, match: {usb: '04d8:00dd'}}]\noffer: [it, tun, fuse, kvm, npu-amd, gpu-intel]";
  expect((await offersOn(root, text, ["it", "tun", "fuse", "kvm", "npu-amd", "gpu-intel"])).files).toEqual([
    "ttyACM0 hidraw0 i2c-7",
    "net/tun",
    "fuse",
    "kvm",
    "accel/accel0",
    "dri/card0 dri/renderD128",
  ]);
});

test("an I2C bus keeps its slot when the kernel gives it another number", async () => {
  const slotsWith = async (bus: number) => {
    const { devices } = await offeredOn(machineWith(plug(() => layouts.i2cBridge(bus))), offering("{class: hid}"));
    return devices[0].files.map(({ slot }) => slot);
  };
  expect(await slotsWith(12)).toEqual(await slotsWith(7));
});

// The slots are those that release 0.1 wrote to its checkpoint for a holder of each offer.
test.each([
  [
    "a GPU",
    [intel],
    "offer: [gpu-intel]",
    { "drm-card-0": "dri/card0", "other-fb-0": "fb0", "other-ic0-0": "i2c-0", "other-drm_dp_aux-0": "drm_dp_aux0" },
  ],
  ["a camera", sound, "offer: [camera]", { "video-1.0-video-0": "video0", "sound-1.2-pcmCD0c-0": "snd/pcmC1D0c" }],
  [
    "a codec",
    [layouts.piVideo],
    offering("{subsystem: platform, name: bcm2835-codec}"),
    { "video-video-0": "video31" },
  ],
  ["an I2C bridge", [plug(layouts.i2cBridge)], offering("{class: hid}"), { "other-1.2-ic7-0": "i2c-7" }],
  ["a security key", [plug(layouts.securityKey)], offering("{class: smartcard}"), { "hidraw-1.0-hidraw-0": "hidraw0" }],
])("a holder of %s from an earlier release keeps each of its files", async (_, steps, text, held) => {
  const [{ keptFiles }] = (await offeredOn(machineWith(...steps), text)).devices;
  expect(Object.fromEntries(keptFiles.map(({ slot, path }) => [slot, path.slice("/dev/".length)]))).toMatchObject(held);
});

test("a holder keeps no file that `files` rules out, nor an input file that it no longer lists", async () => {
  const keptWith = async (offer: string) => {
    const [{ keptFiles }] = (await offeredOn(machineWith(...sound), `offer: [${offer}]`)).devices;
    return new Set(keptFiles.filter(({ companion }) => !companion).map(({ kind }) => kind));
  };
  expect(await keptWith("{name: camera, files: video}")).toEqual(new Set(["video"]));
  expect(await keptWith("camera")).toEqual(new Set(["video", "sound", "other"]));
});
