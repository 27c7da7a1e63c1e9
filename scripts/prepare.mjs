// npm's `prepare` step. Plain JavaScript, since `npm install --global git+URL` runs it with no dependency installed.
import { execFileSync } from "node:child_process";
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { basename, join } from "node:path";

const { env } = process;

/** Prints to standard error, since `npm pack` gives its result on standard output. */
function npm(...args) {
  execFileSync(process.execPath, [env.npm_execpath, ...args], { stdio: ["ignore", 2, 2] });
}

if (!existsSync("node_modules/esbuild")) npm("ci", "--ignore-scripts", "--include=dev", "--global=false", "--prefix=.");
npm("run", "build", "--global=false", "--prefix=.");

// For a global install from git, npm first installs its temporary clone globally too. That turns the package's folder
// into a link to the clone, which it then deletes. So on npm's second visit, before it unpacks, put a folder back.
// Our dependencies must not be on their way into that folder meanwhile. npm leaves them until afterwards only for a
// package that has `bundleDependencies`, which is why package.json lists one small library there.
if (env.npm_config_global === "true" && !env._PACOTE_NO_PREPARE_ && basename(process.cwd()).startsWith("git-clone")) {
  const installed = join(env.npm_config_global_prefix, "lib/node_modules/hwlabel");
  if (existsSync(installed) && lstatSync(installed).isSymbolicLink() && realpathSync(installed) === process.cwd()) {
    unlinkSync(installed);
    mkdirSync(installed);
  }
}
