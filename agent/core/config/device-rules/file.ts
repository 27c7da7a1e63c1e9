import { isDnsSubdomain } from "../../labels/syntax.ts";
import type { Config } from "../config.ts";
import { fields, isMap, items, mistake, text, unexpected, unknownField, type Value } from "../value.ts";
import { withDeviceRules } from "./merge.ts";
import {
  DEVICE_RULE,
  DEVICE_RULE_API_VERSION,
  type ParsedDeviceRule,
  type RuleEntries,
  readEntries,
} from "./object.ts";

/**
 * Adds the DeviceRules among a file's Kubernetes objects to a config, as `deviceRules: offers` would once they were
 * applied. Objects of other kinds are passed over. Throws a UsageError for the first bad rule.
 */
export function withDeviceRuleFile(defaults: Config, documents: readonly Value[]): Config {
  const objects = documents.flatMap(objectsIn);
  const rules = objects.filter(isMeantAsRule);
  const [first] = objects;
  if (first && rules.length === 0) throw unexpected(required(first, "kind"), "a config, or the kind DeviceRule");
  const origins = new Map<string, string>();
  const parsed = rules.map((object): ParsedDeviceRule => {
    const entries = readObject(object);
    const { name } = entries.rule;
    if (origins.has(name)) throw mistake(object, `the name ${name} is taken at ${origins.get(name)}`);
    origins.set(name, object.origin);
    return { name, createdAt: "", specBytes: 0, entries };
  });
  const settings = { ...defaults.settings, deviceRules: "offers" as const };
  const { config, warnings } = withDeviceRules({ ...defaults, settings }, parsed);
  return { ...config, warnings: [...config.warnings, ...warnings] };
}

/** `kubectl get -o yaml` wraps its objects in a List. */
function objectsIn(document: Value): Value[] {
  const list = kindOf(document).endsWith("List") && fields(document, "a List").get("items");
  return list ? [...items(list)].flatMap(objectsIn) : [document];
}

/** Either field will do, so that a typo in the other is reported. */
function isMeantAsRule(object: Value): boolean {
  const apiVersion = fields(object, "an object").get("apiVersion")?.content;
  return kindOf(object) === DEVICE_RULE.kind || String(apiVersion).startsWith(DEVICE_RULE.group);
}

function kindOf(object: Value): string {
  return text(required(object, "kind"), "a kind such as DeviceRule");
}

function required(map: Value, name: string): Value {
  const field = fields(map, `a map with ${name}`).get(name);
  if (!field) throw mistake(map, `${name} is missing`);
  return field;
}

const OBJECT_FIELDS = ["apiVersion", "kind", "metadata", "spec"];

function readObject(object: Value): RuleEntries {
  for (const [name, field] of fields(object, "an object"))
    if (!OBJECT_FIELDS.includes(name)) throw unknownField(field, name, OBJECT_FIELDS);
  for (const [name, wanted] of Object.entries({ apiVersion: DEVICE_RULE_API_VERSION, kind: DEVICE_RULE.kind }))
    if (text(required(object, name), wanted) !== wanted) throw unexpected(required(object, name), wanted);
  const name = required(required(object, "metadata"), "name");
  const spec = required(object, "spec");
  if (!isDnsSubdomain(text(name, "a name"))) throw unexpected(name, "only lower-case letters, digits and -");
  checkShape(spec, "spec");
  return readEntries(name, spec, object.origin);
}

const LISTS = ["spec.match", "spec.offer.files", "spec.offer.with"];
const ONLY_IN_CONFIG = ["spec.match[].not.not", "spec.offer.name", "spec.expect.name"];

/** Refuses what a config file allows and the API server does not, such as a list for one value, or the reverse. */
function checkShape(value: Value, place: string): void {
  const { content } = value;
  if (ONLY_IN_CONFIG.includes(place)) throw mistake(value, "a DeviceRule has no such field");
  if (content === null) return;
  const isList = typeof content !== "string" && !isMap(content);
  if (LISTS.includes(place) && !isList) throw unexpected(value, "a list");
  if (!LISTS.includes(place) && isList) throw unexpected(value, "one value", "; list alternatives under match");
  if (isList) for (const item of items(value)) checkShape(item, `${place}[]`);
  if (isMap(content)) for (const [name, field] of content) checkShape(field, `${place}.${name}`);
}
