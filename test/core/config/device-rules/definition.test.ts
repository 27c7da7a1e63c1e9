// The CustomResourceDefinition is written by hand. These tests fail when the config's schemas change without it.
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { MAX_ALTERNATIVES, readDeviceRule } from "../../../../agent/core/config/device-rules/object.ts";
import { catalogNames, MAX_EXPECTED_NAME } from "../../../../agent/core/config/lists.ts";
import { MATCH_FIELDS } from "../../../../agent/core/config/match.ts";
import { FILE_KINDS, SENSITIVE_KINDS } from "../../../../agent/core/devices/file-kinds.ts";
import { USB_CLASS_NAMES } from "../../../../agent/core/labels/hwlabel.ts";
import { RULE_NAME } from "../../../../agent/core/rules/rule.ts";
import { configSchema } from "../../../../scripts/json-schemas.ts";
import { definitionFile } from "../../../manifests/helm.ts";
import { deviceRule } from "./objects.ts";

const object = parse(readFileSync(definitionFile, "utf8")).spec.versions[0].schema.openAPIV3Schema;
const spec = object.properties.spec.properties;
const matchFields = spec.match.items.properties;
const rulesOf = (schema): string[] => (schema["x-kubernetes-validations"] ?? []).map(({ rule }) => rule);
const isRead = (name: string, content: object) => "entries" in readDeviceRule(deviceRule(name, content));

/** The fields of an entry of one of the config's lists. */
const entryFields = (list: string) => configSchema().properties[list].else.then.properties;

test("a match and its `not` have the config's fields", () => {
  const { not, ...fields } = matchFields;
  expect(Object.keys(matchFields).sort()).toEqual(MATCH_FIELDS.toSorted());
  expect(not.properties).toEqual(fields);
  expect(spec.match.maxItems).toBe(MAX_ALTERNATIVES);
});

test("an offer and an expectation have the config's fields and limits", () => {
  const { name: _offered, ...offer } = entryFields("offer");
  const { name: _expected, ...expectation } = entryFields("expect");
  expect(Object.keys(spec.offer.properties).sort()).toEqual(Object.keys(offer).sort());
  expect(Object.keys(spec.expect.properties).sort()).toEqual(Object.keys(expectation).sort());
  expect(spec.expect.properties.atLeast).toMatchObject(expectation.atLeast.else);
  expect(spec.offer.properties).toMatchObject({
    shares: offer.shares.else,
    path: { maxLength: offer.path.else.maxLength, not: offer.path.else.not },
    with: { maxItems: offer.with.else.then.maxItems },
    files: { items: { enum: FILE_KINDS.filter((kind) => !SENSITIVE_KINDS.includes(kind)) } },
  });
});

test("the rules about an object's name are the agent's", () => {
  const [form, needExtend, mayExtend, , length] = rulesOf(object);
  const namesIn = (rule: string) => [...rule.matchAll(/'([\w-]+)'/g)].map(([, name]) => name);
  const names = catalogNames().sort();
  expect(form).toContain(`r'${RULE_NAME.source}'`);
  expect(namesIn(mayExtend)).toEqual(names);
  expect(namesIn(needExtend)).toEqual(names.filter((name) => !isRead(name, { match: [{ port: "1-1" }] })));
  expect(length).toContain(`<= ${MAX_EXPECTED_NAME}`);
});

test.each([
  ["usb", matchFields.usb, (usb) => [{ match: [{ usb }] }]],
  ["pci", matchFields.pci, (pci) => [{ match: [{ pci }] }]],
  ["subsystem", matchFields.subsystem, (subsystem) => [{ match: [{ subsystem }] }]],
  ["class", matchFields.class, (text) => ["usb", "pci"].map((bus) => ({ match: [{ [bus]: "*", class: text }] }))],
  ["subclass", matchFields.subclass, (subclass) => [{ match: [{ subclass }] }]],
  ["protocol", matchFields.protocol, (protocol) => [{ match: [{ protocol }] }]],
  ["interface", matchFields.interface, (text) => [{ match: [{ interface: text }] }]],
  ["with", spec.offer.properties.with.items, (name) => [{ match: [{ usb: "*" }], offer: { with: [name] } }]],
])("the patterns of %s accept what the agent does", (_field, schema, specsWith) => {
  const patterns = [...rulesOf(schema)[0].matchAll(/r'(\(\?i\))?(.*?)'/g)].map(
    ([, anyCase, source]) => new RegExp(source, anyCase ? "i" : ""),
  );
  const pieces = ["10c4", "0E", "0x", "1", "25", "6", ":", "*", "10c4:EA60", ", ", ",", "g", ".", "-", "/", "Video"];
  const texts = fc.sample(fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 4 }), {
    seed: 1,
    numRuns: 400,
  });
  const verdicts = [...texts.map((parts) => parts.join("")), ...USB_CLASS_NAMES.values()]
    .filter((text) => /[^, ]/.test(text))
    .map((text) => {
      const accepted = patterns.some((pattern) => pattern.test(text));
      expect(accepted, text).toBe(specsWith(text).some((content) => isRead("a", content)));
      return accepted;
    });
  expect(new Set(verdicts).size).toBe(2);
});
