import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { readDeviceRule } from "../../../../agent/core/config/device-rules/object.ts";
import { MATCH_FIELDS } from "../../../../agent/core/config/match.ts";
import { useControlPlane } from "../../../support/agent.ts";
import { waitFor } from "../../../support/wait.ts";
import { BAD_OBJECTS, defineDeviceRules, deviceRule, GOOD_OBJECTS, refusalOf } from "./objects.ts";

const cluster = useControlPlane();
beforeAll(() => defineDeviceRules(cluster));

test.each(GOOD_OBJECTS.map((object) => [JSON.stringify(object.spec), object]))(
  "the API server accepts %s",
  async (_spec, object) => expect(await refusalOf(cluster, object)).toBeUndefined(),
);

test.each(BAD_OBJECTS.map(([object, words]) => [JSON.stringify(object.spec), object, words]))(
  "the API server refuses %s",
  async (_spec, object, words) => expect(await refusalOf(cluster, object)).toContain(words),
);

test("the API server and the agent agree on random matches over every field", async () => {
  const fitting: Record<string, unknown[]> = {
    usb: ["0403:*"],
    pci: ["10de:2204"],
    class: ["03", "0300", "video", "0x0E, hid", "video,0300"],
    subclass: ["42"],
    protocol: ["01", "0x02,ff"],
    interface: [1, "2"],
    attributes: [{ speed: "480" }, { speed: { atLeast: "1k" } }],
  };
  const value = (name: string) =>
    fc.oneof(
      { weight: 9, arbitrary: fc.constantFrom(...(fitting[name] ?? ["drm"])) },
      fc.constantFrom("", "a b", "0403:6001", "../x", "256"),
    );
  const names = MATCH_FIELDS.filter((name) => name !== "not");
  const fields = fc
    .subarray(names, { minLength: 1, maxLength: 3 })
    .chain((chosen) => fc.record(Object.fromEntries(chosen.map((name) => [name, value(name)]))));
  const matches = fc.tuple(fields, fc.option(fields, { nil: undefined, freq: 2 }));
  let accepted = 0;
  for (const [own, not] of fc.sample(matches, { seed: 1, numRuns: 600 })) {
    const object = JSON.parse(JSON.stringify(deviceRule("a", { match: [{ ...own, not }] })));
    const refusal = await refusalOf(cluster, object);
    expect(refusal !== undefined, `${JSON.stringify(object.spec)}: ${refusal}`).toBe("error" in readDeviceRule(object));
    if (!refusal) accepted++;
  }
  expect(accepted).toBeGreaterThan(60);
  expect(accepted).toBeLessThan(540);
});

test("kubectl shows a rule's match, expectation and offer, and explains each field", async () => {
  const scanner = deviceRule("scanner", "{match: [{usb: '05e0:1200'}], expect: {}, offer: {shares: 2}}");
  await cluster.kubectl(["apply", "-f-"], JSON.stringify(scanner));
  expect(await cluster.kubectl(["get", "devicerules"])).toMatch(
    /^NAME +MATCH +EXTEND +EXPECT +SHARES +AGE\nscanner +\[\{"usb":"05e0:1200"\}\] +1 +2 +\w+\n$/,
  );
  const explained = await waitFor("the OpenAPI document", () => cluster.kubectl(["explain", "devicerule.spec.match"]));
  for (const field of MATCH_FIELDS) expect(explained).toMatch(new RegExp(`\n  ${field}\t<.*>\n    [A-Z]`));
  expect(await cluster.kubectl(["explain", "devicerule.spec.offer"])).toContain("How many may hold each device");
});
