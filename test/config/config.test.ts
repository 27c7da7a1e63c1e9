import { Ajv } from "ajv";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { MATCH_FIELDS } from "../../agent/config/rules.ts";
import { SETTINGS } from "../../agent/config/settings.ts";
import { UsageError } from "../../agent/text/errors.ts";
import schema from "../../manifests/config.schema.json" with { type: "json" };
import { configFrom, namesFor, pci, usb } from "../support/devices.ts";

const DEVICES = [
  usb("0658:0200", { serial: "0001" }),
  usb("10c4:ea60", { serial: "1e3" }),
  pci("8086:3e92", { class: "030000" }),
];
const NAMES = { stick: 1, radio: 1, screen: 1 };
const CLEAN = `catalog: false
rules:
  - name: stick
    match: {usb: "0658:0200", serial: "0001"}
  - name: radio
    match: {usb: "10c4:ea60", serial: "1e3"}
  - name: screen
    match: {pci: "8086:3e92", class: "0300"}
`;
const utf16 = (text: string) => Buffer.from(text, "utf16le");

test.each<[string, string | Uint8Array]>([
  ["clean", CLEAN],
  ["with nothing quoted", CLEAN.replaceAll('"', "")],
  ["with a BOM and CRLF", `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`],
  ["with no-break spaces from a web page", CLEAN.replaceAll(" ", "\u00a0")],
  ["with CR alone", CLEAN.replaceAll("\n", "\r")],
  ["in UTF-16LE", utf16(`\ufeff${CLEAN}`)],
  ["in UTF-16BE", utf16(`\ufeff${CLEAN}`).swap16()],
  ["in UTF-16 with no BOM", utf16(CLEAN)],
  ["as JSON with tabs", JSON.stringify(parse(CLEAN), null, "\t")],
  [
    "with IDs in upper case and 0x",
    CLEAN.replace('"10c4:ea60"', "0x10C4:0xEA60").replace("3e92", "3E92").replace('"0300"', "0x0300"),
  ],
  [
    "with lists of one",
    CLEAN.replace(/(usb|pci|serial|class): (".*?")/g, "$1: [$2]").replace(/match: (.*)/g, "match: [$1]"),
  ],
  ["between document markers", `---\n# mine\n${CLEAN}---\n`],
  ["with no for false, and empty fields", `${CLEAN.replace("false", "no")}exclude:\nprefix: ~\n`],
  [
    "with an anchor and a merge",
    `${CLEAN.replace("match: {", "match: &stick {")}exclude: [{<<: *stick, serial: other}]`,
  ],
])("a config %s reads like the clean form", async (_form, text) => {
  expect(await namesFor(DEVICES, text)).toEqual(NAMES);
});

test.each(["", "# nothing yet\n", "---\n", "{}", "null", "\ufeff"])(
  "the empty config %j gives the defaults",
  async (text) => {
    expect((await configFrom(text)).settings).toMatchObject({
      prefix: "hwlabel",
      removalGrace: 15_000,
      bootGrace: 120_000,
      catalog: true,
    });
  },
);

test("flags beat variables, which beat the file", async () => {
  const file = "prefix: file\nnodeName: file\nserials: true\nremovalGrace: 1m30s";
  const env = { HWLABEL_PREFIX: "variable", NODE_NAME: "variable", HWLABEL_SERIALS: "" };
  expect((await configFrom(file, {}, env)).settings).toMatchObject({
    prefix: "variable",
    nodeName: "variable",
    serials: true,
    removalGrace: 90_000,
  });
  expect((await configFrom(file, { prefix: "flag", serials: false }, env)).settings).toMatchObject({
    prefix: "flag",
    serials: false,
  });
  await expect(configFrom(file, {}, { HWLABEL_BOOT_GRACE: "soon" })).rejects.toThrow(
    "HWLABEL_BOOT_GRACE: expected a duration",
  );
});

const rule = (match: string) => `rules:\n  - name: a\n    match:\n      ${match}\n`;

