// Writes test/fixtures/qemu-peripherals from a guest: npx tsx test/support/guest/record-sysfs.ts
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { run } from "../control-plane/run.ts";
import { startGuest } from "./guest.ts";
import { GADGETS, plugPeripherals, WITH_GPU } from "./peripherals.ts";
import { startUdevd, udevDatabase } from "./udevd.ts";

const FIXTURE = join(import.meta.dirname, "../../fixtures/qemu-peripherals");
const FOLDERS = [
  ...Object.keys(GADGETS).map((_, port) => `platform/dummy_hcd.${port}`),
  ...["pci0000:00/*/usb1", "pci0000:00/0000:00:10.0", "platform/vivid.0", "platform/vgem"],
  ...["virtual/misc/tun", "virtual/misc/fuse", "virtual/sound"],
].map((folder) => `devices/${folder}`);
// Nothing in this guest connects to an API server.
const NO_API_PORT = 0;

const guest = await startGuest(NO_API_PORT, { ...WITH_GPU, programs: { debian: ["udev"] } });
try {
  await plugPeripherals(guest);
  await guest.exec("modprobe vgem");
  cpSync(join(import.meta.dirname, "files/read-sysfs.cjs"), join(guest.share, "read-sysfs.cjs"));
  const entries = JSON.parse(await guest.exec(`cd /sys; node /share/read-sysfs.cjs ${FOLDERS.join(" ")}`));
  writeTree(join(guest.share, "sys"), entries);
  mkdirSync(FIXTURE, { recursive: true });
  const reproducible = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0"];
  await run("tar", ["-czf", join(FIXTURE, "sys.tar.gz"), ...reproducible, "-C", guest.share, "sys"]);
  writeFileSync(join(FIXTURE, "lsusb-t.txt"), await guest.exec("lsusb -t"));

  await startUdevd(guest);
  const recorded = new Set(entries.map(([path]) => `/${dirname(path)}`));
  const known = (await udevDatabase(guest)).filter(({ DEVPATH }) => recorded.has(DEVPATH));
  writeFileSync(join(FIXTURE, "udev.jsonl"), known.map((device) => `${JSON.stringify(device)}\n`).join(""));
} finally {
  await guest.stop();
}

function writeTree(root: string, entries: [path: string, kind: "file" | "link", content: string][]) {
  for (const [name, kind, content] of entries) {
    const path = join(root, name);
    mkdirSync(dirname(path), { recursive: true });
    if (kind === "file") writeFileSync(path, content, "base64");
    else symlinkSync(content, path);
    // Their targets are not recorded, but a reader may ask whether they exist.
    if (/\/(driver|subsystem)$/.test(name)) mkdirSync(resolve(dirname(path), content), { recursive: true });
  }
}
