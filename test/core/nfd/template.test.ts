import { expect, test } from "vitest";
import { pci, rule, run, term, usb } from "./rules.ts";

const GPUS = [pci("10de:2204"), pci("8086:3e92", { port: "0000:00:02.0" })];
const templated = (labelsTemplate, more = {}) => ({
  name: "t",
  labelsTemplate,
  matchFeatures: [term("pci.device", {})],
  ...more,
});

test.each([
  ["{{ range .pci.device }}v-{{ .vendor }}={{ .device }}\n{{ end }}", { "v-8086": "3e92", "v-10de": "2204" }],
  ["{{- range .pci.device }}\n  v-{{ .vendor -}}\n  =x\n{{- end }}", { "v-8086": "x", "v-10de": "x" }],
  ["{{range $gpu := .pci.device}}{{$gpu.vendor}}=x\r\n{{end}}{{/* done */}}", { 8086: "x", "10de": "x" }],
  ["all=x{{ range $i, $gpu := $.pci.device -}} _{{ $gpu.vendor }} {{- end }}", { all: "x_8086_10de" }],
  ["{{ range .pci.device }}last={{ .vendor }}\n{{ end }}", { last: "10de" }],
  [
    "{{range $a := .pci.device}}{{range $.pci.device}}{{$a.device}}={{.vendor}}\n{{end}}{{end}}",
    { "3e92": "10de", 2204: "10de" },
  ],
  ["empty=", { empty: "" }],
  ["n-{{ (index .pci.device 0).device }}={{ len .pci.device }}", { "n-3e92": "2" }],
  ['a={{ .pci.device | len }}\nb={{ index .pci.device 1 "vendor" }}', { a: "2", b: "10de" }],
  ["{{ $all := .pci.device }}{{ $last := index $all 1 }}{{ $last.vendor }}={{ len ($all) }}", { "10de": "2" }],
  [
    "{{ range .pci.device }}{{ index . `vendor` }}={{ len $.pci.device }}-{{len .class}}\n{{ end }}",
    { 8086: "2-4", "10de": "2-4" },
  ],
  ['absent={{ index (index .pci.device 0) "sriov_totalvfs" }}', { absent: "" }],
])("the template %j gives NFD's labels", (template, expected) => {
  const { labels, warnings } = run([templated(template)], GPUS);
  expect({ labels, warnings }).toEqual({ labels: expected, warnings: [] });
});

test("a template runs for each alternative that holds, and fixed labels beat its own", () => {
  const matchAny = ["8086", "1002", "10de"].map((vendor) => ({ matchFeatures: [term("pci.device", { vendor })] }));
  const template = "{{ range .pci.device }}v-{{ .vendor }}=x\n{{ end }}";
  const rules = [templated(template, { matchFeatures: [], matchAny, labels: { "v-8086": "fixed" } })];
  expect(run(rules, GPUS).labels).toEqual({ "v-8086": "fixed", "v-10de": "x" });
});

test("modules and earlier results have a Name and a Value, and varsTemplate feeds later rules", () => {
  const rules = [
    {
      name: "vars",
      varsTemplate: "{{ range .kernel.loadedmodule }}mod-{{ .Name }}=on\n{{ end }}",
      matchFeatures: [{ feature: "kernel.loadedmodule", matchName: { op: "InRegexp", value: ["^snd"] } }],
    },
    {
      name: "labels",
      labelsTemplate: "{{ range .rule.matched }}{{ .Name }}={{ .Value }}\n{{ end }}",
      matchFeatures: [{ feature: "rule.matched", matchName: { op: "InRegexp", value: ["usb"] } }],
    },
  ];
  expect(run(rules, [], { modules: ["usbcore", "snd", "snd_usb_audio"] }).labels).toEqual({
    "mod-snd_usb_audio": "on",
  });
});

