import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { loadConfig } from "../../../agent/core/config/config.ts";
import { UsageError } from "../../../agent/core/text/errors.ts";
import { configFrom, namesFor, pci, usb } from "../../support/devices.ts";
import { scratchFile } from "../../support/scratch.ts";
import { MISTAKES, MISTAKES_ACROSS_FIELDS } from "./table.ts";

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
  ["in UTF-16 with no BOM", utf16(CLEAN), "UTF-16 with no byte order mark does; save it as UTF-8"],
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

test.each([...MISTAKES.map(([text, field]) => [text, `: ${field}`]), ...MISTAKES_ACROSS_FIELDS])(
  "$0 is refused with its line, and $1",
  async (text, words) => {
    const error = await configFrom(text).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toMatch(/hwlabel\.yaml:\d+: /);
    expect(error.message).toContain(words);
  },
);

test("an unknown name is refused at its own line, with the nearest one", async () => {
  await expect(configFrom("offer:\n  - ups\n  - name: zigbe\n")).rejects.toThrow(
    /hwlabel\.yaml:3: offer\[1\]: no rule or catalog entry is named zigbe; did you mean "zigbee"\?$/,
  );
});

test("offers and expectations get their defaults, and two offers of one path a warning", async () => {
  const config = await configFrom(`offer:
  - zigbee
  - {name: zwave, path: /dev/ttyUSB0, shares: 4}
  - {name: gps, path: /dev/ttyUSB0, files: "Serial, usb"}
expect: [ups, {name: gpu-nvidia, atLeast: 8, nodes: {rack: 010}}]`);
  expect(config.offers).toEqual([
    { name: "zigbee", shares: 1 },
    { name: "zwave", shares: 4, path: "/dev/ttyUSB0" },
    { name: "gps", shares: 1, path: "/dev/ttyUSB0", files: ["serial", "usb"] },
  ]);
  expect(config.expectations).toEqual([
    { name: "ups", atLeast: 1, nodes: new Map() },
    { name: "gpu-nvidia", atLeast: 8, nodes: new Map([["rack", "010"]]) },
  ]);
  expect(config.warnings).toEqual([expect.stringMatching(/:4: offer\[2\]: zwave has the path \/dev\/ttyUSB0 too/)]);
});

test("a class name with no bus matches USB devices, and no PCI device of those digits", async () => {
  const devices = [
    usb("046d:0825", { interfaceClasses: ["01", "0e"] }),
    usb("0d8c:0014", { interfaceClasses: ["01"] }),
    pci("144d:a808", { class: "010802" }),
  ];
  const rules = `catalog: false
rules:
  - {name: eye, match: {class: video}}
  - {name: ear, match: {class: Audio}}
  - {name: card, match: {class: audio, not: {class: video}}}
  - {name: digits, match: {class: 01}}`;
  expect(await namesFor(devices, rules)).toEqual({ eye: 1, ear: 2, card: 1, digits: 3 });
});

test("the subsystems of the catalog are scanned only while it is on", async () => {
  expect([...(await configFrom()).scan.subsystems.keys()]).toContain("dvb");
  expect([...(await configFrom("catalog: false")).scan.subsystems.keys()]).toEqual([]);
});

test("a value saved as Latin-1 gives a warning with file and line, and a comment does not", async () => {
  const latin1 = (text: string) => Buffer.from(text, "latin1");
  const nfdRules = scratchFile("nfd.yaml", latin1("kind: NodeFeatureRule\nspec:\n  rules: [{name: für}]"));
  const { warnings } = await configFrom(latin1(`# Küche\n${rule("product: Müller")}`), { nfdRules });
  expect(warnings.filter((warning) => warning.includes("U+FFFD"))).toEqual([
    expect.stringMatching(/hwlabel\.yaml:5: "M\ufffdller" holds U\+FFFD in place of a letter; save the file as UTF-8$/),
    expect.stringContaining(`${nfdRules}:3: `),
  ]);
});

test("a load that fails says which paths it tried, and works once the missing one is there", async () => {
  const config = scratchFile("hwlabel.yaml", "nfdRules: later.yaml");
  const later = join(dirname(config), "later.yaml");
  const load = () => loadConfig({ flags: { config }, env: {}, platform: "linux" });
  await expect(load()).rejects.toMatchObject({ paths: [config, later], message: expect.stringContaining(later) });
  writeFileSync(later, "");
  expect((await load()).paths).toEqual([config, later]);
});
