import { readDocuments, type TextFile, type Tree } from "../text/yaml-tree.ts";
import type { Value } from "./value.ts";

/** The documents that are not empty. */
export function parseDocuments(file: TextFile): Value[] {
  return readDocuments(file).flatMap((tree) => (tree.kind === "empty" ? [] : [new FileValue(file.name, tree, "")]));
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
