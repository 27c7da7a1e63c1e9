import { KINDS, SOURCES } from "../../agent/core/scheduling/cluster/cluster.ts";
import { create } from "../follow/create.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { startHwlabel } from "../support/product.ts";
import { waitFor } from "../support/wait.ts";
import { type Benchmark, type Figure, ratioFigure } from "./figure.ts";
import { CLASSES, claimOfPod, claimsNode, claimsPod, claimsSlice, templatesOf } from "./large-claims.ts";
import { largeNode, largePod, PODS_PER_NODE, store } from "./large-cluster.ts";
import { cpuMs, memoryMiB } from "./subject.ts";

const NODES = 5000;
// Of the CPU that it takes just to parse the lists which follow reads.
const MAX_DECIDE_RATIO = 4;
const PATIENCE_MS = 900_000;

/** How the pods ask for their devices: `fill` stores the cluster, and `pull` takes the devices from half of its Nodes. */
const WORKLOADS = {
  "labels and resources": {
    async fill(cluster: ControlPlane, nodes: number) {
      const nodeBytes = await store(cluster, nodes, (index) => largeNode(index, false));
      return { nodeBytes, podBytes: await store(cluster, nodes * PODS_PER_NODE, (index) => largePod(index, nodes)) };
    },
    pull: (cluster: ControlPlane, nodes: number) => store(cluster, nodes / 2, (index) => largeNode(index * 2, true)),
  },
  claims: {
    async fill(cluster: ControlPlane, nodes: number) {
      for (const deviceClass of CLASSES) await create(cluster, deviceClass);
      const templates = templatesOf(nodes);
      await store(cluster, templates.length, (index) => templates[index]);
      await store(cluster, nodes, (index) => claimsSlice(index, nodes, false));
      await store(cluster, nodes * PODS_PER_NODE, (index) => claimOfPod(index, nodes));
      const nodeBytes = await store(cluster, nodes, (index) => claimsNode(index, nodes, false));
      return { nodeBytes, podBytes: await store(cluster, nodes * PODS_PER_NODE, (index) => claimsPod(index, nodes)) };
    },
    // Each even Node's slice, and then the Node.
    pull: (cluster: ControlPlane, nodes: number) =>
      store(cluster, nodes, (index) =>
        index % 2 ? claimsNode(index - 1, nodes, true) : claimsSlice(index, nodes, true),
      ),
  },
};

/** The CPU that `JSON.parse` takes for every object that follow lists. */
async function parseCpuMs(cluster: ControlPlane) {
  let microseconds = 0;
  for (const kind of KINDS) {
    let next = "";
    do {
      const { body } = await cluster.tryRequest("GET", `${SOURCES[kind].path}?limit=500&continue=${next}`);
      const text = JSON.stringify(body);
      const before = process.cpuUsage();
      JSON.parse(text);
      const { user, system } = process.cpuUsage(before);
      microseconds += user + system;
      next = body.metadata?.continue;
    } while (next);
  }
  return microseconds / 1000;
}

/** Half the Nodes lose their devices under a running follow. Then a second one starts on the cluster as it is. */
async function measure({ fill, pull }, nodes: number) {
  const cluster = await startControlPlane({ featureGates: "DRAExtendedResource=true" });
  const started = [];
  try {
    const stranded = (nodes * PODS_PER_NODE) / 2;
    const { nodeBytes, podBytes } = await fill(cluster, nodes);
    const parseMs = await parseCpuMs(cluster);
    const start = (...flags: string[]) => {
      const follow = startHwlabel([
        "follow",
        `--kubeconfig=${cluster.kubeconfig}`,
        "--delay=0s",
        "--interval=1h",
        ...flags,
      ]);
      started.push(follow);
      const logged = (what: string, test) =>
        waitFor(what, () => !follow.alive() || follow.logs().some(test), PATIENCE_MS).then(() => {
          if (!follow.alive()) throw new Error(follow.output.stderr);
        });
      /** Every pod has a decision, but for one that is evicted already. */
      const decided = async () => {
        await logged("every decision", (line) => line.stranded >= stranded - 1);
        await logged("an eviction", (line) => line.msg === "evicted the pod");
      };
      return { ...follow, logged, decided };
    };

    const running = start();
    await running.logged("the first review", (line) => line.stranded === 0);
    const before = cpuMs(running.pid);
    await pull(cluster, nodes);
    await running.decided();
    const [decideMs, peak] = [cpuMs(running.pid) - before, memoryMiB(running.pid, "VmHWM")];
    const signalledAt = performance.now();
    const { code } = await running.stop();
    const stopMs = code === 0 ? performance.now() - signalledAt : Number.NaN;

    // On a slow machine it would otherwise evict a second pod before it has counted them all.
    const fresh = start("--delay=1h");
    await fresh.logged("every decision", (line) => line.stranded >= stranded - 1);
    const [startMs, peakMiB] = [cpuMs(fresh.pid), Math.max(peak, memoryMiB(fresh.pid, "VmHWM"))];
    return { nodes, stranded, nodeBytes, podBytes, parseMs, decideMs, startMs, peakMiB, stopMs };
  } finally {
    await Promise.all(started.map((follow) => follow.stop("SIGKILL")));
    await cluster.stop();
  }
}

async function figuresOf(title: string, workload): Promise<Figure[]> {
  const [tenth, full] = [await measure(workload, NODES / 10), await measure(workload, NODES)];
  const figure = (name: string, field: string, unit: string, most?: number): Figure => ({
    name,
    measured: `${full[field].toFixed(0)} ${unit} (${(full[field] / tenth[field]).toFixed(1)}x)`,
    baseline: `${tenth[field].toFixed(0)} ${unit} at a tenth`,
    ...(most && { target: `at most ${most} ${unit}`, met: full[field] <= most }),
  });
  const kB = (bytes: number) => `${(bytes / 1000).toFixed(1)} kB`;
  return [
    {
      name: `pods with ${title}`,
      measured: `${NODES} Nodes of ${kB(full.nodeBytes)}, ${NODES * PODS_PER_NODE} pods of ${kB(full.podBytes)}`,
    },
    figure(`CPU to judge ${full.stranded} stranded pods and evict one`, "decideMs", "ms"),
    ratioFigure("the same, against parsing the cluster's lists", "ms", full.decideMs, full.parseMs, MAX_DECIDE_RATIO),
    figure("CPU to start, list the cluster and judge them", "startMs", "ms"),
    figure("peak memory (RSS)", "peakMiB", "MiB", 256),
    figure("SIGTERM to exit", "stopMs", "ms", 1000),
  ];
}

const benchmark: Benchmark = async () => {
  const figures: Figure[] = [];
  for (const [title, workload] of Object.entries(WORKLOADS)) figures.push(...(await figuresOf(title, workload)));
  return figures;
};

export default benchmark;
