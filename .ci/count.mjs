// Sums up a folder of NAME.code files (exit codes) and NAME.json files (vitest's results, for a NAME that ends in "tests").
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, join, relative } from "node:path";

const folder = process.argv[2];
const failures = [];
let passed = 0;

for (const file of readdirSync(folder).filter((name) => name.endsWith(".code"))) {
  const step = basename(file, ".code");
  const found = step.endsWith("tests") ? countTests(step) : [];
  const code = readFileSync(join(folder, file), "utf8").trim();
  failures.push(...(found.length === 0 && code !== "0" ? [`${step}: exit code ${code}`] : found));
}

for (const failure of failures) console.log(`FAILED ${failure}`);
console.log(`${passed} passed, ${failures.length} failed`);
process.exitCode = failures.length === 0 && passed > 0 ? 0 : 1;

/** No test here may skip, so one that did not run, as after a failed set-up, is a failure. */
function countTests(step) {
  const report = join(folder, `${step}.json`);
  if (!existsSync(report)) return [`${step}: no results`];
  return JSON.parse(readFileSync(report, "utf8")).testResults.flatMap(({ name, status, assertionResults }) => {
    const file = relative(".", name);
    const bad = assertionResults.filter((test) => test.status !== "passed");
    passed += assertionResults.length - bad.length;
    if (bad.length === 0 && status !== "passed") return [`${file}: failed outside its tests`];
    return bad.map((test) => `${file}: ${test.fullName} (${test.status})`);
  });
}
