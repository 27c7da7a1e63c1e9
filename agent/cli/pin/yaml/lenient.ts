import { Composer, type CST, type Document, Lexer, Parser, visit, type YAMLError } from "yaml";
import { MAX_DEPTH } from "../limits.ts";
import { tokensOf } from "./tokens.ts";

// Each join parses the document again.
const MAX_JOINS = 500;
const MAX_REREAD_CHARACTERS = 8_000_000;

/**
 * kubectl lets the later lines of a `[...]`, a `{...}` or a quoted string stand at any indentation, and YAML 1.2 does
 * not. Such lines are joined in a copy of the same length, so that every range still indexes the real text.
 */
export function parseLeniently(text: string): Document.Parsed[] {
  const mostJoins = Math.min(MAX_JOINS, Math.ceil(MAX_REREAD_CHARACTERS / text.length));
  const original = withAliasKeysPlain(text);
  let copy: string | undefined = original;
  for (let joins = 0; copy !== undefined && joins <= mostJoins; joins++) {
    const documents = parseStrictly(copy);
    const error = firstError(documents);
    if (!error) return documents;
    copy = joinAt(copy, error);
    if (copy === undefined && joins === 0) return documents;
  }
  return parseStrictly(original);
}

/** To kubectl and Helm `*app:` is an alias as a key, and to YAML 1.2 the colon is part of the name. It is parsed as `_app:`. */
function withAliasKeysPlain(text: string): string {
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

export function firstError(documents: readonly Document.Parsed[]): YAMLError | undefined {
  return documents.flatMap(({ errors }) => errors)[0];
}

/** Where to look for an error. A quote that is left open is noticed only where its text runs out. */
export function offsetOf({ pos: [noticed] }: YAMLError, documents: readonly Document.Parsed[]): number {
  let offset = noticed;
  for (const document of documents) {
    visit(document, {
      Scalar(_, { type, range }) {
        if (type?.startsWith("QUOTE") && range?.[1] === noticed) offset = range[0];
      },
    });
  }
  return offset;
}

function parseStrictly(text: string): Document.Parsed[] {
  // The library's check for duplicates compares every pair of keys, and knows no aliases.
  const composer = new Composer({ schema: "failsafe", keepSourceTokens: true, uniqueKeys: false });
  // It makes an Error for every fault, and their stacks would take more memory than the document.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return [...composer.compose(syntaxOf(text), true)];
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** The parser's tokens, up to the first that is an error or nested too deep. */
function* syntaxOf(text: string): Generator<CST.Token> {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === "error") return;
    }
    // The document and a scalar are on the stack too.
    if (parser.stack.length > MAX_DEPTH + 2) {
      const message = `pin reads at most ${MAX_DEPTH} levels of nesting`;
      return yield { type: "error", offset: parser.offset, source: "", message };
    }
  }
  yield* parser.end();
}

function joinAt(text: string, { message, pos: [offset] }: YAMLError): string | undefined {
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
