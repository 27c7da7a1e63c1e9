import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import { executable } from "../support/product.ts";
import type { Figure } from "./figure.ts";

const MAX_MIB = 256;
const REPORT_USAGE =
  'process.on("exit", () => require("node:fs").writeSync(3, JSON.stringify(process.resourceUsage())));';

/** Runs a command as the admin, from its start to its exit. */
export async function timeCommand(cluster: ControlPlane, args: string[], maxSeconds: number) {
  const preload = join(cluster.dir, "usage.cjs");
  writeFileSync(preload, REPORT_USAGE);
  const began = performance.now();
  const child = spawn(process.execPath, ["--require", preload, executable, ...args], {
    env: { KUBECONFIG: cluster.kubeconfig },
    stdio: ["ignore", "pipe", "inherit", "pipe"],
  });
  const ended = once(child, "close");
  const [output, usage, [code, signal]] = await Promise.all([text(child.stdout), text(child.stdio[3]), ended]);
  if (!usage) throw new Error(`hwlabel ${args.join(" ")} ended abruptly, with ${signal ?? `the code ${code}`}`);
  const seconds = (performance.now() - began) / 1000;
  const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(usage);
  const [mebibytes, cpuSeconds] = [maxRSS / 1024, (userCPUTime + systemCPUTime) / 1e6];
  const lines = output.split("\n").length - 1;
  const figure: Omit<Figure, "name"> = {
    measured: `${seconds.toFixed(1)} s (${cpuSeconds.toFixed(1)} s of CPU), ${mebibytes.toFixed(0)} MiB at the peak, ${lines} lines`,
    target: `at most ${maxSeconds} s and ${MAX_MIB} MiB`,
    met: seconds <= maxSeconds && mebibytes <= MAX_MIB,
  };
  return { code, output, figure };
}
