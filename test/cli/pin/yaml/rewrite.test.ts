import fc from "fast-check";
import { load, loadAll } from "js-yaml";
import { expect, test } from "vitest";
import { requireNeed } from "../../../../agent/cli/pin/edits/merge.ts";
import { pinText } from "../../../../agent/cli/pin/pin.ts";
import { withEdits } from "../../../../agent/cli/pin/yaml/data.ts";
import { parseManifests } from "../../../../agent/cli/pin/yaml/manifest.ts";
import { readsAs, rewrite } from "../../../../agent/cli/pin/yaml/rewrite.ts";
import { applySplices } from "../../../../agent/cli/pin/yaml/splice.ts";
import { parseNeed } from "../../../../agent/core/scheduling/need.ts";
import { pins, podSpecs } from "../../../core/scheduling/arbitraries.ts";
import { isSubsequence, layouts } from "./layouts.ts";

const hollows = fc.constantFrom({}, { affinity: null }, { affinity: {} }, { affinity: { nodeAffinity: null } });

test("in any layout a pin gives the merged data to another parser, only adds, and is then a fixed point", () => {
  const specs = fc.oneof({ weight: 4, arbitrary: podSpecs }, { weight: 1, arbitrary: hollows });
  const property = fc.property(specs, pins, layouts, fc.boolean(), (placing, pin, layout, placingFirst) => {
    const containers = [{ name: "app", args: ["yes", "0755"], command: ["a\n# b\n\n"] }];
    const spec = placingFirst ? { ...placing, containers } : { containers, ...placing };
    const request = { label: pin.label, need: parseNeed(pin.label, "hwlabel", pin.atLeast) };
    const merged = requireNeed(spec, request.need);
    fc.pre("spec" in merged);
    const before = layout.write({ kind: "Job", spec: { template: { spec } } });
    const read = (text: string) => loadAll(text).at(-1).spec.template.spec;
    // The writer is not faultless, and a block scalar that loses its last line break changes its value.
    const written = (() => {
      try {
        return read(before);
      } catch {}
    })();
    fc.pre(written !== undefined);

    const after = pinText(before, "f", request).text;
    expect(read(after)).toEqual({ ...merged.spec, containers: written.containers });
    expect(pinText(after, "f", request).text).toBe(after);
    expect(isSubsequence(before.replace(/ *(null|\{\}|\[\])/g, ""), after)).toBe(true);
    expect(after.replaceAll(layout.crlf ? "\r\n" : "\n", "")).not.toMatch(/[\r\n]/);
    expect(after.endsWith("\n")).toBe(before.endsWith("\n"));
    if (layout.form === "json") expect(JSON.parse(after)).toEqual(load(after));
    if (layout.form === "block") {
      const untouched = before.split(/\r?\n/).filter((line) => !/null|\{\}|\[\]/.test(line));
      expect(isSubsequence(untouched, after.split(/\r?\n/))).toBe(true);
    }
  });
  fc.assert(property, { seed: 6, numRuns: 250 });
});

/** Sets a.b to a list of one mapping. */
function edit(text: string, path = ["a", "b"], value: unknown = [{ c: "true" }]) {
  const [manifest] = parseManifests(text, "f");
  return applySplices(text, rewrite(manifest, withEdits(manifest.data, [{ path, value }])).splices);
}

test.each([
  ["a:\n  x: 1 # one\n# about z\nz: 2\n", 'a:\n  x: 1 # one\n  b:\n    - c: "true"\n# about z\nz: 2\n'],
  ["a:\n    x:\n    -   'y'\n", "a:\n    x:\n    -   'y'\n    b:\n    -   c: 'true'\n"],
  ["a:\n  x:\n    y: 1\n    # z: 2\n", 'a:\n  x:\n    y: 1\n    # z: 2\n  b:\n    - c: "true"\n'],
  ["a: {} # none\n  # b: []\nz: 1\n", 'a: # none\n  b:\n    - c: "true"\n  # b: []\nz: 1\n'],
  ["a:   # none\n", 'a:   # none\n  b:\n    - c: "true"\n'],
  ["a: ~\n", 'a:\n  b:\n    - c: "true"\n'],
  ["a:\n  {}\n", 'a:\n  b:\n    - c: "true"\n'],
  ["a:\n  # script\n  x: |\n    y", 'a:\n  b:\n    - c: "true"\n  # script\n  x: |\n    y'],
  ["a:\n  x: |+\n    y\n\nz: 1\n", 'a:\n  x: |+\n    y\n\n  b:\n    - c: "true"\nz: 1\n'],
  ["a: { x: 1 }\n", 'a: { x: 1, b: [{c: "true"}] }\n'],
  ["a: {b}\n", 'a: {b: [{c: "true"}]}\n'],
  ["a: {b: , x: 1}\n", 'a: {b: [{c: "true"}], x: 1}\n'],
  ["", 'a:\n  b:\n    - c: "true"\n'],
  ["# values", '# values\na:\n  b:\n    - c: "true"\n'],
  ['{"a":{"x":1}}', '{"a":{"x":1, "b": [{"c": "true"}]}}'],
  [
    '{\n\t"a": {\n\t\t"x": 1\n\t}\n}\n',
    '{\n\t"a": {\n\t\t"b": [\n\t\t\t{\n\t\t\t\t"c": "true"\n\t\t\t}\n\t\t],\n\t\t"x": 1\n\t}\n}\n',
  ],
])("%j is edited in its own style", (before, after) => {
  expect(edit(before)).toBe(after);
});

