import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { pci, rule, run, term, usb } from "./rules.ts";

const ABSENT = { op: "DoesNotExist" };
const ZWAVE = usb("0658:0200", { class: "02", interfaceClasses: ["02", "0a"] });
const ZIGBEE = usb("10c4:ea60", { class: "00", interfaceClasses: ["ff"], serial: "0001", port: "1-2" });
const GPU = pci("8086:3e92", { subsystemVendorId: "1028", subsystemProductId: "085a", sriovTotalVfs: "7" });
const hits = (...args) => Object.keys(run(...args).labels);
const anyOf = (...terms) => terms.map((each) => ({ matchFeatures: [each] }));

test("one device must meet a whole term, but separate terms may be met by different ones", () => {
  const rules = [
    rule("one-term", term("usb.device", { vendor: "0658", device: "ea60" })),
    rule("two-terms", term("usb.device", { vendor: "0658" }), term("USB.Device", { device: "ea60" })),
  ];
  expect(hits(rules, [ZWAVE, ZIGBEE])).toEqual(["two-terms"]);
});

test("only a USB device of class 00 is seen by its interfaces", () => {
  const rules = ["00", "02", "0a", "ff"].map((code) => rule(code, term("usb.device", { class: code })));
  expect(hits(rules, [ZWAVE, ZIGBEE])).toEqual(["02", "ff"]);
});

test("a PCI function has NFD's attributes, and matchName looks at their names", () => {
  const rules = [
    rule(
      "all",
      term("pci.device", { class: "0300", subsystem_vendor: "1028", subsystem_device: "085a", sriov_totalvfs: "7" }),
    ),
    rule("named", { feature: "pci.device", matchName: { op: "InRegexp", value: ["^sriov"] } }),
  ];
  expect(hits(rules, [GPU])).toEqual(["all", "named"]);
  expect(hits(rules, [pci("8086:3e92")])).toEqual([]);
});

test("matchAny and matchFeatures must both hold, and a rule with neither always does", () => {
  const matchAny = anyOf(term("kernel.loadedmodule", ["i915"]), term("kernel.loadedmodule", ["xe"]));
  const rules = [rule("always"), { ...rule("gpu", term("pci.device", { vendor: "8086" })), matchAny }];
  expect(hits(rules, [GPU], { modules: ["xe"] })).toEqual(["always", "gpu"]);
  expect(hits(rules, [GPU], { modules: ["nouveau"] })).toEqual(["always"]);
  expect(hits(rules, [], { modules: ["xe"] })).toEqual(["always"]);
});

describe("earlier rules", () => {
  test("feed their labels, as written, and their vars to later ones; the later value wins", () => {
    const rules = [
      { name: "first", labels: { tier: "low" }, vars: { hidden: "true" } },
      {
        name: "second",
        labels: { tier: "high" },
        matchFeatures: [term("rule.matched", { tier: "low", hidden: { op: "IsTrue" } })],
      },
      rule("prefixed", term("rule.matched", ["feature.node.kubernetes.io/tier"])),
      rule("too-early", term("rule.matched", ["last"])),
      rule("last"),
    ];
    expect(run(rules).labels).toEqual({ tier: "high", last: "true" });
  });

  test("do not exist for the first rule, so that even DoesNotExist fails there", () => {
    const rules = ["first", "second"].map((name) => rule(name, term("rule.matched", { x: ABSENT })));
    expect(hits(rules)).toEqual(["second"]);
  });

  test("give a value that starts with @, once all rules have run", () => {
    const labels = { a: "@rule.matched.x.y", b: "@rule.matched.none", c: "@kernel.version.major" };
    const result = run([
      { name: "uses", labels },
      { name: "sets", vars: { "x.y": "7" } },
    ]);
    expect(result.labels).toEqual({ a: "7" });
    expect(result.warnings).toEqual([
      expect.stringContaining('/b": no rule set "none"'),
      expect.stringContaining('/c": the value "@kernel.version.major" is not supported'),
    ]);
  });
});

