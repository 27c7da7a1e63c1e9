// Writes test/fixtures/device-filters.json: npm run build && npx tsx test/support/guest/record-filters.ts
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { installFilterReader } from "./device-filters.ts";
import { type Guest, startGuest } from "./guest.ts";

/** What a holder of ttyUSB0 is given: the file, its receipt and a marker. */
const GIVEN = [
  [188, 0],
  [2236, 0],
  [4095, 77],
].map(([major, minor]) => ({ allow: true, type: "c", major, minor, access: "rw" }));

/** Starts a container from containerd's default spec, and gives its process ID. */
async function startContainer(guest: Guest, runtime: string, systemd: boolean) {
  const spec = JSON.parse(await guest.exec("ctr oci spec"));
  spec.process.args = ["/busybox", "sleep", "2147483647"];
  spec.linux.cgroupsPath = systemd ? `system.slice:test:${runtime}` : `/${runtime}`;
  spec.linux.resources.devices.push(...GIVEN);
  const config = await guest.writeFile("config.json", JSON.stringify(spec));
  const pid = await guest.exec(`
    mkdir -p /${runtime}/rootfs; cd /${runtime}; cp ${config} .; cp /bin/busybox rootfs/
    ${runtime} ${systemd ? "--systemd-cgroup" : ""} run --detach --pid-file pid ${runtime} >log 2>&1 || { cat log; exit 1; }
    cat pid`);
  return Number(pid);
}

const recorded: Record<string, string> = {};
for (const systemd of [false, true]) {
  const guest = await startGuest(0, { systemd });
  try {
    const readFilters = await installFilterReader(guest);
    const record = async (program: string, pid: number) => {
      const version = /\d+(\.\d+)?/.exec(
        await guest.exec(`${program === "systemd" ? "systemctl" : program} --version`),
      );
      recorded[`${program} ${version?.[0]}`] = (await readFilters(pid)).at(-1).program;
    };
    const pid = await startContainer(guest, "runc", systemd);
    await record("runc", pid);
    if (!systemd) continue;
    await record("crun", await startContainer(guest, "crun", systemd));
    await guest.exec("systemctl daemon-reload");
    if ((await readFilters(pid)).length !== 2) throw new Error("systemd has attached no filter of its own");
    await record("systemd", pid);
  } finally {
    await guest.stop();
  }
}
writeFileSync(
  join(import.meta.dirname, "../../fixtures/device-filters.json"),
  `${JSON.stringify(recorded, null, 2)}\n`,
);
