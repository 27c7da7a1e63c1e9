// Schemas of the config's names, classes, labels and schedules.
import { DNS_NAME, isLabelKey, LABEL_NAME } from "../labels/syntax.ts";
import { RULE_NAME, RULE_NAME_FORM } from "../rules/rule.ts";
import { ANY_SCALAR, converted, either, mapOf, patternOf, type Schema, SPACE, withSchema, word } from "./schema.ts";
import { parsed, text, unexpected, type Value } from "./value.ts";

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

const A_SCHEDULE = 'a cron expression such as "*/5 * * * * *"';

/** The pattern of one cron field: a list of numbers, ranges and steps. */
function cronField(number: string, special = ""): string {
  const one = `0*(?:${number})`;
  const part = `(?:${one}|(?:\\*|${one}-${one})(?:/0*[1-9]\\d*)?${special})`;
  return `(?:${part}(?:,${part})*)`;
}

const NAMED = "|[A-Za-z]{3,9}";
const SIXTY = cronField("[1-5]?\\d");
const HOUR = cronField("1?\\d|2[0-3]");
const DAY = cronField("[1-9]|[12]\\d|3[01]", "|\\?|[Ll](?:-\\d\\d?)?|(?:\\d\\d?|[Ll])[Ww]");
const MONTH = cronField(`[1-9]|1[0-2]${NAMED}`);
const WEEKDAY = cronField(`[0-7]${NAMED}`, `|\\?|(?:[0-7]${NAMED})(?:[Ll]|#[1-5])`);

/** The pattern checks each field's range. Names of months and days, and impossible dates, are left to `checkSchedule`. */
export const SCHEDULE: Schema<string> = {
  read: (value) => text(value, A_SCHEDULE),
  schema: {
    type: "string",
    pattern: `^\\s*(?:@[A-Za-z]+|(?:${SIXTY} +){1,2}${[HOUR, DAY, MONTH, WEEKDAY].join(" +")})\\s*$`,
  },
};

/** Separate from `read`, because node-cron is slow to load. */
export async function checkSchedule(value: Value): Promise<void> {
  const [error] = (await import("node-cron")).validateDetailed(SCHEDULE.read(value)).errors;
  if (error) throw unexpected(value, A_SCHEDULE, `: ${error.message}`);
}
