import { quoted } from "../text/printable.ts";
import { UNREAD_PCI_ATTRIBUTES } from "./instances.ts";
import { type Element, type Operand, type OutputShape, RuleError, type Template, type TemplatePart } from "./rule.ts";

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
  // The outline is the template's text, with one of these two characters in place of each action.
  const COMPUTED = "\0";
  const SILENT = "\f";
  let outline = "";
  try {
    for (const token of tokenize(source)) {
      if (token.action === undefined) outline += token.text;
      else outline += SILENT_ACTION.test(token.action) ? SILENT : COMPUTED;
    }
  } catch {
    return [ANY_OUTPUT];
  }
  // A branch or a loop may start a line anywhere, and may add to the value before it.
  const shapes = outline.split("\n").flatMap((line) => {
    const pieces = line.split(SILENT).filter((piece) => piece.trim() !== "");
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

/** What `.` and each `$variable` stand for. Outside a range, `.` gives nothing: it is the root, as `$` is. */
type LookUp = (name: string) => Operand | undefined;

type Argument =
  Operand | { readonly kind: "number"; readonly number: number } | { readonly kind: "key"; readonly key: string };

const MAX_WORDS = 64;
// A closing parenthesis keeps the fields that follow it.
const WORD = /"[^"\\\n]*"|`[^`]*`|[(|]|\)[^\s()|]*|[^\s()|]+/g;
const PATH = /^(\$\w*)?((?:\.[A-Za-z_]\w*)*)$/;

/** A Go pipeline of fields, variables, `len` and `index`. Undefined if it is anything else. */
function parseOperand(pipeline: string, lookUp: LookUp): Operand | undefined {
  const words = pipeline.match(WORD) ?? [];
  let at = 0;

  function readPipeline(): Argument | undefined {
    let result = readCommand([]);
    while (result && words[at] === "|") {
      at++;
      result = readCommand([result]);
    }
    return result;
  }

  /** What a pipe carries is the function's last argument. */
  function readCommand(piped: readonly Argument[]): Argument | undefined {
    const name = words[at] === "len" || words[at] === "index" ? words[at++] : undefined;
    const given: Argument[] = [];
    while (!/^[)|]/.test(words[at] ?? ")")) {
      const argument = readArgument(words[at++] ?? "");
      if (!argument) return undefined;
      given.push(argument);
    }
    const [first, ...rest] = [...given, ...piped];
    if (name === "index") return rest.reduce(indexed, first);
    if (rest.length > 0) return undefined;
    return name === "len" ? lengthOf(first) : given[0];
  }

  function readArgument(word: string): Argument | undefined {
    if (word === "(") {
      const inner = readPipeline();
      const fields = /^\)((?:\.[A-Za-z_]\w*)*)$/.exec(words[at++] ?? "")?.[1];
      return fields === undefined ? undefined : fields.split(".").slice(1).reduce(fieldOf, inner);
    }
    // Go reads a leading zero as octal.
    if (/^(?:0|[1-9]\d{0,8})$/.test(word)) return { kind: "number", number: Number(word) };
    if (/^(?:"[^"\\]*"|`[^`]*`)$/.test(word)) return { kind: "key", key: word.slice(1, -1) };
    return resolve(word, lookUp);
  }

  const result = words.length <= MAX_WORDS ? readPipeline() : undefined;
  return at === words.length && result?.kind !== "number" && result?.kind !== "key" ? result : undefined;
}

function resolve(word: string, lookUp: LookUp): Argument | undefined {
  const [, variable = ".", path] = PATH.exec(word === "." ? "" : word) ?? [];
  if (path === undefined) return undefined;
  const fields = path.split(".").slice(1);
  const isRoot = variable === "$" || (variable === "." && !lookUp("."));
  if (!isRoot) return fields.reduce(fieldOf, lookUp(variable));
  return fields.length === 2 ? { kind: "elements", feature: fields.join(".") } : undefined;
}

function fieldOf(of: Argument | undefined, name: string): Argument | undefined {
  return isElement(of) ? { kind: "field", of, name, optional: false } : undefined;
}

function indexed(of: Argument | undefined, by: Argument): Argument | undefined {
  if (of?.kind === "elements" && by.kind === "number")
    return { kind: "item", feature: of.feature, position: by.number };
  if (!isElement(of) || by.kind !== "key") return undefined;
  if (UNREAD_PCI_ATTRIBUTES.includes(by.key)) throw new RuleError(`the attribute ${quoted(by.key)} is not supported`);
  return { kind: "field", of, name: by.key, optional: true };
}

function lengthOf(of: Argument | undefined): Argument | undefined {
  return of?.kind === "elements" || of?.kind === "field" ? { kind: "length", of } : undefined;
}

function isElement(argument: Argument | undefined): argument is Element {
  return argument?.kind === "current" || argument?.kind === "item";
}
