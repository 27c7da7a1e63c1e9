import { chmodSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startDaemon, stateDir } from "../control-plane/daemon.ts";
import { type Channel, openChannel } from "./channel.ts";
import { guestDisk } from "./disk.ts";
import { controlGadgets } from "./gadgets.ts";
import { controlHardware } from "./hardware.ts";
import { hostProgram } from "./host-programs.ts";
import { GUEST_NETWORK, isolated, NETDEV, relayToApi } from "./network.ts";
import { MOUNT_PROGRAMS, type Programs, programsDisk } from "./programs.ts";
import { systemdDisk } from "./systemd.ts";

export type Guest = Awaited<ReturnType<typeof startGuest>>;

export interface GuestOptions {
  /** QEMU devices that cannot be plugged in later, such as virtio-gpu-pci. */
  builtIn?: string[];
  /** More programs for the guest and its pods. */
  programs?: Programs;
  /** Boots systemd, with containerd 2. A node then has systemd's cgroup driver and a RuntimeClass for each crun. */
  systemd?: boolean;
}

/** Boots Debian's kernel in QEMU. The guest reaches the API server at API_URL, and nothing else. */
export async function startGuest(apiPort: number, { builtIn = [], programs, systemd = false }: GuestOptions = {}) {
  const qemu = hostProgram("qemu-system-x86_64");
  const disk = await (systemd ? systemdDisk() : guestDisk());
  const state = stateDir("hwlabel-guest-");
  const share = join(state.path, "share");
  mkdirSync(share);
  chmodSync(share, 0o755);
  const [qmp, jobs, stream] = ["qmp", "jobs", "stream"].map((name) => openChannel(join(state.path, name)));
  const devices = builtIn.flatMap((device) => ["-device", device]);
  if (programs) devices.push("-drive", `file=${await programsDisk(programs)},format=raw,if=virtio,readonly=on`);
  const [command, ...args] = isolated([qemu, ...qemuFlags(disk, share, { qmp, jobs, stream }), ...devices]);
  const machine = startDaemon(command, args, join(state.path, "qemu.log"), { ipc: true });
  relayToApi(machine.child, apiPort);

  let jobCount = 0;
  /** Runs a shell script as the guest's root. Resolves with its output, and rejects if any command in it fails. */
  async function exec(script: string, timeoutMs?: number) {
    const job = `job${++jobCount}`;
    writeFileSync(join(share, `${job}.sh`), script);
    const done = jobs.next(`the end of: ${script}`, (line) => line.startsWith(`${job} `), timeoutMs);
    jobs.send(job);
    const code = (await done).line.split(" ")[1];
    const output = readFileSync(join(share, `${job}.out`), "utf8");
    for (const kind of ["sh", "out"]) rmSync(join(share, `${job}.${kind}`));
    if (code !== "0") throw new Error(`exit code ${code} in the guest from: ${script}\n${output}`);
    return output;
  }

  async function stop() {
    await machine.stop();
    state.remove();
  }

  async function untilBooted() {
    const booted = jobs.next("the guest's boot", (line) => line.startsWith("ready "), 300_000).catch(() => false);
    await machine.ready(() => Promise.race([booted, false]), 300_000);
    await exec(`hostname guest${GUEST_NETWORK}`);
    if (programs) await exec(MOUNT_PROGRAMS);
  }

  try {
    await untilBooted();
    const hardware = await controlHardware(qmp, state.path);
    return {
      ...hardware,
      gadgets: controlGadgets(exec),
      /** This folder is the guest's /share. */
      share,
      /** What the guest writes to /dev/stream. */
      stream,
      disk,
      exec,
      stop,

      /** Kills every process and boots again. The disk and the plugged devices stay; /run does not. */
      async reboot() {
        // Otherwise a reset ends QEMU, so that a kernel panic fails a test at once.
        await hardware.qmp("set-action", { reboot: "reset" });
        // The disk has no journal, so all is stopped first, but for the shell that runs these jobs.
        await exec(`
          kill -STOP -1; kill -CONT $PPID
          sync; echo u >/proc/sysrq-trigger; until grep -q ' / ext4 ro' /proc/mounts; do usleep 50000; done`);
        await Promise.all([untilBooted(), hardware.qmp("system_reset")]);
        await hardware.qmp("set-action", { reboot: "shutdown" });
      },

      /** Lets the kernel find the USB controllers in the opposite order, which changes the number of each bus. */
      renumberUsb: () =>
        exec(`
          cd /sys/bus/pci/drivers/xhci_hcd
          controllers=$(for bus in $(ls -d /sys/bus/usb/devices/usb* | sort -r); do cat $bus/serial; done | uniq)
          for controller in $controllers; do echo $controller >unbind; done
          for controller in $controllers; do echo $controller >bind; done`),

      /** Puts a file in the guest's /run, and returns its path there. */
      async writeFile(name: string, content: string) {
        writeFileSync(join(share, name), content);
        await exec(`cat /share/${name} >/run/${name}`);
        return `/run/${name}`;
      },
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

function qemuFlags(
  disk: Awaited<ReturnType<typeof guestDisk>>,
  share: string,
  channels: Record<"qmp" | "jobs" | "stream", Channel>,
) {
  return [
    // Plain emulation works everywhere, and boots faster on this CPU model than on a newer one.
    ["-machine", "pc", "-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "2048"],
    ["-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio"],
    ["-kernel", disk.kernel, "-initrd", disk.initrd],
    ["-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check"],
    ["-drive", `file=${disk.root},format=raw,if=virtio,snapshot=on`],
    ["-virtfs", `local,path=${share},mount_tag=share,security_model=none`],
    ["-netdev", NETDEV, "-device", "virtio-net-pci,netdev=net,romfile="],
    ["-audiodev", "none,id=sound"],
    ["-device", "virtio-rng-pci", "-device", "qemu-xhci,id=usb,p2=8,p3=8", "-device", "virtio-serial-pci"],
    ...Object.entries(channels).map(([name, { path }]) => ["-chardev", `socket,id=${name},path=${path}`]),
    ...["jobs", "stream"].map((name) => ["-device", `virtserialport,chardev=${name},name=${name}`]),
    ["-mon", "chardev=qmp,mode=control"],
  ].flat();
}
