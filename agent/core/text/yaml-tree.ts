import { type CST, isAlias, isMap, isScalar, isSeq, LineCounter, type ParsedNode } from "yaml";
import { UsageError } from "./errors.ts";
import { printable, quoted } from "./printable.ts";
import { withPlainSpacing } from "./spacing.ts";
import { composeInBatches } from "./yaml-batches.ts";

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

/** A list or map, as far as it has been read. */
interface Gathered {
  readonly items: Tree[];
  readonly fields: Map<string, Tree>;
  readonly offset: number;
}

const MIB = 1024 * 1024;
const MAX_DEPTH = 64;
const QUOTE_STAR = "put a value that begins with * in quotes";
const NULL = /^(?:~|null|Null|NULL|)$/;

export function readDocuments(file: TextFile, mostMiB = 1, lexemesPerBatch = 1000): Tree[] {
  const lines = new LineCounter();
  const lineAt = (offset: number): number => Math.max(1, lines.linePos(offset).line);
  const refuse = (line: number, reason: string): never => {
    throw new UsageError(printable(`${file.name}:${line}: ${reason}`));
  };
  if (file.text.length > mostMiB * MIB) refuse(1, `the file is larger than ${mostMiB} MiB; split it`);

  // An alias shares its anchor's tree, and is charged what a copy would cost.
  const anchors = new Map<string, Tree>();
  let size = 0;

  const unfinished = new Map<CST.Token | undefined, Gathered>();
  const lineOf = (node: ParsedNode | null): number =>
    lineAt(unfinished.get(node?.srcToken)?.offset ?? node?.range[0] ?? 0);

  function convert(node: ParsedNode | null, line: number): Tree {
    if (node === null) return { kind: "empty", line };
    if (isAlias(node)) {
      const anchor =
        anchors.get(node.source) ??
        refuse(line, `no anchor ${quoted(node.source)} ends before its alias; ${QUOTE_STAR}`);
      size += sizeOf(anchor);
      if (size > 2 * mostMiB * MIB) refuse(line, `aliases expand to more than ${2 * mostMiB} MiB; write them out`);
      return anchor;
    }
    size++;
    const tree = convertValue(node, line);
    if (node.anchor) anchors.set(node.anchor, tree);
    return tree;
  }

  function convertValue(node: ParsedNode, line: number): Tree {
    if (isScalar(node)) {
      const text = node.source;
      size += text.length;
      const isNull = node.type === "PLAIN" && !node.tag && NULL.test(text);
      return isNull ? { kind: "empty", line } : { kind: "text", line, text };
    }
    const { items, fields } = gather(node, node.srcToken);
    unfinished.delete(node.srcToken);
    // A copy has no room to spare.
    return isSeq(node)
      ? { kind: "list", line, items: items.slice() }
      : { kind: "map", line, fields: withMerged(fields) };
  }

  function gather(node: ParsedNode | null, token: CST.Token | undefined): Gathered {
    const gathered: Gathered = unfinished.get(token) ?? { items: [], fields: new Map(), offset: token?.offset ?? 0 };
    for (const item of isSeq(node) ? node.items : []) gathered.items.push(convert(item, lineOf(item)));
    for (const pair of isMap(node) ? node.items : []) {
      const keyLine = lineOf(pair.key);
      const key = convert(pair.key, keyLine);
      if (key.kind !== "text") return refuse(keyLine, "expected a name as the key; render any Helm template first");
      if (gathered.fields.has(key.text))
        refuse(keyLine, `${quoted(key.text)} is set twice; remove one, or give one list`);
      gathered.fields.set(key.text, convert(pair.value, keyLine));
    }
    return gathered;
  }

  // Checked as it is read: a file of nothing but brackets would otherwise take hundreds of MiB to refuse.
  const onDepth = (depth: number): void => {
    if (depth > MAX_DEPTH) refuse(lines.lineStarts.length, `nested more than ${MAX_DEPTH} levels deep`);
  };

  const text = withPlainSpacing(file.text);
  const trees: Tree[] = [];
  const batches = composeInBatches(text, { lines, onDepth, lexemes: lexemesPerBatch });
  for (const { document, partOf } of batches) {
    // A batch does not know its document's %TAG lines.
    const error = document.errors.find(({ code }) => !partOf || code !== "TAG_RESOLVE_FAILED");
    if (error) {
      const line = lineAt(error.pos[0]);
      const [written = ""] = text.slice(lines.lineStarts[line - 1]).split("\n", 1);
      refuse(line, `not valid YAML or JSON: ${error.message}${culpritIn(written)}`);
    }
    if (partOf) {
      unfinished.set(partOf, gather(document.contents, partOf));
    } else {
      trees.push(convert(document.contents, lineOf(document.contents)));
      anchors.clear();
    }
  }
  return trees;
}

function sizeOf(tree: Tree): number {
  if (tree.kind === "list") return tree.items.reduce((sum, item) => sum + sizeOf(item), 1);
  if (tree.kind === "map")
    return [...tree.fields].reduce((sum, [name, field]) => sum + 1 + name.length + sizeOf(field), 1);
  return tree.kind === "text" ? 1 + tree.text.length : 1;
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
