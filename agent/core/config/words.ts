// Schemas of the names, classes and labels that several parts of the config use.
import { DNS_NAME, isLabelKey, LABEL_NAME } from "../labels/syntax.ts";
import { RULE_NAME, RULE_NAME_FORM } from "../rules/rule.ts";
import { ANY_SCALAR, converted, either, mapOf, patternOf, type Schema, SPACE, withSchema, word } from "./schema.ts";
import { parsed } from "./value.ts";

export const NAME = withSchema(word(RULE_NAME_FORM, patternOf(RULE_NAME)), { type: ANY_SCALAR });

/** Accepts `NAME` as short for `{name: NAME}`. */
export function orItsName<Result>(map: Schema<Result>, name: Schema<string> = NAME): Schema<Result> {
  return {
    read: (value) =>
      map.read(
        typeof value.content === "string"
          ? { origin: value.origin, path: value.path, content: new Map([["name", value]]) }
          : value,
      ),
    schema: either({ type: "object" }, map.schema, name.schema),
  };
}

export const CLASS_DIGITS = converted(
  withSchema(word("2, 4 or 6 hex digits such as 03 or 0300", "(?:0[xX])?(?:[0-9a-fA-F]{2}){1,3}"), {
    type: ANY_SCALAR,
  }),
  (digits) => digits.toLowerCase().replace("0x", ""),
);

const LABEL_KEY: Schema<string> = {
  read: (value) => parsed(value, "a label key such as example.com/gpu", (key) => (isLabelKey(key) ? key : undefined)),
  schema: { pattern: `^(?:${patternOf(DNS_NAME)}/)?${patternOf(LABEL_NAME)}$`, not: { pattern: "^[^/]{254}" } },
};

const valuePattern = `${SPACE}*(?:${patternOf(LABEL_NAME)}${SPACE}*)?`;
const LABEL_VALUE = withSchema(word("a label value: up to 63 letters, digits, -, _ and .", valuePattern), {
  type: ANY_SCALAR,
});

export const LABELS = mapOf("a map of label keys to values", LABEL_KEY, LABEL_VALUE);
