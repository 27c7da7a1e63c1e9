import { USB_CLASS_NAMES } from "../labels/hwlabel.ts";
import type { Glob } from "../rules/glob.ts";
import { type AttributeTest, type Match, type NumberRange, parseIdPattern } from "../rules/rule.ts";
import { parseQuantity } from "../text/quantity.ts";
import {
  ANY_SCALAR,
  converted,
  either,
  type JsonSchema,
  listOf,
  mapOf,
  record,
  type Schema,
  SPACE,
  withSchema,
  word,
  wordsOf,
} from "./schema.ts";
import {
  commaItems,
  type Fields,
  fields,
  IN_CURLY_QUOTES,
  isMap,
  mistake,
  parsed,
  unknownField,
  type Value,
} from "./value.ts";
import { CLASS_DIGITS } from "./words.ts";

const MAX_GLOB = 256;
const SOME = { notEmpty: true };
const EXPECTED = "fields to match, such as {usb: 10c4:ea60}";

const HALF_ID = "(?:0[xX])?(?:[0-9a-fA-F]{4}|\\*)";
const ID = converted(
  word("vendor:product such as 10c4:ea60", `\\*|${HALF_ID}${SPACE}*:${SPACE}*${HALF_ID}`),
  (id) => parseIdPattern(id) ?? "*:*",
);

const anyCase = (text: string): string => text.replace(/[a-z]/g, (letter) => `[${letter}${letter.toUpperCase()}]`);
const CLASS_NAMES = [...USB_CLASS_NAMES.values()];
const CLASS_NAME = CLASS_NAMES.map(anyCase).join("|");
const USB_CLASS = converted(
  word(`two hex digits such as 0e, or one of ${CLASS_NAMES.join(", ")}`, `(?:0[xX])?[0-9a-fA-F]{2}|${CLASS_NAME}`),
  (text, value) =>
    [...USB_CLASS_NAMES].find(([, name]) => name === text.toLowerCase())?.[0] ?? CLASS_DIGITS.read(value),
);

const SUBCLASS_OR_PROTOCOL = wordsOf(
  converted(
    withSchema(word("two hex digits such as 01", "(?:0[xX])?[0-9a-fA-F]{2}"), { type: ANY_SCALAR }),
    (_digits, value) => CLASS_DIGITS.read(value),
  ),
  SOME,
);

const GLOB: Schema<Glob> = {
  read: (value) =>
    parsed(value, `text of up to ${MAX_GLOB} characters, with * and ? as wildcards`, (text) =>
      text !== "" && [...text].length <= MAX_GLOB ? text : undefined,
    ),
  schema: {
    type: ANY_SCALAR,
    maxLength: MAX_GLOB,
    pattern: "[^\\s\u00a0]",
    not: { type: "string", pattern: IN_CURLY_QUOTES.source },
  },
};

const FOLDER = word("the name of a folder in /sys/class or /sys/bus, such as drm", "\\w[\\w.:+@-]*");
const FILE_NAME = "\\w[\\w.:,+@-]*";
const FILE = word(
  "a file below the device's folder, such as status or device/vendor",
  `${FILE_NAME}(?:/${FILE_NAME})*`,
);

const INTERFACE_NUMBER = converted(
  withSchema(word("an interface's number from 0 to 255", "[01]?\\d?\\d|2[0-4]\\d|25[0-5]|0[xX][0-9a-fA-F]{1,2}"), {
    type: ["string", "integer"],
  }),
  Number,
);

const QUANTITY = withSchema(
  word(
    "a number or a quantity, such as 5000 or 16Gi",
    "[+-]?(?:\\d+\\.?\\d*|\\.\\d+)(?:[KMGTPE]i|[eE][+-]?\\d{1,2}|[numkMGTPE])?",
    { maxLength: 64 },
  ),
  { type: ["string", "number"] },
);

const RANGE: Schema<NumberRange> = converted(
  withSchema(record("atLeast or atMost", { atLeast: QUANTITY, atMost: QUANTITY }), { minProperties: 1 }),
  (range, value) => {
    const { atLeast, atMost } = range;
    if (!atLeast && !atMost) throw mistake(value, "give atLeast or atMost, such as {atLeast: 16Gi}");
    if (atLeast && atMost && parseQuantity(atLeast) > parseQuantity(atMost))
      throw mistake(value, `no number is at least ${atLeast} and at most ${atMost}`);
    return range;
  },
);

const referTo = (name: string): JsonSchema => ({ $ref: `#/definitions/${name}` });
const shared = <Result>(name: string, { read }: Schema<Result>): Schema<Result> => ({ read, schema: referTo(name) });

const ID_LIST = withSchema(wordsOf(ID, SOME), {
  description: "vendor:product in hex, such as 10c4:ea60. Either half may be *.",
});
/** Helm has made a number of an unquoted 0200. It passes, so that a template can refuse it and say to quote it. */
export const ID_LIST_IN_CHART = wordsOf(withSchema(ID, { type: ANY_SCALAR }), SOME);
const GLOB_LIST = withSchema(listOf(GLOB, SOME), {
  description: "Text with * and ? as wildcards. Case and kinds of space are ignored.",
});
const IDS = shared("ids", ID_LIST);
const GLOBS = shared("globs", GLOB_LIST);
const CLASSES = wordsOf(CLASS_DIGITS, SOME);
const INTERFACES = withSchema(wordsOf(INTERFACE_NUMBER, SOME), {
  minimum: 0,
  maximum: 255,
  description: "One interface of a USB device, by its number. An offer gives only that interface's files.",
});
const USB_DETAILS = {
  manufacturer: GLOBS,
  product: GLOBS,
  serial: GLOBS,
  port: GLOBS,
  driver: GLOBS,
  interface: INTERFACES,
};

