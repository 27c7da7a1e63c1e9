import { setTimeout as sleep } from "node:timers/promises";
import { ftdi, Machine } from "../plugin/machine.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import { type Figure, flatFigure, ratioFigure } from "./figure.ts";
import { RESOURCE, startPlugin } from "./plugin-subject.ts";
import { createSubject, EMPTY_SCRIPT, memoryMiB, withCluster } from "./subject.ts";

const CYCLES = 10_000;

/** A made-up device sends no kernel event, so an edit of the Node wakes the agent after each plug and each unplug. */
async function measureAgent(cluster: ControlPlane): Promise<Figure[]> {
  const subject = await createSubject(cluster, "churn");
  const agent = subject.startAgent("--removal-grace=0", "--boot-grace=0", "--log-level=debug");
  const empty = (await createSubject(cluster, "churn-empty")).startScript(EMPTY_SCRIPT);
  const scanned = async (devices: number, tick: string) => {
    agent.output.stderr = "";
    await cluster.request("PATCH", "/api/v1/nodes/churn", { metadata: { annotations: { tick } } });
    while (!agent.output.stderr.includes(`"devices":${devices},`)) {
      if (!agent.alive()) throw new Error(`the agent ended: ${agent.output.stderr}`);
      await sleep(1);
    }
  };
  try {
    await agent.waitForLog(/listening for kernel events/);
    const { devices } = await agent.waitForLog(/scanned/);
    const samples: number[] = [];
    for (let cycle = 1; cycle <= CYCLES; cycle++) {
      subject.sysfs.plugUsb("1-8", { id: "1cf1:0030", product: "ConBee II", serial: `DE${cycle}` });
      await scanned(devices + 1, `in ${cycle}`);
      subject.sysfs.unplugUsb("1-8");
      await scanned(devices, `out ${cycle}`);
      samples.push(memoryMiB(agent.pid));
    }
    const writes = (await cluster.audit(subject.account.user)).filter((request) => request.write).length;
    return [
      ratioFigure(
        `agent: anonymous memory after ${CYCLES} plug cycles`,
        "MiB",
        samples[CYCLES - 1],
        memoryMiB(empty.pid),
        3.5,
      ),
      flatFigure("the same in each quarter", samples),
      {
        name: "peak resident memory, and writes, meanwhile",
        measured: `${memoryMiB(agent.pid, "VmHWM").toFixed(1)} MiB, ${writes}`,
      },
    ];
  } finally {
    empty.kill();
    await agent.stop();
  }
}

/** A made-up stick sends no kernel event, so its holder's try to start wakes the plugin after each change. */
async function measurePlugin(cluster: ControlPlane): Promise<Figure> {
  const [machine, stick] = [new Machine(`${cluster.dir}/replugged`), ftdi("A50285BI")];
  machine.plug(stick, "0/1");
  const plugin = await startPlugin(cluster, machine.root);
  try {
    const meter = await plugin.kubelet.watch(RESOURCE);
    const [id] = await meter.until(1);
    await meter.allocate(id);
    const samples: number[] = [];
    for (let replug = 1; replug <= CYCLES; replug++) {
      machine.unplug(stick);
      if (await meter.preStart(id).catch(() => false)) throw new Error("a container may start with no stick");
      machine.plug(stick, `${replug % 2}/1`);
      await meter.preStart(id);
      samples.push(memoryMiB(plugin.pid));
    }
    return flatFigure(`plugin: anonymous memory in each quarter of ${CYCLES} replugs`, samples);
  } finally {
    await plugin.stop();
  }
}

export default withCluster(async (cluster) =>
  (await Promise.all([measureAgent(cluster), measurePlugin(cluster)])).flat(),
);
