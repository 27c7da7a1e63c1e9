import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { cacheDir, cached, showProgress } from "../control-plane/cache.ts";
import { startDaemon, stateDir } from "../control-plane/daemon.ts";
import { run } from "../control-plane/run.ts";
import { extractForArm64 } from "../image/base.ts";
import { openChannel } from "./channel.ts";
import { controlHardware } from "./hardware.ts";
import { hostProgram } from "./host-programs.ts";
import { GUEST_IP, isolated, NETDEV, relayToApi } from "./network.ts";

const MODULES = ["virtio_pci", "virtio_net", "xhci_pci", "ftdi_sio"];

/** Debian 13's arm64 kernel, and in `boot/` its modules in loading order and a busybox. */
function kernelFiles() {
  return cached(join(cacheDir, "guest-arm64-trixie"), async (out) => {
    showProgress("Getting the arm64 guest's kernel from Debian's packages");
    const root = join(out, "root");
    await extractForArm64("trixie", ["linux-image-arm64", "busybox-static"], root);
    const [version] = readdirSync(join(root, "lib/modules"));
    await run(hostProgram("depmod"), ["-b", root, version]);
    const where = ["--config", "/dev/null", "--dirname", root, "--set-version", version];
    const plan = await run(hostProgram("modprobe"), [...where, "--show-depends", "--all", ...MODULES]);
    const files = new Set([...plan.matchAll(/^insmod (\S+)/gm)].map(([, file]) => file));
    for (const [order, file] of [...files].entries())
      cpSync(file, join(out, "boot", `${100 + order}-${basename(file)}`));
    await run("sh", ["-c", "xz --decompress boot/*.xz"], { cwd: out });
    cpSync(join(root, "usr/bin/busybox"), join(out, "boot/busybox"));
    cpSync(join(root, `boot/vmlinuz-${version}`), join(out, "vmlinuz"), { dereference: true });
    await run("rm", ["-r", root]);
  });
}

/**
 * Boots an arm64 machine whose root is the folder `root`, and runs `script` in it as the image's user, 65532. It has
 * no kubelet, and reaches the API server at API_URL.
 */
export async function startArm64Guest(root: string, script: string, apiPort: number) {
  const qemu = hostProgram("qemu-system-aarch64");
  const kernel = await kernelFiles();
  const state = stateDir("hwlabel-arm64-");
  cpSync(join(kernel, "boot"), join(root, "boot"), { recursive: true });
  writeFileSync(join(root, "boot/script"), script);
  writeFileSync(join(root, "etc/passwd"), "hwlabel:x:65532:65532::/:/boot/sh\n");
  writeFileSync(join(root, "init"), INIT, { mode: 0o755 });
  const initrd = join(state.path, "initrd.cpio");
  await run("sh", ["-c", 'find . | "$0" --quiet -o -H newc >"$1"', hostProgram("cpio"), initrd], { cwd: root });

  const qmp = openChannel(join(state.path, "qmp"));
  const flags = [
    ["-machine", "virt", "-accel", "tcg", "-cpu", "cortex-a72", "-smp", "2", "-m", "2048"],
    ["-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio"],
    [
      "-kernel",
      join(kernel, "vmlinuz"),
      "-initrd",
      initrd,
      "-append",
      "console=ttyAMA0 quiet panic=-1 cryptomgr.notests",
    ],
    ["-netdev", NETDEV, "-device", "virtio-net-pci,netdev=net,romfile=", "-device", "qemu-xhci,id=usb"],
    ["-chardev", `socket,id=qmp,path=${qmp.path}`, "-mon", "chardev=qmp,mode=control"],
  ];
  const [command, ...args] = isolated([qemu, ...flags.flat()]);
  const log = join(state.path, "qemu.log");
  const machine = startDaemon(command, args, log, { ipc: true });
  relayToApi(machine.child, apiPort);
  const output = () => readFileSync(log, "utf8");
  await machine.ready(() => output().includes("booted"), 300_000);
  return { ...(await controlHardware(qmp, state.path)), output, stop: () => machine.stop().then(state.remove) };
}

const INIT = `#!/boot/busybox sh
[ $$ = 1 ] || exit 1
/boot/busybox --install -s /boot
export PATH=/usr/local/bin:/usr/bin:/boot
mkdir -p /proc /sys /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
chmod 755 /
for module in /boot/*.ko; do insmod $module; done
ip link set lo up
ip address add ${GUEST_IP}/16 dev eth0
ip link set eth0 up
echo booted
su -p hwlabel /boot/script
`;
