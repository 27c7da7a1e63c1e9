import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse, parseAllDocuments, stringify } from "yaml";
import nfdLabels from "../../fixtures/nfd/homelab.labels.json" with { type: "json" };
import { chartDir } from "../../manifests/helm.ts";
import { runHwlabel } from "../../support/product.ts";
import { scratchDir, scratchFile } from "../../support/scratch.ts";
import { unpackSysfs } from "../../support/sysfs.ts";

const DEFAULTS = readFileSync(join(chartDir, "values.yaml"), "utf8");
const NFD_RULES = readFileSync(join(import.meta.dirname, "../../fixtures/nfd/rules.yaml"), "utf8");
const CONFIG = { prefix: "hw", rules: [{ name: "meter", match: { usb: "10c4:ea60" } }], offer: ["meter"] };

async function scan(flag: string, text: string, ...more: string[]) {
  const root = `--sysfs-root=${unpackSysfs("homelab", scratchDir())}`;
  const result = await runHwlabel(["scan", root, "-o", "json", `${flag}=${scratchFile("values.yaml", text)}`, ...more]);
  return result.code === 0 ? JSON.parse(result.stdout) : result;
}

test("the chart's own values.yaml reads as no config at all", async () => {
  expect(await scan("--values", DEFAULTS)).toEqual(await scan("--config", ""));
});

test("values, and a HelmRelease of them, give what their config gives", async () => {
  const values = { ...parse(DEFAULTS), ...CONFIG };
  const expected = await scan("--config", stringify(CONFIG));
  expect(expected.labels).toHaveProperty(["hw/meter"]);
  expect(await scan("--values", stringify(values))).toEqual(expected);
  expect(await scan("--values", stringify({ kind: "HelmRelease", spec: { values } }))).toEqual(expected);
});

test.each([
  ["text", NFD_RULES],
  ["objects", parseAllDocuments(NFD_RULES).map((document) => document.toJS())],
])("NodeFeatureRules are read as %s", async (_, nfdRules) => {
  const { labels } = await scan("--values", stringify({ formats: ["nfd"], nfdRules }));
  expect(labels).toEqual(nfdLabels);
});

test("a misspelt key gets a warning, and a mistake its line", async () => {
  expect((await scan("--values", "port: 9000\nofer: [zigbee]")).warnings).toEqual([
    expect.stringMatching(/values.yaml:2: ofer: this value is ignored; did you mean "offer"\?/),
  ]);
  for (const [text, flags, message] of [
    ["port: 9000\noffer: [zigbe]", [], /values.yaml:2: offer\[0\].*zigbee/],
    ["kind: DeviceRule", [], /values.yaml:1: kind: expected the chart's values/],
    ["", ["--config=a"], /cannot be used with/],
  ] as const)
    expect(await scan("--values", text, ...flags)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});
