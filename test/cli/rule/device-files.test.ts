import { expect, test } from "vitest";
import { machineWith } from "../../core/offers/offers-on.ts";
import { gpu, sataController } from "../../plugin/layouts.ts";
import { runHwlabel } from "../../support/product.ts";
import { scratchDir } from "../../support/scratch.ts";
import { unpackSysfs } from "../../support/sysfs.ts";

const ruleFor = (path: string) =>
  runHwlabel(["rule", "x", path, "--sysfs-root", unpackSysfs("qemu-peripherals", scratchDir())]);

test.each([
  ["/dev/net/tun", '{subsystem: "misc", name: "tun"}', /^$/],
  ["/dev/video0", '{subsystem: "video4linux", name: "video0"}', /video0 may be another one after a reboot/],
  ["/dev/ttyUSB1", '{usb: "10c4:8a2a"}', /for \/dev\/ttyUSB1 alone, add interface: 1/],
])("rule finds %s on a recorded tree", async (path, match, note) => {
  expect(await ruleFor(path)).toMatchObject({
    code: 0,
    stdout: `rules:\n  - name: x\n    match: ${match}\n`,
    stderr: expect.stringMatching(note),
  });
});

test("rule fails for a file that sysfs does not list", async () => {
  expect(await ruleFor("/dev/nvidia0")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no device here fits"),
  });
});

test.each([
  ["/dev/sr0", '{subsystem: "block", name: "sr0"}'],
  ["/dev/sda2", '{subsystem: "block", name: "sda2"}'],
  ["/dev/fb0", '{subsystem: "graphics", name: "fb0"}'],
  ["/dev/dri/renderD128", '{pci: "8086:3e92"}'],
])("rule names a PCI device for %s only if its offer would give that file", async (path, match) => {
  const root = machineWith(sataController, (machine) => gpu(machine, "8086:3e92", "i915", { display: true }));
  expect((await runHwlabel(["rule", "x", path, "--sysfs-root", root])).stdout).toContain(`match: ${match}\n`);
});
