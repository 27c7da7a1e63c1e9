/**
 * The time from the kernel's event for a USB adapter to its label on the Node, or its place in a slice, in a QEMU guest.
 *
 * Both ends are read from this process's clock: a real-time witness in the guest copies each uevent to a serial port, and
 * a watch on the API server reports the change. The witness's own small delay is missing from every figure alike.
 *
 * - agent: `hwlabel run` with its defaults, but for the two grace periods, which only delay removals.
 * - floor: a bare script that sends a ready-made patch on the same event. Its HTTP/2 connection is opened beforehand,
 *   warmed with a dry run and kept, so it pays for no handshake.
 * - slice: `hwlabel plugin --api dra`. It must wait for the adapter's tty, where the agent needs only the event.
 * - poll: the agent in a user namespace, where it hears nothing, with the plugs spread evenly over the poll's period.
 *
 * The first three take turns, the others frozen meanwhile, and rest equally long before a plug. No plug is discarded as a
 * warm-up. The agent and the floor run as a user with no capabilities, each in a network namespace of its own.
 */
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { PLUGIN_RULES, SLICES } from "../support/claims.ts";
import { showProgress } from "../support/control-plane/cache.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import { recordChanges } from "../support/control-plane/watch.ts";
import { installProduct, startAgent } from "../support/guest/agent.ts";
import { type Guest, startGuest } from "../support/guest/guest.ts";
import { API_URL } from "../support/guest/network.ts";
import { startSandboxed } from "../support/guest/sandbox.ts";
import { waitFor } from "../support/wait.ts";
import { type Figure, median, ratioFigure } from "./figure.ts";
import { GUEST_SCRIPT, OFFERING, startWitness } from "./plugin-subject.ts";
import { withCluster } from "./subject.ts";

const PLUGS = { label: 40, slice: 12, poll: 5 };
const LABEL = "hwlabel/usb.0403.6001";
const PORT = "1-1";
const NO_GRACE = ["--removal-grace=0s", "--boot-grace=0s"];
const POLL_PERIOD_MS = 5000;
// Long enough for the scans that follow an event to end, and for the agent's write limit to recover.
const REST_MS = 3500;
// Long enough for the rest of a plug's events and writes.
const SHORT_REST_MS = 500;

async function measureLatency(guest: Guest, cluster: ControlPlane): Promise<Figure[]> {
  await installProduct(guest);
  await startWitness(guest, { shared: false });
  const agentPid = (await startAgent(guest, cluster, "agent", { flags: NO_GRACE })).pid;
  const agent = await timer(guest, agentPid, await recordLabel(cluster, "agent"));
  const floor = await timer(guest, await startFloor(guest, cluster), await recordLabel(cluster, "floor"));
  const slice = await timer(guest, await startDra(guest, cluster), await recordSlice(cluster));
  for (let round = 1; round <= PLUGS.label; round++) {
    const withSlice = round <= PLUGS.slice;
    const times = [await agent.takeTurn(withSlice), await floor.takeTurn(false)];
    if (withSlice) times.push(await slice.takeTurn(true));
    showProgress(`plug ${round} of ${PLUGS.label}: agent, floor and slice ${times.map((ms) => ms.toFixed(1))} ms`);
  }
  const poll = await timePoll(guest, cluster);
  return [
    ratioFigure(`kernel event to label, median of ${PLUGS.label}`, "ms", median(agent.adds), median(floor.adds), 1.75),
    ratioFigure("kernel event to label, worst", "ms", Math.max(...agent.adds), Math.max(...floor.adds)),
    {
      name: "the same by the poll, median and worst",
      measured: `${median(poll).toFixed(0)} ms, ${Math.max(...poll).toFixed(0)} ms`,
    },
    ratioFigure("`add` to the slice, median; to the label", "ms", median(slice.adds), median(agent.adds)),
    ratioFigure("`remove` to the slice, median; to the label", "ms", median(slice.removes), median(agent.removes), 2),
  ];
}

type Presence = Awaited<ReturnType<typeof recordLabel>>;

function recordLabel(cluster: ControlPlane, node: string) {
  const path = `/api/v1/nodes?fieldSelector=metadata.name=${node}`;
  return recordChanges(cluster, path, ({ metadata }) => ({ present: Boolean(metadata.labels?.[LABEL]) }));
}

