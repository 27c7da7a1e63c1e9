import { quoted } from "../text/printable.ts";
import { UNREAD_PCI_ATTRIBUTES } from "./instances.ts";
import { type Element, type Operand, RuleError } from "./rule.ts";

/** What `.` and each `$variable` stand for. Outside a range, `.` gives nothing: it is the root, as `$` is. */
export type LookUp = (name: string) => Operand | undefined;

type Argument =
  Operand | { readonly kind: "number"; readonly number: number } | { readonly kind: "key"; readonly key: string };

const MAX_WORDS = 64;
// A closing parenthesis keeps the fields that follow it.
const WORD = /"[^"\\\n]*"|`[^`]*`|[(|]|\)[^\s()|]*|[^\s()|]+/g;
const PATH = /^(\$\w*)?((?:\.[A-Za-z_]\w*)*)$/;

/** A Go pipeline of fields, variables, `len` and `index`. Undefined if it is anything else. */
export function parseOperand(pipeline: string, lookUp: LookUp): Operand | undefined {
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
