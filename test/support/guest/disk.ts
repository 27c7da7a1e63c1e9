import { createHash } from "node:crypto";
import { copyFileSync, cpSync, lstatSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { cacheDir, cached, showProgress } from "../control-plane/cache.ts";
import { run } from "../control-plane/run.ts";
import { findTool } from "../control-plane/tools.ts";
import { unpackAlone, unpackFromRelease, unpackKernel, unpackWithDependencies } from "./debian.ts";
import { hostProgram } from "./host-programs.ts";

// dash, because the shell of busybox prefers its own lesser ip, unshare and setpriv to the real ones.
const PACKAGES = [
  ...["busybox-static", "kmod", "util-linux", "iproute2", "usbutils", "pciutils", "libstdc++6", "libatomic1"],
  ...["libudev1", "dash", "containernetworking-plugins", "apparmor"],
];
// What users run on their devices. The packages' full dependencies would bring daemons, Perl and Ghostscript.
const PROGRAMS = ["nut-server", "nut-client", "rtl-sdr", "cups", "v4l-utils", "alsa-utils", "libdrm-tests"];
const PROGRAM_LIBRARIES = [
  ...["libusb-1.0-0", "librtlsdr0", "libcups2", "libv4l-0", "libasound2", "libdrm2"],
  ...["libnss3", "libwrap0", "libupsclient6"],
];
// Debian 12's containerd has no CDI, by which a claim's devices reach a container.
const RUNTIME = { release: "trixie", packages: ["containerd", "runc", "libc6", "libseccomp2"] };
const BOOT_MODULES = ["virtio_pci", "virtio_blk", "crc32c_generic", "ext4"];
const MODULES = [
  ...["virtio_console", "virtio_net", "virtio_rng", "9pnet_virtio", "9p", "overlay", "veth"],
  ...["xhci_pci", "usbhid", "hid_generic", "usb_storage", "sd_mod", "ftdi_sio"],
];
// Loading takes time, so a test that wants one of these runs modprobe.
const SPARE_MODULES = [
  ...["dummy_hcd", "libcomposite", "usb_f_acm", "usb_f_serial", "usb_f_hid", "usb_f_printer", "usb_f_ss_lb"],
  ...["usb_f_mass_storage", "usb_f_midi", "usb_f_ecm", "usb_f_fs"],
  ...["cdc_acm", "cdc_ether", "usblp", "option", "cp210x", "ch341", "snd_usb_audio", "snd_seq"],
  ...["dvb_usb_rtl28xxu", "rtl2832", "rtl2832_sdr", "r820t"],
  ...["evdev", "joydev", "uinput", "uhid", "bochs", "vgem", "virtio_gpu", "vivid", "i2c_dev", "i2c_stub"],
  ...["tun", "fuse", "loop", "sg", "nvme", "vfio_pci", "vfio_iommu_type1", "autofs4"],
];

/** The guest's kernel, initramfs and root disk, built once for each version of this recipe, of Node and of the kubelet. */
export async function guestDisk() {
  const kubelet = await findTool("kubelet");
  const recipe = ["disk.ts", "debian.ts", "files/init", "files/initrd-init"].map((file) => readFileSync(own(file)));
  const inputs = [...recipe, process.version, await run(kubelet, ["--version"])].join("\n");
  const path = join(cacheDir, `guest-${createHash("sha256").update(inputs).digest("hex").slice(0, 12)}`);
  await cached(path, async (draft) => {
    showProgress(`Building the QEMU guest from Debian's packages, into ${path}`);
    await build(draft, kubelet);
  });
  return {
    kernel: join(path, "vmlinuz"),
    initrd: join(path, "initrd.cpio"),
    root: join(path, "root.ext4"),
    busybox: join(path, "busybox"),
  };
}

function own(file: string) {
  return join(import.meta.dirname, file);
}

async function build(out: string, kubelet: string) {
  const [kernel, root, initrd] = ["kernel", "root", "initrd"].map((name) => join(out, name));
  const version = await unpackKernel(kernel);
  await unpackWithDependencies([...PACKAGES, ...PROGRAM_LIBRARIES], root);
  await unpackAlone(PROGRAMS, root);
  await unpackFromRelease(RUNTIME.release, RUNTIME.packages, root);
  await run(hostProgram("depmod"), ["-b", kernel, version]);
  cpSync(join(kernel, `boot/vmlinuz-${version}`), join(out, "vmlinuz"));
  const busybox = join(out, "busybox");
  cpSync(join(root, "bin/busybox"), busybox);

  for (const folder of ["dev", "disk", "modules"]) mkdirSync(join(initrd, folder), { recursive: true });
  cpSync(busybox, join(initrd, "bin/busybox"));
  cpSync(own("files/initrd-init"), join(initrd, "init"));
  for (const [order, file] of (await moduleFiles(kernel, version, BOOT_MODULES)).entries()) {
    cpSync(file, join(initrd, "modules", `${100 + order}-${basename(file)}`));
  }
  const pack = 'find . | "$0" --quiet -o -H newc -R 0:0 >../initrd.cpio';
  await run("sh", ["-c", pack, hostProgram("cpio")], { cwd: initrd });

  const indexes = ["order", "builtin", "builtin.modinfo"].map(
    (kind) => `${kernel}/lib/modules/${version}/modules.${kind}`,
  );
  for (const file of [...indexes, ...(await moduleFiles(kernel, version, [...MODULES, ...SPARE_MODULES]))]) {
    cpSync(file, join(root, "usr", relative(kernel, file)));
  }
  await run(hostProgram("depmod"), ["-b", root, version]);
  await furnish(root, busybox, kubelet);
  await run(hostProgram("mke2fs"), ["-q", "-t", "ext4", "-O", "^has_journal", "-d", root, `${out}/root.ext4`, "6G"]);
  for (const folder of [kernel, root, initrd]) rmSync(folder, { recursive: true });
}

/** The files of these modules and of what they need, in loading order. Nothing is loaded. */
async function moduleFiles(kernel: string, version: string, modules: string[]) {
  const where = ["--config", "/dev/null", "--dirname", kernel, "--set-version", version];
  const plan = await run(hostProgram("modprobe"), [...where, "--show-depends", "--all", ...modules]);
  return [...new Set([...plan.matchAll(/^insmod (.+\.ko\S*)/gm)].map(([, file]) => file))];
}

async function furnish(root: string, busybox: string, kubelet: string) {
  for (const folder of ["proc", "sys", "dev", "run", "tmp", "share", "var/log"]) {
    mkdirSync(join(root, folder), { recursive: true });
  }
  symlinkSync("../run", join(root, "var/run"));
  for (const applet of (await run(busybox, ["--list"])).trim().split("\n")) {
    const [inBin, inSbin] = ["usr/bin", "usr/sbin"].map((folder) => join(root, folder, applet));
    const taken = [inBin, inSbin].some((path) => lstatSync(path, { throwIfNoEntry: false }));
    if (!taken) symlinkSync("busybox", inBin);
  }
  cpSync(own("files/init"), join(root, "init"));
  await copyNode(root);
  copyFileSync(kubelet, join(root, "usr/bin/kubelet"));
  const etc = {
    modules: MODULES.join("\n"),
    passwd: "root:x:0:0::/:/bin/sh",
    group: "root:x:0:",
    hosts: "127.0.0.1 localhost",
    "resolv.conf": "",
    "machine-id": "1".repeat(32),
  };
  for (const [name, content] of Object.entries(etc)) writeFileSync(join(root, "etc", name), `${content}\n`);
}

/** conda-forge's Node, unlike the official one, is spread over libraries, which it looks for in `../lib`. */
async function copyNode(root: string) {
  copyFileSync(process.execPath, join(root, "usr/bin/node"));
  for (const [, name, path] of (await run("ldd", [process.execPath])).matchAll(/(\S+) => (\/\S+)/g)) {
    if (!/^(\/usr)?\/lib/.test(path)) copyFileSync(path, join(root, "usr/lib", name));
  }
}
