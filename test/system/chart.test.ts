import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import manifest from "../../package.json" with { type: "json" };
import { renderInstallFile } from "../../scripts/install-file.ts";
import { chartDir, helm, installFile, manifestsDir, objectsIn, refusalOf, rendered } from "../manifests/helm.ts";
import { NFD_RULES, VARIANTS } from "../manifests/variants.ts";
import { run } from "../support/control-plane/run.ts";
import { findTool } from "../support/control-plane/tools.ts";
import { scratchFile } from "../support/scratch.ts";

async function configFor(values: object | string, flags?: string[]) {
  const [configMap] = await rendered("ConfigMap", values, flags);
  return parse(configMap.data["config.yaml"]);
}

test("install.yaml is what `npm run manifests` renders from the chart", async () => {
  expect(readFileSync(installFile, "utf8")).toBe(await renderInstallFile());
});

test("the chart and the kustomization carry the package's version", () => {
  const read = (file: string) => parse(readFileSync(join(manifestsDir, file), "utf8"));
  expect(read("chart/Chart.yaml")).toMatchObject({ version: manifest.version, appVersion: manifest.version });
  expect(read("kustomization.yaml").images[0].newTag).toBe(manifest.version);
});

test("the workflow passes actionlint", async () => {
  expect(await run(await findTool("actionlint"), [join(manifestsDir, "../.github/workflows/ci.yaml")])).toBe("");
});

test.each(Object.entries(VARIANTS))("helm lint --strict passes with %s", async (_, values) => {
  const file = scratchFile("values.json", JSON.stringify(values));
  expect(await helm(["lint", "--strict", chartDir, `--values=${file}`])).toContain("0 chart(s) failed");
});

test("a change of config leaves the DaemonSet as it is, so that nothing rolls", async () => {
  const changed = { ...VARIANTS["every format, with rules"], prefix: "hw.example.com", events: false };
  const [before] = await rendered("DaemonSet", {});
  expect(await rendered("DaemonSet", changed)).toEqual([before]);
  expect(JSON.stringify(before)).not.toContain("subPath");
});

test("only privileged mode mounts the host's /sys and /dev", async () => {
  const hostPaths = async (values: object) => {
    const [{ spec }] = await rendered("DaemonSet", values);
    return spec.template.spec.volumes.flatMap((volume) => volume.hostPath?.path ?? []);
  };
  expect(await hostPaths({})).toEqual([]);
  expect(await hostPaths({ privileged: true })).toEqual(["/sys", "/dev"]);
});

test("follow is off by default, and else one replica that is told the prefix", async () => {
  expect(await rendered("Deployment", {})).toEqual([]);
  const follow = { enabled: true, dryRun: true, extraArgs: ["--interval=1m"] };
  const [{ spec }] = await rendered("Deployment", { prefix: "hw", follow });
  expect(spec.replicas).toBe(1);
  expect(spec.template.spec.containers[0].args).toEqual(["follow", "--prefix=hw", "--dry-run", "--interval=1m"]);
});

test.each([
  ["1.29.9", 0],
  ["1.30.0", 2],
  ["1.33.4+k3s1", 2],
  ["1.31.2-eks-7f9249a", 2],
])("Kubernetes %s gets %i admission policies", async (version, count) => {
  expect(await rendered("ValidatingAdmissionPolicy", {}, [`--kube-version=${version}`])).toHaveLength(count);
});

