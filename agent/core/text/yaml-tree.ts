// The one reader of YAML and JSON for configs, rules and manifests. Aliases and merge keys mean what they do to kubectl.
import {
  type CST,
  type Document,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  LineCounter,
  type Pair,
  type ParsedNode,
  parse,
  type Scalar,
  visit,
  type YAMLError,
} from "yaml";
import { encodingProblem, withPlainSpacing } from "./decode.ts";
import { UsageError } from "./errors.ts";
import { printable, quoted } from "./printable.ts";
import { composeInBatches } from "./yaml-batches.ts";
import { withAliasKeysPlain, withLineJoined } from "./yaml-lenient.ts";

/**
 * YAML with its lines. Every scalar is its source text, so that an unquoted 0200 or 3e92 stays an ID. A scalar has a
 * tag if it was written with one, or `STRING_TAG` if it was quoted. An alias shares its anchor's tree.
 */
export type Tree = { readonly line: number } & (
  | { readonly kind: "empty" }
  | { readonly kind: "text"; readonly text: string; readonly tag?: string }
  | { readonly kind: "list"; readonly items: readonly Tree[] }
  | { readonly kind: "map"; readonly fields: ReadonlyMap<string, Tree> }
);

export interface TextFile {
  readonly name: string;
  readonly text: string;
  /** The number of the text's first line, if the text is only a part of the file. */
  readonly firstLine?: number;
}

export interface ReadOptions {
  /** `Infinity` keeps each document's nodes whole, which takes hundreds of times the size of its text. */
  readonly lexemesPerBatch?: number;
  /** Hears each of the library's nodes with its meaning, a collection after its items. */
  readonly onNode?: (node: ParsedNode, tree: Tree) => void;
  /** Hears of each key that a `<<` below it overrides, which few who write that intend. */
  readonly onOverridden?: (key: string, line: number) => void;
}

export type YamlPair = Pair<ParsedNode, ParsedNode | null>;

export const STRING_TAG = "tag:yaml.org,2002:str";
export const MAX_DEPTH = 500;

const MIB = 1024 * 1024;
const QUOTE_STAR = "put a value that begins with * in quotes";
const RENDER_HELM = "render any Helm template first";
// Each join of a line reads the text again.
const MAX_JOINS = 500;
const MAX_REREAD_CHARACTERS = 8_000_000;

/** The documents of a file that hwlabel itself obeys, such as its config. */
export function readDocuments(file: TextFile, options: ReadOptions = {}): Tree[] {
  if (file.text.length > MIB) throw refusal(file, 1, "the file is larger than 1 MiB; split it");
  return readYaml({ ...file, text: withPlainSpacing(file.text) }, options);
}

/** The documents of a text, exactly as it stands. The caller limits its size. */
export function readYaml(file: TextFile, options: ReadOptions = {}): Tree[] {
  const problem = encodingProblem(file.text);
  if (problem) throw refusal(file, 1, problem);
  const mostJoins = Math.min(MAX_JOINS, Math.ceil(MAX_REREAD_CHARACTERS / file.text.length));
  let copy = withAliasKeysPlain(file.text);
  let firstRefusal: UsageError | undefined;
  for (let joins = 0; ; joins++) {
    const result = new Reader(file, options).read(copy);
    if (Array.isArray(result)) return result;
    firstRefusal ??= result.refusal;
    const joined = joins < mostJoins ? withLineJoined(copy, result.error) : undefined;
    if (joined === undefined) throw firstRefusal;
    copy = joined;
  }
}

/** A quoted `"<<"` is an ordinary key. */
export function isMerge({ key }: YamlPair): boolean {
  return isScalar(key) && key.type === "PLAIN" && key.source === "<<";
}

/** The fields that the value of a `<<` brings in, if it is a map or a list of them. Of several maps, the first wins. */
export function mergedFields(value: Tree): Map<string, Tree> | undefined {
  const fields = new Map<string, Tree>();
  for (const source of value.kind === "list" ? value.items : [value]) {
    if (source.kind !== "map") return undefined;
    for (const [name, field] of source.fields) if (!fields.has(name)) fields.set(name, field);
  }
  return fields;
}

