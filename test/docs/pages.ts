import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { marked, type Token } from "marked";

export const projectRoot = join(import.meta.dirname, "../..");

/** The files at any depth below a folder, by their paths in the project. */
export const filesIn = (folder: string) =>
  readdirSync(join(projectRoot, folder), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => relative(projectRoot, join(parentPath, name)));

export const PAGES = [...readdirSync(projectRoot), ...filesIn("docs"), ...filesIn("test")].filter((path) =>
  path.endsWith(".md"),
);

export const textOf = (path: string) => readFileSync(join(projectRoot, path), "utf8");

export function tokensOf<Type extends Token["type"]>(page: string, type: Type) {
  const found: Token[] = [];
  marked.walkTokens(marked.lexer(textOf(page)), (token) => void (token.type === type && found.push(token)));
  return found as Extract<Token, { type: Type }>[];
}

export const yamlBlocksOf = (page: string) => tokensOf(page, "code").filter(({ lang }) => lang?.startsWith("yaml"));