test.each([
  ["an alias", "z: &x\n  k: 0755\na: *x\n", "z: &x\n  k: 0755\na:\n  k: 0755\n  b: new\n"],
  ["an anchor", "a: &x\n  k: yes\nz: *x # same\n", "a: &x\n  k: yes\n  b: new\nz: # same\n  k: yes\n"],
  ["an anchor in a list", "a: &x {k: 1}\nz:\n- *x\n", "a: &x {k: 1, b: new}\nz:\n- k: 1\n"],
  ["an empty anchor", "a: &x {}\nz: *x\n", "a: &x\n  b: new\nz: {}\n"],
  ["a merged anchor", "a: &x\n  k: 1\nz:\n  <<: *x\n", "a: &x\n  k: 1\n  b: new\nz:\n  <<:\n    k: 1\n"],
  ["a merge", "z: &x\n  a:\n    k: 1\n<<: *x\n", "z: &x\n  a:\n    k: 1\n<<: *x\na:\n  k: 1\n  b: new\n"],
  ["an untouched anchor", "a:\n  k: &x [1]\nz: *x\n", "a:\n  k: &x [1]\n  b: new\nz: *x\n"],
  ["an alias as a key", "k: &x a\n*x :\n  k: 1\n", "k: &x a\n*x :\n  k: 1\n  b: new\n"],
  ["an alias as a key, with no space", "k: &x a\n*x:\n  k: |\n    *x:\n", "k: &x a\n*x:\n  k: |\n    *x:\n  b: new\n"],
  ["an anchor on a key", "&x a:\n  k: 1\nz: *x\n", "&x a:\n  k: 1\n  b: new\nz: *x\n"],
  [
    "an alias with an aliased key",
    "k: &k c\nz: &x {*k : 1}\na: *x\n",
    "k: &k c\nz: &x {*k : 1}\na:\n  c: 1\n  b: new\n",
  ],
  ["an alias with a bare key", "z: &x {on: 1}\na: *x\n", "z: &x {on: 1}\na:\n  on: 1\n  b: new\n"],
  [
    "an alias with variables",
    `z: &x\n  c: \${PORT:=80}\n  d: "\${PORT}"\na: *x\n`,
    `z: &x\n  c: \${PORT:=80}\n  d: "\${PORT}"\na:\n  c: \${PORT:=80}\n  d: "\${PORT}"\n  b: new\n`,
  ],
  ["an overridden key", "z: &x {k: 1}\na:\n  k: 2\n  <<: *x\n", "z: &x {k: 1}\na:\n  k: 2\n  <<: *x\n  b: new\n"],
])("an edit through %s changes nothing else's value", (_, before, after) => {
  expect(edit(before, ["a", "b"], "new")).toBe(after);
});

test.each([
  ['a:\n  x: [ # one\n  "1",\n\n  # two\n2\n  ]\n', 'a:\n  x: [ # one\n  "1",\n\n  # two\n2\n  ]\n  b: new\n'],
  ["a: {\r\nx: 1\r\n}\r\n", "a: {\r\nb: new,\r\nx: 1\r\n}\r\n"],
  [
    'z: &x\n  k: "one\n  two\n\n  three"\na: *x\n',
    'z: &x\n  k: "one\n  two\n\n  three"\na:\n  k: "one two\\nthree"\n  b: new\n',
  ],
])("%j, which only kubectl's lax indentation allows, is edited too", (before, after) => {
  expect(edit(before, ["a", "b"], "new")).toBe(after);
});

test("an alias stays where its user gets the same change as the anchor's", () => {
  const [manifest] = parseManifests("a: &x\n  k: 1\ny1: *x\nz:\n  <<: *x\n", "f");
  const each = { k: 1, b: 2 };
  const { splices } = rewrite(manifest, { a: each, y1: each, z: each });
  expect(applySplices(manifest.text, splices)).toBe("a: &x\n  k: 1\n  b: 2\ny1: *x\nz:\n  <<: *x\n");
});

test("an edit that would not read back as intended is refused", () => {
  expect(() => edit("z: &x {a: {k: 1}}\na: {}\n<<: *x\n")).toThrow(/^f:1: cannot edit this layout safely/);
});

test.each([
  ["the intended text", true, "k: &x a\n*x : {c: 1, b: 2}\nz: 0755\n"],
  ["a key twice", false, "k: &x a\na: {c: 1}\na: {c: 1, b: 2}\nz: 0755\n"],
  ["a key twice, once as an alias", false, "k: &x a\n*x : {c: 1}\na: {c: 1, b: 2}\nz: 0755\n"],
  ["a key twice, once in quotes", false, "k: &x a\n'a': {c: 1}\na: {c: 1, b: 2}\nz: 0755\n"],
  ["a lost key", false, "k: &x a\n*x : {b: 2}\nz: 0755\n"],
  ["a further key", false, "k: &x a\n*x : {c: 1, b: 2}\nz: 0755\nb: 2\n"],
  ["a number turned into a string", false, "k: &x a\n*x : {c: 1, b: 2}\nz: '0755'\n"],
  ["a second document", false, "k: &x a\n*x : {c: 1, b: 2}\nz: 0755\n---\nb: 2\n"],
])("the proof, given %s, says %s", (_, verdict, text) => {
  const [manifest] = parseManifests("k: &x a\n*x : {c: 1}\nz: 0755\n", "f");
  expect(readsAs(manifest, text, withEdits(manifest.data, [{ path: ["a", "b"], value: 2 }]))).toBe(verdict);
});
