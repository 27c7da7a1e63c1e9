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

/** The items of a list, or the values of a mapping; none for any other value. */
export function itemsOf(value: unknown): unknown[] {
  return hasEntries(value) ? Object.values(value) : [];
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
