import { setTimeout as sleep } from "node:timers/promises";
import { PLUGIN_RULES, publishedOn } from "../support/claims.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import { waitFor } from "../support/wait.ts";
import { type Figure, ratioFigure } from "./figure.ts";
import { RESOURCE, startPlugin } from "./plugin-subject.ts";
import { countRequests, cpuMs, createSubject, EMPTY_SCRIPT, memoryMiB, SEND, withCluster } from "./subject.ts";

const WARM_UP_MS = 60_000;

const LIKE_NUDL = `${SEND} ${EMPTY_SCRIPT}
  const usb = process.env.SYSFS + "/bus/usb/devices/";
  setInterval(async () => {
    const labels = {};
    for (const name of fs.readdirSync(usb).filter((name) => !name.includes(":"))) {
      const [vendor, product] = ["/idVendor", "/idProduct"].map((file) => fs.readFileSync(usb + name + file, "utf8").trim());
      labels["nudl.devic.es/" + vendor + "_" + product] = "true";
    }
    await send("GET");
    await send("PATCH", { metadata: { labels } });
  }, 10_000);`;

/**
 * The agent, the plugin with each API and the baselines, side by side. The device plugin has handed out one stick. The
 * window should be long enough to hold the five-minute rescan.
 */
async function measureIdle(cluster: ControlPlane, seconds: number): Promise<Figure[]> {
  const subject = await createSubject(cluster, "idle");
  const draAccount = await cluster.serviceAccount("idle-dra", PLUGIN_RULES);
  const draFlags = ["--api=dra", "--node-name=idle-dra", `--kubeconfig=${draAccount.kubeconfig}`];
  await cluster.createNode("idle-dra");
  const agent = subject.startAgent();
  const plugin = await startPlugin(cluster, subject.sysfs.root);
  const dra = await startPlugin(cluster, subject.sysfs.root, ...draFlags);
  const nudl = (await createSubject(cluster, "like-nudl")).startScript(LIKE_NUDL);
  const empty = (await createSubject(cluster, "empty")).startScript(EMPTY_SCRIPT);
  try {
    await agent.waitForLog(/listening for kernel events/);
    const meter = await plugin.kubelet.watch(RESOURCE);
    await meter.allocate(await waitFor("a stick", () => Object.keys(meter.lists[0])[0]));
    await dra.kubelet.register("hwlabel");
    await waitFor("a published stick", async () => (await publishedOn(cluster, "idle-dra")).length);
    await sleep(WARM_UP_MS);

    const agentRequests = await countRequests(cluster, subject.account.user, seconds);
    const draRequests = await countRequests(cluster, draAccount.user, seconds);
    const pids = [agent, plugin, dra, nudl].map(({ pid }) => pid);
    const before = pids.map(cpuMs);
    await sleep(seconds * 1000);
    const [agentCpu, pluginCpu, draCpu, nudlCpu] = pids.map((pid, n) => ((cpuMs(pid) - before[n]) * 60) / seconds);
    const memory = (name: string, pid: number, most: number) =>
      ratioFigure(`${name}: anonymous memory, idle`, "MiB", memoryMiB(pid), memoryMiB(empty.pid), most);
    return [
      ratioFigure("agent: idle CPU a minute", "ms", agentCpu, nudlCpu, 0.5),
      await agentRequests("agent"),
      memory("agent", agent.pid, 2.5),
      ratioFigure("agent: resident memory, idle", "MiB", memoryMiB(agent.pid, "VmRSS"), memoryMiB(empty.pid, "VmRSS")),
      ratioFigure("device plugin: idle CPU a minute; the agent's", "ms", pluginCpu, agentCpu, 1.5),
      memory("device plugin", plugin.pid, 3),
      { name: "DRA: idle CPU a minute", measured: `${draCpu.toFixed(1)} ms` },
      await draRequests("DRA"),
      memory("DRA", dra.pid, 3.5),
    ];
  } finally {
    nudl.kill();
    empty.kill();
    await Promise.all([agent.stop(), plugin.stop(), dra.stop()]);
  }
}

export default withCluster(measureIdle);
