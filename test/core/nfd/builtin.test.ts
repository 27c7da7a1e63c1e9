import { expect, test } from "vitest";
import { nfdBuiltinLabels, nfdBuiltinSubject } from "../../../agent/core/nfd/labels.ts";
import { pci, usb } from "./rules.ts";

const names = (...devices) => [...nfdBuiltinLabels(devices).keys()].map((key) => key.split("/")[1]);

test("a USB device is labelled by its own class, and by its interfaces only if that is 00", () => {
  expect(names(usb("5986:0706", { class: "ef", interfaceClasses: ["0e"] }))).toEqual(["usb-ef_5986_0706.present"]);
  expect(names(usb("0658:0200", { class: "02", interfaceClasses: ["ff"] }))).toEqual([]);
  expect(names(usb("046d:0825", { class: "00", interfaceClasses: ["0e", "0e", "01", "fe"] }))).toEqual([
    "usb-0e_046d_0825.present",
    "usb-fe_046d_0825.present",
  ]);
});

test("displays, co-processors and accelerators are labelled, and no other PCI function", () => {
  const devices = ["030200", "0b4000", "120000", "020000", "0b0000", "040300"].map((code) =>
    pci("10de:2204", { class: code }),
  );
  expect(names(...devices)).toEqual(["pci-0302_10de.present", "pci-0b40_10de.present", "pci-1200_10de.present"]);
});

test("a function with an sriov_totalvfs file is capable, even if that says 0", () => {
  expect(names(pci("8086:a780", { sriovTotalVfs: "0" }))).toEqual([
    "pci-0300_8086.present",
    "pci-0300_8086.sriov.capable",
  ]);
});

test.each([
  "feature.node.kubernetes.io/cpu-cpuid.AVX",
  "feature.node.kubernetes.io/kernel-version.major",
  "feature.node.kubernetes.io/pci-10de.present",
  "feature.node.kubernetes.io/pci-0200_8086.present",
  "feature.node.kubernetes.io/usb-02_0658_0200.present",
  "feature.node.kubernetes.io/usb-ff_10c4_ea60_0001.present",
  "feature.node.kubernetes.io/usb-ff_10c4_ea60.sriov.capable",
  "profile.node.kubernetes.io/usb-ff_10c4_ea60.present",
  "usb-ff_10c4_ea60.present",
])("%s is no key that we could write, so it is not ours to remove", (key) => {
  expect(nfdBuiltinSubject(key)).toBeUndefined();
});
