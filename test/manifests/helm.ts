import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { run } from "../support/control-plane/run.ts";
import { findTool } from "../support/control-plane/tools.ts";

export const manifestsDir = join(import.meta.dirname, "../../manifests");
export const chartDir = join(manifestsDir, "chart");
export const releasedChart = join(import.meta.dirname, "../fixtures/released-chart/chart.tar.gz");
export const chartWithPlugin = join(import.meta.dirname, "../fixtures/released-9be8d87/chart.tar.gz");
export const definitionFile = join(chartDir, "files/devicerules.yaml");
export const installFile = join(manifestsDir, "install.yaml");

export async function helm(args: string[], stdin?: string) {
  return run(await findTool("helm"), args, { stdin });
}

/** `values` is an object, or a values file's text. */
export function renderChart(values: object | string = {}, flags: string[] = [], chart = chartDir) {
  const release = ["hwlabel", chart, "--namespace=hwlabel", "--kube-version=1.34.0", "--values=-"];
  return helm(["template", ...release, ...flags], typeof values === "string" ? values : JSON.stringify(values));
}

export function objectsIn(yaml: string) {
  return parseAllDocuments(yaml)
    .map((document) => document.toJS())
    .filter(Boolean);
}

export async function rendered(kind: string, values: object | string, flags?: string[]) {
  return objectsIn(await renderChart(values, flags)).filter((object) => object.kind === kind);
}

/** Helm's error. It rejects if Helm accepts the values, as the rendered chart may hold any word that a test looks for. */
export function refusalOf(values: object | string, flags?: string[]): Promise<string> {
  return renderChart(values, flags).then(
    () => Promise.reject(new Error("Helm accepted the values")),
    (failure) => failure.stderr,
  );
}
