// What the benchmarks of the plugin's two APIs share. The plugin makes device nodes, so they need root.
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { build } from "esbuild";
import { startFakeKubelet } from "../plugin/fake-kubelet.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import type { Guest } from "../support/guest/guest.ts";
import { TIMEOUT_MS } from "../support/guest/pods.ts";
import { startHwlabel } from "../support/product.ts";

export const OFFERING = { rules: [{ name: "meter", match: { usb: "0403:6001" } }], offer: ["meter"] };
export const RESOURCE = "hwlabel/meter";
export const GUEST_SCRIPT = "/app/latency-guest.mjs";

/** The built plugin on this machine, as the chart runs it, with a stand-in for the kubelet. */
export async function startPlugin(cluster: ControlPlane, sysfsRoot: string, ...flags: string[]) {
  const dir = mkdtempSync(join(cluster.dir, "p"));
  writeFileSync(`${dir}/config.yaml`, JSON.stringify(OFFERING));
  const kubelet = await startFakeKubelet(dir);
  const plugin = startHwlabel([
    ...["plugin", `--config=${dir}/config.yaml`, "--listen=127.0.0.1:0", `--sysfs-root=${sysfsRoot}`],
    ...[`--kubelet-dir=${dir}`, `--run-dir=${dir}/run`, `--cdi-dir=${dir}/cdi`, `--cgroup-dir=${dir}`, ...flags],
  ]);
  return { ...plugin, kubelet, stop: () => plugin.stop().finally(kubelet.stop) };
}

/** Copies the guest's kernel events to `guest.stream`. With `shared`, other programs may write there too. Needs /app. */
export async function startWitness(guest: Guest, { shared = true } = {}) {
  const entryPoints = [join(import.meta.dirname, "latency-guest.ts")];
  await build({ entryPoints, outfile: join(guest.share, "latency-guest.mjs"), format: "esm" });
  if (shared)
    await guest.exec(`
      mv /dev/stream /dev/stream-port
      mkfifo /dev/stream
      chrt --fifo 99 cat <>/dev/stream >/dev/stream-port &`);
  await guest.exec(`cat /share/latency-guest.mjs >${GUEST_SCRIPT}; node ${GUEST_SCRIPT} witness`);
}

/** When a stick's next byte arrives. Each look is a read of a small file on this machine, so it can be frequent. */
export async function nextByte(guest: Guest, stick: string) {
  const before = guest.received(stick);
  const deadline = performance.now() + TIMEOUT_MS;
  while (guest.received(stick) === before) {
    if (performance.now() > deadline) throw new Error(`timed out waiting for a byte at the stick "${stick}"`);
    await sleep(2);
  }
  return performance.now();
}
