import { basename } from "node:path";
import { parse } from "yaml";
import { PAGES, tokensOf, yamlBlocksOf } from "./pages.ts";

const workloadOf = (page: string) => tokensOf(page, "link").find(({ href }) => href.includes("manifests/examples/"));

/** The recipes that have a workload. */
export const RECIPES = PAGES.filter((page) => page.startsWith("docs/recipes/") && workloadOf(page)).map((page) =>
  basename(page, ".md"),
);

/** A recipe's values as its page gives them, and the name of its file in manifests/examples. */
export function recipe(name: string) {
  const page = `docs/recipes/${name}.md`;
  return { values: parse(yamlBlocksOf(page)[0].text), workload: basename(workloadOf(page).href) };
}