describe("values as people write them", () => {
  const nfdObject = (value: string) =>
    `nfdRules: [{kind: NodeFeatureRule, spec: {rules: [{matchFeatures: [{matchExpressions: {device: {value: [${value}]}}}]}]}}]`;

  test.each([
    ["rules: [{name: a, match: {usb: 0200}}]", "rules[0].match.usb"],
    ["rules: [{name: a, match: {pci: 3e92}}]", "rules[0].match.pci"],
    ["rules: [{name: a, match: [{usb: 0403:6001}, {class: 03}]}]", "rules[0].match[1].class"],
    ["rules: [{name: a, match: {serial: [A1, 0012]}}]", "rules[0].match.serial[1]"],
    ["rules: [{name: a, match: {serial: 12345678901234567890}}]", "rules[0].match.serial"],
    ["rules: [{name: a, match: {subsystem: drm, attributes: {dpms: On}}}]", "rules[0].match.attributes.dpms"],
    ["rules: [{name: a, match: {class: '03'}, labels: {example.com/v: 1.10}}]", "rules[0].labels.example.com/v"],
    ["exclude: [{usb: 0x0627}]", "exclude[0].usb"],
    ["pciClasses: ['03', 0108]", "pciClasses[1]"],
    [nfdObject("2838"), "nfdRules[0].spec.rules[0].matchFeatures[0].matchExpressions.device.value[0]"],
  ])("%s is refused, with the field and the advice to quote it", async (values, field) => {
    const error = await refusalOf(values);
    expect(error).toContain(`${field}: Helm read this as the`);
    expect(error).toContain("quote it");
  });

  test("what Helm keeps as text reaches the agent as it was written", async () => {
    const match = "{usb: [0403:6001, 1050:0030, 0x10C4:0xEA60], serial: ['0200', '3e92', 2024-01-01], port: 1-1.2}";
    expect((await configFor(`rules: [{name: a, match: ${match}}]`)).rules[0].match).toEqual({
      usb: ["0403:6001", "1050:0030", "0x10C4:0xEA60"],
      serial: ["0200", "3e92", "2024-01-01"],
      port: "1-1.2",
    });
  });

  test("an unquoted `off` turns the annotation off", async () => {
    expect((await configFor("deviceAnnotation: off")).deviceAnnotation).toBe("off");
  });

  test.each([
    ["prefx: hw", "prefx"],
    ["prefix: Example.com", "prefix"],
    ["rules: [{name: my.stick, match: {usb: 0403:6001}}]", "name"],
    ["formats: [nfd, nudel]", "formats"],
    ["rules: [{name: a, match: {vendor: '0403'}}]", "vendor"],
    ["removalGrace: 15", "removalGrace"],
    ["alerts: {enabled: true}", "set podMonitor.enabled=true"],
    ["nfdRules: rules.yaml", "--set-file nfdRules=FILE"],
  ])("%s is refused, naming %s", async (values, named) => {
    expect(await refusalOf(values)).toContain(named);
  });

  const utf16 = Buffer.from(`\ufeff${NFD_RULES.replaceAll("\n", "\r\n")}`, "utf16le");
  test.each([
    ["a BOM and CRLF", Buffer.from(`\ufeff---\n${NFD_RULES}`.replaceAll("\n", "\r\n"))],
    ["lines that end in CR alone", Buffer.from(NFD_RULES.replaceAll("\n", "\r"))],
    ["UTF-16LE", utf16],
    ["UTF-16BE", Buffer.from(utf16).swap16()],
    ["JSON, as kubectl gets it", Buffer.from(JSON.stringify({ kind: "List", items: objectsIn(NFD_RULES) }))],
    ["comments between documents", Buffer.from(`# é\n--- # first\n${NFD_RULES}\n---\n# the end\n`)],
  ])("an NFD file in %s reaches the agent byte for byte, and gives the same policy", async (_, bytes) => {
    const flags = [`--set-file=nfdRules=${scratchFile("rules.yaml", bytes)}`];
    const [{ data, binaryData }] = await rendered("ConfigMap", {}, flags);
    const file = "nfd-rules.yaml";
    expect(binaryData ? Buffer.from(binaryData[file], "base64") : Buffer.from(data[file])).toEqual(bytes);
    const kind = "ValidatingAdmissionPolicy";
    expect(await rendered(kind, {}, flags)).toEqual(await rendered(kind, { nfdRules: objectsIn(NFD_RULES) }));
  });
});
