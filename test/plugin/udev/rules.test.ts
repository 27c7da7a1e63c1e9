import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Sysfs } from "../../../agent/core/devices/sysfs.ts";
import { scanUsb } from "../../../agent/core/devices/usb.ts";
import { eventBytes } from "../../../agent/plugin/udev/formats.ts";
import { describeDevice } from "../../../agent/plugin/udev/rules.ts";
import { comparable, parseUdevadm, type UdevProperties } from "../../support/guest/udevd.ts";
import { scratchDir } from "../../support/scratch.ts";
import { FakeSysfs, unpackSysfs } from "../../support/sysfs.ts";

const RECORDED = join(import.meta.dirname, "../../fixtures/qemu-peripherals/udev.jsonl");
const RADIO = "devices/platform/dummy_hcd.3/usb6/6-1";
const KEYS = "devices/platform/dummy_hcd.4/usb7/7-1/7-1:1.0/0003:1209:0001.0002/input/input9";

function peripherals() {
  const root = unpackSysfs("qemu-peripherals", scratchDir());
  const sysfs = new Sysfs(root);
  async function describe(folder: string, path?: string) {
    const usbDevice = (await scanUsb(sysfs)).devices.find(({ port }) => port === /\/(\d+-\d+)(\/|$)/.exec(folder)?.[1]);
    return describeDevice(sysfs, { folder, usbDevice, file: path && { path, number: "c1:1" } }, 1);
  }
  return { tree: new FakeSysfs(root), describe };
}

test("each device has the properties and links that a real udevd gave it", async () => {
  const { describe } = peripherals();
  const all: UdevProperties[] = readFileSync(RECORDED, "utf8").trim().split("\n").map(JSON.parse);
  // No holder gets a root hub, a disk has no record, and these input devices are neither keyboards nor mice.
  const expected = all
    .filter(({ DEVNAME, SUBSYSTEM }) => DEVNAME || SUBSYSTEM === "usb" || SUBSYSTEM === "sound")
    .filter(
      ({ DEVPATH, SUBSYSTEM }) => !/\/(usb\d+|\d+-0:1\.0)$/.test(DEVPATH) && !["block", "input"].includes(SUBSYSTEM),
    );
  expect(expected.length).toBeGreaterThan(35);
  for (const properties of expected) {
    const event = eventBytes("add", await describe(properties.DEVPATH.slice(1), properties.DEVNAME), 1);
    const [{ ACTION, SEQNUM, ...given }] = parseUdevadm(event.subarray(40).toString().replaceAll("\0", "\n"));
    expect.soft(comparable(given)).toEqual(comparable(properties));
  }
});

test("a device's strings stay text in its properties and links", async () => {
  const { tree, describe } = peripherals();
  tree.write(RADIO, { manufacturer: "../Müller\\x", product: "A\nE:ID_BUS=ata", serial: "1 2/3" });
  const { properties, links } = await describe(`${RADIO}/6-1:1.0/ttyUSB0/tty/ttyUSB0`, "/dev/ttyUSB0");
  expect(properties).toMatchObject({
    ID_BUS: "usb",
    ID_VENDOR: ".._Müller\\x",
    ID_VENDOR_ENC: "..\\x2fMüller\\x5cx",
    ID_MODEL: "A_E:ID_BUS=ata",
    ID_MODEL_ENC: "A\\x0aE:ID_BUS=ata",
    ID_SERIAL_SHORT: "1_2_3",
  });
  expect(links).toContain("serial/by-id/usb-.._Müller\\x_A_E:ID_BUS=ata_1_2_3-if00-port0");
});

test.for([
  ["a keyboard", "KEY=1000000000007 ff9f207ac14057ff febeffdfffefffff fffffffffffffffe", ["KEY", "KEYBOARD"], "kbd"],
  ["a mouse", "KEY=70000 0 0 0 0\nREL=903", ["MOUSE"], "mouse"],
  ["a few keys", "KEY=3000000000000 0 0", ["KEY"], undefined],
] as const)("an input device that is %s is known for one", async ([, uevent, kinds, ending]) => {
  const { tree, describe } = peripherals();
  tree.write(KEYS, { uevent });
  tree.write(`${KEYS}/event9`, { dev: "13:73" });
  tree.link(`${KEYS}/event9/subsystem`, "class/input");
  const { properties, links } = await describe(`${KEYS}/event9`, "/dev/input/event9");
  expect(Object.keys(properties).filter((name) => name.startsWith("ID_INPUT_"))).toEqual(
    kinds.map((kind) => `ID_INPUT_${kind}`),
  );
  const stems = ["by-id/usb-1209_0001_PRIVATE1", "by-path/platform-dummy_hcd.4-usb-0:1:1.0"];
  expect(links).toEqual(ending ? stems.map((stem) => `input/${stem}-event-${ending}`) : []);
});
