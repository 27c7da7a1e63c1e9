import { type Alias, isAlias, isMap, isScalar, isSeq, LineCounter, type Node, parseAllDocuments, visit } from "yaml";
import { messageOf, UsageError } from "../text/errors.ts";
import { type Fields, mistake, type Value } from "./value.ts";

const MOST_VALUES = 200_000;
const DEEPEST = 20;

/** YAML or JSON as a tree of text with positions. */
export function parseDocument(file: string, source: string): Value {
  const lines = new LineCounter();
  const at = (offset: number): string => `${file}:${lines.linePos(offset).line}`;
  // The failsafe schema turns nothing into a number. Keys are checked below, as the library takes quadratic time for it.
  const options = { schema: "failsafe", lineCounter: lines, prettyErrors: false, uniqueKeys: false } as const;
  const documents = parseAllDocuments(source.replace(/\r\n?/g, "\n"), options);
  const [error] = documents.flatMap((document) => document.errors);
  if (error)
    throw new UsageError(
      `${at(error.pos[0])}: not valid YAML or JSON: ${messageOf(error)}${quotingHint(source, lines.linePos(error.pos[0]).line)}`,
    );

  const [root, second] = documents.flatMap(({ contents }) => (contents && !isNothing(contents) ? [contents] : []));
  if (second) throw new UsageError(`${at(second.range[0])}: a second document; the config is one map of settings`);
  return root ? toValue(root, at) : { origin: file, path: "", content: null };
}

function quotingHint(source: string, line: number): string {
  return /[\s[{,]\*/.test(source.split(/\r\n?|\n/)[line - 1] ?? "") ? "; put a value that begins with * in quotes" : "";
}

function isNothing(node: unknown): boolean {
  return !node || (isScalar(node) && node.type === "PLAIN" && /^(|~|null|Null|NULL)$/.test(String(node.value ?? "")));
}

function toValue(root: Node, at: (offset: number) => string): Value {
  const targets = aliasTargets(root);
  let budget = MOST_VALUES;

  const convert = (written: unknown, origin: string, path: string, depth: number): Value => {
    const where = { origin, path };
    if (--budget < 0 || depth > DEEPEST)
      throw mistake({ origin, path: "" }, "too many or too deeply nested values; check the aliases");
    const node = isAlias(written) ? targets.get(written) : written;
    if (isAlias(written) && !node)
      throw mistake(where, `*${written.source} is an alias with no anchor; put a value that begins with * in quotes`);
    const originOf = (child: unknown): string => at((child as Node | null)?.range?.[0] ?? 0);
    if (isSeq(node)) {
      return {
        ...where,
        content: node.items.map((item, index) => convert(item, originOf(item), `${path}[${index}]`, depth + 1)),
      };
    }
    if (!isMap(node)) return { ...where, content: isScalar(node) && !isNothing(node) ? String(node.value) : null };

    const own = new Map<string, Value>();
    for (const { key, value } of node.items) {
      if (!isScalar(key)) throw mistake(where, "a field's name must be plain text");
      const name = String(key.value).trim();
      const field = convert(value, originOf(key), name === "<<" ? path : path ? `${path}.${name}` : name, depth + 1);
      if (own.has(name)) throw mistake(field, "given twice; for several values write a list");
      own.set(name, field);
    }
    return { ...where, content: withMerged(own) };
  };
  return convert(root, at(root.range?.[0] ?? 0), "", 0);
}

/** YAML's `<<` key: a map's own fields win, then those of the earlier source. */
function withMerged(own: Map<string, Value>): Fields {
  const merge = own.get("<<");
  if (!merge) return own;
  own.delete("<<");
  for (const source of Array.isArray(merge.content) ? merge.content : [merge]) {
    if (!(source.content instanceof Map)) throw mistake(source, "<< merges only maps");
    for (const [name, field] of source.content) if (!own.has(name)) own.set(name, field);
  }
  return own;
}

function aliasTargets(root: Node): Map<Alias, Node | undefined> {
  const anchors = new Map<string, Node>();
  const targets = new Map<Alias, Node | undefined>();
  visit(root, {
    Node(_key, node) {
      if (isAlias(node)) targets.set(node, anchors.get(node.source));
      else if (node.anchor) anchors.set(node.anchor, node);
    },
  });
  return targets;
}
