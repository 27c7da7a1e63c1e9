import { Composer, type CST, isAlias, isMap, isScalar, isSeq, Lexer, LineCounter, type ParsedNode, Parser } from "yaml";
import { UsageError } from "./errors.ts";
import { printable, quoted } from "./printable.ts";

/** YAML with its lines. Every scalar is its source text, so that an unquoted 0200 or 3e92 stays an ID. */
export type Tree = { readonly line: number } & (
  | { readonly kind: "empty" }
  | { readonly kind: "text"; readonly text: string }
  | { readonly kind: "list"; readonly items: readonly Tree[] }
  | { readonly kind: "map"; readonly fields: ReadonlyMap<string, Tree> }
);

export interface TextFile {
  readonly name: string;
  readonly text: string;
}

const MIB = 1024 * 1024;
const MAX_DEPTH = 64;
const QUOTE_STAR = "put a value that begins with * in quotes";
const NULL = /^(?:~|null|Null|NULL|)$/;

export function readDocuments(file: TextFile, mostMiB = 1): Tree[] {
  const lines = new LineCounter();
  const lineAt = (offset: number): number => Math.max(1, lines.linePos(offset).line);
  const refuse = (line: number, reason: string): never => {
    throw new UsageError(printable(`${file.name}:${line}: ${reason}`));
  };
  if (file.text.length > mostMiB * MIB) refuse(1, `the file is larger than ${mostMiB} MiB; split it`);

  // An alias shares its anchor's tree, and is charged what a copy would cost.
  const anchors = new Map<string, { tree: Tree; size: number }>();
  let size = 0;

  function convert(node: ParsedNode | null, line: number): Tree {
    if (node === null) return { kind: "empty", line };
    if (isAlias(node)) {
      const anchor =
        anchors.get(node.source) ??
        refuse(line, `no anchor ${quoted(node.source)} ends before its alias; ${QUOTE_STAR}`);
      size += anchor.size;
      if (size > 2 * mostMiB * MIB) refuse(line, `aliases expand to more than ${2 * mostMiB} MiB; write them out`);
      return anchor.tree;
    }
    const before = size++;
    const tree = convertValue(node, line);
    if (node.anchor) anchors.set(node.anchor, { tree, size: size - before });
    return tree;
  }

  function convertValue(node: ParsedNode, line: number): Tree {
    if (isSeq(node)) {
      return { kind: "list", line, items: node.items.map((item) => convert(item, lineAt(item.range[0]))) };
    }
    if (isMap(node)) {
      const own = new Map<string, Tree>();
      for (const pair of node.items) {
        const keyLine = lineAt(pair.key.range[0]);
        const key = convert(pair.key, keyLine);
        if (key.kind !== "text") return refuse(keyLine, "expected a name as the key; render any Helm template first");
        if (own.has(key.text)) refuse(keyLine, `${quoted(key.text)} is set twice; remove one, or give one list`);
        own.set(key.text, convert(pair.value, keyLine));
      }
      return { kind: "map", line, fields: withMerged(own) };
    }
    const text = isScalar(node) ? node.source : "";
    size += text.length;
    const isNull = isScalar(node) && node.type === "PLAIN" && !node.tag && NULL.test(text);
    return isNull ? { kind: "empty", line } : { kind: "text", line, text };
  }

  // Checked as it is read: a file of nothing but brackets would otherwise take hundreds of MiB to refuse.
  function* tokens(): Generator<CST.Token> {
    const parser = new Parser(lines.addNewLine);
    lines.addNewLine(0);
    for (const lexeme of new Lexer().lex(withPlainSpacing(file.text))) {
      yield* parser.next(lexeme);
      if (parser.stack.length > MAX_DEPTH) refuse(lines.lineStarts.length, `nested more than ${MAX_DEPTH} levels deep`);
    }
    yield* parser.end();
  }

  const documents = new Composer({ schema: "failsafe", uniqueKeys: false }).compose(tokens());
  return [...documents].map(({ errors: [error], contents }) => {
    if (error) {
      const line = lineAt(error.pos[0]);
      refuse(line, `not valid YAML or JSON: ${error.message}${culpritIn(file.text.split(/\r\n?|\n/)[line - 1] ?? "")}`);
    }
    anchors.clear();
    return convert(contents, lineAt(contents?.range[0] ?? 0));
  });
}

/** Web pages and word processors put no-break spaces in the indentation and after punctuation. One inside a word stays. */
function withPlainSpacing(text: string): string {
  return text.replace(/\r\n?/g, "\n").replace(/(?<=^|[-:,[{])[ \u00a0]+/gm, (spaces) => " ".repeat(spaces.length));
}

/** What text pasted from a web page brings along, and the parser's message does not name. */
function culpritIn(line: string): string {
  if (line.trimStart().startsWith("```")) return "; remove the Markdown fence";
  if (/[\s[{,]\*/.test(line)) return `; ${QUOTE_STAR}`;
  return line.trimStart().startsWith("//") ? "; a comment starts with #, not //" : "";
}

/** Applies the merge key `<<`: a map's own fields win, then those of the first source. */
function withMerged(own: Map<string, Tree>): Map<string, Tree> {
  const merge = own.get("<<");
  const sources = merge?.kind === "list" ? merge.items : merge ? [merge] : [];
  if (!sources.every((source) => source.kind === "map")) return own;
  own.delete("<<");
  for (const source of sources) {
    for (const [name, value] of source.fields) if (!own.has(name)) own.set(name, value);
  }
  return own;
}
