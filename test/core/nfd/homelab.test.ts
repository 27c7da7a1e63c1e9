import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runHwlabel } from "../../support/product.ts";
import { scratchDir, scratchFile } from "../../support/scratch.ts";
import { unpackSysfs } from "../../support/sysfs.ts";

const fixture = (name) => join(import.meta.dirname, "../../fixtures/nfd", name);
const rules = readFileSync(fixture("rules.yaml"), "utf8");

test.each([
  ["as it is", rules],
  ["as Windows saves it", Buffer.from(`\ufeff${rules.replaceAll("\n", "\r\n")}`, "utf16le")],
  ["with nothing quoted", rules.replaceAll('"', "")],
])("a rule file %s gives the labels that a real NFD gave on the same machine", async (_, content) => {
  const root = unpackSysfs("homelab", scratchDir());
  const args = ["--sysfs-root", root, "--formats", "nfd", "--nfd-rules", scratchFile("rules.yaml", content)];
  const { code, stdout, stderr } = await runHwlabel(["scan", ...args, "-o", "json"]);
  expect(code, stderr).toBe(0);
  const { labels, warnings } = JSON.parse(stdout);
  expect(labels).toEqual(JSON.parse(readFileSync(fixture("homelab.labels.json"), "utf8")));
  expect(warnings).toEqual([expect.stringMatching(/rules\.yaml:27: .*the product ID of 0bda:2838/)]);
});
