import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import GithubSlugger from "github-slugger";
import { expect, test } from "vitest";
import { filesIn, PAGES, projectRoot, textOf, tokensOf } from "./pages.ts";

function anchorsOf(page: string) {
  const slugger = new GithubSlugger();
  return tokensOf(page, "heading").map(({ text }) => slugger.slug(text));
}

function isBroken(target: string) {
  const [path, anchor] = target.split("#");
  return !existsSync(join(projectRoot, path)) || (anchor !== undefined && !anchorsOf(path).includes(anchor));
}

/** Where a page's links within the project lead, from the project's root. */
const targetsOf = (page: string) =>
  tokensOf(page, "link")
    .filter(({ href }) => !href.startsWith("https://"))
    .map(({ href }) => (href.startsWith("#") ? page + href : join(dirname(page), href)));

test.each(PAGES)("every link in %s leads to a file and a heading that exist", (page) => {
  expect(targetsOf(page).filter(isBroken)).toEqual([]);
});

test("the README links to every page of the manual", () => {
  const manual = PAGES.filter((page) => page.startsWith("docs/"));
  expect(targetsOf("README.md")).toEqual(expect.arrayContaining(manual));
});

test("every page that the source, the chart or a script names exists", () => {
  const named = ["agent", "manifests", "scripts", ".github"]
    .flatMap(filesIn)
    .flatMap((file) => textOf(file).match(/(?<![\w/])docs\/[\w/-]+\.md(#[\w-]+)?/g) ?? []);
  expect(named.length).toBeGreaterThan(10);
  expect(named.filter(isBroken)).toEqual([]);
});
