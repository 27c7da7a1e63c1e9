import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { table } from "../../agent/text/table.ts";
import { showProgress } from "../support/control-plane/cache.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { measureChurn } from "./churn.ts";
import { type Figure, ratioFigure } from "./figure.ts";
import { measureFleet } from "./fleet.ts";
import { measureIdle } from "./idle.ts";
import { measureLatency } from "./latency.ts";
import { measureScan } from "./scan.ts";
import { measureStartup } from "./startup.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { "idle-seconds": { type: "string", default: "300" } },
});

const withCluster = (measure: (cluster: ControlPlane) => Promise<Figure[]>) => async () => {
  const cluster = await startControlPlane();
  return measure(cluster).finally(cluster.stop);
};

const BENCHMARKS: Record<string, () => Promise<Figure[]>> = {
  scan: withCluster((cluster) => measureScan(cluster.dir)),
  startup: withCluster(measureStartup),
  churn: withCluster(measureChurn),
  fleet: withCluster(measureFleet),
  idle: withCluster((cluster) => measureIdle(cluster, Number(values["idle-seconds"]))),
  async latency() {
    const { agent, floor, poll } = await measureLatency();
    return [
      ratioFigure("kernel event to label, median", "ms", agent.medianMs, floor.medianMs, 1.5),
      ratioFigure("kernel event to label, worst", "ms", agent.worstMs, floor.worstMs),
      {
        name: "the same by the poll, median and worst",
        measured: `${poll.medianMs.toFixed(0)} ms, ${poll.worstMs.toFixed(0)} ms`,
      },
    ];
  },
};

const unknown = positionals.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown) {
  console.error(`no benchmark "${unknown}"; choose from ${Object.keys(BENCHMARKS).join(", ")}`);
  process.exit(2);
}

console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}`);
for (const name of positionals.length > 0 ? positionals : Object.keys(BENCHMARKS)) {
  showProgress(`measuring ${name}`);
  try {
    const figures = await BENCHMARKS[name]();
    const verdict = (met?: boolean) => (met === undefined ? "" : met ? "met" : "MISSED");
    const rows = figures.map((figure) => [
      figure.name,
      figure.measured,
      figure.baseline ?? "",
      figure.target ?? "",
      verdict(figure.met),
    ]);
    console.log(table(["FIGURE", "HWLABEL", "BASELINE", "TARGET", "RESULT"], rows));
    if (figures.some((figure) => figure.met === false)) process.exitCode = 1;
  } catch (error) {
    console.error(`${name} could not be measured:`, error);
    process.exitCode = 1;
  }
}
