import { isDeepStrictEqual } from "node:util";
import { isAlias, isMap, isScalar, isSeq, type ParsedNode, type YAMLMap } from "yaml";
import { Failure, UsageError } from "../../../core/text/errors.ts";
import { isMerge } from "../../../core/text/yaml-tree.ts";
import { dataOf, hasEntries, isMapping, type Mapping, valueAt } from "./data.ts";
import { Lines, layoutOf } from "./layout.ts";
import { locationOf, type Manifest, readDocument } from "./manifest.ts";
import { styleOf } from "./render.ts";
import { applySplices, complete, extend, fill, replace, type Splice, type YamlCollection } from "./splice.ts";

export interface Rewrite {
  readonly splices: readonly Splice[];
  /** Each alias that is written out. */
  readonly notes: readonly string[];
}

/** What makes the manifest's text mean `wanted`, which may remove nothing from its data. */
export function rewrite(manifest: Manifest, wanted: unknown): Rewrite {
  const planned = plan(manifest, wanted);
  if (readsAs(manifest, applySplices(manifest.text, planned.splices), wanted)) return planned;
  const place = locationOf(manifest, []);
  throw new Failure(
    `${place}: cannot edit this layout safely; write the pod's part in plain block style and try again`,
  );
}

/** The proof of an edit: the text is one valid document, with no key twice, that means just this. */
export function readsAs(manifest: Manifest, text: string, wanted: unknown): boolean {
  try {
    return isDeepStrictEqual(dataOf(readDocument({ ...manifest, text })), wanted);
  } catch (error) {
    if (error instanceof UsageError) return false;
    throw error;
  }
}

function plan(manifest: Manifest, wantedRoot: unknown): Rewrite {
  const { text, name: file, firstLine } = manifest;
  const { root, meaningOf, keyOf, mergedBy } = layoutOf(manifest);
  const lines = new Lines(text);
  const page = { text, lines, style: styleOf(root, lines) };
  if (!root || (isScalar(root) && root.source === "")) return { splices: [fill(page, wantedRoot)], notes: [] };
  const splices: Splice[] = [];
  const notes: string[] = [];
  // What each anchor will mean after the edit. An alias that should mean something else is written out.
  const anchors = new Map<string, unknown>();

  const visit = (node: ParsedNode, parent: YamlCollection | undefined, wanted: unknown): void => {
    const present = isAlias(node) ? anchors.get(node.source) : meaningOf(node);
    if (isAlias(node) || isScalar(node) || isHollow(node, text)) {
      if (!isDeepStrictEqual(present, wanted)) writeOver(node, parent, wanted);
    } else if (isSeq(node) && Array.isArray(wanted)) {
      for (const [index, item] of node.items.entries()) visit(item, node, wanted[index]);
      add(node, wanted.slice(node.items.length));
    } else if (isMap(node) && isMapping(wanted)) {
      visitMapping(node, wanted);
    }
    if (node.anchor) anchors.set(node.anchor, wanted);
  };

  const visitMapping = (node: YAMLMap.Parsed, wanted: Mapping): void => {
    const written = new Set(node.items.map(keyOf));
    const given = new Map<string, unknown>();
    const lastMergeOf = new Map<string, number>();
    for (const entry of node.items.filter(isMerge)) {
      for (const name of mergedBy(entry).keys()) lastMergeOf.set(name, entry.key.range[0]);
    }
    for (const entry of node.items) {
      if (entry.key.anchor) anchors.set(entry.key.anchor, meaningOf(entry.key));
      const isOverridden = (lastMergeOf.get(keyOf(entry)) ?? -1) > entry.key.range[0];
      const value = isOverridden ? meaningOf(entry.value) : valueAt(wanted, [keyOf(entry)]);
      if (!entry.value) {
        if (value !== null) splices.push(complete(page, entry, value));
      } else if (isMerge(entry)) {
        // A merged anchor that is edited may stay an alias, if its new fields suit this mapping too.
        const edited = isAlias(entry.value) ? anchors.get(entry.value.source) : undefined;
        const suits = ([key, each]: [string, unknown]): boolean =>
          written.has(key) || isDeepStrictEqual(each, valueAt(wanted, [key]));
        const staysAlias = isMapping(edited) && Object.entries(edited).every(suits);
        visit(entry.value, node, staysAlias ? edited : meaningOf(entry.value));
        for (const [key, each] of staysAlias ? Object.entries(edited) : mergedBy(entry)) given.set(key, each);
      } else {
        visit(entry.value, node, value);
      }
    }
    const missing = Object.keys(wanted).filter(
      (key) => !written.has(key) && !isDeepStrictEqual(given.get(key), wanted[key]),
    );
    add(node, Object.fromEntries(missing.map((key) => [key, wanted[key]])));
  };

  const writeOver = (node: ParsedNode, parent: YamlCollection | undefined, wanted: unknown): void => {
    splices.push(...replace(page, node, parent, wanted));
    if (!isAlias(node)) return;
    const line = firstLine + lines.numberAt(node.range[0]) - 1;
    notes.push(`${file}:${line}: *${node.source} is written out, as it must now differ from its anchor`);
  };

  const add = (node: YamlCollection, added: object): void => {
    if (hasEntries(added)) splices.push(...extend(page, node, added));
  };

  visit(root, undefined, wantedRoot);
  return { splices, notes };
}

/** An empty collection that can be written over, since it holds no comment. */
function isHollow(node: YamlCollection, text: string): boolean {
  return node.items.length === 0 && !text.slice(node.range[0], node.range[1]).includes("#");
}