test.each([
  ["n={{ first .pci.device }}", 'skipped: labelsTemplate: "{{ first .pci.device }}" is not supported'],
  ["n={{ index .pci.device 0 }}", "is not supported"],
  ["n={{ (index .pci.device 01).vendor }}", "is not supported"],
  ["n={{ (index .pci.device 0) .vendor }}", "is not supported"],
  ["n={{ len (index .pci.device 0) }}", "is not supported"],
  ["n={{ len .pci.device .pci.device }}", "is not supported"],
  ["n={{ (len .pci.device }}", "is not supported"],
  ["n={{ len .pci.device | }}", "is not supported"],
  [`n={{ len ${"(".repeat(20_000)}.pci.device${")".repeat(20_000)} }}`, "is not supported"],
  ["{{ range .pci.device }}{{ $n := len $.pci.device }}{{ end }}n={{ $n }}", '"{{ $n }}" is not supported'],
  ["{{ $i := len .pci.device }}{{ range $i, $e := .pci.device }}n={{ $i }}{{ end }}", '"{{ $i }}" is not supported'],
  ['n={{ index .pci.device 0 "iommu_group/type" }}', 'the attribute "iommu_group/type" is not supported'],
  ["n={{ (index .pci.device 2).vendor }}", "failed: the template reads index 2 of .pci.device, whose length is 2"],
  ["{{ $unused := index .pci.device 2 }}a=b", "failed: the template reads index 2"],
  ["n={{ (index .pci.device 0).serial }}", "failed: the template reads .serial"],
  ["n={{ len .usb.device }}", "failed: the template reads .usb.device, which the matching terms do not name"],
  ["{{ range .pci.device }}{{ if .vendor }}a=b{{ end }}{{ end }}", '"{{ if .vendor }}" is not supported'],
  ["{{ range .pci.device }}a={{ .vendor | upper }}{{ end }}", "is not supported"],
  ["a={{ .vendor }}", "is not supported"],
  ["{{ range .pci.device }}a=b", "a {{ range }} has no {{ end }}"],
  ["a=b{{ end }}", "an {{ end }} has no {{ range }}"],
  ["a={{ .vendor", "a {{ is never closed"],
  ["{{ range $.pci.device }}".repeat(9), "more than 8 nested ranges"],
  ["a=b\n".repeat(20_000), "longer than 64 KiB"],
  [
    "{{ range .pci.device }}a={{ .constructor }}\n{{ end }}",
    "failed: the template reads .constructor, which a matched element lacks",
  ],
  ["{{ range .usb.device }}a=b\n{{ end }}", "failed: the template ranges over .usb.device"],
  ["{{ range .pci.device }}{{ .vendor }}\n{{ end }}", 'failed: the template gives "8086"; expected key=value'],
])("a template that cannot run stops its own rule, and no other (%#)", (template, reason) => {
  const { labels, warnings } = run([templated(template, { labels: { fixed: "x" } }), rule("other")], GPUS);
  expect(labels).toEqual({ other: "true" });
  expect(warnings).toEqual([expect.stringContaining(reason)]);
});

test("an incomplete scan gives no count, and no label that rests on which device is first", () => {
  const template = "n={{ len .pci.device }}\nn{{ len .pci.device }}=x\n{{ (index .pci.device 0).vendor }}=x\nsome=x";
  expect(run([templated(template)], GPUS, { complete: false }).labels).toEqual({ some: "x" });
});

test("nested ranges cannot run away, in one rule or in many", () => {
  const devices = Array.from({ length: 100 }, (_, slot) => pci("8086:154c", { port: `0000:${slot}` }));
  const nested = (depth) => templated("{{ range $.pci.device }}".repeat(depth) + "{{ end }}".repeat(depth));
  expect(run([nested(8)], devices).warnings).toEqual([expect.stringContaining("the template gives too much text")]);
  expect(run(Array(50).fill(nested(2)), devices).details.at(-1)).toContain("all rules together give too much text");
});

test("a line break in a serial cannot make a label of its own", () => {
  const rules = [
    templated("{{ range .usb.device }}serial={{ .serial }}\n{{ end }}", { matchFeatures: [term("usb.device", {})] }),
  ];
  expect(Object.keys(run(rules, [usb("0403:6001", { serial: "a\nexample.com/trusted=true" })]).labels)).toEqual([
    "serial",
  ]);
});