/** A list or map, as far as it has been read. */
interface Gathered {
  readonly items: Tree[];
  readonly fields: Map<string, Tree>;
  /** The keys that only a `<<` has given so far, and which may therefore still be written. */
  readonly inherited: Set<string>;
  readonly offset: number;
}

/** One pass over a text. */
class Reader {
  private readonly lines = new LineCounter();
  private readonly anchors = new Map<string, Tree>();
  private readonly anchorSizes = new Map<Tree, number>();
  /** The collections of which some batches have been read, by their tokens. */
  private readonly unfinished = new Map<CST.Token | undefined, Gathered>();
  /** About how long the text so far would be with its aliases written out. */
  private size = 0;

  constructor(
    private readonly file: TextFile,
    private readonly options: ReadOptions,
  ) {
    this.lines.addNewLine(0);
    for (const { index } of file.text.matchAll(/\n/g)) this.lines.addNewLine(index + 1);
  }

  /** Parses the mended copy of the file's text. An error of syntax is returned, since a further mend may cure it. */
  read(copy: string): Tree[] | { error: YAMLError; refusal: UsageError } {
    const trees: Tree[] = [];
    const batches = composeInBatches(copy, {
      lexemes: this.options.lexemesPerBatch ?? 1000,
      isAliasAt: (offset) => this.file.text[offset] === "*",
      // Checked as it is read: a file of nothing but brackets would otherwise take hundreds of MiB to refuse.
      onDepth: (depth, offset) => {
        if (depth > MAX_DEPTH) this.refuse(this.lineAt(offset), `nested more than ${MAX_DEPTH} levels deep`);
      },
    });
    for (const { document, partOf } of batches) {
      // A batch does not know its document's %TAG lines.
      const error = document.errors.find(({ code }) => !partOf || code !== "TAG_RESOLVE_FAILED");
      if (error) return { error, refusal: this.explain(error, document) };
      if (partOf) {
        this.unfinished.set(partOf, this.gather(document.contents, partOf));
      } else {
        trees.push(this.convert(document.contents, this.lineOf(document.contents)));
        this.anchors.clear();
      }
    }
    return trees;
  }

  private convert(node: ParsedNode | null, line: number): Tree {
    if (node === null) return { kind: "empty", line };
    const alias = this.aliasIn(node);
    const tree = alias === undefined ? this.convertValue(node, line) : this.resolve(alias, line);
    if (node.anchor) this.anchors.set(node.anchor, tree);
    this.options.onNode?.(node, tree);
    return tree;
  }

  /** The name of the anchor that a node refers to. An alias that is a key was parsed as a scalar. */
  private aliasIn(node: ParsedNode): string | undefined {
    if (isAlias(node)) return node.source;
    const isAliasKey = isScalar(node) && node.source !== "" && this.file.text[node.range[0]] === "*";
    return isAliasKey ? node.source.slice(1) : undefined;
  }

  /** An alias is charged what a copy would cost, since whoever walks the tree pays that. */
  private resolve(name: string, line: number): Tree {
    const anchor =
      this.anchors.get(name) ?? this.refuse(line, `no anchor ${quoted(name)} ends before its alias; ${QUOTE_STAR}`);
    const size = this.sizeOf(anchor);
    this.anchorSizes.set(anchor, size);
    this.size += size;
    const mostMiB = 2 * Math.ceil(this.file.text.length / MIB);
    if (this.size > mostMiB * MIB) this.refuse(line, `aliases expand to more than ${mostMiB} MiB; write them out`);
    return anchor;
  }

  private sizeOf(tree: Tree): number {
    let size = this.anchorSizes.get(tree);
    if (size !== undefined) return size;
    size = tree.kind === "text" ? 1 + tree.text.length : 1;
    if (tree.kind === "list") for (const item of tree.items) size += this.sizeOf(item);
    if (tree.kind === "map") for (const [name, field] of tree.fields) size += 1 + name.length + this.sizeOf(field);
    return size;
  }

  private convertValue(node: ParsedNode, line: number): Tree {
    this.size++;
    if (isScalar(node)) return this.convertScalar(node, line);
    const { items, fields } = this.gather(node, node.srcToken);
    this.unfinished.delete(node.srcToken);
    // Copying drops the array's spare capacity, which adds up in a large config.
    return isSeq(node) ? { kind: "list", line, items: items.slice() } : { kind: "map", line, fields };
  }