function recordSlice(cluster: ControlPlane) {
  const path = `${SLICES}?fieldSelector=spec.nodeName=plugin`;
  return recordChanges(cluster, path, ({ spec }) => ({ present: Boolean(spec.devices) }));
}

/** Freezes a process, and times its turns. */
async function timer(guest: Guest, pid: number, record: Presence) {
  const [adds, removes]: number[][] = [[], []];
  await guest.exec(`kill -STOP ${pid}`);
  return {
    adds,
    removes,
    async takeTurn(timeRemoval: boolean) {
      await guest.exec(`kill -CONT ${pid}`);
      await sleep(REST_MS);
      const addMs = await timeChange(guest, record, "add");
      await sleep(timeRemoval ? REST_MS : SHORT_REST_MS);
      const removeMs = await timeChange(guest, record, "remove");
      // It must read the reply to its write before it is frozen.
      await guest.exec(`usleep 200000; kill -STOP ${pid}`);
      adds.push(addMs);
      if (timeRemoval) removes.push(removeMs);
      return addMs;
    },
  };
}

/** Plugs or unplugs the adapter, and gives the time from the kernel's event until the API server shows it. */
async function timeChange(guest: Guest, record: Presence, action: "add" | "remove") {
  const present = action === "add";
  await waitFor("the previous change", () => Boolean(record.history().at(-1)?.present) !== present);
  const earlier = record.history().length;
  const isEvent = (line: string) => line.startsWith(`${action}@`) && line.endsWith(`/${PORT}`);
  const [event] = await Promise.all([
    guest.stream.next(`the ${action} event`, isEvent),
    present ? guest.plug("usb-serial", "adapter", { port: "1", serial: "A50285BI" }) : guest.unplug("adapter"),
  ]);
  const change = () => record.history().find((state, index) => index >= earlier && state.present === present);
  return (await waitFor(`the ${action} to show`, change)).at - event.at;
}

async function timePoll(guest: Guest, cluster: ControlPlane) {
  await startAgent(guest, cluster, "poll", { flags: NO_GRACE, userNamespace: true });
  const record = await recordLabel(cluster, "poll");
  const samples: number[] = [];
  // A removal shows just after a poll. The first plug only finds that phase.
  for (let round = 0; round <= PLUGS.poll; round++) {
    await sleep((Math.max(0, round - 0.5) / PLUGS.poll) * POLL_PERIOD_MS);
    samples.push(await timeChange(guest, record, "add"));
    await timeChange(guest, record, "remove");
  }
  return samples.slice(1);
}

async function startFloor(guest: Guest, cluster: ControlPlane) {
  await cluster.createNode("floor");
  const { token } = await cluster.serviceAccount("floor");
  const patch = (value: string | null, count: string | null) =>
    JSON.stringify({ metadata: { labels: { [LABEL]: value, [`${LABEL}.count`]: count } } });
  const patches = { add: patch("true", "1"), remove: patch(null, null) };
  const settings = { url: API_URL, ca: cluster.ca, token, node: "floor", port: PORT, patches };
  const settingsFile = await guest.writeFile("floor.json", JSON.stringify(settings));
  const sandbox = await startSandboxed(guest, ["node", GUEST_SCRIPT, "floor", settingsFile]);
  await sandbox.waitForOutput("listening");
  return sandbox.pid;
}

async function startDra(guest: Guest, cluster: ControlPlane) {
  await cluster.createNode("plugin");
  const account = await cluster.serviceAccount("plugin", PLUGIN_RULES, API_URL);
  const kubeconfig = await guest.writeFile("plugin.kubeconfig", readFileSync(account.kubeconfig, "utf8"));
  const config = await guest.writeFile("plugin.yaml", JSON.stringify(OFFERING));
  const flags = `--api=dra --node-name=plugin --listen=:8080 --config=${config} --kubeconfig=${kubeconfig}`;
  const pid = Number(await guest.exec(`/app/dist/hwlabel.js plugin ${flags} >/run/plugin.log 2>&1 & echo $!`));
  const isUp = () => guest.exec("sleep 1; grep published /run/plugin.log && grep 'kernel events' /run/plugin.log");
  await waitFor("the plugin's start", isUp, 180_000);
  return pid;
}

export default withCluster(async (cluster) => {
  const guest = await startGuest(cluster.port);
  return measureLatency(guest, cluster).finally(() => guest.stop());
});
