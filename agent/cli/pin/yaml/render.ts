import { isMap, isScalar, isSeq, type ParsedNode } from "yaml";
import { hasEntries, isMapping, plainValue, Verbatim } from "./data.ts";
import { columnOf, type Lines } from "./layout.ts";

/** The habits of a document, for new text to copy. */
export interface Style {
  readonly json: boolean;
  readonly indent: string;
  /** What a list's dash is indented by, beyond its key. */
  readonly listIndent: string;
  /** A dash and the space after it. */
  readonly dash: string;
  readonly singleQuotes: boolean;
  /** Keys such as `on` or `0x10`, which stand without quotes and would be other keys with them. */
  readonly bareKeys: ReadonlySet<string>;
}

export function styleOf(root: ParsedNode | null, lines: Lines): Style {
  const { text } = lines;
  const bareKeys = new Set<string>();
  const seen: { indent?: string; listIndent?: string; dash?: string; quote?: string } = {};
  const look = (node: ParsedNode | null): void => {
    if (isScalar(node) && node.type?.startsWith("QUOTE")) seen.quote ??= node.type;
    if (isSeq(node)) {
      if (!node.flow) seen.dash ??= /^- +(?=[\w"'])/.exec(text.slice(node.range[0], node.range[0] + 10))?.[0];
      node.items.forEach(look);
    }
    if (!isMap(node)) return;
    for (const { key, value } of node.items) {
      if (node.flow && node === root && lines.startsLine(key.range[0])) seen.indent ??= lines.indentAt(key.range[0]);
      if (isScalar(key) && key.type === "PLAIN" && plainValue(key.source) !== key.source) bareKeys.add(key.source);
      if ((isMap(value) || isSeq(value)) && !value.flow) {
        seen[isMap(value) ? "indent" : "listIndent"] ??= " ".repeat(Math.max(0, columnOf(value) - columnOf(node)));
      }
      look(value);
    }
  };
  look(root);
  const indent = seen.indent || "  ";
  return {
    json: isMap(root) && /^\{\s*["}]/.test(text.slice(root.range[0])),
    indent,
    listIndent: seen.listIndent ?? indent,
    dash: seen.dash ?? "- ",
    singleQuotes: seen.quote === "QUOTE_SINGLE",
    bareKeys,
  };
}

export function blockLines(value: unknown, style: Style): string[] {
  if (!hasEntries(value)) return [inline(value, style)];
  if (Array.isArray(value)) {
    const hanging = " ".repeat(style.dash.length);
    return value.flatMap((item) => blockLines(item, style).map((line, index) => (index ? hanging : style.dash) + line));
  }
  return Object.entries(value).flatMap(([key, child]) =>
    hasEntries(child)
      ? [`${keyText(key, style)}:`, ...nestedLines(child, style)]
      : [`${keyText(key, style)}: ${inline(child, style)}`],
  );
}

/** The block that goes under a key, indented relative to that key. */
export function nestedLines(value: unknown, style: Style): string[] {
  return blockLines(value, style).map((line) => (Array.isArray(value) ? style.listIndent : style.indent) + line);
}

export function inline(value: unknown, style: Style): string {
  if (Array.isArray(value)) return `[${inlineEntries(value, style)}]`;
  return isMapping(value) ? `{${inlineEntries(value, style)}}` : scalar(value, style);
}

export function inlineEntries(collection: object, style: Style): string {
  return labelled(collection, style)
    .map(([label, child]) => label + inline(child, style))
    .join(", ");
}

/** Flow style with one entry a line, as JSON is usually printed. */
export function spreadLines(value: unknown, style: Style): string[] {
  if (!hasEntries(value)) return [inline(value, style)];
  const entries = spreadEntries(value, style).map((line) => style.indent + line);
  return Array.isArray(value) ? ["[", ...entries, "]"] : ["{", ...entries, "}"];
}

export function spreadEntries(collection: object, style: Style): string[] {
  const entries = labelled(collection, style).map(([label, child]) => label + spreadLines(child, style).join("\n"));
  return entries.join(",\n").split("\n");
}

function labelled(collection: object, style: Style): [string, unknown][] {
  return Object.entries(collection).map(([key, child]) => [
    Array.isArray(collection) ? "" : `${keyText(key, style)}: `,
    child,
  ]);
}

function keyText(key: string, style: Style): string {
  return style.bareKeys.has(key) ? key : scalar(key, style);
}

function scalar(value: unknown, style: Style): string {
  if (value instanceof Verbatim) return value.source;
  if (typeof value !== "string") return String(value);
  if (!style.json && /^[A-Za-z][\w./-]*$/.test(value) && plainValue(value) === value) return value;
  if (style.singleQuotes && /^[ -&(-~]*$/.test(value)) return `'${value}'`;
  return JSON.stringify(value).replace(/[^ -~]/gu, (character) => {
    const code = character.codePointAt(0) ?? 0;
    return code > 0xffff ? `\\U${code.toString(16).padStart(8, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}
