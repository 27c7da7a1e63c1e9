import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import type { Figure } from "./figure.ts";
import { createSubject, withCluster } from "./subject.ts";
import { timeCommand } from "./timed-command.ts";

const NODES = 5000;
const MAX_SECONDS = 10;
const VIEWS = [["--summary"], ["--missing"], ["--missing", "-l", "site=shop"], [], ["-o", "json"]];

/** Each Node is a copy of one that the agent labelled, with the status that a kubelet would give it. */
async function fill(cluster: ControlPlane) {
  const subject = await createSubject(cluster, "model");
  const config = join(cluster.dir, "expect.yaml");
  writeFileSync(config, "expect: [{name: zigbee}]");
  await subject.startAgent("--once", `--config=${config}`).exited;
  const { metadata, status } = await cluster.node("model");
  const images = Array.from({ length: 50 }, (_, n) => ({
    names: [`example.com/app-${n}@sha256:${"0".repeat(64)}`, `example.com/app-${n}:1.0.0`],
    sizeBytes: 1e8,
  }));
  const create = (n: number) =>
    cluster.request("POST", "/api/v1/nodes", {
      metadata: {
        name: `node-${n}`,
        labels: { ...metadata.labels, site: n % 10 === 0 ? "shop" : "depot" },
        annotations: metadata.annotations,
      },
      status: { ...status, images },
    });
  for (let from = 1; from < NODES; from += 20)
    await Promise.all(Array.from({ length: Math.min(20, NODES - from) }, (_, n) => create(from + n)));
}

async function measureDevices(cluster: ControlPlane): Promise<Figure[]> {
  await fill(cluster);
  const figures: Figure[] = [];
  for (const flags of VIEWS) {
    const { code, output, figure } = await timeCommand(cluster, ["devices", ...flags], MAX_SECONDS);
    if (code !== 0 || output === "") throw new Error(`devices ${flags.join(" ")} gave nothing, and the code ${code}`);
    figures.push({ name: `${["devices", ...flags].join(" ")}, ${NODES} Nodes`, ...figure });
  }
  return figures;
}

export default withCluster(measureDevices);
