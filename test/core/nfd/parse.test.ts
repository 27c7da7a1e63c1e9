import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { parseNfdRules } from "../../../agent/core/nfd/parse.ts";
import { UsageError } from "../../../agent/core/text/errors.ts";
import { pci, rule, ruleObject, run, term, usb } from "./rules.ts";

const HEAD = "kind: NodeFeatureRule\nmetadata: {name: test}\nspec:\n  rules:\n";
const parse = (text) => parseNfdRules([{ name: "rules.yaml", text }]);
/** The expressions are on line 9. */
const withExpressions = (expressions, feature = "usb.device") => `${HEAD}    - name: stick
      labels: {stick: true}
      matchFeatures:
        - feature: ${feature}
          matchExpressions: ${expressions}
`;

describe("a file", () => {
  const objects = [ruleObject("a", [rule("one")]), ruleObject("b", [rule("two")])];
  const documents = objects.map((object) => stringify(object));

  test.each([
    ["several documents", `---\n${documents.join("---\n# nothing\n---\n")}---\n`],
    ["CRLF", documents.join("---\n").replaceAll("\n", "\r\n")],
    ["CR alone", documents.join("---\n").replaceAll("\n", "\r")],
    ["a List", stringify({ kind: "List", items: objects })],
    ["a typed list", stringify({ kind: "NodeFeatureRuleList", items: objects.map(({ kind, ...rest }) => rest) })],
    ["JSON indented with tabs", JSON.stringify({ kind: "List", items: objects }, null, "\t")],
    ["a JSON array", JSON.stringify(objects)],
  ])("may be %s", (_, text) => {
    expect(run(text)).toMatchObject({ labels: { one: "true", two: "true" }, warnings: [] });
  });

  test.each(["", "# to do\n", "---\n", HEAD])("with no rules, %j, gives none and no warning", (text) => {
    expect(parse(text)).toEqual({ rules: [], warnings: [], needsModules: false });
  });

  test("may share parts through anchors and merge keys", () => {
    const text = `${HEAD}    - &first {name: a, labels: {a: x}, matchFeatures: [{feature: usb.device, matchExpressions: {vendor: 0658}}]}
    - {<<: *first, labels: {b: y}}`;
    expect(run(text, [usb("0658:0200")])).toMatchObject({ labels: { a: "x", b: "y" }, warnings: [] });
    expect(run(text).labels).toEqual({});
  });

  const bomb = Array.from({ length: 30 }, (_, level) => `a${level + 1}: &a${level + 1} [*a${level}, *a${level}]`);

  test.each([
    ["broken YAML", `${HEAD}    - name: [a\n    - name: b`, /^rules\.yaml:6: not valid YAML or JSON: /],
    ["a Markdown fence", `\`\`\`yaml\n${HEAD}`, /^rules\.yaml:1: .*remove the Markdown fence/],
    ["a // comment", '// rules\n{\n"kind": "List"\n}', /^rules\.yaml:1: .*a comment starts with #/],
    ["a key set twice", `${HEAD}    - name: a\n      name: b`, /^rules\.yaml:6: "name" is set twice/],
    ["an unrendered Helm template", "kind: NodeFeatureRule\nmetadata: {{ .Values.x }}", /^rules\.yaml:2: .*Helm/],
    ["an alias bomb", `a0: &a0 x\n${bomb.join("\n")}`, /^rules\.yaml:\d+: aliases expand to more than 2 MiB/],
    ["an alias inside its anchor", "a: &a\n  b: *a", /^rules\.yaml:2: no anchor "a"/],
    ["endless nesting", "[".repeat(500_000), /^rules\.yaml:1: nested more than 500/],
    ["over 1 MiB", "#".repeat(1024 * 1024 + 1), /^rules\.yaml:1: the file is larger than 1 MiB/],
    ["over 1,000 rules", HEAD + "    - name: a\n".repeat(1001), /^rules\.yaml:1005: more than 1,000 rules/],
  ])("with %s is refused", (_, text, message) => {
    expect(() => parse(text)).toThrow(UsageError);
    expect(() => parse(text)).toThrow(message);
  });

  test("may hold exactly 1,000 rules", () => {
    expect(parse(HEAD + "    - name: a\n".repeat(1000)).rules).toHaveLength(1000);
  });

  test.each([
    ["kind: Namespace", 'rules.yaml:1: skipped a document: expected kind: NodeFeatureRule, got "Namespace"'],
    ["a: b\nkind: NodeFeatureRules", /^rules\.yaml:2: .*did you mean "NodeFeatureRule"/],
    ["- name: from a worker's config", /expected kind: NodeFeatureRule, got none$/],
    [
      HEAD.replace("rules", "rule"),
      /^rules\.yaml:4: NodeFeatureRule "test": unknown field "rule" in spec; did you mean "rules"/,
    ],
  ])("with something else, %j, is not passed over in silence", (text, warning) => {
    expect(parse(text).warnings).toEqual([expect.stringMatching(warning)]);
  });
});

test("objects run in name order across files, and the later of two with one name replaces the other", () => {
  const file = (name, object, ruleName) => ({ name, text: stringify(ruleObject(object, [rule(ruleName)])) });
  const { rules, warnings } = parseNfdRules([
    file("1.yaml", "z", "old"),
    file("2.yaml", "a", "first"),
    file("3.yaml", "z", "new"),
  ]);
  expect(rules.map(({ name }) => name)).toEqual(["first", "new"]);
  expect(warnings).toEqual(['1.yaml:1: skipped NodeFeatureRule "z": the one at 3.yaml:1 has the same name']);
});

test.each(["0200", "2838", "3e92", "1e10", "0000", "0b10"])("the unquoted ID %s means what it says", (id) => {
  for (const expressions of [`{device: {op: In, value: [${id}]}}`, `{device: ${id}}`, `[vendor, device=${id}]`]) {
    expect(run(withExpressions(expressions), [usb(`0658:${id}`)])).toMatchObject({
      labels: { stick: "true" },
      warnings: [],
    });
    expect(run(withExpressions(expressions), [usb("0658:ffff")]).labels).toEqual({});
  }
});

test("modules are read only if a rule asks about them", () => {
  const matchAny = [{ matchFeatures: [term("kernel.loadedmodule", ["i915"])] }];
  expect(parse(withExpressions("[vendor]")).needsModules).toBe(false);
  expect(parse(stringify(ruleObject("a", [{ name: "a", matchAny }]))).needsModules).toBe(true);
});

describe("a warning gives the file, the line, the rule and the reason", () => {
  test.each([
    ["usb.devices", "[vendor]", 8, 'skipped: the feature "usb.devices" is not supported; did you mean "usb.device"?'],
    ["cpu.cpuid", "[AVX]", 8, 'skipped: the feature "cpu.cpuid" is not supported; only usb.device, pci.device,'],
    ["pci.device", "[iommu_group/type]", 9, 'skipped: the attribute "iommu_group/type" of pci.device is not supported'],
    ["usb.device", "[{key: vendor}]", 9, "skipped: matchExpressions: expected a map such as"],
    ["usb.device", "{vendorId: 0658}", 9, 'usb.device has no attribute "vendorId"; did you mean "vendor"?'],
    ["usb.device", "{product: 0200}", 9, 'usb.device has no attribute "product"; did you mean "device"?'],
    [
      "usb.device",
      "{device: EA60}",
      9,
      'device is 4 lower-case hex digits, and never equals "EA60"; did you mean "ea60"?',
    ],
    [
      "usb.device",
      "{vendor: 0x658}",
      9,
      'vendor is 4 lower-case hex digits, and never equals "0x658"; did you mean "0658"?',
    ],
    [
      "pci.device",
      "{class: 030000}",
      9,
      'class is 4 lower-case hex digits, and never equals "030000"; did you mean "0300"?',
    ],
    ["kernel.loadedmodule", "{i915: true}", 9, 'a module has no value, so In never matches "i915"; use Exists'],
    ["kernel.loadedmodule", "[vfio-pci]", 9, 'the kernel lists no module as "vfio-pci"; did you mean "vfio_pci"?'],
  ])("for %s %s", (feature, expressions, line, reason) => {
    const devices = [usb("0658:ea60"), pci("8086:3e92")];
    const { labels, warnings } = run(withExpressions(expressions, feature), devices, { modules: ["i915", "vfio_pci"] });
    expect(labels).toEqual({});
    expect(warnings).toEqual([expect.stringContaining(`rules.yaml:${line}: rule "stick": ${reason}`)]);
  });

  test("for a misspelt field, which would otherwise match every node", () => {
    const text = `${withExpressions("[serial]").replace("matchFeatures", "matchFeature")}    - {name: b, labels: {b: c}}`;
    expect(run(text)).toMatchObject({
      warnings: [
        'rules.yaml:7: rule "stick": skipped: unknown field "matchFeature" in the rule; did you mean "matchFeatures"?',
      ],
    });
    expect(run(text).labels).toEqual({ b: "c" });
  });

  test("for taints, while the rule's labels apply", () => {
    expect(
      run(`${HEAD}    - name: a\n      labels: {a: b}\n      taints: [{key: a, effect: NoSchedule}]`),
    ).toMatchObject({
      labels: { a: "b" },
      warnings: [`rules.yaml:7: rule "a": taints are not supported; only the rule's labels and vars apply`],
    });
  });

  test("on one clean line, whatever the rule is called", () => {
    const { warnings } = run([rule("a\n\u001b[31m", term("x\u202e", {}))]);
    expect(warnings).toEqual([expect.stringMatching(/^[ -~]+$/)]);
  });
});

describe("a product ID in a vendor list", () => {
  const advice = (product) => expect.stringContaining(`the vendor list has "${product}", the product ID of`);

  test("gives NFD's result, and one warning", () => {
    for (const present of ["0bda:5411", "0bda:2838"]) {
      expect(run(withExpressions("{vendor: [0bda, 2838]}"), [usb(present)])).toMatchObject({
        labels: { stick: "true" },
        warnings: [advice("2838")],
      });
    }
  });

  test("is found for a product outside the catalog once that is plugged in", () => {
    expect(run(withExpressions("{vendor: [046d, 0825]}"), [usb("046d:0825")]).warnings).toEqual([advice("0825")]);
  });

  test("is not suspected of two real vendors", () => {
    expect(run(withExpressions("{vendor: [8086, 10de]}", "pci.device"), [pci("8086:10de")]).warnings).toEqual([]);
  });
});

test.each([
  ["metadata:\n  name: a\n  rules:\n    - name: r", 4, "rules under metadata are ignored"],
  ["metadata:\n  name: a\n  spec:\n    rules: [{name: r}]", 4, "rules under metadata are ignored"],
  ["metadata: {name: a}", 1, "it has no rules"],
  ["metadata: {name: a}\nrules: [{name: r}]", 3, 'unknown field "rules"'],
])("an object whose rules are missing or astray gets one warning (%#)", (text, line, message) => {
  expect(run(`kind: NodeFeatureRule\n${text}`).warnings).toEqual([
    expect.stringContaining(`rules.yaml:${line}: NodeFeatureRule "a": ${message}`),
  ]);
});
