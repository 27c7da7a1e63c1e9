/**
 * liveReplug, in a QEMU guest with the chart's pod on a real kubelet, under the cgroupfs driver.
 *
 * A replug is timed from QEMU's plug to the next byte at the stick. One app opens its path again and again. For the
 * baseline it exits at the first failure instead, with liveReplug off; this kubelet then waits at most 3 s between its
 * tries, where the default starts at 10 s.
 *
 * Idle CPU is that of the plugin's process, with and then without liveReplug, while the same containers hold one stick.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { showProgress } from "../support/control-plane/cache.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { consumerSpec, TIMEOUT_MS } from "../support/guest/pods.ts";
import { waitFor } from "../support/wait.ts";
import { type Benchmark, median, ratioFigure } from "./figure.ts";
import { OFFERING, RESOURCE } from "./plugin-subject.ts";

const [REPLUGS, HOLDERS] = [Number(process.env.REPLUGS ?? 20), Number(process.env.HOLDERS ?? 50)];
// Longer than the plugin goes on looking after a container's start.
const WARM_UP_MS = 45_000;
const LIMITS = { resources: { limits: { [RESOURCE]: 1 } } };
const WRITE = "printf x >/dev/hwlabel/meter";
const APPS = {
  reopens: `while :; do ${WRITE}; usleep 20000; done 2>/dev/null`,
  exits: `while ${WRITE}; do usleep 20000; done`,
};

const plug = (node: TestNode) => node.guest.plug("usb-serial", "stick", { port: "1", serial: "A50285BI" });
const install = (node: TestNode, liveReplug: boolean) =>
  node.install({ ...OFFERING, offer: [{ name: "meter", shares: HOLDERS + 1 }], plugin: { enabled: true, liveReplug } });

/** Each look is a read of a small file on this machine, so it can be frequent. */
async function nextByte({ guest }: TestNode) {
  const [before, deadline] = [guest.received("stick"), performance.now() + TIMEOUT_MS];
  while (guest.received("stick") === before) {
    if (performance.now() > deadline) throw new Error("timed out waiting for a byte at the stick");
    await sleep(5);
  }
}

async function timeReplugs(node: TestNode, app: keyof typeof APPS) {
  await node.pods.create(app, { ...LIMITS, command: ["sh", "-c", APPS[app]] });
  await nextByte(node);
  const times: number[] = [];
  for (let round = 0.5; round < REPLUGS; round++) {
    await node.guest.unplug("stick");
    // Spread over the kubelet's period, and long enough for the app to fail.
    await sleep(1000 + (round / REPLUGS) * 3000);
    const pluggedAt = performance.now();
    await Promise.all([nextByte(node), plug(node)]);
    times.push(performance.now() - pluggedAt);
  }
  const { restartCount } = (await node.pods.get(app)).status.containerStatuses[0];
  showProgress(`an app that ${app}: ${times.map(Math.round)} ms, with ${restartCount} restarts`);
  await node.pods.remove(app);
  return median(times);
}

/** One pod, since an emulated machine takes too long to start a sandbox for each. */
async function startHolders({ pods, guest }: TestNode) {
  const [container] = consumerSpec(LIMITS).containers;
  const containers = Array.from({ length: HOLDERS }, (_, index) => ({ ...container, name: `holder-${index}` }));
  await pods.create("holders", {}, { containers });
  const count = "sleep 5; ls -l /proc/[0-9]*/root/dev/hwlabel/meter 2>/dev/null | grep -c ^l";
  const allFollowed = async () => Number(await guest.exec(count)) === HOLDERS;
  await waitFor(`${HOLDERS} containers to be followed`, allFollowed, 3 * TIMEOUT_MS);
}

async function idleCpuMs({ guest }: TestNode, seconds: number) {
  const pid = (await guest.exec("ps -o pid,args | awk '/[h]wlabel.js plugin/ { print $1 }'")).trim();
  const used = async () =>
    Number(await guest.exec(`awk '{ ns += $1 } END { print ns / 1e6 }' /proc/${pid}/task/*/schedstat`));
  await sleep(WARM_UP_MS);
  const before = await used();
  await sleep(seconds * 1000);
  return (((await used()) - before) * 60) / seconds;
}

const measure: Benchmark = async ({ idleSeconds }) => {
  const node = await startNode();
  try {
    await plug(node);
    await install(node, true);
    const followed = await timeReplugs(node, "reopens");
    await startHolders(node);
    const idle = await idleCpuMs(node, idleSeconds);

    await install(node, false);
    const idleWithout = await idleCpuMs(node, idleSeconds);
    await node.pods.remove("holders");
    const restarted = await timeReplugs(node, "exits");
    return [
      ratioFigure(
        `replug to a running pod's next byte, median of ${REPLUGS}; by a restart`,
        "ms",
        followed,
        restarted,
        0.1,
      ),
      ratioFigure(`idle CPU a minute with liveReplug and ${HOLDERS} holders; without`, "ms", idle, idleWithout, 2),
    ];
  } finally {
    await node.stop();
  }
};

export default measure;
