import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { loadConfig } from "../../agent/config/config.ts";
import { runDaemon } from "../../agent/daemon/daemon.ts";
import { LiveConfig } from "../../agent/daemon/live-config.ts";
import { hostClock } from "../../agent/daemon/node/clock.ts";
import { OwnNode } from "../../agent/daemon/node/own-node.ts";
import { NodeReconciler } from "../../agent/daemon/node/reconciler.ts";
import { Scanner } from "../../agent/devices/scanner.ts";
import { connectToCluster } from "../../agent/kube/client.ts";
import { createLogger } from "../../agent/telemetry/logger.ts";
import { Status } from "../../agent/telemetry/status.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import { waitFor } from "../support/wait.ts";
import type { Figure } from "./figure.ts";
import { createSubject, withCluster } from "./subject.ts";

const AGENTS = 500;
const OUTAGE_MS = 10_000;

/** The agent's own loop, 500 times in this process, each with its Node and its connection. */
async function measureFleet(cluster: ControlPlane): Promise<Figure[]> {
  const { sysfs, account } = await createSubject(cluster, "fleet");
  const sources = { flags: { sysfsRoot: sysfs.root }, env: {}, platform: "linux" };
  const config = await loadConfig(sources);
  const names = Array.from({ length: AGENTS }, (_, n) => `fleet-${n}`);
  for (const name of names) await cluster.createNode(name);
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const statuses = names.map(() => new Status(createLogger("silent", () => {})));
  const agents = names.map(async (name, index) => {
    // Pods do not start in the same instant, and one event loop could not serve 500 that did.
    await sleep(index * 20);
    const client = await connectToCluster({ kubeconfig: account.kubeconfig }, {});
    const status = statuses[index];
    const scanner = new Scanner({ platform: "linux", execPath: "", distDir: "" });
    const outputs = [new NodeReconciler(new OwnNode(client, name), status, hostClock())];
    await runDaemon({ config: new LiveConfig(config, sources, status), scanner, outputs, status, signal: stop.signal });
    client.close();
  });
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
    await waitFor("every agent to be ready", () => statuses.every((status) => status.ready), 300_000);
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
    const { metadata } = await cluster.node(names[0]);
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
    stop.abort();
    await Promise.all(agents);
  }
}

export default withCluster(measureFleet);
