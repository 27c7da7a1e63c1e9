/**
 * The guard, in a QEMU guest with the chart's pod on a real kubelet, under the cgroupfs driver.
 *
 * A replug is timed from QEMU's plug to the next byte at the stick. One app opens its path again and again. For the
 * baseline it exits at the first failure instead; this kubelet then waits at most 3 s between its tries, where the
 * default starts at 10 s.
 *
 * Idle CPU is that of one plugin process, first with no holder and then while 50 containers hold one stick. Its memory
 * and requests are taken with the holders. Before all that, the plugin serves `limits` through DRA.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { publishedOn } from "../support/claims.ts";
import { showProgress } from "../support/control-plane/cache.ts";
import { NODE } from "../support/guest/kubelet.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { consumerSpec, IDLE, TIMEOUT_MS } from "../support/guest/pods.ts";
import { waitFor } from "../support/wait.ts";
import { type Benchmark, median, ratioFigure } from "./figure.ts";
import { nextByte, OFFERING, RESOURCE } from "./plugin-subject.ts";
import { countRequests } from "./subject.ts";

const REPLUGS = 20;
const HOLDERS = 50;
const STARTS = 5;
const IDLE_SECONDS = 90;
// Longer than the plugin goes on looking after a container's start.
const WARM_UP_MS = 45_000;
// The scheduler does not try a pod again within a second or two of turning it down.
const SCHEDULER_BACKOFF_MS = 3000;
const LIMITS = { resources: { limits: { [RESOURCE]: 1 } } };
const WRITE = "printf x >/dev/hwlabel/meter";
const APPS = {
  reopens: `while :; do ${WRITE}; usleep 20000; done 2>/dev/null`,
  exits: `while ${WRITE}; do usleep 20000; done`,
};

const plug = (node: TestNode) => node.guest.plug("usb-serial", "stick", { port: "1", serial: "A50285BI" });

async function timeToByte(node: TestNode, cause: () => Promise<unknown>) {
  const began = performance.now();
  await Promise.all([nextByte(node.guest, "stick"), cause()]);
  return performance.now() - began;
}

async function timeReplugs(node: TestNode, app: keyof typeof APPS) {
  await node.pods.create(app, { ...LIMITS, command: ["sh", "-c", APPS[app]] });
  await nextByte(node.guest, "stick");
  const times: number[] = [];
  for (let round = 0.5; round < REPLUGS; round++) {
    await node.guest.unplug("stick");
    // Spread over the kubelet's period, and long enough for the app to fail.
    await sleep(1000 + (round / REPLUGS) * 3000);
    times.push(await timeToByte(node, () => plug(node)));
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

async function measureIdle({ guest, cluster }: TestNode) {
  const pid = (await guest.exec("ps -o pid,args | awk '/[h]wlabel.js plugin/ { print $1 }'")).trim();
  const used = async () =>
    Number(await guest.exec(`awk '{ ns += $1 } END { print ns / 1e6 }' /proc/${pid}/task/*/schedstat`));
  await sleep(WARM_UP_MS);
  const requests = await countRequests(cluster, "system:serviceaccount:hwlabel:hwlabel-plugin", IDLE_SECONDS);
  const before = await used();
  await sleep(IDLE_SECONDS * 1000);
  return {
    cpuMs: (((await used()) - before) * 60) / IDLE_SECONDS,
    memoryMiB: anonymousMiB(await guest.exec(`cat /proc/${pid}/status`)),
    requests: await requests("the plugin"),
  };
}

function anonymousMiB(status: string) {
  return Number(/RssAnon:\s+(\d+)/.exec(status)?.[1]) / 1024;
}

/** The two take turns. A waiting pod is one that the scheduler has turned down. */
async function timeStarts(node: TestNode) {
  const { cluster, guest, pods } = node;
  const command = ["sh", "-c", `${WRITE}; exec ${IDLE.join(" ")}`];
  const published = (count: number) =>
    waitFor("the slice", async () => (await publishedOn(cluster, NODE)).length === count, TIMEOUT_MS);
  const [present, plugged]: number[][] = [[], []];
  await node.install({ ...OFFERING, plugin: { api: "dra", extendedResources: true } });
  for (let round = 0; round < STARTS; round++) {
    await published(1);
    present.push(await timeToByte(node, () => pods.create(`present-${round}`, { ...LIMITS, command })));
    await pods.remove(`present-${round}`);
    await guest.unplug("stick");
    await published(0);
    await pods.create(`waiting-${round}`, { ...LIMITS, command });
    await waitFor("a waiting pod", async () => (await pods.events(`waiting-${round}`)).includes("FailedScheduling"));
    await sleep(SCHEDULER_BACKOFF_MS);
    plugged.push(await timeToByte(node, () => plug(node)));
    await pods.remove(`waiting-${round}`);
  }
  showProgress(`started in ${present.map(Math.round)} ms, and after a plug in ${plugged.map(Math.round)} ms`);
  return [median(plugged) / 1000, median(present) / 1000] as const;
}

const measure: Benchmark = async () => {
  const node = await startNode({ featureGates: "DRAExtendedResource=true" });
  try {
    const empty = anonymousMiB(await node.guest.exec(`node -p 'fs.readFileSync("/proc/self/status", "utf8")'`));
    await plug(node);
    // First, since the scheduler of 1.34 does not ask DRA for a resource that a device plugin has left on the Node.
    const starts = await timeStarts(node);

    await node.install({ ...OFFERING, offer: [{ name: "meter", shares: HOLDERS }] });
    const followed = await timeReplugs(node, "reopens");
    const restarted = await timeReplugs(node, "exits");
    const idleWithout = await measureIdle(node);
    await startHolders(node);
    const idle = await measureIdle(node);
    return [
      ratioFigure(
        `replug to a running pod's next byte, median of ${REPLUGS}; by a restart`,
        "ms",
        followed,
        restarted,
        0.1,
      ),
      ratioFigure(`idle CPU a minute with ${HOLDERS} holders; with none`, "ms", idle.cpuMs, idleWithout.cpuMs, 2),
      ratioFigure("the plugin's anonymous memory then; an empty Node process's", "MiB", idle.memoryMiB, empty, 3.5),
      idle.requests,
      ratioFigure(
        `plug to a waiting pod's first byte through DRA, median of ${STARTS}; its plain start`,
        "s",
        ...starts,
        1.25,
      ),
    ];
  } finally {
    await node.stop();
  }
};

export default measure;
