import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { loadConfig } from "../../agent/core/config/config.ts";
import { runDaemon } from "../../agent/core/daemon/daemon.ts";
import { DeviceRuleWatch } from "../../agent/core/daemon/device-rules/watch.ts";
import { LiveConfig } from "../../agent/core/daemon/live-config.ts";
import { Scanner } from "../../agent/core/devices/scanner.ts";
import { connectToCluster } from "../../agent/core/kube/client.ts";
import { createLogger } from "../../agent/core/telemetry/logger.ts";
import { Status } from "../../agent/core/telemetry/status.ts";
import { hostClock } from "../../agent/labeler/grace.ts";
import { OwnNode } from "../../agent/labeler/own-node.ts";
import { NodeReconciler } from "../../agent/labeler/reconciler.ts";
import { createRule, defineDeviceRules, READ_RULES } from "../core/config/device-rules/objects.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import { waitFor } from "../support/wait.ts";
import type { Figure } from "./figure.ts";
import { createSubject, withCluster } from "./subject.ts";

const AGENTS = 500;
const OUTAGE_MS = 10_000;
const WITH_DEVICE = 5;
const NAMES = Array.from({ length: AGENTS }, (_, n) => `fleet-${n}`);

type Subject = Awaited<ReturnType<typeof createSubject>>;

/** The agent's own loop, 500 times in this process, each with its Node and its connection. */
function startAgents(kubeconfig: string, flagsOf: (index: number) => Record<string, string>) {
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const statuses = NAMES.map(() => new Status(createLogger("silent", () => {})));
  const agents = NAMES.map(async (name, index) => {
    // Pods do not start in the same instant, and one event loop could not serve 500 that did.
    await sleep(index * 20);
    const client = await connectToCluster({ kubeconfig }, {});
    const status = statuses[index];
    const sources = { flags: flagsOf(index), env: {}, platform: "linux" };
    const loadDeviceRules = async () => new DeviceRuleWatch({ connect: async () => client, modes: ["names"], status });
    const config = new LiveConfig(await loadConfig(sources), sources, status);
    const scanner = new Scanner({ platform: "linux", execPath: "", distDir: "" });
    const outputs = [new NodeReconciler(new OwnNode(client, name), status, hostClock())];
    await runDaemon({ config, loadDeviceRules, scanner, outputs, status, signal: stop.signal });
    client.close();
  });
  return {
    statuses,
    ready: () => waitFor("every agent to be ready", () => statuses.every((status) => status.ready), 300_000),
    stop() {
      stop.abort();
      return Promise.all(agents);
    },
  };
}

async function measureFleet(cluster: ControlPlane, { sysfs, account }: Subject): Promise<Figure[]> {
  const agents = startAgents(account.kubeconfig, () => ({ sysfsRoot: sysfs.root }));
  const requests = () => cluster.audit(account.user);
  const watchesAfter = (skip: number) =>
    waitFor(
      "every agent to watch",
      async () => {
        await sleep(2000);
        const watches = (await requests()).slice(skip).filter(({ verb, code }) => verb === "watch" && code === 200);
        const byNode = new Map(watches.map((watch) => [watch.name, watch.receivedAt]));
        return byNode.size === AGENTS && [...byNode.values()].sort();
      },
      300_000,
    ) as Promise<number[]>;

  try {
    await agents.ready();
    await watchesAfter(0);
    const atStart = await requests();
    const writes = atStart.filter((request) => request.write);
    await cluster.stopApi("SIGKILL");
    await sleep(OUTAGE_MS);
    await cluster.startApi();
    const times = await watchesAfter(atStart.length);
    const later = (await requests()).slice(atStart.length);
    const laterWrites = later.filter((request) => request.write).length;
    const busiest = Math.max(...times.map((from) => times.filter((time) => time >= from && time < from + 1000).length));
    const { metadata } = await cluster.node(NAMES[0]);
    return [
      {
        name: `${AGENTS} agents start`,
        measured: `${writes.length} writes, ${atStart.length} requests`,
        target: "one write each",
        met: writes.length === AGENTS && new Set(writes.map((write) => write.name)).size === AGENTS,
      },
      {
        name: `the server is killed for ${OUTAGE_MS / 1000} s`,
        measured: `${laterWrites} writes, ${later.length} requests; back over ${((times[AGENTS - 1] - times[0]) / 1000).toFixed(0)} s, at most ${busiest} in a second`,
        target: "no write; under a quarter in any second",
        met: laterWrites === 0 && busiest < AGENTS / 4,
      },
      {
        name: "labels and annotations on each Node",
        measured: `${JSON.stringify([metadata.labels, metadata.annotations]).length} bytes`,
      },
    ];
  } finally {
    await agents.stop();
  }
}

/** The fleet starts again with DeviceRules on, and gets one for a device that only a few of its nodes have. */
async function measureNewObject(cluster: ControlPlane, { sysfs, account }: Subject): Promise<Figure> {
  const special = (await createSubject(cluster, "special")).sysfs;
  special.plugUsb("9-1", { id: "05e0:1200" });
  await Promise.all([defineDeviceRules(cluster), cluster.grant(account.user, [READ_RULES])]);
  const started = (await cluster.audit(account.user)).length;
  const agents = startAgents(account.kubeconfig, (index) => ({
    sysfsRoot: (index < WITH_DEVICE ? special : sysfs).root,
    deviceRules: "names",
  }));
  const metric = (name: string) =>
    Promise.all(
      agents.statuses.map(async ({ registry }) => (await registry.getSingleMetric(name).get()).values[0].value),
    );
  try {
    await agents.ready();
    const allWatch = async () => {
      await sleep(2000);
      const requests = (await cluster.audit(account.user)).slice(started);
      return requests.filter(({ verb, code }) => verb === "watch" && code === 200).length >= 2 * AGENTS;
    };
    await waitFor("two watches from each agent", allWatch, 300_000);
    const [before, scansBefore] = [(await cluster.audit(account.user)).length, await metric("hwlabel_scans_total")];
    await createRule(cluster, "scanner", { match: [{ usb: "05e0:1200" }] });
    const haveScanned = async () => (await metric("hwlabel_scans_total")).every((scans, n) => scans > scansBefore[n]);
    await waitFor("every agent to scan", haveScanned, 300_000);
    for (const name of NAMES.slice(0, WITH_DEVICE))
      await waitFor("the label", async () => (await cluster.labels(name))["hwlabel/scanner"], 300_000);
    await sleep(2000);
    const requests = (await cluster.audit(account.user)).slice(before);
    const written = requests.filter(({ write, resource }) => write && resource === "nodes").map(({ name }) => name);
    return {
      name: `a new DeviceRule, whose device ${WITH_DEVICE} nodes have`,
      measured: `${written.length} writes, ${requests.length} requests`,
      target: "one write on each of those, and none elsewhere",
      met: String(written.sort()) === String(NAMES.slice(0, WITH_DEVICE).sort()),
    };
  } finally {
    await agents.stop();
  }
}

export default withCluster(async (cluster) => {
  const subject = await createSubject(cluster, "fleet");
  for (const name of NAMES) await cluster.createNode(name);
  return [...(await measureFleet(cluster, subject)), await measureNewObject(cluster, subject)];
});
