// A file's documents as data, cut apart as kubectl cuts them, and the limits on their size.
import { UsageError } from "../../../core/text/errors.ts";
import { tokensOf } from "../../../core/text/yaml-lenient.ts";
import { type ReadOptions, readYaml, type TextFile, type Tree } from "../../../core/text/yaml-tree.ts";
import { dataOf, type Path, stringOrEmpty, valueAt } from "./data.ts";

/** One YAML document or JSON value of a file. */
export interface DocumentSource extends TextFile {
  readonly firstLine: number;
}

/** A document, and its meaning to kubectl and Helm. */
export interface Manifest extends DocumentSource {
  /** Where its text begins in the file's. */
  readonly offset: number;
  readonly data: unknown;
}

export const MAX_FILE_BYTES = 12 * 2 ** 20;

/** The data of every document is held until all the edits are proved. */
export const MAX_DOCUMENTS = 40_000;

/** To edit a document, pin holds all of its tokens, at several hundred bytes each. */
export const MAX_DOCUMENT_TOKENS = 400_000;

/** Kinds that hold no pod, and may be large. */
const BULK_KINDS = ["ConfigMap", "Secret", "CustomResourceDefinition"];

/** A file's documents, less those of a bulk kind that are too large to parse. Sizes are checked before any is parsed. */
export function parseManifests(text: string, file: string): Manifest[] {
  const starts = documentStarts(text);
  if (starts.length > MAX_DOCUMENTS) {
    throw new UsageError(`${file} is over pin's limit of ${MAX_DOCUMENTS.toLocaleString("en")} documents; split it`);
  }
  let nextLine = 1;
  const sources = starts.map((offset, index) => {
    const source = { name: file, text: text.slice(offset, starts[index + 1]), firstLine: nextLine, offset };
    nextLine += countLineBreaks(source.text);
    return source;
  });
  const readable = sources.filter((source) => {
    if (!hasTooManyTokens(source.text)) return true;
    if (BULK_KINDS.includes(kindOf(source.text))) return false;
    const limit = `${MAX_DOCUMENT_TOKENS.toLocaleString("en")} YAML tokens`;
    const remedy = "move it to a file of its own, or split a List into its items, as jq '.items[]' does";
    throw new UsageError(`${file}:${source.firstLine}: this document is over pin's limit of ${limit}; ${remedy}`);
  });
  return readable.map((source) => ({ ...source, data: dataOf(readDocument(source)) }));
}

export function readDocument(source: DocumentSource, options?: ReadOptions): Tree {
  const [tree, another] = readYaml(source, options);
  if (another) throw new UsageError(`${source.name}:${another.line}: start this document with a line of ---`);
  return tree ?? { kind: "empty", line: source.firstLine };
}

/** `file:line` of the value at a path, or of the nearest one above it. It reads the document again, so keep it for errors. */
export function locationOf(manifest: Manifest, path: Path): string {
  let tree = readDocument(manifest);
  for (const step of path) {
    const child = childOf(tree, step);
    if (!child) break;
    tree = child;
  }
  return `${manifest.name}:${tree.line}`;
}

function childOf(tree: Tree, step: string | number): Tree | undefined {
  if (tree.kind === "list") return tree.items[Number(step)];
  return tree.kind === "map" ? tree.fields.get(String(step)) : undefined;
}

/** Keys, values, punctuation, runs of spaces, comments and line breaks count, and so none is shorter than a character. */
function hasTooManyTokens(document: string): boolean {
  if (document.length <= MAX_DOCUMENT_TOKENS) return false;
  let count = 0;
  for (const { source } of tokensOf(document)) {
    // The parser builds a double-quoted string a character at a time, and any other a line at a time.
    count += Math.max(1, source.startsWith('"') ? source.length >> 3 : countLineBreaks(source));
    if (count > MAX_DOCUMENT_TOKENS) return true;
  }
  return false;
}

function countLineBreaks(text: string): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) count++;
  return count;
}

/** Without the YAML parser, for a document that is too large for it. */
function kindOf(document: string): string {
  try {
    return stringOrEmpty(valueAt(JSON.parse(document), ["kind"]));
  } catch {
    return /^kind: +["']?(\w+)/m.exec(document)?.[1] ?? "";
  }
}

/** kubectl too cuts YAML at each `---`, and takes JSON objects one after another, as jq prints them. */
function documentStarts(text: string): number[] {
  return /^\s*\{\s*"/.test(text) && !/^---/m.test(text) ? jsonStarts(text) : yamlStarts(text);
}

function jsonStarts(text: string): number[] {
  const starts: number[] = [];
  let depth = 0;
  let inString = false;
  for (const { 0: token, index } of text.matchAll(/\\.|["{}]/g)) {
    if (token === '"') inString = !inString;
    if (inString) continue;
    if (token === "{" && depth++ === 0) starts.push(index);
    if (token === "}") depth--;
  }
  return [0, ...starts.slice(1)];
}

/** Directives, the lines that begin with `%`, belong to the `---` below them. */
function yamlStarts(text: string): number[] {
  const starts = [0];
  let directives = { start: 0, end: 0 };
  for (const { 0: line, index } of text.matchAll(/(?<=^|\n)(%.*\r?\n|---(?=\s|$))/g)) {
    const start = index === directives.end ? directives.start : index;
    if (line !== "---") directives = { start, end: index + line.length };
    else if (start > 0) starts.push(start);
  }
  return starts;
}
