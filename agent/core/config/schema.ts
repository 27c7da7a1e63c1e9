import {
  commaItems,
  fields,
  items,
  mistake,
  oneOf,
  parsed,
  text,
  truth,
  unexpected,
  unknownField,
  type Value,
} from "./value.ts";

/** Draft 7 of JSON Schema. Its patterns must mean the same to JavaScript and to Go's RE2, which Helm has. */
export type JsonSchema = Readonly<Record<string, unknown>>;

/** A value's reader, and its JSON schema for editors, Helm and the API server. The reader allows more spellings. */
export interface Schema<Result> {
  readonly read: (value: Value) => Result;
  readonly schema: JsonSchema;
}

export interface Word<Result> extends Schema<Result> {
  /** Without `^` and `$`, so that it can be part of a larger pattern. */
  readonly pattern: string;
}

export type ResultOf<Of> = Of extends Schema<infer Result> ? Result : never;

/** The types that other YAML parsers give to unquoted text such as `0200` or `on`. */
export const ANY_SCALAR = ["string", "number", "boolean"];

/** RE2's `\s` lacks the no-break space. */
export const SPACE = "[\\s\u00a0]";

export function patternOf(anchored: RegExp): string {
  return anchored.source.slice(1, -1);
}

interface WordOptions {
  /** Normalizes the text before it is tested against the pattern. */
  readonly tidy?: (text: string) => string;
  readonly maxLength?: number;
}

export function word(expected: string, pattern: string, { tidy, maxLength }: WordOptions = {}): Word<string> {
  const whole = `^(?:${pattern})$`;
  const shape = new RegExp(whole);
  const fits = (text: string): boolean => text.length <= (maxLength ?? text.length) && shape.test(text);
  return {
    pattern,
    read: (value) =>
      parsed(value, expected, (text) => {
        const tidied = tidy?.(text) ?? text;
        return fits(tidied) ? tidied : undefined;
      }),
    schema: { type: "string", maxLength, pattern: whole },
  };
}

export function choice<const Choice extends string>(choices: readonly Choice[]): Word<Choice> {
  return { pattern: choices.join("|"), read: (value) => oneOf(value, choices), schema: { enum: choices } };
}

export function anyText(expected: string): Schema<string> {
  return { read: (value) => text(value, expected), schema: { type: "string" } };
}

export const BOOLEAN: Schema<boolean> = {
  read: (value) => parsed(value, "true or false", truth),
  schema: { type: "boolean" },
};

export function count(max: number): Schema<number> {
  const digits = word(`a whole number from 1 to ${max}`, "\\d+");
  return {
    read(value) {
      const number = Number(digits.read(value));
      if (number < 1 || number > max) throw unexpected(value, `a whole number from 1 to ${max}`);
      return number;
    },
    schema: { type: "integer", minimum: 1, maximum: max },
  };
}

export function converted<Of extends Schema<unknown>, Result>(
  base: Of,
  convert: (read: ResultOf<Of>, value: Value) => Result,
): Omit<Of, "read"> & Schema<Result> {
  return { ...base, read: (value) => convert(base.read(value) as ResultOf<Of>, value) };
}

export function withSchema<Of extends Schema<unknown>>(base: Of, more: JsonSchema): Of {
  return { ...base, schema: { ...base.schema, ...more } };
}

interface Bounds {
  readonly notEmpty?: boolean;
  readonly most?: number;
}

/** A list, or one value alone. */
export function listOf<Item>(item: Schema<Item>, { notEmpty, most }: Bounds = {}, split = eachItem): Schema<Item[]> {
  const list = { items: item.schema, minItems: notEmpty ? 1 : undefined, maxItems: most };
  return {
    read(value) {
      const { length } = items(value);
      if (notEmpty && length === 0) throw unexpected(value, "at least one value");
      if (most && length > most) throw mistake(value, `${length} entries, and the limit is ${most}`);
      // `slice` drops the spare capacity of a grown array, which adds up in a large config.
      return Array.from(split(value), item.read).slice();
    },
    schema: either({ type: notEmpty ? "array" : ["array", "null"] }, list, item.schema),
  };
}

const eachItem: (value: Value) => Iterable<Value> = items;

/** Like `listOf`, and one string may also hold several words with commas between them. */
export function wordsOf<Item>(item: Word<Item>, bounds: Bounds = {}): Schema<Item[]> {
  const { type = "string", enum: examples } = item.schema;
  const pattern = `^(?:,|${SPACE})*(?:(?:${item.pattern})${SPACE}*(?:,(?:,|${SPACE})*|$))+$`;
  return listOf({ read: item.read, schema: { type, pattern, examples } }, bounds, commaItems);
}

/** Unlike `anyOf`, this makes a validator report only the mistakes of the branch that was meant. */
export function either(condition: JsonSchema, met: JsonSchema, unmet: JsonSchema): JsonSchema {
  // biome-ignore lint/suspicious/noThenProperty: a keyword of JSON Schema
  return { if: condition, then: met, else: unmet };
}

/** A map whose keys the user chooses. */
export function mapOf<Item>(expected: string, key: Schema<string>, item: Schema<Item>): Schema<Map<string, Item>> {
  const entry = ([name, field]: [string, Value]): [string, Item] => {
    if (key.read({ origin: field.origin, path: field.path, content: name }) !== name)
      throw mistake(field, "the key has spaces around it");
    return [name, item.read(field)];
  };
  return {
    read: (value) => new Map(Array.from(fields(value, expected), entry)),
    // With the pattern under propertyNames, Helm would not say which map holds the key.
    schema: {
      type: "object",
      patternProperties: { [String(key.schema.pattern)]: item.schema },
      additionalProperties: false,
      propertyNames: key.schema.not && { not: key.schema.not },
    },
  };
}

/** A field that may be left blank, which is the same as leaving it out. */
export function optional<Result>(base: Schema<Result>, description: string): Schema<Result | undefined> {
  return {
    read: (value) => (value.content === null || value.content === "" ? undefined : base.read(value)),
    schema: { description, if: { type: "null" }, else: base.schema },
  };
}

type Schemas = Readonly<Record<string, Schema<unknown>>>;

export type RecordOf<Of extends Schemas, Must extends keyof Of = never> = {
  readonly [Name in keyof Of]?: ResultOf<Of[Name]>;
} & { readonly [Name in Must]: ResultOf<Of[Name]> };

/** A map with known fields. `required` gives the message for each field that cannot be left out. */
export function record<Of extends Schemas, Must extends keyof Of & string = never>(
  expected: string,
  schemas: Of,
  required?: Readonly<Record<Must, string>>,
): Schema<RecordOf<Of, Must>> {
  const known = Object.keys(schemas);
  return {
    read(value) {
      const given = fields(value, expected);
      for (const [name, field] of given) if (!known.includes(name)) throw unknownField(field, name, known);
      for (const [name, message] of Object.entries<string>(required ?? {})) {
        const field = given.get(name);
        if (!field || items(field).length === 0) throw mistake(field ?? value, message);
      }
      const entries = Array.from(given, ([name, field]) => [name, schemas[name]?.read(field)]);
      return Object.fromEntries(entries) as RecordOf<Of, Must>;
    },
    schema: {
      type: "object",
      additionalProperties: false,
      required: required && Object.keys(required),
      properties: Object.fromEntries(Object.entries(schemas).map(([name, { schema }]) => [name, schema])),
    },
  };
}
