import { expect, test } from "vitest";
import { file, ftdi, type InterfaceSpec, serialPort } from "../../plugin/machine.ts";
import { createStepped } from "../../plugin/stepped.ts";
import { scratchDir } from "../../support/scratch.ts";
import { unpackSysfs } from "../../support/sysfs.ts";

const RAW = "(raw USB)";

/** The number at each path of a container that has every available device. */
async function given(node: Awaited<ReturnType<typeof createStepped>>) {
  const ids = await node.settle();
  const paths = Object.entries(ids.length > 0 ? node.allocate(...ids).numbers() : {});
  return Object.fromEntries(
    paths.map(([path, number]) => [path.startsWith("/dev/hwlabel/.usb/") ? RAW : path, number]),
  );
}

const offering = (match: object, offer = {}, dir = scratchDir(), root?: string) =>
  createStepped(dir, { rules: [{ name: "it", match }], offer: [{ name: "it", ...offer }] }, root);

test.each([
  ["a keyboard", "0627:0001", undefined, []],
  ["a keyboard", "0627:0001", ["hidraw"], []],
  ["a keyboard", "0627:0001", ["hidraw", "input"], ["/dev/hidraw0", "/dev/input/event1"]],
  ["a keyboard", "0627:0001", ["usb"], []],
  ["a keyboard", "0627:0001", ["usb", "input"], [RAW, "/dev/input/event1"]],
  ["a disk", "46f4:0001", undefined, []],
  ["a disk", "46f4:0001", ["usb", "other"], []],
  ["a disk", "46f4:0001", ["block"], ["/dev/bsg/0:0:0:0", "/dev/sda"]],
  ["a card reader", "08e6:4433", undefined, [RAW]],
])("on a recorded tree, %s (%s) with the files %j gives %j", async (_, usb, files, paths) => {
  const node = await offering({ usb }, { files }, scratchDir(), unpackSysfs("qemu-hubs", scratchDir()));
  expect(Object.keys(await given(node)).sort()).toEqual(paths);
});

const video = (index: number) => ({ ...file("video4linux", 81, "video#"), attributes: { index: `${index}` } });
const usbCases: [string, InterfaceSpec[], object, Record<string, string>][] = [
  [
    "a camera has its capture node first, and keeps its button",
    [
      {
        class: "0e",
        files: [video(1), video(0), file("media", 240, "media#", "media#"), file("input", 13, "input/event#")],
      },
    ],
    {},
    {
      "/dev/hwlabel/it": "c81:1",
      "/dev/video1": "c81:1",
      "/dev/hwlabel/it-1": "c81:0",
      "/dev/video0": "c81:0",
      "/dev/media0": "c240:0",
    },
  ],
  [
    "a sound card",
    [
      {
        class: "01",
        files: ["controlC0", "pcmC0D0p"].map((name) => file("sound", 116, `snd/${name}`, `sound/card0/${name}`)),
      },
    ],
    {},
    { "/dev/snd/controlC0": "c116:0", "/dev/snd/pcmC0D0p": "c116:1" },
  ],
  [
    "a tuner",
    [
      {
        class: "ff",
        files: ["demux0", "frontend0"].map((name) => file("dvb", 212, `dvb/adapter0/${name}`, `dvb/dvb0.${name}`)),
      },
    ],
    {},
    { "/dev/dvb/adapter0/demux0": "c212:0", "/dev/dvb/adapter0/frontend0": "c212:1" },
  ],
  [
    "a tuner's remote control does not keep raw USB back",
    [{ class: "ff", files: [file("input", 13, "input/event#", "rc/rc0/input/input9/event#")] }],
    { files: ["usb"] },
    { [RAW]: "c189:1" },
  ],
  [
    "a HID sensor",
    [{ class: "03", files: [file("hidraw", 245, "hidraw#")] }],
    {},
    { [RAW]: "c189:1", "/dev/hidraw0": "c245:0" },
  ],
  ["a printer", [{ class: "07", files: [file("usbmisc", 180, "usb/lp#")] }], {}, { "/dev/usb/lp0": "c180:0" }],
  ["a disk with no driver gives no raw USB", [{ class: "08" }], {}, {}],
  ["nor does a keyboard with none", [{ class: "03", protocol: "01" }], { files: ["usb"] }, {}],
  [
    "nor an input file of an unknown subsystem",
    [{ class: "ff", files: [file("input7", 13, "input/event#")] }],
    { files: ["usb", "other"] },
    {},
  ],
  [
    "ports are in the driver's order, and `path` is the first",
    [{ class: "ff", files: [serialPort(1), serialPort(0)] }],
    { path: "/dev/ttyS9" },
    {
      "/dev/hwlabel/it": "c188:1",
      "/dev/serial/by-id/usb-1234_5678-if00-port0": "c188:1",
      "/dev/ttyS9": "c188:1",
      "/dev/hwlabel/it-1": "c188:0",
      "/dev/serial/by-id/usb-1234_5678-if00-port1": "c188:0",
    },
  ],
];

