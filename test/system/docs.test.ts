import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { generatedPages } from "../../scripts/doc-tables.ts";
import { PAGES, textOf, yamlBlocksOf } from "../docs/pages.ts";
import { RECIPES, recipe } from "../docs/recipes.ts";
import { definitionFile, objectsIn, renderChart } from "../manifests/helm.ts";
import { gpu, keyboard, miscDevices, rtl2832u, twoRadios } from "../plugin/layouts.ts";
import { Machine } from "../plugin/machine.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { runHwlabel } from "../support/product.ts";
import { scratchDir } from "../support/scratch.ts";

let cluster: ControlPlane;

beforeAll(async () => {
  cluster = await startControlPlane();
  await cluster.kubectl(["apply", "--filename", definitionFile]);
  await cluster.kubectl(["wait", "--for=condition=Established", "--filename", definitionFile]);
});
afterAll(() => cluster?.stop());

test("the reference's tables are what `npm run manifests` writes", async () => {
  for (const [page, text] of await generatedPages()) expect(textOf(page)).toBe(text);
});

/** What `scan` makes of a file, on a machine that has the devices of every recipe. */
async function scan(flag: string, text: string) {
  const cwd = scratchDir();
  const machine = new Machine(join(cwd, "sys"));
  rtl2832u(machine);
  machine.plug(twoRadios(), "0/2");
  machine.plug({ id: "1a6e:089a", interfaces: [{ class: "ff" }] }, "0/3");
  machine.plug({ ...keyboard(), id: "05e0:1200" }, "0/4");
  machine.plug({ id: "051d:0002", interfaces: [{ class: "03", driver: "usbhid" }] }, "0/5");
  gpu(machine, "8086:46d1", "i915", { index: 1, display: true });
  miscDevices(machine);
  writeFileSync(join(cwd, "example.yaml"), text);
  const result = await runHwlabel(["scan", "--sysfs-root=sys", flag, "example.yaml", "--output=json"], { cwd });
  expect(result.code, result.stderr).toBe(0);
  return { ...JSON.parse(result.stdout), stderr: result.stderr };
}

async function validateValues(text: string) {
  expect(await renderChart(text)).toContain("kind: DaemonSet");
  await scan("--values", text);
}

async function validateObject(object) {
  const text = JSON.stringify(object);
  if (object.kind === "NodeFeatureRule") return expect((await scan("--nfd-rules", text)).stderr).toBe("");
  // No controller of Flux or Argo CD is here, so only what they hand to the chart is checked.
  if (object.kind === "OCIRepository") return expect(object.spec.url).toMatch(/\/charts\/hwlabel$/);
  if (object.kind === "HelmRelease") return validateValues(JSON.stringify(object.spec.values));
  if (object.kind === "Application") return validateValues(JSON.stringify(object.spec.source.helm.valuesObject));
  // Later objects of the example need it to exist.
  if (object.kind === "Namespace") return cluster.kubectl(["apply", "--validate=strict", "--filename=-"], text);
  const apply = ["apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-"];
  expect(await cluster.kubectl(apply, text)).toContain("created");
}

const EXAMPLES = PAGES.flatMap((page) => yamlBlocksOf(page).map((block, index) => [index + 1, page, block] as const));

test.each(EXAMPLES)("YAML example %i of %s is valid", async (_number, _page, { lang, text }) => {
  if (lang === "yaml pod") {
    const spec = parse(text);
    const containers = spec.containers.map((container) => ({ image: "app", ...container }));
    return validateObject({ apiVersion: "v1", kind: "Pod", metadata: { name: "app" }, spec: { ...spec, containers } });
  }
  if (!text.startsWith("apiVersion:")) return validateValues(text);
  for (const object of objectsIn(text)) await validateObject(object);
});

describe.each(RECIPES)("the recipe %s", (name) => {
  test("offers everything that its workload asks for, with no warning", async () => {
    const { values, workload } = recipe(name);
    const asked = textOf(`manifests/examples/${workload}`).match(/hwlabel\/[\w-]+(?=: 1)/g);
    const { offers, stderr } = await scan("--values", JSON.stringify(values));
    expect(stderr).toBe("");
    expect(offers.filter(({ devices }) => devices.length).map(({ resource }) => resource)).toEqual(asked);
  });
});