  private convertScalar({ source, type, tag, range }: Scalar.Parsed, line: number): Tree {
    this.size += source.length;
    if (type === "PLAIN" && !tag) {
      return /^(~|null|Null|NULL|)$/.test(source) ? { kind: "empty", line } : { kind: "text", line, text: source };
    }
    // The lines of a quoted string may have been joined in the copy, so it is read from the real text.
    const written = type?.startsWith("QUOTE") ? this.file.text.slice(range[0], range[1]) : "";
    return { kind: "text", line, text: written.includes("\n") ? parse(written) : source, tag: tag ?? STRING_TAG };
  }

  private gather(node: ParsedNode | null, token: CST.Token | undefined): Gathered {
    const gathered: Gathered = this.unfinished.get(token) ?? {
      items: [],
      fields: new Map(),
      inherited: new Set(),
      offset: token?.offset ?? 0,
    };
    if (isSeq(node)) for (const item of node.items) gathered.items.push(this.convert(item, this.lineOf(item)));
    if (isMap(node)) for (const pair of node.items) this.gatherPair(pair, gathered);
    return gathered;
  }

  /** To kubectl and Helm the later entry wins, even where it is a merge. The YAML specification has the written key win. */
  private gatherPair(pair: YamlPair, { fields, inherited }: Gathered): void {
    const line = this.lineOf(pair.key);
    const key = this.convert(pair.key, line);
    if (key.kind !== "text") this.refuse(line, `expected a name as the key; ${RENDER_HELM}`);
    if (!isMerge(pair)) {
      if (fields.has(key.text) && !inherited.delete(key.text)) {
        this.refuse(line, `${quoted(key.text)} is set twice; remove one, or give one list`);
      }
      fields.set(key.text, this.convert(pair.value, line));
      return;
    }
    const merged =
      mergedFields(this.convert(pair.value, line)) ?? this.refuse(line, "<< takes a map, or a list of maps");
    for (const [name, field] of merged) {
      if (!fields.has(name)) inherited.add(name);
      else if (!inherited.has(name)) this.options.onOverridden?.(name, line);
      fields.set(name, field);
    }
  }

  private explain(error: YAMLError, document: Document.Parsed): UsageError {
    // A quote that is left open is noticed only where its text runs out, so look for where it begins.
    let [offset] = error.pos;
    visit(document, {
      Scalar(_, { type, range }) {
        if (type?.startsWith("QUOTE") && range?.[1] === error.pos[0]) offset = range[0];
      },
    });
    const { text } = this.file;
    const [written = ""] = text.slice(offset - this.lines.linePos(offset).col + 1).split("\n", 1);
    const reason = `not valid YAML or JSON: ${error.message}${remedyFor(written, text)}`;
    return refusal(this.file, this.lineAt(offset), reason);
  }

  private lineOf(node: ParsedNode | null): number {
    return this.lineAt(this.unfinished.get(node?.srcToken)?.offset ?? node?.range[0] ?? 0);
  }

  private lineAt(offset: number): number {
    return (this.file.firstLine ?? 1) - 1 + Math.max(1, this.lines.linePos(offset).line);
  }

  private refuse(line: number, reason: string): never {
    throw refusal(this.file, line, reason);
  }
}

function refusal(file: TextFile, line: number, reason: string): UsageError {
  return new UsageError(printable(`${file.name}:${line}: ${reason}`));
}

/** The usual causes that the parser's message does not name. Most come along with text that is pasted from a web page. */
function remedyFor(line: string, text: string): string {
  if (/^ *```/m.test(text)) return "; remove the Markdown fence";
  if (/(^ *|:)\u00a0/m.test(text)) return "; replace the no-break spaces with plain ones";
  if (/^[ \t]*\/\//m.test(text)) return "; a comment starts with #, not //";
  if (/[\s[{,]\*/.test(line)) return `; ${QUOTE_STAR}`;
  return /(^|[\s:-])\{\{/.test(text) ? `; ${RENDER_HELM}` : "";
}
