import { didYouMean } from "../text/compare.ts";
import { UsageError } from "../text/errors.ts";
import { quoted } from "../text/printable.ts";

export interface Place {
  /** `file:line`, `--flag` or `VARIABLE`. */
  readonly origin: string;
  /** `rules[1].match.usb`; empty for a flag or a variable. */
  readonly path: string;
}

/** Something that a user wrote, in a file, a flag or a variable. Scalars stay text, so `0200` and `3e92` keep their digits. */
export interface Value extends Place {
  readonly content: string | null | Items | Fields;
}

/** Items are created one at a time, since a list may have hundreds of thousands. */
export interface Items extends Iterable<Value> {
  readonly length: number;
}

export type Fields = ReadonlyMap<string, Value>;

/** A parsed item with its place in the file, so that a later check can say where the mistake is. */
export interface Placed<Item> extends Place {
  readonly item: Item;
}

export function placedAt<Item>(item: Item, { origin, path }: Place): Placed<Item> {
  return { item, origin, path };
}

export function itemOf<Item>({ item }: Placed<Item>): Item {
  return item;
}

export function isMap(content: Value["content"]): content is Fields {
  return content instanceof Map;
}

export function messageAt({ origin, path }: Place, message: string): string {
  return [origin, path, message].filter(Boolean).join(": ");
}

export function mistake(place: Place, message: string): UsageError {
  return new UsageError(messageAt(place, message));
}

export function unexpected(value: Value, expected: string, hint = ""): UsageError {
  const { content } = value;
  const shape = content === null ? "nothing" : isMap(content) ? "a map" : "a list";
  return mistake(value, `expected ${expected}, got ${typeof content === "string" ? quoted(content) : shape}${hint}`);
}

export function unknownField(place: Place, name: string, known: readonly string[]): UsageError {
  return mistake(place, `unknown field; expected one of ${known.join(", ")}${didYouMean(name, known)}`);
}

/** Parses the trimmed text, and throws if `parse` returns undefined. */
export function parsed<Result>(value: Value, expected: string, parse: (text: string) => Result | undefined): Result {
  if (typeof value.content !== "string") throw unexpected(value, expected);
  const text = value.content.trim();
  if (IN_CURLY_QUOTES.test(text)) throw unexpected(value, expected, "; use straight quotes");
  const result = parse(text);
  if (result === undefined) throw unexpected(value, expected);
  return result;
}

export const IN_CURLY_QUOTES = /^\s*[“”„‘’][\s\S]*[“”‘’]\s*$/;

export function text(value: Value, expected: string): string {
  return parsed(value, expected, (written) => written || undefined);
}

export function oneOf<Choice extends string>(value: Value, choices: readonly Choice[]): Choice {
  const written = typeof value.content === "string" ? value.content.trim().toLowerCase() : "";
  const found = choices.find((candidate) => candidate === written);
  if (found === undefined) throw unexpected(value, `one of ${choices.join(", ")}`, didYouMean(written, choices));
  return found;
}

export function truth(text: string): boolean | undefined {
  if (/^(true|yes|on|1)$/i.test(text)) return true;
  return /^(false|no|off|0)$/i.test(text) ? false : undefined;
}

/** One value reads like a list of one. */
export function items(value: Value): Items {
  const { content } = value;
  if (content === null) return [];
  return typeof content === "string" || isMap(content) ? [value] : content;
}

/** Like `items`, but also splits text at commas. It is for words and IDs, which never hold a comma. */
export function* commaItems(value: Value): Generator<Value> {
  for (const item of items(value)) {
    const { origin, path, content } = item;
    const parts = typeof content === "string" ? content.split(",").filter((part) => part.trim() !== "") : [];
    if (parts.length === 0) yield item;
    for (const part of parts) yield { origin, path, content: part };
  }
}

export function fields(value: Value, expected: string): Fields {
  const { content } = value;
  if (!isMap(content)) throw unexpected(value, expected);
  return content;
}
