import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { run } from "../support/control-plane/run.ts";

const ROOT = join(import.meta.dirname, "../..");

/** Builds an earlier release from git's history in the empty folder `dir`, and gives its `dist`. */
export async function buildRelease(commit: string, dir: string) {
  await run("git", ["archive", `--output=${dir}/source.tar`, commit], { cwd: ROOT }).catch((error) => {
    throw new Error(
      `${error.message}\nThis test needs the commit ${commit}. In a shallow clone, run git fetch --unshallow.`,
    );
  });
  await run("tar", ["-xf", "source.tar"], { cwd: dir });
  symlinkSync(join(ROOT, "node_modules"), join(dir, "node_modules"));
  await run("npm", ["run", "build"], { cwd: dir });
  return join(dir, "dist");
}
