import { expect, test } from "vitest";
import { eventBytes, recordName, recordText, type UdevDevice } from "../../../agent/plugin/udev/formats.ts";

const STICK: UdevDevice = {
  folder: "devices/pci0000:00/0000:00:14.0/usb1/1-3",
  subsystem: "usb",
  number: "c189:3",
  kernelProperties: { DEVNAME: "/dev/bus/usb/001/004", DEVTYPE: "usb_device" },
  properties: { ID_BUS: "usb", ID_MODEL: "Zähler" },
  links: ["one", "folder/two"],
  initializedAt: 42,
};

const entriesOf = (event: Buffer) => event.subarray(40).toString().split("\0").slice(0, -1);

test("a record is named after the device's number, or else after its subsystem and name", () => {
  expect(recordName(STICK)).toBe("c189:3");
  expect(recordName({ ...STICK, number: undefined, folder: `${STICK.folder}/1-3:1.0` })).toBe("+usb:1-3:1.0");
});

test("a record has the links and udev's own properties", () => {
  expect(recordText(STICK)).toBe("S:one\nS:folder/two\nI:42\nE:ID_BUS=usb\nE:ID_MODEL=Zähler\nV:1\n");
});

test("an event has libudev's header, and the kernel's properties too", () => {
  const event = eventBytes("add", STICK, 7);
  expect(event.toString("hex", 0, 20)).toBe("6c69627564657600feedcafe2800000028000000");
  expect(event.readUInt32LE(20)).toBe(event.length - 40);
  expect(entriesOf(event)).toEqual([
    "DEVNAME=/dev/bus/usb/001/004",
    "DEVTYPE=usb_device",
    "ID_BUS=usb",
    "ID_MODEL=Zähler",
    "DEVLINKS=/dev/one /dev/folder/two",
    "ACTION=add",
    "DEVPATH=/devices/pci0000:00/0000:00:14.0/usb1/1-3",
    "SUBSYSTEM=usb",
    "SEQNUM=7",
    "USEC_INITIALIZED=42",
  ]);
});

test.for([
  ["usb", "usb_device", "0577c5e527f8f50c"],
  ["block", "disk", "f0031db77bcbc5ee"],
  ["input", undefined, "c1a2847000000000"],
])("an event of %s has the hashes that libudev's socket filter looks for", ([subsystem, DEVTYPE, hashes]) => {
  const event = eventBytes("remove", { ...STICK, subsystem, kernelProperties: DEVTYPE ? { DEVTYPE } : {} }, 1);
  expect(event.toString("hex", 24, 40)).toBe(`${hashes}0000000000000000`);
});

test("no text starts an entry of its own, or replaces what the event is about", () => {
  const device = {
    ...STICK,
    kernelProperties: { ACTION: "remove", SUBSYSTEM: "block" },
    properties: { ID_MODEL: "a\nS:sda\rb\0DEVNAME=/dev/sda" },
    links: [],
  };
  expect(recordText(device)).toBe("I:42\nE:ID_MODEL=a_S:sda_b_DEVNAME=/dev/sda\nV:1\n");
  expect(entriesOf(eventBytes("add", device, 1)).slice(0, 3)).toEqual([
    "ACTION=add",
    "SUBSYSTEM=usb",
    "ID_MODEL=a_S:sda_b_DEVNAME=/dev/sda",
  ]);
});
