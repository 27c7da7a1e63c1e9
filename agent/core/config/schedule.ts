import type { Schema } from "./schema.ts";
import { text, unexpected, type Value } from "./value.ts";

const EXPECTED = 'a cron expression such as "*/5 * * * * *"';

/** The pattern of one cron field: a list of numbers, ranges and steps. */
function field(number: string, special = ""): string {
  const one = `0*(?:${number})`;
  const part = `(?:${one}|(?:\\*|${one}-${one})(?:/0*[1-9]\\d*)?${special})`;
  return `(?:${part}(?:,${part})*)`;
}

const NAMED = "|[A-Za-z]{3,9}";
const SIXTY = field("[1-5]?\\d");
const HOUR = field("1?\\d|2[0-3]");
const DAY = field("[1-9]|[12]\\d|3[01]", "|\\?|[Ll](?:-\\d\\d?)?|(?:\\d\\d?|[Ll])[Ww]");
const MONTH = field(`[1-9]|1[0-2]${NAMED}`);
const WEEKDAY = field(`[0-7]${NAMED}`, `|\\?|(?:[0-7]${NAMED})(?:[Ll]|#[1-5])`);

/** The pattern checks each field's range. Names of months and days, and impossible dates, are left to `checkSchedule`. */
export const SCHEDULE: Schema<string> = {
  read: (value) => text(value, EXPECTED),
  schema: {
    type: "string",
    pattern: `^\\s*(?:@[A-Za-z]+|(?:${SIXTY} +){1,2}${[HOUR, DAY, MONTH, WEEKDAY].join(" +")})\\s*$`,
  },
};

/** Separate from `read`, because node-cron is slow to load. */
export async function checkSchedule(value: Value): Promise<void> {
  const [error] = (await import("node-cron")).validateDetailed(SCHEDULE.read(value)).errors;
  if (error) throw unexpected(value, EXPECTED, `: ${error.message}`);
}
