import { UsageError } from "../text/errors.ts";
import { didYouMean } from "../text/nearest.ts";
import { quoted } from "../text/printable.ts";

/** Something that a user wrote, in a file, a flag or a variable. Scalars stay text, so `0200` and `3e92` keep their digits. */
export interface Value {
  /** `file:line`, `--flag` or `VARIABLE`. */
  readonly origin: string;
  /** `rules[1].match.usb`; empty for a flag or a variable. */
  readonly path: string;
  readonly content: string | null | readonly Value[] | Fields;
}

export type Fields = ReadonlyMap<string, Value>;

export function mistake(value: Pick<Value, "origin" | "path">, message: string): UsageError {
  return new UsageError([value.origin, value.path, message].filter(Boolean).join(": "));
}

export function unexpected(value: Value, expected: string, hint = ""): UsageError {
  const { content } = value;
  const shape = content === null ? "nothing" : Array.isArray(content) ? "a list" : "a map";
  return mistake(value, `expected ${expected}, got ${typeof content === "string" ? quoted(content) : shape}${hint}`);
}

/** The trimmed text, if `parse` makes something of it. */
export function parsed<Result>(value: Value, expected: string, parse: (text: string) => Result | undefined): Result {
  if (typeof value.content !== "string") throw unexpected(value, expected);
  const text = value.content.trim();
  if (/^[“”„‘’].*[“”‘’]$/s.test(text)) throw unexpected(value, expected, "; use straight quotes");
  const result = parse(text);
  if (result === undefined) throw unexpected(value, expected);
  return result;
}

export function text(value: Value, expected: string, accepts: (text: string) => boolean = Boolean): string {
  return parsed(value, expected, (written) => (accepts(written) ? written : undefined));
}

export function oneOf<Choice extends string>(value: Value, choices: readonly Choice[]): Choice {
  const written = typeof value.content === "string" ? value.content.trim().toLowerCase() : "";
  const choice = choices.find((candidate) => candidate === written);
  if (choice === undefined) throw unexpected(value, `one of ${choices.join(", ")}`, didYouMean(written, choices));
  return choice;
}

export function truth(text: string): boolean | undefined {
  if (/^(true|yes|on|1)$/i.test(text)) return true;
  return /^(false|no|off|0)$/i.test(text) ? false : undefined;
}

/** One value reads like a list of one. */
export function items(value: Value): readonly Value[] {
  if (value.content === null) return [];
  return Array.isArray(value.content) ? value.content : [value];
}

/** For words and IDs, where `a,b` can only mean two. */
export function commaItems(value: Value): readonly Value[] {
  return items(value).flatMap((item) => {
    if (typeof item.content !== "string") return [item];
    const parts = item.content.split(",").filter((part) => part.trim() !== "");
    return parts.length > 0 ? parts.map((content) => ({ ...item, content })) : [item];
  });
}

export function fields(value: Value, expected: string, known?: readonly string[]): Fields {
  if (!(value.content instanceof Map)) throw unexpected(value, expected);
  for (const [name, field] of value.content as Fields) {
    if (!known || known.includes(name)) continue;
    throw mistake(field, `unknown field; expected one of ${known.join(", ")}${didYouMean(name, known)}`);
  }
  return value.content;
}
