import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { MAX_FILE_BYTES } from "../../agent/cli/pin/yaml/manifest.ts";
import { executable } from "../support/product.ts";
import { type Figure, median, ratioFigure } from "./figure.ts";

const TEN_MB = 10_000_000;
const MAX_MIB = 512;

const repeat = (count: number, text: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => text(index)).join("");
const deployment = (index = 0, annotations = "") => `---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-${index}
  annotations:
${annotations}spec:
  selector: {matchLabels: {app: app-${index}}}
  template:
    metadata: {labels: {app: app-${index}}}
    spec:
      containers:
        - name: main
          image: example.com/app:1.0
`;
const keys = (bytes: number, bytesEach: number) =>
  repeat(bytes / bytesEach, (index) => `${`    key-${index}: `.padEnd(bytesEach - 1, "v")}\n`);
const configMap = (data: string) => `${deployment()}---\nkind: ConfigMap\ndata:\n${data}`;
const documents = (bytes: number) => repeat(Math.ceil(bytes / deployment(10_000).length), (index) => deployment(index));

/** Files of a given size, each of a shape that has its own cost. */
const SHAPES: Record<string, (bytes: number) => string> = {
  // At 10 MB this ConfigMap is past the limit of a document, and is copied unread.
  "20,000 keys a MB beside the workload": (bytes) => configMap(keys(bytes, 50)),
  // At 10 MB this is just within that limit, and is parsed, edited and read back.
  "6,250 keys a MB in the workload": (bytes) => deployment(0, keys(bytes, 160)),
  workloads: documents,
  "one string": (bytes) => configMap(`  blob: "${"x".repeat(bytes)}"\n`),
};

const PAST_A_LIMIT: Record<string, () => string> = {
  bytes: () => documents(2 * MAX_FILE_BYTES),
  tokens: () => deployment(0, keys(TEN_MB, 20)),
};

export default async function measurePin(): Promise<Figure[]> {
  const dir = mkdtempSync(join(tmpdir(), "hwlabel-pin-"));
  try {
    const startMs = median([1, 2, 3].map(() => pin(dir, deployment()).cpuMs));
    const sizes = Object.entries(SHAPES).flatMap(([shape, write]) => {
      const [small, large] = [TEN_MB / 10, TEN_MB].map((bytes) => pin(dir, write(bytes)));
      return [
        ratioFigure(`pin, ${shape}: CPU, 10 MB against 1`, "ms", large.cpuMs - startMs, small.cpuMs - startMs, 12),
        memoryFigure(`pin, ${shape}: peak at 10 MB`, large.peakMiB),
      ];
    });
    const refusals = Object.entries(PAST_A_LIMIT).map(([limit, write]) =>
      ratioFigure(`pin, too many ${limit}: CPU against a small file`, "ms", pin(dir, write(), 2).cpuMs, startMs),
    );
    return [...sizes, ...refusals];
  } finally {
    rmSync(dir, { recursive: true });
  }
}

function memoryFigure(name: string, mib: number): Figure {
  return { name, measured: `${mib.toFixed(0)} MiB`, target: `under ${MAX_MIB} MiB`, met: mib < MAX_MIB };
}

/** Runs `pin -i` as a user does. The process reports its own use as it exits. */
function pin(dir: string, text: string, expectedCode = 0) {
  const [file, probe, report] = ["app.yaml", "probe.cjs", "usage.json"].map((name) => join(dir, name));
  writeFileSync(file, text);
  const usage = `JSON.stringify({ ...process.cpuUsage(), status: fs.readFileSync("/proc/self/status", "utf8") })`;
  writeFileSync(
    probe,
    `const fs = require("node:fs"); process.on("exit", () => fs.writeFileSync(${JSON.stringify(report)}, ${usage}));`,
  );
  const args = ["--require", probe, executable, "pin", "zigbee", "-i", "-f", file];
  const { status: code, stderr } = spawnSync(process.execPath, args, { encoding: "utf8", maxBuffer: TEN_MB });
  const isPinned = readFileSync(file, "utf8").includes("hwlabel/zigbee");
  if (code !== expectedCode || isPinned !== (code === 0)) throw new Error(`exit ${code}: ${stderr.slice(0, 500)}`);
  const { user, system, status } = JSON.parse(readFileSync(report, "utf8"));
  return { cpuMs: (user + system) / 1000, peakMiB: Number(/VmHWM:\s+(\d+)/.exec(status)?.[1]) / 1024 };
}
