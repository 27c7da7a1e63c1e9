import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { scratchDir } from "../support/scratch.ts";

const SCRIPT = join(import.meta.dirname, "../../scripts/check-imports.ts");

function check(files: Record<string, string>) {
  const root = scratchDir();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  const { status, stderr } = spawnSync(process.execPath, ["--import", "tsx", SCRIPT, root], { encoding: "utf8" });
  return { status, problems: stderr.split("\n").filter(Boolean) };
}

test("commands may import programs, programs the core, and a folder its parent's files", () => {
  const files = {
    "main.ts": 'import { a } from "./cli/program.ts";',
    "cli/program.ts": 'import "./run/flags.ts"; import { version } from "../../package.json";',
    "cli/run/flags.ts": 'import type { A } from "../host.ts"; await import("../../labeler/a.ts");',
    "labeler/a.ts": 'import { b } from "../core/text/b.ts";',
  };
  expect(check(files)).toEqual({ status: 0, problems: [] });
});

test("the core may import no program, and no program another", () => {
  const files = {
    "core/text/a.ts": 'import type { A } from "../../follow/a.ts";',
    "plugin/a.ts": 'await import("../labeler/a.ts");',
  };
  expect(check(files)).toEqual({
    status: 1,
    problems: [
      "core/ may not import follow/: core/text/a.ts imports follow/a.ts",
      "plugin/ may not import labeler/: plugin/a.ts imports labeler/a.ts",
    ],
  });
});

test("a circle of three deep folders is found, though no files are in a circle", () => {
  const files = {
    "core/kube/a/one.ts": 'import { x } from "../b/two.ts";',
    "core/kube/b/deeper/one.ts": 'import type {\n  X,\n} from "../../c/two.ts";',
    "core/kube/c/one.ts": 'export { x } from "../a/two.ts";',
    "core/kube/d/one.ts": 'import { x } from "../a/two.ts";',
  };
  expect(check(files)).toEqual({
    status: 1,
    problems: [
      "core/kube/a/ and core/kube/b/ are in a circle: core/kube/a/one.ts imports core/kube/b/two.ts",
      "core/kube/b/ and core/kube/c/ are in a circle: core/kube/b/deeper/one.ts imports core/kube/c/two.ts",
      "core/kube/c/ and core/kube/a/ are in a circle: core/kube/c/one.ts imports core/kube/a/two.ts",
    ],
  });
});