const ATTRIBUTE_TEST: Schema<AttributeTest> = {
  read: (value) => (isMap(value.content) ? RANGE : GLOBS).read(value),
  schema: either({ type: "object" }, RANGE.schema, GLOBS.schema),
};
const ATTRIBUTE_MAP = withSchema(mapOf("a map such as {status: connected}", FILE, ATTRIBUTE_TEST), {
  description: "Files below the device's folder in sysfs: text to match, or atLeast and atMost for a number.",
});
const ATTRIBUTES = shared("attributes", ATTRIBUTE_MAP);

/** The fields that each kind of device has. A match that names no kind may fit a USB or a PCI device. */
const FIELDS_OF = {
  usb: {
    usb: IDS,
    class: wordsOf(withSchema(USB_CLASS, { type: ANY_SCALAR }), SOME),
    subclass: withSchema(SUBCLASS_OR_PROTOCOL, { description: "Of the same USB device or interface as class." }),
    protocol: withSchema(SUBCLASS_OR_PROTOCOL, { description: "Of the same USB device or interface as class." }),
    ...USB_DETAILS,
    attributes: ATTRIBUTES,
  },
  pci: { pci: IDS, class: CLASSES, port: GLOBS, driver: GLOBS, attributes: ATTRIBUTES },
  subsystem: {
    subsystem: wordsOf(FOLDER, SOME),
    name: GLOBS,
    driver: GLOBS,
    attributes: ATTRIBUTES,
  },
  plain: { class: CLASSES, ...USB_DETAILS },
};

type Kind = keyof typeof FIELDS_OF;

const BUSES = ["usb", "pci", "subsystem"] as const;

export const MATCH_FIELDS = [...new Set([...BUSES, ...Object.values(FIELDS_OF).flatMap(Object.keys), "not"])];

export const MATCH: Schema<Match> = { read: (value) => readMatch(value), schema: referTo("match") };

const matchOf = (kind: Kind): Schema<Match> => {
  const sameKind = shared(`${kind}Match`, { read: (value) => readMatch(value, kind), schema: {} });
  const not = withSchema(listOf(kind === "plain" ? MATCH : sameKind, SOME), {
    description: "The device must meet none of these.",
  });
  return withSchema(record(EXPECTED, { ...FIELDS_OF[kind], not }), { minProperties: 1 });
};

const MATCH_OF = {
  usb: matchOf("usb"),
  pci: matchOf("pci"),
  subsystem: matchOf("subsystem"),
  plain: matchOf("plain"),
};

const NAMES_A_CLASS = { type: "string", pattern: CLASS_NAME };
const HAS_CLASS_NAME = {
  required: ["class"],
  properties: { class: either({ type: "array" }, { contains: NAMES_A_CLASS }, NAMES_A_CLASS) },
};
const IMPLIES_USB = { anyOf: [HAS_CLASS_NAME, { required: ["subclass"] }, { required: ["protocol"] }] };

/** What the schemas of matches refer to. */
export const MATCH_DEFINITIONS: Readonly<Record<string, JsonSchema>> = {
  match: BUSES.reduceRight(
    (otherwise, bus) => either({ required: [bus] }, referTo(`${bus}Match`), otherwise),
    either(IMPLIES_USB, referTo("usbMatch"), referTo("plainMatch")),
  ),
  ...Object.fromEntries(Object.entries(MATCH_OF).map(([kind, { schema }]) => [`${kind}Match`, schema])),
  ids: ID_LIST.schema,
  globs: GLOB_LIST.schema,
  attributes: ATTRIBUTE_MAP.schema,
};

function readMatch(value: Value, outer?: Kind): Match {
  const given = fields(value, EXPECTED);
  if (given.size === 0) throw mistake(value, "an empty match would fit every device; give a field such as usb");
  const kind = outer ?? BUSES.find((bus) => given.has(bus)) ?? (impliesUsb(given) ? "usb" : "plain");
  checkFieldsFit(given, kind);
  const match = MATCH_OF[kind].read(value);
  return kind === "usb" && !match.usb ? { ...match, usb: ["*:*"] } : match;
}

/** Only USB has these fields, and names for its classes. The same digits mean other things on PCI. */
function impliesUsb(given: Fields): boolean {
  if (given.has("subclass") || given.has("protocol")) return true;
  const classes = given.get("class");
  for (const { content } of classes ? commaItems(classes) : [])
    if (typeof content === "string" && /[g-wyz]/i.test(content)) return true;
  return false;
}

/** A field that the device cannot have would make the rule fail in silence. */
function checkFieldsFit(given: Fields, kind: Kind): void {
  const own = Object.keys(FIELDS_OF[kind]).filter((name) => name !== kind);
  for (const [name, field] of given) {
    if (!MATCH_FIELDS.includes(name)) throw unknownField(field, name, MATCH_FIELDS);
    if (name === kind || name === "not" || own.includes(name)) continue;
    if (name in FIELDS_OF) throw mistake(field, `no device is both ${kind} and ${name}; list them as two alternatives`);
    if (kind === "plain" && name === "attributes") throw mistake(field, "needs usb, pci or subsystem beside it");
    if (kind === "plain") throw mistake(field, "needs a subsystem beside it, such as subsystem: drm");
    throw mistake(field, `a ${kind} device has no ${name}; expected one of ${own.join(", ")}`);
  }
}
