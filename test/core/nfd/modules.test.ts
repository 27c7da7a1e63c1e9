import { expect, test } from "vitest";
import { stringify } from "yaml";
import { runHwlabel } from "../../support/product.ts";
import { scratchDir, scratchFile } from "../../support/scratch.ts";
import { FakeSysfs } from "../../support/sysfs.ts";
import { pci, rule, ruleObject, run, term } from "./rules.ts";

const KERNEL = { modules: ["xe", "snd_usb_audio"], builtInModules: ["i915", "vfio_pci"] };
const enabled = (name, op = "Exists") => term("kernel.enabledmodule", { [name]: { op } });

test.each([
  ["xe", true],
  ["i915", true],
  ["vfio-pci", true],
  ["snd_usb_audio", true],
  ["snd-usb-audio", false],
])("that the module %s is enabled is known to be %s", (name, holds) => {
  const rules = [rule("is", enabled(name)), rule("is-not", enabled(name, "DoesNotExist"))];
  const { labels, warnings } = run(rules, [], KERNEL);
  expect({ labels, warnings }).toEqual({ labels: { [holds ? "is" : "is-not"]: "true" }, warnings: [] });
});

test.each([
  enabled("dummy"),
  enabled("dummy", "DoesNotExist"),
  { feature: "kernel.enabledmodule", matchName: { op: "InRegexp", value: ["^dum"] } },
])("a module that sysfs does not list is never guessed, nor is a rule that rests on it (%#)", (asked) => {
  const later = rule("later", term("rule.matched", { it: { op: "DoesNotExist" } }));
  const { labels, warnings } = run([rule("it", asked), later], [], KERNEL);
  expect(labels).toEqual({});
  expect(warnings).toEqual([
    expect.stringMatching(/^rules.yaml:\d+: rule "it": skipped: .*only if it has a parameter or a version/),
    expect.stringContaining('rule "later": skipped'),
  ]);
});

test("an unlisted module needs no warning where the rest of the rule decides", () => {
  const matchAny = ["dummy", "xe"].map((name) => ({ matchFeatures: [enabled(name)] }));
  const rules = [
    { ...rule("either"), matchAny },
    rule("both", enabled("dummy"), term("pci.device", { vendor: "10de" })),
  ];
  expect(run(rules, [pci("8086:3e92")], KERNEL)).toMatchObject({ labels: { either: "true" }, warnings: [] });
});

test("modules that are matched by name are listed, but not counted, since there may be more", () => {
  const labelsTemplate = "{{ range .kernel.enabledmodule }}{{ .Name }}=x\n{{ end }}n={{ len .kernel.enabledmodule }}";
  const matchFeatures = [{ feature: "kernel.enabledmodule", matchName: { op: "In", value: ["xe", "i915", "dummy"] } }];
  const { labels, warnings } = run([{ name: "it", labelsTemplate, matchFeatures }], [], KERNEL);
  expect(labels).toEqual({ xe: "x", i915: "x" });
  expect(warnings).toEqual([expect.stringContaining('left out "n"')]);
});

test("a scan tells a built-in module from a loaded one", async () => {
  const sysfs = new FakeSysfs(scratchDir());
  sysfs.write("module/i915/parameters", { modeset: "-1" });
  sysfs.write("module/xe", { initstate: "live" });
  const rules = ["i915", "xe"].flatMap((name) => [
    rule(`a.io/enabled-${name}`, enabled(name)),
    rule(`a.io/loaded-${name}`, term("kernel.loadedmodule", [name])),
  ]);
  const labelsBy = async (some) => {
    const file = scratchFile("rules.yaml", stringify(ruleObject("test", some)));
    const { stdout } = await runHwlabel(["scan", "--sysfs-root", sysfs.root, "--nfd-rules", file, "-o", "json"]);
    return Object.keys(JSON.parse(stdout).labels);
  };
  expect(await labelsBy(rules)).toEqual(["a.io/enabled-i915", "a.io/enabled-xe", "a.io/loaded-xe"]);
  expect(await labelsBy(rules.slice(0, 1))).toEqual(["a.io/enabled-i915"]);
});
