import { expect, test } from "vitest";
import { stringify } from "yaml";
import { loadConfig } from "../../../../agent/core/config/config.ts";
import { withDeviceRuleFile } from "../../../../agent/core/config/device-rules/file.ts";
import { runHwlabel } from "../../../support/product.ts";
import { scratchDir, scratchFile } from "../../../support/scratch.ts";
import { unpackSysfs } from "../../../support/sysfs.ts";
import { BAD_ATTRIBUTES, BAD_OBJECTS, deviceRule, GOOD_OBJECTS } from "./objects.ts";

const load = (text: string) =>
  loadConfig({
    ...{ flags: { config: scratchFile("rules.yaml", text) }, env: {}, platform: "linux" },
    addObjects: async (defaults, documents) => withDeviceRuleFile(defaults, documents),
  });

const APP = `apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
---
apiVersion: devices.hwlabel/v1alpha1
kind: DeviceRule
metadata: {name: meter}
spec:
  match: [{usb: "0403:6001", serial: A50285BI}]
  offer: {shares: 2}
---
apiVersion: devices.hwlabel/v1alpha1
kind: DeviceRule
metadata: {name: typo}
spec:
  match: [{usb: "0403:6001", serial: A50285B1}]
`;

test("scan tries the DeviceRules beside an app, with their offers, and explains one that misses", async () => {
  const flags = [`--sysfs-root=${unpackSysfs("qemu-hubs", scratchDir())}`, `--config=${scratchFile("app.yaml", APP)}`];
  const { code, stdout } = await runHwlabel(["scan", ...flags, "--explain"]);
  expect(code).toBe(0);
  expect(stdout).toContain("\nhwlabel/meter.count=1\n");
  expect(stdout).toMatch(/^hwlabel\/meter +2 +0403:6001 /m);
  expect(stdout).toMatch(/typo.*app\.yaml:12.*A50285B1.*A50285BI/s);
  expect(await runHwlabel(["run", ...flags])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("holds Kubernetes objects, not a config; apply DeviceRules"),
  });
});

test("a file may hold every object that the API server accepts, also as a List in JSON", async () => {
  for (const object of GOOD_OBJECTS) {
    for (const text of [stringify(object), JSON.stringify({ apiVersion: "v1", kind: "List", items: [object] })])
      expect((await load(text)).ownRules.map(({ name }) => name)).toEqual([object.metadata.name]);
  }
});

test.each([...BAD_OBJECTS, ...BAD_ATTRIBUTES].map(([object]) => [JSON.stringify(object.spec), object]))(
  "like the API server, scan refuses %s, with its line",
  (_spec, object) => expect(load(stringify(object))).rejects.toThrow(/rules\.yaml:\d+: (spec|metadata\.name)\b/),
);

const good = stringify(deviceRule("a", "match: [{port: 1-1}]"));

test.each([
  [`${good}---\n${good}`, /:9: the name a is taken at .*:1$/],
  [good.replace("v1alpha1", "v1"), /:1: apiVersion: expected devices.hwlabel\/v1alpha1/],
  ["apiVersion: v1\nkind: Pod", /:2: kind: expected a config, or the kind DeviceRule, got "Pod"/],
  [`${good}---\n${good.replace("DeviceRule", "DeviceRules")}`, /:10: kind: expected DeviceRule, got "DeviceRules"/],
  [good.replace("spec:", "specs:"), /specs: unknown field/],
  [good.replace("name: a", "name: My_Stick"), /metadata.name: expected .*lower-case/],
  [`${good}---\nrules: []`, /:9: kind is missing/],
])("a mistake around the spec is named: %#", (text, message) => expect(load(text)).rejects.toThrow(message));