test.each([
  [rule("usb: 10c4"), '4: rules[0].match.usb: expected vendor:product such as 10c4:ea60, got "10c4"'],
  [rule("usb: [10c4:ea60, 10c4:ea6]"), "4: rules[0].match.usb[1]: expected vendor:product"],
  [rule("prodcut: x"), /4: rules\[0\]\.match\.prodcut: unknown field;.* did you mean "product"\?/],
  [rule("serial:"), "4: rules[0].match.serial: expected at least one value, got nothing"],
  [rule("product: *zigbee*"), /4: .*put a value that begins with \* in quotes/],
  [rule("product: “*zigbee*”"), /4: .*use straight quotes/],
  [rule("{usb: 10c4:ea60, usb: 0403:6001}"), '4: "usb" is set twice'],
  [rule("{usb: 10c4:ea60, pci: 10de:2204}"), "4: rules[0].match.pci: no device is both"],
  [rule("{pci: 10de:2204, serial: x}"), "4: rules[0].match.serial: a pci device has no serial"],
  [rule("{usb: 10c4:ea60, class: 0300}"), "4: rules[0].match.class: expected two hex digits"],
  [rule("name: card0"), "4: rules[0].match.name: needs a subsystem"],
  [rule("subsystem: ../../etc"), "4: rules[0].match.subsystem: expected the name of a folder"],
  [rule("{subsystem: drm, attributes: {../../x: y}}"), "4: rules[0].match.attributes.../../x: expected a file below"],
  [rule("{subsystem: drm, attributes: {/etc/passwd: y}}"), "expected a file below"],
  [rule("{}"), "3: rules[0].match: an empty match"],
  ["rules:\n- name: a.b\n  match: {usb: 10c4:ea60}", "2: rules[0].name: expected a name"],
  ["rules:\n- name: a", "2: rules[0]: a rule needs a match"],
  [
    "rules:\n- {name: a, match: {port: 1-1}}\n- {name: a, match: {port: 1-2}}",
    /3: rules\[1\]: the name a is taken at .*:2/,
  ],
  ["rules:\n- {name: a, match: {port: 1-1}, labels: {a/b: c d}}", "2: rules[0].labels.a/b: expected a label value"],
  ["\nremoval-grace: 1s", /2: removal-grace: unknown field;.* did you mean "removalGrace"\?/],
  ["rules:\n\t- name: a", "2: not valid YAML or JSON"],
  ["prefix: a\n---\nprefix: b", "3: a second document"],
  ["- name: a", "1: expected a map of settings"],
])("the mistake in %j is reported with its line and field", async (text, message) => {
  const error = await configFrom(text).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toMatch(/hwlabel\.yaml:\d+: /);
  expect(error.message).toMatch(message);
});

const bomb = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);

test.each([
  ["over 1 MiB", `#${"x".repeat(1 << 20)}`, "1 MiB"],
  [
    "of 1,001 rules",
    `rules:\n${Array.from({ length: 1001 }, (_, n) => `- {name: r${n}, match: {port: x}}\n`).join("")}`,
    "limit is 1000",
  ],
  ["with an alias bomb", `a0: &a0 x\n${bomb.join("\n")}`, "aliases expand"],
  ["with an alias inside itself", "rules: &a [*a]", "no anchor"],
  ["nested 100,000 deep", "[".repeat(100_000), "levels deep"],
])("a config %s is refused", async (_what, text, message) => {
  const error = await configFrom(text).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toContain(message);
});

describe("the JSON Schema", () => {
  const validate = new Ajv({ allowUnionTypes: true }).compile(schema);

  test("has the fields that the agent has", () => {
    expect(Object.keys(schema.properties).sort()).toEqual(
      ["$schema", "rules", "exclude", ...Object.keys(SETTINGS)].sort(),
    );
    expect(Object.keys(schema.definitions.match.properties)).toEqual(MATCH_FIELDS);
  });

  test("accepts a config as an editor reads it, and refuses mistakes", () => {
    for (const text of [
      CLEAN,
      CLEAN.replaceAll('"', ""),
      "",
      rule("{subsystem: drm, attributes: {status: connected}}"),
    ]) {
      expect(validate(parse(text)), text).toBe(true);
    }
    for (const text of [
      rule("usb: 10c4"),
      rule("prodcut: x"),
      rule("name: x"),
      "removalGrace: 15",
      "formats: [nudel]",
    ]) {
      expect(validate(parse(text)), text).toBe(false);
    }
  });
});
