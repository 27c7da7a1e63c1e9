// One node with the real agent and plugin, a pod that holds one of its sticks, and a stand-in for the kubelet.
import { dirname } from "node:path";
import { onTestFinished } from "vitest";
import { READ_RULES } from "../../core/config/device-rules/objects.ts";
import { claiming, pod } from "../../core/scheduling/objects.ts";
import { createDraRig } from "../../plugin/dra/rig.ts";
import { ftdi } from "../../plugin/machine.ts";
import { METER } from "../../plugin/rig.ts";
import { AGENT_RULES } from "../../support/control-plane/api.ts";
import type { ControlPlane } from "../../support/control-plane/control-plane.ts";
import { startFaultProxy } from "../../support/fault-proxy.ts";
import { startHwlabel } from "../../support/product.ts";
import { waitFor } from "../../support/wait.ts";
import { componentPod, holder } from "./objects.ts";
import { populate } from "./populate.ts";

export const CONFIG = { rules: [METER], offer: ["meter"] };
const RESOURCE = "hwlabel/meter";
const PODS = "/api/v1/namespaces/default/pods";
const PROBE_MS = 2000;

export type LiveNode = Awaited<ReturnType<typeof startLiveNode>>;

export async function startLiveNode(cluster: ControlPlane, api: "device-plugin" | "dra") {
  const proxies = { agent: await startFaultProxy(cluster), plugin: await startFaultProxy(cluster) };
  for (const proxy of Object.values(proxies)) onTestFinished(proxy.stop);
  const serviceAccount = (name, rules) => cluster.serviceAccount(name, rules, proxies.plugin.url);
  const rig = await createDraRig({ ...cluster, serviceAccount }, CONFIG);
  const path = `/api/v1/nodes/${rig.node}`;
  onTestFinished(async () => {
    await cluster.request("DELETE", path);
    await cluster.request("DELETE", "/apis/resource.k8s.io/v1/resourceslices");
  });
  const sticks = { held: { stick: ftdi("HELD"), place: "0/1" }, spare: { stick: ftdi("SPARE"), place: "0/2" } };
  const isPlugged = (name: string) => rig.machine.whereIs(sticks[name].stick) !== undefined;
  const plug = (name: string) => rig.machine.plug(sticks[name].stick, sticks[name].place);
  const unplug = (name: string) => rig.machine.unplug(sticks[name].stick);

  const account = await cluster.serviceAccount(`${rig.node}-agent`, [...AGENT_RULES, READ_RULES], proxies.agent.url);
  let agent: ReturnType<typeof startHwlabel>;
  let agentPort: number;
  async function startAgent() {
    agent = startHwlabel([
      "run",
      `--node-name=${rig.node}`,
      `--kubeconfig=${account.kubeconfig}`,
      `--sysfs-root=${rig.machine.root}`,
      `--config=${dirname(rig.runDir)}/config.json`,
      "--listen=127.0.0.1:0",
      "--poll-schedule=* * * * * *",
      "--device-rules=names",
      "--boot-grace=0",
      "--removal-grace=0",
    ]);
    agentPort = (await agent.waitForLog(/serving probes/)).port;
  }
  onTestFinished(async () => void (await agent?.stop("SIGKILL")));

  let plugin: Awaited<ReturnType<typeof rig.start>> | undefined;
  let resource: Awaited<ReturnType<typeof rig.kubelet.watch>> | undefined;
  async function startPlugin() {
    plugin = await rig.start({ api, annotates: true });
    if (api === "dra") await rig.kubelet.register("hwlabel");
    else resource = await rig.kubelet.watch(RESOURCE);
  }
  async function stopPlugin() {
    await plugin.stop();
    plugin = undefined;
  }

  plug("held");
  await Promise.all([startAgent(), startPlugin()]);
  await populate(cluster, componentPod("agent", rig.node), componentPod("plugin", rig.node));
  if (api === "dra") {
    const [{ id }] = await rig.until(1);
    const claim = await rig.allocate([id]);
    await rig.prepare(claim);
    rig.kubelet.containers.add({ name: "app", claims: [{ ...claim, devices: [{ name: id }] }] });
    await populate(cluster, pod("pod", rig.node, { ...claiming(claim.name), status: holder("pod", rig.node).status }));
  } else {
    await resource.allocate(...(await resource.until(1)));
    await populate(cluster, holder("pod", rig.node, { requests: { [RESOURCE]: "1" } }));
  }
  await waitFor("the holder", async () =>
    (await cluster.node(rig.node)).metadata.annotations["hwlabel/allocations"].includes('"pod"'),
  );
  plug("spare");

  const healthyShares = () =>
    resource && !resource.ended()
      ? Object.values(resource.lists.at(-1) ?? {}).filter((health) => health === "Healthy").length
      : 0;

  return {
    name: rig.node,
    rig,
    proxies,
    plug,
    unplug,
    startAgent,
    startPlugin,
    stopPlugin,
    agent: () => agent,
    edit: (metadata: object) => cluster.request("PATCH", path, { metadata }),
    setStatus: (status: object) => cluster.request("PATCH", `${path}/status`, { status }),
    /** Moves the kernel's event counter, without which a poll does not scan. */
    rescan: () => rig.machine.addFiles({}, "", []),
    folderOf: (name: string) => rig.machine.whereIs(sticks[name].stick).folder,

    /** Reports what a kubelet would: the result of each readiness probe, and how many shares are healthy. */
    async reportAsKubelet() {
      const probe = fetch(`http://127.0.0.1:${agentPort}/readyz`, { signal: AbortSignal.timeout(PROBE_MS) });
      const ready = {
        agent: await probe.then(
          ({ ok }) => ok,
          () => false,
        ),
        plugin: plugin?.status.ready,
      };
      for (const [component, isReady] of Object.entries(ready)) {
        const conditions = [{ type: "Ready", status: isReady ? "True" : "False" }];
        await cluster.request("PATCH", `${PODS}/${component}-${rig.node}/status`, { status: { conditions } });
      }
      if (api === "dra") return;
      const shares = { [RESOURCE]: String(healthyShares()) };
      await cluster.request("PATCH", `${path}/status`, { status: { allocatable: shares, capacity: shares } });
    },

    /** What is wrong, judged by the machine and not by anything that hwlabel says of itself. */
    async wrongs() {
      const plugged = Object.keys(sticks).filter(isPlugged).length;
      const labelled = Number((await cluster.labels(rig.node))[`${RESOURCE}.count`] ?? 0);
      const offered = api === "dra" ? (await rig.published()).length : healthyShares();
      return [
        labelled !== plugged && `the label counts ${labelled} of ${plugged}`,
        offered !== plugged && `${offered} of ${plugged} are offered`,
        !isPlugged("held") && "the pod has no stick",
      ].filter(Boolean);
    },
  };
}
