import { isMap, isSeq } from "yaml";
import { UsageError } from "../../../core/text/errors.ts";
import { hasTooManyTokens, MAX_DOCUMENT_TOKENS, MAX_DOCUMENTS } from "../limits.ts";
import { type Path, stringOrEmpty, valueAt } from "./data.ts";
import { countLineBreaks } from "./lines.ts";
import { type DocumentSource, parseTree, placeAt } from "./tree.ts";

/** A document, and its meaning to kubectl and Helm. */
export interface Manifest extends DocumentSource {
  /** Where its text begins in the file's. */
  readonly offset: number;
  readonly data: unknown;
}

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
    const source = { file, text: text.slice(offset, starts[index + 1]), firstLine: nextLine, offset };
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
  return readable.map((source) => ({ ...source, data: dataOf(source) }));
}

/** Without the YAML parser, for a document that is too large for it. */
function kindOf(document: string): string {
  try {
    return stringOrEmpty(valueAt(JSON.parse(document), ["kind"]));
  } catch {
    return /^kind: +["']?(\w+)/m.exec(document)?.[1] ?? "";
  }
}

export function dataOf(source: DocumentSource): unknown {
  const { root, meaningOf } = parseTree(source);
  return meaningOf(root);
}

/** kubectl too cuts YAML at each `---`, and takes JSON objects one after another, as jq prints them. */
function documentStarts(text: string): number[] {
  return /^\s*\{\s*"/.test(text) && !/^---/m.test(text) ? jsonStarts(text) : yamlStarts(text);
}

function jsonStarts(text: string): number[] {
  const starts: number[] = [];
  let [depth, inString] = [0, false];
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

/** `file:line` of the value at a path, or of the nearest one above it that is written out. It parses: keep it for errors. */
export function locationOf(manifest: Manifest, path: Path): string {
  const { root, keyOf } = parseTree(manifest);
  let node = root;
  let offset = node?.range[0] ?? 0;
  for (const step of path) {
    const entry = isMap(node) ? node.items.find((each) => keyOf(each) === step) : undefined;
    node = (isSeq(node) ? node.items[Number(step)] : entry?.value) ?? null;
    offset = (entry?.key ?? node)?.range[0] ?? offset;
  }
  return placeAt(manifest, offset);
}
