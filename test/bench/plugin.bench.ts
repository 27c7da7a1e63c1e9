/**
 * How soon the device plugin tells the kubelet of a stick, and how long it takes to choose among shares.
 *
 * Times are taken in a QEMU guest, with the chart's pod on a real kubelet, and both ends are read from this process's
 * clock. The kubelet has heard of a device when it begins to rewrite its checkpoint. For the poll, a seccomp profile
 * denies the same pod its netlink socket. Plugs are spread evenly over the period that they wait for.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { preferredShares } from "../../agent/plugin/device-plugin.ts";
import { showProgress } from "../support/control-plane/cache.ts";
import { installProduct } from "../support/guest/agent.ts";
import type { Guest } from "../support/guest/guest.ts";
import { NODE } from "../support/guest/kubelet.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { IDLE, TIMEOUT_MS } from "../support/guest/pods.ts";
import { waitFor } from "../support/wait.ts";
import { type Figure, median, ratioFigure } from "./figure.ts";
import { OFFERING, RESOURCE, startWitness } from "./plugin-subject.ts";

// The poll's times are mostly a wait that the even spread sets, so fewer plugs give the same median.
const PLUGS = { event: 20, poll: 8 };
const PODS = 3;
const POLL_PERIOD_MS = 5000;
const NODE_STATUS_PERIOD_MS = 10_000;

const NO_NETLINK = {
  defaultAction: "SCMP_ACT_ALLOW",
  syscalls: [{ names: ["socket"], action: "SCMP_ACT_ERRNO", args: [{ index: 0, value: 16, op: "SCMP_CMP_EQ" }] }],
};
const WATCH_CHECKPOINT = `
  const fs = require("fs"), folder = "/var/lib/kubelet/device-plugins";
  fs.watch(folder, (_, name) => fs.writeSync(1, name === "kubelet_internal_checkpoint" ? "saved\\n" : "saving\\n"));`;

export default async function measurePlugin(): Promise<Figure[]> {
  const choosing = ratioFigure(
    "choosing 1,000 of 8,000 shares; 100 of 800",
    "ms",
    timeChoice(8000),
    timeChoice(800),
    20,
  );
  const node = await startNode();
  try {
    const { guest } = node;
    await installProduct(guest);
    await startWitness(guest);
    // Node cannot start on the job's own output, which is deleted when the job ends.
    await guest.exec(`
      node -e '${WATCH_CHECKPOINT}' >/dev/stream 2>&1 &
      mkdir -p /var/lib/kubelet/seccomp
      echo '${JSON.stringify(NO_NETLINK)}' >/var/lib/kubelet/seccomp/deaf.json`);
    await plug(guest);
    const byEvent = await timeHearings(node, PLUGS.event, {});
    const firstByte = await timeFirstBytes(node);
    const deaf = { seccompProfile: { type: "Localhost", localhostProfile: "deaf.json" } };
    const byPoll = await timeHearings(node, PLUGS.poll, deaf);
    return [
      ratioFigure(`kernel event to the kubelet, median of ${PLUGS.event}; by the poll`, "ms", byEvent, byPoll, 0.15),
      { name: "plug to a waiting pod's first byte, median", measured: `${firstByte.toFixed(1)} s` },
      choosing,
    ];
  } finally {
    await node.stop();
  }
}

/** The answer to GetPreferredAllocation for an eighth of the shares of eight devices. */
function timeChoice(shares: number) {
  const ids = Array.from({ length: shares }, (_, index) => `dev-${`${index % 8}`.repeat(12)}-${index >> 3}`);
  const times = Array.from({ length: 51 }, () => {
    const began = performance.now();
    preferredShares(ids, [], shares / 8);
    return performance.now() - began;
  });
  return median(times);
}

const plug = (guest: Guest) => guest.plug("usb-serial", "stick", { port: "1", serial: "A50285BI" });
const allocatable = ({ cluster }: TestNode, count: string) =>
  waitFor(`${count} allocatable`, async () => (await cluster.node(NODE)).status.allocatable[RESOURCE] === count);

/** Installs the plugin with the stick plugged in, so that each later list that the kubelet gets is a change of health. */
async function timeHearings(node: TestNode, plugs: number, securityContext: object) {
  const { guest } = node;
  await node.install({ ...OFFERING, plugin: { enabled: true, securityContext } });
  await allocatable(node, "1");
  const samples: number[] = [];
  for (let round = 0.5; round < plugs; round++) {
    await sleep(500);
    // With the poll, this ends just after one.
    await Promise.all([timeHearing(guest, "remove"), guest.unplug("stick")]);
    await sleep((round / plugs) * POLL_PERIOD_MS);
    const [ms] = await Promise.all([timeHearing(guest, "add"), plug(guest)]);
    samples.push(ms);
  }
  showProgress(`heard after ${samples.map(Math.round)} ms`);
  return median(samples);
}

async function timeFirstBytes(node: TestNode) {
  const { guest, pods } = node;
  const seconds: number[] = [];
  for (let round = 0.5; round < PODS; round++) {
    await guest.unplug("stick");
    await allocatable(node, "0");
    const [name, before] = [`pod-${Math.round(performance.now())}`, guest.received("stick")];
    const command = ["sh", "-c", `printf x >/dev/hwlabel/meter; exec ${IDLE.join(" ")}`];
    await pods.create(name, { command, resources: { limits: { [RESOURCE]: 1 } } });
    await sleep((round / PODS) * NODE_STATUS_PERIOD_MS);
    const pluggedAt = performance.now();
    await plug(guest);
    await waitFor("the first byte", () => guest.received("stick") !== before, TIMEOUT_MS);
    seconds.push((performance.now() - pluggedAt) / 1000);
    await pods.remove(name);
  }
  return median(seconds);
}

/** From the stick's next event of this kind to the start of the next checkpoint. Resolves when that one is saved. */
async function timeHearing(guest: Guest, action: string) {
  // One listener sees every step, as several lines may arrive at once.
  const steps = [new RegExp(`^${action}@.*/1-1(/|$)`), /^saving$/, /^saved$/];
  const times: number[] = [];
  await guest.stream.next(`the kubelet's checkpoint after ${action}`, (line) => {
    if (steps[times.length].test(line)) times.push(performance.now());
    return times.length === steps.length;
  });
  return times[1] - times[0];
}
