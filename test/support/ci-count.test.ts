import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchDir } from "./scratch.ts";

function report(fileStatus: string, ...statuses: string[]) {
  const assertionResults = statuses.map((status) => ({ status, fullName: "a test" }));
  return JSON.stringify({ testResults: [{ name: "a.test.ts", status: fileStatus, assertionResults }] });
}

const GREEN = { "lint.code": "0", "tests.code": "0", "tests.json": report("passed", "passed", "passed") };

test.each([
  ["all is well", {}, "2 passed, 0 failed"],
  ["the linter fails", { "lint.code": "1" }, "2 passed, 1 failed"],
  ["a test fails", { "tests.code": "1", "tests.json": report("failed", "passed", "failed") }, "1 passed, 1 failed"],
  ["a test is skipped", { "tests.json": report("passed", "passed", "skipped") }, "1 passed, 1 failed"],
  ["a file does not load", { "tests.code": "1", "tests.json": report("failed") }, "0 passed, 1 failed"],
  ["vitest fails with every test green", { "tests.code": "1" }, "2 passed, 1 failed"],
  ["a run leaves no results", { "system-tests.code": "0" }, "2 passed, 1 failed"],
])("when %s, CI's last line and exit code say so", (_, changes, lastLine) => {
  const folder = scratchDir();
  for (const [name, content] of Object.entries({ ...GREEN, ...changes })) writeFileSync(join(folder, name), content);
  const script = join(import.meta.dirname, "../../.ci/count.mjs");
  const { stdout, status } = spawnSync(process.execPath, [script, folder], { encoding: "utf8" });
  expect(stdout.trimEnd().split("\n").at(-1)).toBe(lastLine);
  expect(status).toBe(lastLine.endsWith(" 0 failed") ? 0 : 1);
});
