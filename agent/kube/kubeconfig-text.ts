import { readDocuments, type Tree } from "../text/yaml-tree.ts";

// Some hold hundreds of clusters, each with its certificates.
const MOST_MIB = 32;
const SWITCHES = new Set(["insecure-skip-tls-verify", "provideClusterInfo"]);

/** A kubeconfig as plain data. Its scalars are all text, but for two switches. */
export function parseKubeconfig(name: string, text: string): unknown {
  const [root] = readDocuments({ name, text }, MOST_MIB);
  return root && plain(root, "");
}

function plain(tree: Tree, field: string): unknown {
  switch (tree.kind) {
    case "empty":
      return undefined;
    case "text":
      return SWITCHES.has(field) ? /^(true|yes|on)$/i.test(tree.text) : tree.text;
    case "list":
      return tree.items.map((item) => plain(item, ""));
    case "map":
      return Object.fromEntries([...tree.fields].map(([name, value]) => [name, plain(value, name)]));
  }
}
