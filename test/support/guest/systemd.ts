import { createHash } from "node:crypto";
import { appendFileSync, cpSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { cacheDir, cached, showProgress } from "../control-plane/cache.ts";
import { run } from "../control-plane/run.ts";
import { unpackFromRelease, unpackWithDependencies } from "./debian.ts";
import { guestDisk } from "./disk.ts";
import { hostProgram } from "./host-programs.ts";

// Debian 12's systemd applies a unit's device rules again at a daemon-reload, which Debian 13's fails to do.
const SYSTEMD = ["systemd", "dbus-daemon", "dbus-system-bus-common", "libjson-c5", "libyajl2"];
/** By Debian release. The runtimes need newer libraries than those that come with SYSTEMD. */
const RUNTIMES = { trixie: ["libc6", "libseccomp2"], forky: ["containerd", "runc", "crun", "libblake3-0"] };
/**
 * Older versions of crun, by the Debian release that has each. Before 1.18 it filters only a child of the container's
 * cgroup, and up to 1.22 both that and the cgroup itself.
 */
export const OLDER_CRUNS = { "crun-bookworm": "bookworm", "crun-trixie": "trixie" };
const INIT = join(import.meta.dirname, "files/systemd-init");

// The runtimes reach systemd over D-Bus. No other unit is started.
const UNITS = {
  "dbus.socket": "[Unit]\nDefaultDependencies=no\n[Socket]\nListenStream=/run/dbus/system_bus_socket\n",
  "dbus.service": `[Unit]
DefaultDependencies=no
Requires=dbus.socket
[Service]
ExecStart=/usr/bin/dbus-daemon --system --address=systemd: --nofork --nopidfile --systemd-activation
`,
};

/** The plain guest with systemd as process 1, containerd 2, a newer runc, and three versions of crun. */
export async function systemdDisk() {
  const plain = await guestDisk();
  const inputs = [plain.root, readFileSync(import.meta.filename), readFileSync(INIT)].join("\n");
  const path = join(cacheDir, `systemd-guest-${createHash("sha256").update(inputs).digest("hex").slice(0, 12)}`);
  await cached(path, async (draft) => {
    showProgress(`Adding systemd and containerd 2 to the QEMU guest, into ${path}`);
    await build(draft, plain.root);
  });
  return { ...plain, root: join(path, "root.ext4") };
}

async function build(out: string, plainDisk: string) {
  const root = join(out, "root");
  const mke2fs = hostProgram("mke2fs");
  mkdirSync(root, { recursive: true });
  await run(join(dirname(mke2fs), "debugfs"), ["-R", `rdump / ${root}`, plainDisk]);
  await unpackWithDependencies(SYSTEMD, root);
  for (const [name, release] of Object.entries(OLDER_CRUNS)) {
    await unpackFromRelease(release, ["crun"], root);
    renameSync(join(root, "usr/bin/crun"), join(root, "usr/bin", name));
  }
  for (const [release, packages] of Object.entries(RUNTIMES)) await unpackFromRelease(release, packages, root);

  renameSync(join(root, "init"), join(root, "plain-init"));
  cpSync(INIT, join(root, "init"));
  // Generators would run at every daemon-reload, and the packaged units would only take time to read.
  for (const folder of ["lost+found", "usr/lib/systemd/system-generators", "usr/lib/systemd/system"])
    rmSync(join(root, folder), { recursive: true, force: true });
  mkdirSync(join(root, "etc/systemd/system"), { recursive: true });
  for (const [name, text] of Object.entries(UNITS)) writeFileSync(join(root, "etc/systemd/system", name), text);
  appendFileSync(join(root, "etc/passwd"), "messagebus:x:99:99::/:/bin/false\n");
  appendFileSync(join(root, "etc/group"), "messagebus:x:99:\n");
  writeFileSync(join(root, "etc/os-release"), "ID=debian\n");

  await run(mke2fs, ["-q", "-t", "ext4", "-O", "^has_journal", "-d", root, join(out, "root.ext4"), "6G"]);
  rmSync(root, { recursive: true });
}
