import { SENSITIVE_KINDS } from "../../devices/file-kinds.ts";
import type { Rule } from "../../rules/rule.ts";
import { UsageError } from "../../text/errors.ts";
import { printable } from "../../text/printable.ts";
import { catalogNames, EXPECTATIONS, type Expectation } from "../lists.ts";
import { MATCH } from "../match.ts";
import { OFFERS, type Offer } from "../offer.ts";
import { BOOLEAN, listOf, optional, record, type Schema } from "../schema.ts";
import { fields, mistake, type Placed, type Value } from "../value.ts";
import { NAME } from "../words.ts";

export const DEVICE_RULE = { group: "devices.hwlabel", version: "v1alpha1", kind: "DeviceRule", plural: "devicerules" };
export const DEVICE_RULE_API_VERSION = `${DEVICE_RULE.group}/${DEVICE_RULE.version}`;
export const DEVICE_RULES_PATH = `/apis/${DEVICE_RULE_API_VERSION}/${DEVICE_RULE.plural}`;

export const MAX_ALTERNATIVES = 64;
/** The most JSON that all specs may have together. It equals the limit of the config file. */
export const MAX_SPEC_BYTES = 1024 * 1024;

/** A stored object may have taken one of these names before the catalog did. It then extends the catalog's entry. */
const LATER_CATALOG_NAMES = ["npu-amd"];

/** A DeviceRule as the API server returns it. */
export interface DeviceRuleObject {
  readonly metadata: { readonly name: string; readonly creationTimestamp?: string };
  readonly spec?: unknown;
}

/** What one DeviceRule adds to the config. */
export interface RuleEntries {
  readonly rule: Rule;
  readonly offer?: Offer;
  readonly expectation?: Expectation;
}

export type ParsedDeviceRule = {
  readonly name: string;
  readonly createdAt: string;
  readonly specBytes: number;
} & ({ readonly entries: RuleEntries } | { readonly error: string });

/** Never throws for a bad object: its error is a value, so that it holds back no other object. */
export function readDeviceRule({ metadata, spec }: DeviceRuleObject): ParsedDeviceRule {
  const { name, creationTimestamp: createdAt = "" } = metadata;
  const head = { name, createdAt, specBytes: Buffer.byteLength(JSON.stringify(spec ?? null)) };
  if (head.specBytes > MAX_SPEC_BYTES) return { ...head, error: "spec: larger than the limit of 1 MiB" };
  try {
    const origin = `${DEVICE_RULE.kind} ${name}`;
    return { ...head, entries: readEntries(jsonValue(name, "metadata.name"), jsonValue(spec, "spec"), origin) };
  } catch (error) {
    if (error instanceof UsageError) return { ...head, error: printable(error.message) };
    throw error;
  }
}

/** Reads a DeviceRule with the config file's own schemas. Throws a UsageError that names the field. */
export function readEntries(nameValue: Value, specValue: Value, origin: string): RuleEntries {
  const name = NAME.read(nameValue);
  const spec = record("a map with match", {
    match: optional(listOf(MATCH, { notEmpty: true, most: MAX_ALTERNATIVES }), ""),
    extend: optional(BOOLEAN, ""),
    expect: optional(namedEntry(EXPECTATIONS, nameValue), ""),
    offer: optional(namedEntry(OFFERS, nameValue), ""),
  }).read(specValue);
  const { match = [], offer } = spec;
  const extend = spec.extend || (match.length > 0 && LATER_CATALOG_NAMES.includes(name));

  const inCatalog = catalogNames().includes(name);
  if (inCatalog && !extend)
    throw mistake(specValue, `${name} is a name of the catalog; set extend: true to add to it, or choose another name`);
  if (extend && !inCatalog) throw mistake(specValue, `the catalog has no ${name} to extend; leave out extend`);
  if (!extend && match.length === 0) throw mistake(specValue, 'a rule needs a match, such as [{usb: "10c4:ea60"}]');
  const forbidden = offer?.files?.find((kind) => SENSITIVE_KINDS.includes(kind));
  if (forbidden) throw mistake(specValue, `only the config file can offer ${forbidden} files`);
  return {
    rule: { name, match, extend, labels: new Map(), origin },
    offer: offer && { ...offer, restricted: true },
    expectation: spec.expect,
  };
}

/** An entry of the config's `offer` or `expect` list, which takes its name from the object. */
function namedEntry<Entry>(list: Schema<Placed<Entry>[]>, name: Value): Schema<Entry | undefined> {
  const read = (value: Value): Entry | undefined => {
    const content = new Map([...fields(value, "a map, or {} for the defaults"), ["name", name]]);
    return list.read({ origin: value.origin, path: value.path, content })[0]?.item;
  };
  return { read, schema: {} };
}

function jsonValue(json: unknown, path: string): Value {
  const value = (content: Value["content"]): Value => ({ origin: "", path, content });
  if (json === null || json === undefined) return value(null);
  if (Array.isArray(json)) return value(json.map((item, index) => jsonValue(item, `${path}[${index}]`)));
  if (typeof json !== "object") return value(String(json));
  return value(new Map(Object.entries(json).map(([name, field]) => [name, jsonValue(field, `${path}.${name}`)])));
}