test.each(usbCases)("USB: %s", async (_, interfaces, offer, numbers) => {
  const node = await offering({ usb: "1234:5678" }, offer);
  node.machine.plug({ id: "1234:5678", interfaces }, "0/1");
  expect(await given(node)).toEqual(numbers);
});

test.each([
  [
    "a GPU",
    [file("drm", 226, "dri/card#"), file("drm", 226, "dri/renderD128")],
    { "/dev/dri/card0": "c226:0", "/dev/dri/renderD128": "c226:1" },
  ],
  ["an NPU", [file("accel", 261, "accel/accel#")], { "/dev/accel/accel0": "c261:0" }],
  ["a Coral card", [file("apex", 120, "apex_#")], { "/dev/apex_0": "c120:0" }],
  [
    "an NVMe disk, whose controller's file reads it too",
    [file("nvme", 241, "nvme#"), file("block", 259, "nvme0n1")],
    {},
  ],
])("PCI: %s", async (_, files, numbers) => {
  const node = await offering({ pci: "8086:1234" });
  node.machine.sysfs.plugPci("0000:01:00.0", { id: "8086:1234", class: "0300" });
  node.machine.addFiles({}, "devices/pci/0000:01:00.0", files);
  expect(await given(node)).toEqual(numbers);
});

test("several devices of one name keep their order in a container when they are replugged in another", async () => {
  const node = await offering({ usb: "0403:6001" });
  const sticks = [ftdi("A"), ftdi("B"), ftdi("C")];
  const order = async () => {
    const numbers = await given(node);
    return ["it", "it-1", "it-2"].map((name) => node.machine.ownerOf(numbers[`/dev/hwlabel/${name}`]));
  };
  for (const [index, stick] of sticks.entries()) node.machine.plug(stick, `0/${index + 1}`);
  const before = await order();
  expect(new Set(before)).toEqual(new Set(sticks));
  for (const stick of sticks) node.machine.unplug(stick);
  for (const [index, stick] of sticks.toReversed().entries()) node.machine.plug(stick, `1/${index + 1}`);
  expect(await order()).toEqual(before);
});

test("a device has the first name that matches it or a part of it, and no path of another name", async () => {
  const node = await createStepped(scratchDir(), {
    rules: [
      { name: "port-1", match: { usb: "0403:6001", serial: "A" } },
      { name: "port", match: { subsystem: "tty" } },
      { name: "stick", match: { usb: "0403:6001" } },
      { name: "render", match: { subsystem: "drm", name: "render*" } },
    ],
    offer: ["port-1", "port", "stick", "render", "gpu-intel"],
  });
  for (const [index, serial] of ["A", "B", "C"].entries()) node.machine.plug(ftdi(serial), `0/${index + 1}`);
  node.machine.sysfs.plugPci("0000:00:02.0", { id: "8086:3e92", class: "0300" });
  node.machine.addFiles({}, "devices/pci/0000:00:02.0", [
    file("drm", 226, "dri/card#"),
    file("drm", 226, "dri/renderD128"),
  ]);
  const numbers = await given(node);
  expect(
    node
      .shares()
      .map(({ name }) => name)
      .sort(),
  ).toEqual(["port", "port", "port-1", "render"]);
  expect(
    Object.keys(numbers)
      .filter((path) => !path.includes("by-id"))
      .sort(),
  ).toEqual(["/dev/dri/renderD128", ...["port", "port-1", "port-2"].map((name) => `/dev/hwlabel/${name}`)]);
  expect(numbers["/dev/hwlabel/port-1"]).toBe("c188:0");
});

test.each(["../../../etc/passwd", "a/b\nc", "$(reboot) \u202e", "x".repeat(250)])(
  "the string %j steers no path",
  async (text) => {
    const node = await offering({ usb: "0403:6001" });
    node.machine.plug({ ...ftdi(text), product: text }, "0/1");
    const { devices } = node.allocate(...(await node.settle()));
    expect(devices[0].containerPath).toBe("/dev/hwlabel/it");
    for (const { hostPath, containerPath } of devices) {
      expect(hostPath).toMatch(/\/run\/devices\/usb-0403-6001-[0-9a-f]{12}\/serial-1\.0-ttyUSB-0\/node$/);
      expect(containerPath).toMatch(/^\/dev\/(hwlabel\/it|serial\/by-id\/usb-[^/\s]{1,251})$/);
    }
  },
);
