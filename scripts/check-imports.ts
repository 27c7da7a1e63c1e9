// The rule about imports, which `npm run lint` holds the source to:
// - Of the folders in agent/, cli/ may import any other, and the others may import only core/.
// - At any depth, no folder imports a sibling that leads back to it. Imports of types count too.
import { readdirSync, readFileSync } from "node:fs";
import { join, posix, sep } from "node:path";

/** That a file in one folder imports a file in a sibling folder. */
interface Dependency {
  readonly from: string;
  readonly to: string;
  readonly example: string;
}

const RELATIVE_IMPORT = /\b(?:from |import |import\(\s*)"(\.\.?\/[^"]+)"/g;

const root = process.argv[2] ?? join(import.meta.dirname, "../agent");
const dependencies = readDependencies();
const problems = dependencies.map(problemWith).filter((problem) => problem !== undefined);
for (const problem of problems) console.error(problem);
if (problems.length > 0) process.exitCode = 1;

function problemWith({ from, to, example }: Dependency): string | undefined {
  const isTopLevel = !from.includes("/");
  if (isTopLevel && from !== "cli" && to !== "core") return `${from}/ may not import ${to}/: ${example}`;
  if (foldersReachedFrom(to).has(from)) return `${from}/ and ${to}/ are in a circle: ${example}`;
  return undefined;
}

function foldersReachedFrom(start: string): Set<string> {
  const reached = new Set([start]);
  // A Set's loop also visits what is added during it.
  for (const folder of reached) {
    for (const { from, to } of dependencies) if (from === folder) reached.add(to);
  }
  return reached;
}

/** One for each pair of folders. */
function readDependencies(): Dependency[] {
  const found = new Map<string, Dependency>();
  const paths = readdirSync(root, { recursive: true, encoding: "utf8" }).map((path) => path.replaceAll(sep, "/"));
  for (const file of paths.filter((path) => path.endsWith(".ts")).sort()) {
    for (const [, specifier = ""] of readFileSync(join(root, file), "utf8").matchAll(RELATIVE_IMPORT)) {
      const dependency = dependencyBetween(file, posix.join(posix.dirname(file), specifier));
      if (dependency) found.set(`${dependency.from} ${dependency.to}`, dependency);
    }
  }
  return [...found.values()];
}

/** Finds the sibling folders at which two paths part. There are none if one file's folder contains the other file. */
function dependencyBetween(importer: string, imported: string): Dependency | undefined {
  const importerFolders = importer.split("/").slice(0, -1);
  const importedFolders = imported.split("/").slice(0, -1);
  const depth = importerFolders.findIndex((folder, index) => folder !== importedFolders[index]);
  if (depth < 0 || depth >= importedFolders.length || imported.startsWith("../")) return undefined;
  return {
    from: importerFolders.slice(0, depth + 1).join("/"),
    to: importedFolders.slice(0, depth + 1).join("/"),
    example: `${importer} imports ${imported}`,
  };
}
