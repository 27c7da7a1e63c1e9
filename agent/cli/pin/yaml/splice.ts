import { isMap, isSeq, type ParsedNode, type YAMLMap, type YAMLSeq } from "yaml";
import { isMerge, type YamlPair } from "../../../core/text/yaml-tree.ts";
import { hasEntries } from "./data.ts";
import { columnOf, type Lines, lastNodeOf } from "./layout.ts";
import { blockLines, inline, inlineEntries, nestedLines, type Style, spreadEntries, spreadLines } from "./render.ts";

export interface Splice {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

export interface SourcePage {
  readonly text: string;
  readonly lines: Lines;
  readonly style: Style;
}

export type YamlCollection = YAMLMap.Parsed | YAMLSeq.Parsed;

/** Splices at the same offset keep their order. */
export function applySplices(text: string, splices: readonly Splice[]): string {
  let done = 0;
  const parts = splices
    .toSorted((a, b) => a.start - b.start)
    .map((splice) => {
      const kept = text.slice(done, splice.start);
      done = splice.end;
      return kept + splice.text;
    });
  return parts.join("") + text.slice(done);
}

/** Adds the entries of `added`, a mapping or a list like the collection. */
export function extend(page: SourcePage, node: YamlCollection, added: object): Splice[] {
  return node.flow ? extendFlow(page, node, added) : [extendBlock(page, node, added)];
}

function extendBlock({ text, lines, style }: SourcePage, node: YamlCollection, added: object): Splice {
  const column = columnOf(node);
  const block = blockLines(added, style).map((line) => " ".repeat(column) + line);
  const end = lines.afterComments(lines.lastLineEnd(node), column);
  // A last line with no line break would gain one, and that changes the value of a block scalar.
  const above = end === text.length ? roomAbove(lines, node) : undefined;
  return linesAfter(lines, above ?? end, block);
}

function extendFlow({ text, lines, style }: SourcePage, node: YamlCollection, added: object): Splice[] {
  const last = node.items.at(-1);
  if (!last) return [insertion(node.range[0] + 1, inlineEntries(added, style))];
  const lastStart = ("key" in last ? last.key : last).range[0];
  const lastEnd = lastNodeOf(last).range[1];
  const block = spreadEntries(added, style).map((line) => lines.indentAt(lastStart) + line);
  const withComma = block.with(-1, `${block.at(-1)},`);

  // Above the other keys, no line that is there needs a comma.
  const above = roomAbove(lines, node);
  if (above !== undefined && lines.startsLine(lastStart)) return [linesAfter(lines, above, withComma)];
  const end = lines.lineEnd(lastEnd);
  if (!lines.startsLine(lastStart) || end >= node.range[1]) {
    return [insertion(lastEnd, `, ${inlineEntries(added, style)}`)];
  }
  if (/^\s*,/.test(text.slice(lastEnd, end))) return [linesAfter(lines, end, withComma)];
  return [insertion(lastEnd, ","), linesAfter(lines, end, block)];
}

/** The end of the line above a mapping's first key, if new keys may go there: a later `<<` would override them. */
function roomAbove(lines: Lines, node: YamlCollection): number | undefined {
  const first = isMap(node) && !node.items.some(isMerge) ? node.items[0]?.key.range[0] : undefined;
  if (first === undefined || !lines.startsLine(first)) return undefined;
  const comments = /(?<=\n)([ \t]*#.*\r?\n)*$/.exec(
    lines.text.slice(Math.max(0, first - 4096), lines.lineStart(first)),
  );
  return comments ? lines.lineEnd(lines.lineStart(first) - comments[0].length - 1) : undefined;
}

/** Writes a value in place of an alias, a null or an empty collection. */
export function replace(
  page: SourcePage,
  node: ParsedNode,
  parent: YamlCollection | undefined,
  value: unknown,
): Splice[] {
  const { text, lines, style } = page;
  const [start, end] = node.range;
  const inPlace = ([first = "", ...rest]: string[], indent: string, restAt: number): Splice[] => [
    { start, end, text: (start === end && text[start - 1] !== " " ? " " : "") + first },
    linesAfter(
      lines,
      restAt,
      rest.map((line) => indent + line),
    ),
  ];
  if (parent?.flow || style.json) {
    const spread = !parent || (style.json && lines.lineEnd(start) < parent.range[1]);
    return inPlace(spread ? spreadLines(value, style) : [inline(value, style)], lines.indentAt(start), end);
  }
  if (hasEntries(value) && isMap(parent) && !lines.startsLine(start)) {
    const block = nestedLines(value, style).map((line) => " ".repeat(columnOf(parent)) + line);
    const gap = start === end ? 0 : start - text.slice(0, start).trimEnd().length;
    return [{ start: start - gap, end, text: "" }, linesAfter(lines, lines.lineEnd(end), block)];
  }
  // An anchor before a block on the same line would name its first key.
  if (node.anchor || start === end || !(isSeq(parent) || lines.startsLine(start))) {
    return inPlace([inline(value, style)], "", end);
  }
  return inPlace(blockLines(value, style), " ".repeat(start - lines.lineStart(start)), lines.lineEnd(end));
}

/** Gives a value to a key that stands alone, as in `{affinity}`. */
export function complete({ style }: SourcePage, { key }: YamlPair, value: unknown): Splice {
  return insertion(key.range[1], `: ${inline(value, style)}`);
}

/** Fills a document that holds at most comments. */
export function fill({ text, lines, style }: SourcePage, value: unknown): Splice {
  const lineBreak = lines.lineBreakAt(0);
  const block = blockLines(value, style).map((line) => line + lineBreak);
  return insertion(text.length, (text === "" || text.endsWith("\n") ? "" : lineBreak) + block.join(""));
}

function linesAfter(lines: Lines, offset: number, block: readonly string[]): Splice {
  const lineBreak = lines.lineBreakAt(offset);
  return insertion(offset, block.map((line) => lineBreak + line).join(""));
}

function insertion(offset: number, text: string): Splice {
  return { start: offset, end: offset, text };
}
