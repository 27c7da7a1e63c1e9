import { isAlias, isScalar, isSeq, type Pair, type ParsedNode, parse, type Scalar, type YAMLMap } from "yaml";
import { UsageError } from "../../../core/text/errors.ts";
import { quoted } from "../../../core/text/printable.ts";
import { MAX_ALIASED_SIZE } from "../limits.ts";
import { isMapping, type Mapping, plainValue, Verbatim } from "./data.ts";
import { firstError, offsetOf, parseLeniently } from "./lenient.ts";
import { Lines } from "./lines.ts";

/** One YAML document or JSON value of a file. */
export interface DocumentSource {
  readonly file: string;
  /** The document's own stretch of the file, which the ranges of its nodes index. */
  readonly text: string;
  readonly firstLine: number;
}

export type YamlPair = Pair<ParsedNode, ParsedNode | null>;

/** A document's nodes, and their meaning to kubectl and Helm. It is far larger than the text, so none is kept. */
export interface DocumentTree {
  readonly root: ParsedNode | null;
  readonly meaningOf: (node: ParsedNode | null) => unknown;
  /** An entry's key, which may be written as an alias. */
  readonly keyOf: (entry: YamlPair) => string;
}

export function parseTree(source: DocumentSource): DocumentTree {
  const documents = parseLeniently(source.text);
  const error = firstError(documents);
  if (error)
    throw new UsageError(`${placeAt(source, offsetOf(error, documents))}: ${error.message}; ${remedyFor(source.text)}`);
  const [document, ...more] = documents;
  if (more[0]) throw new UsageError(`${placeAt(source, more[0].range[0])}: start this document with a line of ---`);
  return readTree(document?.contents ?? null, source);
}

function remedyFor(text: string): string {
  if (/^```/m.test(text)) return "remove the Markdown fence";
  if (/(^ *|:)\u00a0/m.test(text)) return "replace the no-break spaces with plain ones";
  if (/^[ \t]*\/\//m.test(text)) return "remove the // comments";
  return /(^|[\s:-])\{\{/.test(text) ? "for a Helm chart, pin its values with --path" : "correct the YAML or JSON";
}

function readTree(root: ParsedNode | null, source: DocumentSource): DocumentTree {
  const { text } = source;
  const values = new Map<ParsedNode, unknown>();
  const anchors = new Map<string, { value: unknown; size: number }>();
  let [size, aliasedSize] = [0, 0];

  const aliasIn = (node: ParsedNode): string | undefined =>
    // See withAliasKeysPlain.
    isAlias(node) || (isScalar(node) && node.source !== "" && text[node.range[0]] === "*")
      ? text.slice(node.range[0] + 1, node.range[1])
      : undefined;
  const meaningOf = (node: ParsedNode | null): unknown => {
    if (!node) return null;
    return isScalar(node) && !values.has(node) ? scalarValue(node, text) : values.get(node);
  };
  const keyOf = ({ key }: YamlPair): string => {
    if (aliasIn(key) !== undefined) return String(meaningOf(key));
    return isScalar(key) ? key.source : String(key);
  };
  const refuse = (node: ParsedNode, problem: string): never => {
    throw new UsageError(`${placeAt(source, node.range[0])}: ${problem}`);
  };

  const readAlias = (node: ParsedNode, name: string): unknown => {
    const anchor = anchors.get(name) ?? refuse(node, `*${name} needs an anchor earlier in its document`);
    size += anchor.size;
    aliasedSize += anchor.size;
    return aliasedSize > MAX_ALIASED_SIZE ? refuse(node, "the aliases expand too far; write fewer") : anchor.value;
  };
  const readMapping = (node: YAMLMap.Parsed): Mapping => {
    const written = new Set<string>();
    // To kubectl the later entry wins, even where it is a merge.
    const entries = node.items.flatMap((entry): [string, unknown][] => {
      read(entry.key);
      const value = read(entry.value);
      if (isMerge(entry)) {
        return Object.entries(inherited(value) ?? refuse(entry.key, "<< takes a mapping, or a list of mappings"));
      }
      const key = keyOf(entry);
      if (written.has(key)) refuse(entry.key, `Map keys must be unique, and ${quoted(key)} is there twice; keep one`);
      written.add(key);
      return [[key, value]];
    });
    return Object.fromEntries(entries);
  };
  const interpret = (node: ParsedNode): unknown => {
    if (isAlias(node)) return readAlias(node, node.source);
    if (isSeq(node)) return node.items.map((item) => read(item));
    if (!isScalar(node)) return readMapping(node);
    const alias = aliasIn(node);
    if (alias !== undefined) return readAlias(node, alias);
    size += node.source.length >> 4;
    return scalarValue(node, text);
  };
  const read = (node: ParsedNode | null): unknown => {
    if (!node) return null;
    const before = size++;
    const value = interpret(node);
    if (!isScalar(node) || aliasIn(node) !== undefined) values.set(node, value);
    if (node.anchor) anchors.set(node.anchor, { value, size: size - before });
    return value;
  };

  read(root);
  return { root, meaningOf, keyOf };
}

function scalarValue({ tag, type, range, source: parsed }: Scalar.Parsed, text: string): unknown {
  const written = text.slice(range[0], range[1]);
  // Its lines may have been joined for parsing.
  const source: string = type?.startsWith("QUOTE") && written.includes("\n") ? parse(written) : parsed;
  if (tag === "tag:yaml.org,2002:str") return source;
  if (tag) return new Verbatim(`!<${tag}> ${JSON.stringify(source)}`);
  return type === "PLAIN" ? plainValue(source) : source;
}

export function isMerge({ key }: YamlPair): boolean {
  return isScalar(key) && key.type === "PLAIN" && key.value === "<<";
}

/** What the value of a `<<` brings in. Of several mappings, the first wins. */
export function inherited(value: unknown): Mapping | undefined {
  const sources: unknown[] = Array.isArray(value) ? value : [value];
  return sources.every(isMapping) ? Object.fromEntries(sources.toReversed().flatMap(Object.entries)) : undefined;
}

export function placeAt({ file, text, firstLine }: DocumentSource, offset: number): string {
  return `${file}:${firstLine + new Lines(text).numberAt(offset) - 1}`;
}