test("within a rule, a key with the default prefix beats the same key without", () => {
  expect(run([{ name: "a", labels: { "feature.node.kubernetes.io/a": "full", a: "short" } }]).labels).toEqual({
    a: "full",
  });
});

test("under kubernetes.io, only NFD's own namespaces are open", () => {
  const open = ["a.feature.node.kubernetes.io/x", "notkubernetes.io/x", "profile.node.kubernetes.io/x"];
  const denied = ["kubernetes.io/hostname", "node-role.kubernetes.io/x", "xfeature.node.kubernetes.io/x"];
  const { labels, warnings } = run([
    { name: "a", labels: Object.fromEntries([...open, ...denied].map((key) => [key, "x"])) },
  ]);
  expect(Object.keys(labels)).toEqual(open);
  expect(warnings).toEqual(denied.map((key) => expect.stringContaining(`left out the label "${key}"`)));
});

describe("a skipped rule", () => {
  const unsupported = [term("cpu.cpuid", ["AVX"])];
  const unless = (name) => rule(`no-${name}`, term("rule.matched", { [name]: ABSENT }));

  test("is not taken for a mismatch, even through a chain of rules", () => {
    const { labels, warnings } = run([rule("avx", ...unsupported), unless("avx"), unless("no-avx"), unless("other")]);
    expect(labels).toEqual({ "no-other": "true" });
    expect(warnings.slice(1)).toEqual([
      expect.stringContaining('rule "no-avx": skipped: it reads "avx" from rule "avx", whose result is unknown'),
      expect.stringContaining('rule "no-no-avx": skipped: it reads "no-avx" from rule "no-avx"'),
    ]);
  });

  test("casts doubt on what its template could give, and on nothing else", () => {
    const varsTemplate =
      "{{ range .cpu.cpuid }}{{ if .Name }}cpu-{{ .Name | lower }}=true{{ else }}plain=true{{ end }}\n{{ end }}";
    const rules = [
      { name: "cpu", varsTemplate, matchFeatures: unsupported },
      ...["cpu-avx", "plain", "gpu"].map(unless),
    ];
    expect(hits(rules)).toEqual(["no-gpu"]);
  });

  test("casts doubt on everything if its labels are misspelt", () => {
    expect(hits([{ name: "typo", lables: { a: "true" } }, unless("a")])).toEqual([]);
  });

  test("casts doubt on a value that it could replace, until a later rule sets it", () => {
    const rules = [
      { name: "default", vars: { tier: "low" } },
      { name: "avx", vars: { tier: "high" }, matchFeatures: unsupported },
      rule("low", term("rule.matched", { tier: "low" })),
      rule("either", term("rule.matched", { tier: ["low", "high"] })),
      { name: "copy", labels: { copy: "@rule.matched.tier" } },
    ];
    expect(hits(rules)).toEqual(["either"]);
    expect(run([...rules, { name: "final", vars: { tier: "mid" } }]).labels).toEqual({ either: "true", copy: "mid" });
  });

  test("is a plain mismatch where its supported terms already fail", () => {
    const rules = [rule("qat", ...unsupported, term("pci.device", { vendor: "8086" })), unless("qat")];
    expect(hits(rules, [])).toEqual(["no-qat"]);
    expect(hits(rules, [GPU])).toEqual([]);
  });

  test("still applies if only an alternative of matchAny is unsupported, and another holds", () => {
    const matchAny = anyOf(term("kernel.config", ["DRM_I915"]), term("kernel.loadedmodule", ["i915"]));
    const rules = [{ ...rule("gpu"), matchAny }, unless("gpu")];
    expect(run(rules, [], { modules: ["i915"] })).toMatchObject({
      labels: { gpu: "true" },
      warnings: [expect.stringContaining('one alternative of matchAny is skipped: the feature "kernel.config"')],
    });
    expect(hits(rules)).toEqual([]);
  });
});

