import { expect, test } from "vitest";
import { formatRequirement } from "../../../agent/core/labels/selector.ts";
import { parseNeed } from "../../../agent/core/scheduling/need.ts";
import { UsageError } from "../../../agent/core/text/errors.ts";

test.each([
  ["zigbee", undefined, "p.io/zigbee=true"],
  ["0403:6001", undefined, "p.io/usb.0403.6001=true"],
  [" 0x10C4:0XEA60 ", undefined, "p.io/usb.10c4.ea60=true"],
  ["usb:051D:0002", undefined, "p.io/usb.051d.0002=true"],
  ["PCI:10DE:2204", undefined, "p.io/pci.10de.2204=true"],
  ["usb.class.video", undefined, "p.io/usb.class.video=true"],
  ["p.io/usb.10C4.EA60.serial.A5bC", undefined, "p.io/usb.10c4.ea60.serial.A5bC=true"],
  ["example.com/gpu", undefined, "example.com/gpu"],
  ["example.com/gpu=intel", undefined, "example.com/gpu=intel"],
  ["zigbee", 2, "p.io/zigbee.count>1"],
  ["p.io/zigbee.count", 3, "p.io/zigbee.count>2"],
  ["pci:10de:2204", 1, "p.io/pci.10de.2204.count>0"],
])("%s, at least %s, means %s", (label, atLeast, meaning) => {
  expect(formatRequirement(parseNeed(label, "p.io", atLeast).requirement)).toBe(meaning);
});

test.each([
  ["", undefined],
  ["403:6001", undefined],
  ["0403:60011", undefined],
  ["zig bee", undefined],
  ["a/b/c", undefined],
  ["a=b=c", undefined],
  ["usb.class.video", 2],
  ["usb.0403.6001.serial.A", 2],
  ["example.com/gpu=intel", 2],
])("%j, at least %s, is wrong usage", (label, atLeast) => {
  expect(() => parseNeed(label, "hwlabel", atLeast)).toThrow(UsageError);
});
