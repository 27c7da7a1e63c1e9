// kubectl and Helm accept two things that YAML 1.2, and so the yaml library, refuses. Each is mended in a copy of the
// text that has the same length, so that every offset that the parser reports still points into the real text.
import { CST, Lexer, type YAMLError } from "yaml";

export interface Token {
  readonly source: string;
  readonly offset: number;
  /** Whether it is the text of a plain or a block scalar, whatever it looks like. */
  readonly isText: boolean;
}

/** The lexer's tokens, less the marks that it adds for the parser. */
export function* tokensOf(text: string): Generator<Token> {
  let offset = 0;
  let isText = false;
  for (const source of new Lexer().lex(text)) {
    const isMark: boolean = !isText && [CST.SCALAR, CST.DOCUMENT, CST.FLOW_END].includes(source);
    if (!isMark && source !== "") {
      yield { source, offset, isText };
      offset += source.length;
    }
    isText = isMark && source === CST.SCALAR;
  }
}

/**
 * To kubectl `*app:` is an alias used as a key, but to YAML 1.2 the colon is part of the anchor's name. The copy has
 * `_app:`, an ordinary key, which the reader knows for an alias by the `*` in the real text.
 */
export function withAliasKeysPlain(text: string): string {
  if (!/\*[\w-]+:/.test(text)) return text;
  const parts: string[] = [];
  let done = 0;
  for (const { source, offset, isText } of tokensOf(text)) {
    if (isText || !/^\*[\w-]+:$/.test(source)) continue;
    parts.push(text.slice(done, offset));
    done = offset + 1;
  }
  return [...parts, text.slice(done)].join("_");
}

/**
 * kubectl lets the later lines of a `[...]`, a `{...}` or a quoted string stand at any indentation. If that is what
 * the error is about, this gives a copy in which the line is joined to the one above it.
 */
export function withLineJoined(text: string, { message, pos: [offset] }: YAMLError): string | undefined {
  const isQuote = /^Missing closing .quote/.test(message);
  if (!isQuote && !/^Flow .* must be sufficiently indented/.test(message)) return undefined;
  const next = offset + text.slice(offset).search(/\S/);
  const end = text.slice(0, next).trimEnd().length;
  if (next < offset || !text.slice(end, next).includes("\n")) return undefined;
  const start = text.lastIndexOf("\n", end - 1) + 1;
  const line = isQuote ? text.slice(start, end) : text.slice(start, end).replace(/(?<=^|\s)#[^"']*$/, "");
  // What may be a comment would swallow the joined line.
  if (!isQuote && /(^|\s)#/.test(line)) return undefined;
  return text.slice(0, start) + line.padEnd(next - start) + text.slice(next);
}
