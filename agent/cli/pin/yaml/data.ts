// A document as plain data, and paths into it.

import { UsageError } from "../../../core/text/errors.ts";
import { quoted } from "../../../core/text/printable.ts";
import { STRING_TAG, type Tree } from "../../../core/text/yaml-tree.ts";

/** A scalar that is no string and has more than one reading, such as `0755` or `yes`. It is only ever copied. */
export class Verbatim {
  constructor(readonly source: string) {}

  toString(): string {
    return this.source;
  }
}

/** An unquoted scalar with a variable for Flux or envsubst to fill in. Quotes would change what it becomes. */
export class Unfilled extends Verbatim {}

export type Mapping = Readonly<Record<string, unknown>>;
export type Path = readonly (string | number)[];

/** A tree's meaning to kubectl and Helm. What an alias shares in the tree stays shared, by way of `converted`. */
export function dataOf(tree: Tree, converted = new Map<Tree, unknown>()): unknown {
  if (tree.kind === "empty") return null;
  if (tree.kind === "text") {
    if (tree.tag === undefined) return plainValue(tree.text);
    return tree.tag === STRING_TAG ? tree.text : new Verbatim(`!<${tree.tag}> ${JSON.stringify(tree.text)}`);
  }
  if (converted.has(tree)) return converted.get(tree);
  const data =
    tree.kind === "list"
      ? tree.items.map((item) => dataOf(item, converted))
      : Object.fromEntries(Array.from(tree.fields, ([name, field]) => [name, dataOf(field, converted)]));
  converted.set(tree, data);
  return data;
}

export function isMapping(value: unknown): value is Mapping {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Verbatim);
}

export function valueAt(data: unknown, path: Path): unknown {
  return path.reduce((value, step) => {
    if (Array.isArray(value)) return typeof step === "number" ? value[step] : undefined;
    return isMapping(value) && Object.hasOwn(value, step) ? value[step] : undefined;
  }, data);
}

/** A string's text, or none for any other value. */
export function stringOrEmpty(value: unknown): string {
  return typeof value === "string" || value instanceof Unfilled ? String(value) : "";
}

export function hasEntries(value: unknown): value is object {
  return (Array.isArray(value) || isMapping(value)) && Object.keys(value).length > 0;
}

export interface Entry {
  readonly path: Path;
  readonly key: string;
  readonly value: unknown;
}

/** The entries of a list or a mapping at a path, each with its own path; none for any other value. */
export function entriesAt(data: unknown, path: Path): Entry[] {
  const collection = valueAt(data, path);
  if (!hasEntries(collection)) return [];
  return Object.entries(collection).map(([key, value]) => ({
    path: [...path, Array.isArray(collection) ? Number(key) : key],
    key,
    value,
  }));
}

export function startsWith(path: Path, start: Path): boolean {
  return start.every((step, index) => path[index] === step);
}

export interface Edit {
  readonly path: Path;
  readonly value: unknown;
}

/** A copy with the values replaced, and any missing mappings above them made. No edit may lie within another. */
export function withEdits(data: unknown, edits: readonly Edit[]): unknown {
  const byStep = new Map<string | number, Edit[]>();
  for (const { path, value } of edits) {
    const [step, ...rest] = path;
    if (step === undefined) return value;
    const below = byStep.get(step) ?? [];
    below.push({ path: rest, value });
    byStep.set(step, below);
  }
  const children = new Map([...byStep].map(([step, below]) => [step, withEdits(valueAt(data, [step]), below)]));
  if (Array.isArray(data)) return data.map((item, index) => (children.has(index) ? children.get(index) : item));
  return { ...(isMapping(data) && data), ...Object.fromEntries(children) };
}

// What YAML 1.1 takes for a boolean or a number, less the base-60 numbers that kubectl reads as strings.
const BOOLEAN = /^(y|Y|yes|Yes|YES|n|N|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF)$/;
const NUMBER = /^[-+]?(0b[01_]+|0o[0-7_]+|0x[\da-f_]+|(\d[\d_]*(\.[\d_]*)?|\.\d[\d_]*)(e[-+]?\d+)?|\.inf|\.nan)$/i;

/** What kubectl makes of an unquoted scalar. */
export function plainValue(source: string): unknown {
  if (/^(|~|null|Null|NULL)$/.test(source)) return null;
  if (source.includes("${")) return new Unfilled(source);
  if (source === "true" || source === "false") return source === "true";
  if (NUMBER.test(source) && String(Number(source)) === source) return Number(source);
  return BOOLEAN.test(source) || NUMBER.test(source) ? new Verbatim(source) : source;
}

const STEP = /\.?(?:\[(\d+)\]|\[?"([^"]+)"\]?|\['([^']+)'\]|((?:\\.|[^.[\]"\\])+))/gy;

/** `spec.pods[0].template`, with `"a.b"` or `a\.b` for a key that has a dot. A lone dot is the top. */
export function parsePath(text: string): Path {
  if (text === ".") return [];
  const steps = [...text.matchAll(STEP)];
  if (text === "" || steps.map(([source]) => source).join("") !== text) {
    throw new UsageError(`--path: expected keys such as spec.pods[0].template, or . for the top, got ${quoted(text)}`);
  }
  return steps.map(([, index, double, single, bare = ""]) =>
    index ? Number(index) : (double ?? single ?? bare.replace(/\\(.)/g, "$1")),
  );
}

export function formatPath(path: Path): string {
  const steps = path.map((step) => {
    if (typeof step === "number") return `[${step}]`;
    return /^[\w/-]+$/.test(step) ? `.${step}` : `.${quoted(step)}`;
  });
  return steps.join("").replace(/^\./, "") || ".";
}
