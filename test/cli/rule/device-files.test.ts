import { expect, test } from "vitest";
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
