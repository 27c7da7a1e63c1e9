import { quoted } from "../text/printable.ts";
import { readDocuments, type TextFile, type Tree } from "../text/yaml-tree.ts";
import type { Value } from "./value.ts";

// What decoding puts in place of bytes that are not UTF-8.
const REPLACEMENT = "\ufffd";
const MAX_WARNINGS = 10;

/** The documents that are not empty. */
export function parseDocuments(file: TextFile): Value[] {
  return readDocuments(file).flatMap((tree) => (tree.kind === "empty" ? [] : [new FileValue(file.name, tree, "")]));
}

/** Warns of what would silently read as something other than the file's author meant. */
export function readingWarnings(file: TextFile): string[] {
  if (!file.text.includes(REPLACEMENT) && !file.text.includes("<<")) return [];
  const warnings = new Set<string>();
  const warn = (line: number, message: string): void => {
    if (warnings.size < MAX_WARNINGS) warnings.add(`${file.name}:${line}: ${message}`);
  };
  readDocuments(file, {
    onNode(_, tree) {
      if (tree.kind !== "text" || !tree.text.includes(REPLACEMENT)) return;
      warn(tree.line, `${quoted(tree.text)} holds U+FFFD in place of a letter; save the file as UTF-8`);
    },
    onOverridden: (key, line) => warn(line, `<< replaces the ${quoted(key)} above it, as in kubectl; put << first`),
  });
  return [...warnings];
}

/** Children are made when asked for and not kept, so a large file costs little more than its tree. */
class FileValue implements Value {
  constructor(
    private readonly file: string,
    private readonly tree: Tree,
    readonly path: string,
  ) {}

  get origin(): string {
    return `${this.file}:${this.tree.line}`;
  }

  get content(): Value["content"] {
    const { file, tree, path } = this;
    switch (tree.kind) {
      case "text":
        return tree.text;
      case "list":
        return {
          length: tree.items.length,
          *[Symbol.iterator]() {
            for (const [index, item] of tree.items.entries()) yield new FileValue(file, item, `${path}[${index}]`);
          },
        };
      case "map":
        return new Map(
          Array.from(tree.fields, ([name, field]) => [
            name,
            new FileValue(file, field, path ? `${path}.${name}` : name),
          ]),
        );
      default:
        return null;
    }
  }
}
