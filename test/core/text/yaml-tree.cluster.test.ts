import { expect, test } from "vitest";
import { dataOf } from "../../../agent/cli/pin/yaml/data.ts";
import { readDocuments } from "../../../agent/core/text/yaml-tree.ts";
import { run } from "../../support/control-plane/run.ts";
import { findTool } from "../../support/control-plane/tools.ts";
import { scratchFile } from "../../support/scratch.ts";

const HEAD = `apiVersion: example.com/v1
kind: Sample
metadata: {name: &name sample}
first: &first {k: first, a: first}
second: &second {k: second, b: second}
`;

/** With --local, kubectl prints what it has read and calls no server. */
async function kubectlReads(text: string) {
  const flags = [`--kubeconfig=${scratchFile("kubeconfig", "")}`, "--local", "--output=json", "--filename=-"];
  return JSON.parse(await run(await findTool("kubectl"), ["label", ...flags, "seen=yes"], { stdin: text })).spec;
}

const hwlabelReads = (text: string) => dataOf(readDocuments({ name: "a.yaml", text })[0]).spec;

test.each([
  ["a key above a merge", "{k: own, <<: *first}", { k: "first", a: "first" }],
  ["a key below a merge", "{<<: *first, k: own}", { k: "own", a: "first" }],
  ["a merge of a list", "{<<: [*first, *second]}", { k: "first", a: "first", b: "second" }],
  ["two merges", "{<<: *first, <<: *second}", { k: "second", a: "first", b: "second" }],
  ["a merge within a merge", "{<<: {k: own, <<: *second}}", { k: "second", b: "second" }],
  ["a quoted <<", '{"<<": *first}', { "<<": { k: "first", a: "first" } }],
  ["an alias as a key, with no space", "\n  *name: own", { sample: "own" }],
  ["a list and a string whose lines are not indented", '\n  k: [a,\n  "b\n  c"]', { k: ["a", "b c"] }],
])("%s reads as it does to kubectl", async (_, spec, expected) => {
  const text = `${HEAD}spec: ${spec}\n`;
  expect(await kubectlReads(text)).toEqual(expected);
  expect(hwlabelReads(text)).toEqual(expected);
});

test("a merge of what is no map is refused, as kubectl refuses it", async () => {
  const text = `${HEAD}spec: {<<: *name}\n`;
  await expect(kubectlReads(text)).rejects.toThrow("map merge requires map");
  expect(() => hwlabelReads(text)).toThrow("a.yaml:6: << takes a map, or a list of maps");
});
