// Turns the config's JSON schemas into the structural schemas that a CustomResourceDefinition needs. Those have no
// `if` or `$ref`, and one type for each field, so the config's "a value or a list" becomes one or the other.
import { MATCH, MATCH_DEFINITIONS } from "../match.ts";
import type { JsonSchema } from "../schema.ts";

/** The keywords that the config's schemas use, as far as this file reads them. */
export interface SchemaNode extends JsonSchema {
  readonly $ref?: string;
  readonly type?: string | readonly string[];
  readonly if?: SchemaNode;
  readonly then?: SchemaNode;
  readonly else?: SchemaNode;
  readonly not?: SchemaNode;
  readonly description?: string;
  readonly pattern?: string;
  readonly required?: readonly string[];
  readonly properties?: Readonly<Record<string, SchemaNode>>;
  readonly patternProperties?: Readonly<Record<string, SchemaNode>>;
  readonly additionalProperties?: SchemaNode | boolean;
}

/** The API server refuses a CEL rule whose cost it cannot bound, so every string and map has a limit. */
const MAX_STRING = 256;
const MAX_KEYS = 32;
const UNTYPED = "x-kubernetes-preserve-unknown-fields";
export const CEL_RULES = "x-kubernetes-validations";

/** With `lists`, a field that takes a value or a list takes a list. Otherwise it takes one value. */
export function structural(given: SchemaNode, lists: boolean, description = given.description): SchemaNode {
  const schema = resolved(given);
  const text = description ?? schema.description;
  const condition = [schema.if?.type].flat();
  if (schema.else && condition.includes("array") && lists) {
    const { minItems, maxItems = MAX_KEYS } = schema.then ?? {};
    return { description: text, type: "array", minItems, maxItems, items: structural(schema.else, lists, text) };
  }
  if (schema.else && schema.then && condition.includes("object"))
    return { description: text, ...mapOrText(schema.then, schema.else) };
  // Bounds that stand beside the `if` apply to either branch.
  const { minimum, maximum } = schema;
  if (schema.else) return structural({ minimum, maximum, ...schema.else }, lists, text);
  if (schema.patternProperties) return { description: text, ...freeMap(schema.patternProperties) };
  if (!schema.properties) return { description: text, ...scalar(schema, text) };
  const properties = Object.entries(schema.properties).map(([name, field]) => [name, structural(field, lists)]);
  return { description: text, type: "object", properties: Object.fromEntries(properties) };
}

function resolved(schema: SchemaNode): SchemaNode {
  return schema.$ref ? resolved(MATCH_DEFINITIONS[definitionName(schema.$ref)] ?? {}) : schema;
}

function definitionName(ref: string): string {
  return ref.slice(ref.lastIndexOf("/") + 1);
}

function scalar(schema: SchemaNode, description: string | undefined): SchemaNode {
  const { type, pattern, minimum, maximum, not, maxLength = MAX_STRING } = schema;
  if (type === "boolean" || type === "integer") return { type, minimum, maximum };
  // Where a boolean is allowed too, the value is text that a YAML parser may have misread, and must be quoted.
  const isNumeric = Array.isArray(type) && !type.includes("boolean");
  const base = isNumeric ? { "x-kubernetes-int-or-string": true } : { type: "string" };
  const limits = { minimum, maximum, maxLength, not: not && { pattern: not.pattern } };
  if (!description || !pattern?.startsWith("^")) return { ...base, ...limits, pattern };
  // A `pattern` is refused with its regular expression as the message, which nobody can read.
  const rule = `${isNumeric ? "type(self) == int || " : ""}self.matches(${JSON.stringify(pattern)})`;
  return { ...base, ...limits, [CEL_RULES]: [{ rule, message: description }] };
}

/** A map whose keys the user chooses. CEL cannot see one whose values have no type, and so cannot check its keys. */
function freeMap(patternProperties: Readonly<Record<string, SchemaNode>>): SchemaNode {
  const [[keys, value] = ["", {}]] = Object.entries(patternProperties);
  const additionalProperties = structural(value, false);
  const rule = { rule: `self.all(key, key.matches(${JSON.stringify(keys)}))`, message: "a key is not valid" };
  return {
    type: "object",
    maxProperties: MAX_KEYS,
    additionalProperties,
    [CEL_RULES]: additionalProperties[UNTYPED] ? undefined : [rule],
  };
}

/** An untyped value keeps its unknown fields, so a misspelt one is refused by listing each set of known fields. */
function mapOrText(map: SchemaNode, text: SchemaNode): SchemaNode {
  const { properties = {} } = structural(map, false);
  const { maxLength, pattern } = structural(text, false);
  const sets: string[][] = [];
  for (const name of Object.keys(properties)) sets.push([name], ...sets.map((set) => [...set, name]));
  const anyOf = sets.map((required) => ({ required, maxProperties: required.length }));
  return { [UNTYPED]: true, maxLength, pattern, properties, anyOf };
}

