// Where things stand in a document's text, which only an edit needs to know.
import { isMap, isScalar, isSeq, LineCounter, type ParsedNode } from "yaml";
import { mergedFields, type Tree, type YamlPair } from "../../../core/text/yaml-tree.ts";
import { dataOf } from "./data.ts";
import { type DocumentSource, readDocument } from "./manifest.ts";

/** A document's nodes, with what the reader made of each. It is far larger than the text, so none is kept. */
export interface Layout {
  readonly root: ParsedNode | null;
  readonly meaningOf: (node: ParsedNode | null) => unknown;
  /** An entry's key, which may be written as an alias. */
  readonly keyOf: (entry: YamlPair) => string;
  /** The fields that a `<<` entry brings in. */
  readonly mergedBy: (entry: YamlPair) => Map<string, unknown>;
}

export function layoutOf(source: DocumentSource): Layout {
  const trees = new Map<ParsedNode | null, Tree>();
  const converted = new Map<Tree, unknown>();
  let root: ParsedNode | null = null;
  const onNode = (node: ParsedNode, tree: Tree): void => {
    trees.set(node, tree);
    // The root is the last node to be finished.
    root = node;
  };
  readDocument(source, { lexemesPerBatch: Number.POSITIVE_INFINITY, onNode });
  const treeOf = (node: ParsedNode | null): Tree => trees.get(node) ?? { kind: "empty", line: source.firstLine };
  return {
    root,
    meaningOf: (node) => dataOf(treeOf(node), converted),
    keyOf: ({ key }) => {
      const tree = treeOf(key);
      return tree.kind === "text" ? tree.text : "";
    },
    mergedBy: ({ value }) =>
      new Map(Array.from(mergedFields(treeOf(value)) ?? [], ([name, field]) => [name, dataOf(field, converted)])),
  };
}

/** A text with an index of its lines, since one line of JSON can hold thousands of workloads. */
export class Lines {
  readonly #counter = new LineCounter();

  constructor(readonly text: string) {
    this.#counter.addNewLine(0);
    for (const { index } of text.matchAll(/\n/g)) this.#counter.addNewLine(index + 1);
  }

  /** From 1. */
  numberAt(offset: number): number {
    return this.#counter.linePos(offset).line;
  }

  lineStart(offset: number): number {
    return offset - this.#counter.linePos(offset).col + 1;
  }

  /** Where the line break after an offset begins, or the text ends. */
  lineEnd(offset: number): number {
    const next = this.#counter.lineStarts[this.numberAt(offset)];
    if (next === undefined) return this.text.length;
    return this.text[next - 2] === "\r" ? next - 2 : next - 1;
  }

  /** The line break in use at an offset. */
  lineBreakAt(offset: number): string {
    const next = this.#counter.lineStarts[this.numberAt(offset)] ?? this.lineStart(offset);
    return this.text[next - 2] === "\r" ? "\r\n" : "\n";
  }

  startsLine(offset: number): boolean {
    return this.text.slice(this.lineStart(offset), offset).trim() === "";
  }

  indentAt(offset: number): string {
    return /^[ \t]*/.exec(this.text.slice(this.lineStart(offset), offset))?.[0] ?? "";
  }

  /** The end of a node's last line of content. Its range may go on, over comments that belong to what follows. */
  lastLineEnd(node: ParsedNode): number {
    const last = (isMap(node) || isSeq(node)) && !node.flow ? node.items.at(-1) : undefined;
    if (last) return this.lastLineEnd(lastNodeOf(last));
    return this.lineEnd(node.range[1] - (isScalar(node) && node.type?.startsWith("BLOCK") ? 1 : 0));
  }

  /** From the end of a line, past the comment lines indented beyond a column: they speak of what is above them. */
  afterComments(offset: number, column: number): number {
    const comments = new RegExp(`(\\r?\\n {${column + 1},}#[^\\r\\n]*)*`, "y");
    comments.lastIndex = offset;
    return offset + (comments.exec(this.text)?.[0].length ?? 0);
  }
}

/** The column of a block collection's keys or dashes. */
export function columnOf({ srcToken }: ParsedNode): number {
  return srcToken && "indent" in srcToken ? srcToken.indent : 0;
}

export function lastNodeOf(item: YamlPair | ParsedNode): ParsedNode {
  return "key" in item ? (item.value ?? item.key) : item;
}
