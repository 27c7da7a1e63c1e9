import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { SourceMap } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import lock from "../../package-lock.json" with { type: "json" };
import { bundle } from "../../scripts/esbuild.ts";

const dist = mkdtempSync(join(tmpdir(), "hwlabel-bundle-"));
const read = (file: string) => readFileSync(join(dist, file), "utf8");
const components = () => JSON.parse(read("sbom.cdx.json")).components;

beforeAll(() => bundle(dist), 60_000);
afterAll(() => rmSync(dist, { recursive: true }));

test("the bill of materials lists every package that a source map shows in the bundle", () => {
  const maps = readdirSync(dist).filter((file) => file.endsWith(".map"));
  const sources = maps.flatMap((file) => JSON.parse(read(file)).sources);
  const mapped = new Set(sources.flatMap((source) => /.*node_modules\/((@[^/]+\/)?\w[^/]*)/.exec(source)?.[1] ?? []));
  expect(mapped.size).toBeGreaterThan(40);
  expect(components().map(({ name }) => name)).toEqual(expect.arrayContaining([...mapped, "koffi", "usb"]));
});

test("npm audit --omit dev sees all of them, and no dependency is left out of the bundle", () => {
  const installed = Object.entries<{ version?: string; dev?: boolean }>(lock.packages)
    .filter(([, { dev }]) => !dev)
    .map(([path, { version }]) => `${path.split("node_modules/").at(-1)}@${version}`);
  const shipped = components().map(({ name, version }) => `${name}@${version}`);
  expect(installed).toEqual(expect.arrayContaining(shipped));
  const declared = Object.entries(lock.packages[""].dependencies).map((entry) => entry.join("@"));
  expect(shipped).toEqual(expect.arrayContaining(declared));
});

test("each bundled package has its notice", () => {
  const sections = read("THIRD-PARTY-NOTICES.txt").split(/\n\n-{80}\n\n/);
  for (const { name, version } of components().filter(({ licenses }) => licenses))
    expect(
      sections.find((section) => section.startsWith(`${name} ${version} (`)),
      name,
    ).toMatch(/\n\n.*(copyright|licen[cs]e)(?! undefined)/is);
});

test("the source map leads from the executable to the line of TypeScript", () => {
  const lines = read("hwlabel.js").split("\n");
  const line = lines.findIndex((text) => text.includes("cannot write the result"));
  const map = new SourceMap(JSON.parse(read("hwlabel.js.map")));
  const { originalSource, originalLine } = map.findEntry(line, lines[line].indexOf("cannot write the result"));
  expect(originalSource).toMatch(/agent\/main\.ts$/);
  expect(readFileSync(join(import.meta.dirname, "../../agent/main.ts"), "utf8").split("\n")[originalLine]).toContain(
    "cannot write the result",
  );
  expect(lines.at(-2)).toBe("//# sourceMappingURL=hwlabel.js.map");
});