/** A field of the match, or of its `not`, is present and fits the pattern; or, without `holds`, it is not so. */
interface Condition {
  readonly inNot: boolean;
  readonly field: string;
  readonly pattern?: string;
  readonly holds: boolean;
}

/** One kind of match, such as that of a PCI device, and the conditions under which a match is of that kind. */
interface MatchKind {
  readonly name: string;
  readonly inNot: boolean;
  readonly conditions: readonly Condition[];
  readonly fields: Readonly<Record<string, SchemaNode>>;
}

/** A match with the fields of every kind, and rules that hold each kind to its own. A `not` has no further `not`. */
export function structuralMatch(descriptions: Readonly<Record<string, string>>): SchemaNode {
  const kinds = matchKinds(MATCH.schema, false, [], "");
  const properties: Record<string, SchemaNode> = {};
  const rules: JsonSchema[] = [];
  const allOf: JsonSchema[] = [];
  const names = new Set(kinds.flatMap(({ fields }) => Object.keys(fields)).filter((name) => name !== "not"));
  for (const name of names) {
    const owners = kinds.filter(({ fields }) => fields[name]);
    const patterns = owners.map(({ fields }) => oneValue(fields[name] ?? {}).pattern);
    const field = structural(owners[0]?.fields[name] ?? {}, false, descriptions[name]);
    const differs = new Set(patterns).size > 1;
    properties[name] = differs ? { ...field, [CEL_RULES]: undefined } : field;
    for (const [index, kind] of differs ? owners.entries() : []) {
      const fits = `${ownerOf(kind)}.${name}.matches(${JSON.stringify(patterns[index])})`;
      rules.push(ruleFor(kind, `!has(${ownerOf(kind)}.${name}) || ${fits}`, `${name}: ${field.description}`));
    }
  }
  for (const kind of kinds) {
    const foreign = [...names].filter((name) => !kind.fields[name]);
    const [hidden, visible] = [foreign.filter(isHiddenFromCel), foreign.filter((name) => !isHiddenFromCel(name))];
    const allowed = [...names].filter((name) => kind.fields[name]).join(", ");
    const subject = kind.name === "plain" ? "a match without usb, pci or subsystem" : `a ${kind.name} match`;
    const absent = visible.map((name) => `!has(${ownerOf(kind)}.${name})`).join(" && ");
    rules.push(ruleFor(kind, absent, `${subject} takes only ${allowed}`));
    for (const field of hidden) {
      const all = [...kind.conditions, { inNot: kind.inNot, field, holds: true }];
      allOf.push({ anyOf: all.map((condition) => asSchema({ ...condition, holds: !condition.holds })) });
    }
  }
  const not = { description: descriptions.not, type: "object", minProperties: 1, properties };
  return { type: "object", minProperties: 1, properties: { ...properties, not }, allOf, [CEL_RULES]: rules };

  function isHiddenFromCel(name: string): boolean {
    const values = properties[name]?.additionalProperties;
    return typeof values === "object" && UNTYPED in values;
  }
}

function oneValue(schema: SchemaNode): SchemaNode {
  return resolved(schema).else ?? schema;
}

function matchKinds(schema: SchemaNode, inNot: boolean, conditions: readonly Condition[], name: string): MatchKind[] {
  if (schema.$ref) {
    const next = definitionName(schema.$ref);
    return matchKinds(MATCH_DEFINITIONS[next] ?? {}, inNot, conditions, next.replace(/Match$/, ""));
  }
  if (schema.if) {
    const [field = ""] = schema.if.required ?? [];
    const pattern = schema.if.properties?.[field]?.else?.pattern;
    return [true, false].flatMap((holds) =>
      matchKinds(
        (holds ? schema.then : schema.else) ?? {},
        inNot,
        [...conditions, { inNot, field, pattern, holds }],
        name,
      ),
    );
  }
  const { properties: fields = {} } = schema;
  const hasNot = { inNot, field: "not", holds: true };
  const nested = inNot ? [] : matchKinds(oneValue(fields.not ?? {}), true, [...conditions, hasNot], name);
  return [{ name, inNot, conditions, fields }, ...nested];
}

function ownerOf({ inNot }: { readonly inNot: boolean }): string {
  return inNot ? "self.not" : "self";
}

function ruleFor({ conditions, inNot }: MatchKind, check: string, message: string): JsonSchema {
  const applies = conditions.map(asCel).join(" && ");
  return { rule: `!(${applies}) || (${check})`, message, fieldPath: inNot ? ".not" : undefined };
}

function asCel(condition: Condition): string {
  const { field, pattern, holds } = condition;
  const value = `${ownerOf(condition)}.${field}`;
  const test = pattern ? `(has(${value}) && ${value}.matches(${JSON.stringify(pattern)}))` : `has(${value})`;
  return holds ? test : `!${test}`;
}

function asSchema({ inNot, field, pattern, holds }: Condition): JsonSchema {
  const test = { required: [field], properties: pattern && { [field]: { pattern } } };
  const placed = inNot ? { required: ["not"], properties: { not: test } } : test;
  return holds ? placed : { not: placed };
}
