import { quoted } from "../text/printable.ts";
import { type Operand, type OutputShape, RuleError, type Template, type TemplatePart } from "./rule.ts";
import { parseOperand } from "./template-operand.ts";

type Token = { readonly text: string; readonly action?: undefined } | { readonly action: string };

/** The whole template or an open range, and the names that it has declared. */
interface Scope {
  readonly body: TemplatePart[];
  readonly names: Map<string, Operand | undefined>;
}

export const ANY_OUTPUT: OutputShape = { key: "", wholeKey: false };

const MAX_LENGTH = 64 * 1024;
const MAX_DEPTH = 8;
const MAX_SHAPES = 100;
const RANGE = /^range\s+(?:(?:(\$\w+)\s*,\s*)?(\$\w+)\s*:=\s*)?(.+)$/s;
const DECLARATION = /^(\$\w+)\s*:=(.+)$/s;
const SILENT_ACTION = /^(?:range|if|else|end|with|break|continue)\b|^\/\*|^\$\w+\s*:?=/;

/** The part of Go's text/template that is `range` over a feature, fields, variables, `len` and `index`. Throws a RuleError. */
export function parseTemplate(source: string): Template {
  if (source.length > MAX_LENGTH) throw new RuleError("longer than 64 KiB");
  const root: Scope = { body: [], names: new Map() };
  const ranges: Scope[] = [];
  for (const token of tokenize(source)) {
    const { body } = ranges.at(-1) ?? root;
    if (token.action === undefined) {
      body.push({ kind: "text", text: token.text });
    } else if (token.action === "end") {
      if (!ranges.pop()) throw new RuleError("an {{ end }} has no {{ range }}");
    } else if (!(token.action.startsWith("/*") && token.action.endsWith("*/"))) {
      body.push(readAction(token.action, root, ranges));
    }
  }
  if (ranges.length > 0) throw new RuleError("a {{ range }} has no {{ end }}");
  return root.body;
}

/** What any Go template could give, judged by the fixed text with which each of its lines can start. */
export function templateShapes(source: string): OutputShape[] {
  const COMPUTED = "\0";
  let outline = "";
  try {
    for (const token of tokenize(source)) {
      outline += token.action === undefined ? token.text : SILENT_ACTION.test(token.action) ? "\f" : COMPUTED;
    }
  } catch {
    return [ANY_OUTPUT];
  }
  // A branch or a loop may start a line anywhere, and may add to the value before it.
  const shapes = outline.split("\n").flatMap((line) => {
    const pieces = line.split("\f").filter((piece) => piece.trim() !== "");
    return pieces.map((piece) => {
      const [key = "", value] = splitAtEquals(piece.trim());
      const [start = ""] = key.split(COMPUTED);
      const isFixed = value !== undefined && !value.includes(COMPUTED) && pieces.length === 1 && !piece.endsWith("=");
      return { key: start, wholeKey: value !== undefined && start === key, value: isFixed ? value : undefined };
    });
  });
  return shapes.length > MAX_SHAPES ? [ANY_OUTPUT] : shapes;
}

export function splitAtEquals(text: string): [string, string | undefined] {
  const at = text.indexOf("=");
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + 1)];
}

function* tokenize(source: string): Generator<Token> {
  let trimNext = false;
  for (let at = 0; ; ) {
    const open = source.indexOf("{{", at);
    const between = source.slice(at, open < 0 ? undefined : open);
    const text = trimNext ? between.trimStart() : between;
    if (open < 0) return yield { text };
    const close = source.indexOf("}}", open + 2);
    if (close < 0) throw new RuleError("a {{ is never closed");
    const inside = source.slice(open + 2, close);
    const trimPrevious = /^-\s/.test(inside);
    trimNext = /\s-$/.test(inside);
    yield { text: trimPrevious ? text.trimEnd() : text };
    yield { action: inside.slice(trimPrevious ? 1 : 0, trimNext ? -1 : undefined).trim() };
    at = close + 2;
  }
}

function readAction(action: string, root: Scope, ranges: Scope[]): TemplatePart {
  const [, position, element, ranged] = RANGE.exec(action) ?? [];
  const [, variable, declared] = DECLARATION.exec(action) ?? [];
  const lookUp = (name: string): Operand | undefined =>
    (ranges.findLast(({ names }) => names.has(name)) ?? root).names.get(name);
  const operand = parseOperand(ranged ?? declared ?? action, lookUp);
  if (ranged && operand?.kind === "elements") {
    if (ranges.length === MAX_DEPTH) throw new RuleError(`more than ${MAX_DEPTH} nested ranges`);
    const current = { kind: "current", depth: ranges.length } as const;
    const scope: Scope = { body: [], names: new Map([[".", current]]) };
    // The position cannot be read, but it hides an outer variable of its name.
    if (position) scope.names.set(position, undefined);
    if (element) scope.names.set(element, current);
    ranges.push(scope);
    return { kind: "range", feature: operand.feature, body: scope.body };
  }
  if (variable && operand) {
    (ranges.at(-1) ?? root).names.set(variable, operand);
    return { kind: "variable", operand };
  }
  if (!ranged && (operand?.kind === "field" || operand?.kind === "length")) return { kind: "value", operand };
  throw new RuleError(
    `${quoted(`{{ ${action} }}`)} is not supported; only {{ range .pci.device }}, fields such as {{ .vendor }} inside it, len and index are`,
  );
}