describe("on an incomplete scan", () => {
  const overUsb = (name, labelsTemplate) => ({ name, labelsTemplate, matchFeatures: [term("usb.device", {})] });
  const RULES = [
    { name: "default", labels: { radio: "none" } },
    {
      name: "radio",
      labels: { radio: "zwave", zwave: "true" },
      matchFeatures: [term("usb.device", { vendor: "0658" })],
    },
    rule("no-zwave", term("rule.matched", { zwave: ABSENT })),
    rule("no-driver", term("kernel.loadedmodule", { i915: ABSENT })),
    rule("zigbee", term("usb.device", { vendor: "10c4" })),
    rule("no-serial", term("usb.device", { serial: ABSENT })),
    overUsb("each", "{{ range .usb.device }}v-{{ .vendor }}=true\n{{ end }}"),
    overUsb("last", "{{ range .usb.device }}last={{ .vendor }}\n{{ end }}"),
    overUsb("joined", "all{{ range .usb.device }}-{{ .vendor }}{{ end }}=true"),
  ];

  test("what was found gives its labels, and nothing rests on what was not", () => {
    expect(hits(RULES, [ZIGBEE])).toEqual(["all-10c4", "last", "no-driver", "no-zwave", "radio", "v-10c4", "zigbee"]);
    expect(hits(RULES, [ZIGBEE], { complete: false })).toEqual(["v-10c4", "zigbee"]);
  });

  test("a device whose strings are unread does not pass for one without a serial", () => {
    expect(hits(RULES, [usb("0403:6001", { partial: true })], { complete: false })).toEqual([]);
  });

  test("modules that could not be read are not absent", () => {
    expect(hits([RULES[3]], [], { modules: null })).toEqual([]);
  });

  const machines = fc
    .uniqueArray(
      fc.tuple(fc.nat(9), fc.constantFrom("0658:0200", "10c4:ea60", "0403:6001"), fc.constantFrom(undefined, "A1")),
      { selector: ([port]) => port },
    )
    .map((found) => found.map(([port, id, serial]) => usb(id, { port: `1-${port}`, serial })));

  test("any label that it gives, the complete scan gives too", () => {
    const views = machines.chain((all) => fc.tuple(fc.constant(all), fc.subarray(all)));
    fc.assert(
      fc.property(views, ([all, seen]) => {
        expect(run(RULES, all).labels).toMatchObject(run(RULES, seen, { complete: false }).labels);
      }),
      { seed: 1, numRuns: 50 },
    );
  });

  test("or a complete one, the order of devices changes nothing", () => {
    const orders = machines.chain((all) =>
      fc.tuple(fc.constant(all), fc.shuffledSubarray(all, { minLength: all.length })),
    );
    fc.assert(
      fc.property(orders, fc.boolean(), ([all, shuffled], complete) => {
        expect(run(RULES, shuffled, { complete })).toEqual(run(RULES, all, { complete }));
      }),
      { seed: 1, numRuns: 50 },
    );
  });
});

test("each outcome names the devices that matched, or the nearest and the field that failed", () => {
  const rules = [
    rule("found", term("usb.device", { vendor: ["0658", "10c4"] })),
    rule("typo", term("usb.device", { vendor: "0746" })),
    rule("class", term("usb.device", { vendor: "10c4", device: "ea60", class: "02" })),
    rule("pci", term("pci.device", { vendor: "8086" })),
    rule("module", term("kernel.loadedmodule", ["i915"])),
  ];
  expect(run(rules, [ZWAVE, ZIGBEE, usb("0764:0501", { port: "1-3" })]).details).toEqual([
    "matches: usb 0658:0200 at 1-1, usb 10c4:ea60 at 1-2",
    'no match: nearest is usb 0764:0501 at 1-3: vendor is "0764", which fails In ["0746"]',
    'no match: nearest is usb 10c4:ea60 at 1-2: class is "ff", which fails In ["02"]',
    "no match: there is no device on that bus",
    'no match: module "i915" is not loaded',
  ]);
});
