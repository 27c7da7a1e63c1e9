import { fork } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { table } from "../../agent/core/text/printable.ts";
import { showProgress } from "../support/control-plane/cache.ts";
import { findNode, IMAGE_NODE_VERSION } from "../support/node-versions.ts";
import type { Benchmark } from "./figure.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { "idle-seconds": { type: "string", default: "300" } },
});

/** Each NAME.bench.ts here exports a Benchmark by default. */
const BENCHMARKS = readdirSync(import.meta.dirname).flatMap((file) => /^(.+)\.bench\.ts$/.exec(file)?.[1] ?? []);

const unknown = positionals.find((name) => !BENCHMARKS.includes(name));
if (unknown) {
  console.error(`no benchmark "${unknown}"; choose from ${BENCHMARKS.join(", ")}`);
  process.exit(2);
}

// No target of these depends on elapsed time, so they run during the idle window.
const SIDE_BY_SIDE = ["idle", "churn", "limits"];

const chosen = positionals.length > 0 ? positionals : BENCHMARKS;
// Only a process that `measureApart` started has a channel to its parent.
if (process.send) await measure(chosen[0]);
else {
  // The targets are set for the image's Node, whichever one started this.
  const node = await findNode(IMAGE_NODE_VERSION);
  console.log(`Node ${IMAGE_NODE_VERSION}, ${cpus().length} x ${cpus()[0].model}`);
  await Promise.all(chosen.filter((name) => SIDE_BY_SIDE.includes(name)).map((name) => measureApart(name, node)));
  for (const name of chosen.filter((each) => !SIDE_BY_SIDE.includes(each))) await measureApart(name, node);
}

/** Each gets a process of its own, so that none can hold up another's event loop. */
async function measureApart(name: string, execPath: string) {
  const child = fork(import.meta.filename, [name, `--idle-seconds=${values["idle-seconds"]}`], { execPath });
  const [code] = await once(child, "exit");
  if (code !== 0) process.exitCode = 1;
}

async function measure(name: string) {
  showProgress(`measuring ${name}`);
  try {
    const benchmark: Benchmark = (await import(`./${name}.bench.ts`)).default;
    const figures = await benchmark({ idleSeconds: Number(values["idle-seconds"]) });
    const verdict = (met?: boolean) => (met === undefined ? "" : met ? "met" : "MISSED");
    const rows = figures.map((figure) => [
      figure.name,
      figure.measured,
      figure.baseline ?? "",
      figure.target ?? "",
      verdict(figure.met),
    ]);
    const heading = `${name}, in ${Math.round(process.uptime())} s`;
    console.log(`\n${heading}\n${table(["FIGURE", "HWLABEL", "BASELINE", "TARGET", "RESULT"], rows)}`);
    if (figures.some((figure) => figure.met === false)) process.exitCode = 1;
  } catch (error) {
    console.error(`${name} could not be measured:`, error);
    process.exitCode = 1;
  }
}
