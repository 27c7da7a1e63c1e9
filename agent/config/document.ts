import { UsageError } from "../text/errors.ts";
import { readDocuments, type TextFile, type Tree } from "../text/yaml-tree.ts";
import type { Value } from "./value.ts";

export function parseDocument(file: TextFile): Value {
  const [root, second] = readDocuments(file).filter((tree) => tree.kind !== "empty");
  if (second) throw new UsageError(`${file.name}:${second.line}: a second document; the config is one map of settings`);
  return toValue(file.name, root ?? { kind: "empty", line: 1 }, "");
}

/** Children are made when asked for, so that aliases cost nothing where no field reads them. */
function toValue(file: string, tree: Tree, path: string): Value {
  let content: Value["content"] | undefined;
  return {
    origin: `${file}:${tree.line}`,
    path,
    get content(): Value["content"] {
      content ??= contentOf(file, tree, path);
      return content;
    },
  };
}

function contentOf(file: string, tree: Tree, path: string): Value["content"] {
  switch (tree.kind) {
    case "empty":
      return null;
    case "text":
      return tree.text;
    case "list":
      return tree.items.map((item, index) => toValue(file, item, `${path}[${index}]`));
    case "map":
      return new Map(
        [...tree.fields].map(([name, field]) => [name, toValue(file, field, path ? `${path}.${name}` : name)]),
      );
  }
}
