import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import { executable } from "../support/product.ts";
import type { Figure } from "./figure.ts";
import { createSubject, withCluster } from "./subject.ts";

const NODES = 5000;
const MAX_SECONDS = 10;
const MAX_MIB = 256;
const VIEWS = [["--summary"], ["--missing"], ["--missing", "-l", "site=shop"], [], ["-o", "json"]];
const REPORT_PEAK =
  'process.on("exit", () => require("node:fs").writeSync(3, String(process.resourceUsage().maxRSS)));';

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
  const preload = join(cluster.dir, "peak.cjs");
  writeFileSync(preload, REPORT_PEAK);
  const figures: Figure[] = [];
  for (const flags of VIEWS) {
    const began = performance.now();
    const child = spawn(process.execPath, ["--require", preload, executable, "devices", ...flags], {
      env: { KUBECONFIG: cluster.kubeconfig },
      stdio: ["ignore", "pipe", "inherit", "pipe"],
    });
    const [output, peak, [code]] = await Promise.all([text(child.stdout), text(child.stdio[3]), once(child, "close")]);
    const [seconds, mebibytes] = [(performance.now() - began) / 1000, Number(peak) / 1024];
    if (code !== 0 || output === "") throw new Error(`devices ${flags.join(" ")} gave nothing, and the code ${code}`);
    figures.push({
      name: `${["devices", ...flags].join(" ")}, ${NODES} Nodes`,
      measured: `${seconds.toFixed(1)} s, ${mebibytes.toFixed(0)} MiB at the peak, ${output.split("\n").length - 1} lines`,
      target: `at most ${MAX_SECONDS} s and ${MAX_MIB} MiB`,
      met: seconds <= MAX_SECONDS && mebibytes <= MAX_MIB,
    });
  }
  return figures;
}

export default withCluster(measureDevices);
