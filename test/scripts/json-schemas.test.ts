import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { Ajv } from "ajv";
import fc from "fast-check";
import { validate as isCron } from "node-cron";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { CONFIG_LISTS } from "../../agent/core/config/lists.ts";
import { fallbackOf, SETTINGS } from "../../agent/core/config/settings.ts";
import { configSchema, generatedFiles } from "../../scripts/json-schemas.ts";
import { GOOD, MISTAKES, MISTAKES_ACROSS_FIELDS } from "../core/config/table.ts";
import { tokensOf } from "../docs/pages.ts";
import { chartDir } from "../manifests/helm.ts";
import { configFrom } from "../support/devices.ts";

const validate = new Ajv({ strict: false }).compile(configSchema());

test.each([...generatedFiles()].map(([path, text]) => [basename(path), path, text]))(
  "%s is what `npm run manifests` writes",
  (_name, path, text) => expect(readFileSync(path, "utf8")).toBe(text),
);

test("the defaults in values.yaml are the agent's", async () => {
  const values = parse(readFileSync(join(chartDir, "values.yaml"), "utf8"));
  const inChart = Object.entries(values).filter(([name]) => name in SETTINGS);
  const { settings } = await configFrom(JSON.stringify(Object.fromEntries(inChart)));
  const defaults = Object.entries(SETTINGS).map(([name, setting]) => [name, fallbackOf(setting)]);
  expect(inChart.length).toBeGreaterThan(10);
  expect(settings).toEqual({ ...Object.fromEntries(defaults), usbSource: "sysfs" });
});

test("the config's reference has a row for each list", () => {
  const fields = tokensOf("docs/reference/config.md", "table").flatMap(({ rows }) => rows.map(([{ text }]) => text));
  expect(fields).toEqual(expect.arrayContaining(Object.keys(CONFIG_LISTS).map((name) => `\`${name}\``)));
});

test.each([...GOOD, "", "prefix:", "rules: {name: a, match: {class: 03, serial: 0001}}"])(
  "an editor accepts $0",
  (text) => expect(validate(parse(text)), JSON.stringify(validate.errors)).toBe(true),
);

test.each([...MISTAKES.map(([text]) => text), "exclude: [{usb: 0403}]", "listen: '8080'"])(
  "an editor marks $0",
  (text) => expect(validate(parse(text))).toBe(false),
);

test.each(MISTAKES_ACROSS_FIELDS)("$0 is past a schema, so it tests the chart's template", (text) => {
  expect(validate(parse(text))).toBe(true);
});

test("the schema and node-cron agree on schedules of numbers, ranges and steps", () => {
  const number = fc.oneof({ weight: 8, arbitrary: fc.integer({ min: 1, max: 7 }) }, fc.constantFrom(0, 13, 24, 32, 60));
  const part = fc.oneof(
    { weight: 6, arbitrary: fc.constant("*") },
    number.map(String),
    number.map((step) => `*/${step}`),
    number.map((last) => `0-${last}`),
    fc.tuple(number, number).map(String),
  );
  const schedules = fc.sample(fc.array(part, { minLength: 4, maxLength: 7 }), { seed: 1, numRuns: 3000 });
  const verdicts = schedules.map((fields) => {
    const pollSchedule = fields.join(" ");
    expect(validate({ pollSchedule }), pollSchedule).toBe(isCron(pollSchedule));
    return isCron(pollSchedule);
  });
  expect(new Set(verdicts).size).toBe(2);
});
