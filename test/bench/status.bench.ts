import { formatAllocations } from "../../agent/core/inventory/allocations.ts";
import { HOSTNAME, offered, PLACED, selecting, stick, ZIGBEE } from "../core/scheduling/objects.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import type { Figure } from "./figure.ts";
import { largeNode, largePod, PODS_PER_NODE, store } from "./large-cluster.ts";
import { withCluster } from "./subject.ts";
import { timeCommand } from "./timed-command.ts";

const NODES = 5000;
const MAX_SECONDS = 15;

/** The stick has left every even Node. The plugin reports on each, with the pods that hold its stick. */
function troubledNode(index: number, nodes: number) {
  const made = largeNode(index, true);
  const holders = Array.from({ length: PODS_PER_NODE }, (_, slot) => largePod(index + slot * nodes, nodes))
    .filter(({ spec }) => spec.containers[0].resources.requests[ZIGBEE])
    .map(({ metadata }) => metadata.name);
  const isPulled = index % 2 === 0;
  const devices = [offered(stick(`s${index}`), { shares: 8, holders, problem: isPulled ? "absent" : undefined })];
  const report = {
    api: "device-plugin",
    prefix: "hwlabel",
    problems: [],
    offers: ["zigbee"],
    omitted: 0,
    devices,
  };
  made.metadata.annotations["hwlabel/allocations"] = formatAllocations(report);
  return made;
}

/** One pod in a hundred waits, each for the stick of a different Node that has lost it. */
function troubledPod(index: number, nodes: number) {
  const made = largePod(index, nodes);
  if (index % 100 !== 0) return { ...made, status: { ...made.status, startTime: PLACED } };
  const spec = { ...made.spec, ...selecting(ZIGBEE, { [HOSTNAME]: made.spec.nodeName }), nodeName: undefined };
  return { ...made, spec, status: { phase: "Pending" } };
}

export async function measureStatus(cluster: ControlPlane, nodes = NODES): Promise<Figure[]> {
  const pods = nodes * PODS_PER_NODE;
  await store(cluster, nodes, (index) => troubledNode(index, nodes));
  await store(cluster, pods, (index) => troubledPod(index, nodes));
  const figures: Figure[] = [];
  for (const flags of [[], ["-o", "json"]]) {
    // With etcd 3.4.16 the server lists pods from its cache only if a pod was the last thing to change.
    await store(cluster, 1, (index) => troubledPod(index, nodes));
    const { code, output, figure } = await timeCommand(cluster, ["status", ...flags], MAX_SECONDS);
    const found = flags.length > 0 ? JSON.parse(output).problems.length : foldedCount(output);
    // Every pod of an even Node has lost its stick, or waits for it.
    if (code !== 1 || found !== pods / 2) throw new Error(`status gave the code ${code}, and ${found} problems`);
    figures.push({
      name: `${["status", ...flags].join(" ")}, ${nodes} Nodes, ${pods} pods, ${found} problems`,
      ...figure,
    });
  }
  return figures;
}

function foldedCount(table: string) {
  const counts = [...table.matchAll(/^- [\w-]+(?: \((\d+)\))?:|^And (\d+) more/gm)];
  return counts.reduce((sum, [, folded, hidden]) => sum + Number(folded ?? hidden ?? 1), 0);
}

export default withCluster((cluster) => measureStatus(cluster));
