import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { ADAPTER_LABELS, createMachine, useControlPlane } from "../support/agent.ts";
import { scratchDir } from "../support/scratch.ts";

const cluster = useControlPlane();
const checkout = join(import.meta.dirname, "../..");

// Without what `npm run` sets for this checkout, as in a user's shell.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_(?!config_(registry|cafile))|NODE_ENV$)/.test(name)),
);
const run = async (cwd: string, command: string, ...args: string[]) =>
  (await promisify(execFile)(command, args, { cwd, env })).stdout;

/** The work tree as a repository of its own, with nothing built or installed. */
async function freshRepository() {
  const dir = scratchDir();
  for (const file of (await run(checkout, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
    .split("\0")
    .filter(Boolean)) {
    mkdirSync(dirname(join(dir, file)), { recursive: true });
    cpSync(join(checkout, file), join(dir, file));
  }
  await run(dir, "git", "init", "--quiet");
  await run(dir, "git", "add", "--all");
  await run(
    dir,
    "git",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "commit",
    "--quiet",
    "--message=test",
  );
  return dir;
}

const gitUrl = async () => `git+file://${await freshRepository()}`;

async function tarball() {
  const dir = await freshRepository();
  await run(dir, "npm", "ci");
  return join(dir, (await run(dir, "npm", "pack", "--silent")).trim());
}

test.each([
  ["npm pack, globally", tarball, ["--global"], "bin"],
  ["a git URL, globally", gitUrl, ["--global"], "bin"],
  ["a git URL, into a project", gitUrl, [], "node_modules/.bin"],
])(
  "installed from %s, it labels a Node, has its native modules, and is a kubectl plugin",
  async (_from, source, flags, bin) => {
    const [prefix, machine] = [scratchDir(), await createMachine(cluster)];
    await run(prefix, "npm", "install", ...flags, "--prefix", prefix, await source());
    const access = `--kubeconfig=${machine.account.kubeconfig}`;
    await run(
      prefix,
      join(prefix, bin, "hwlabel"),
      "run",
      "--once",
      access,
      `--node-name=${machine.name}`,
      `--sysfs-root=${machine.sysfs.root}`,
    );
    expect(await machine.labels()).toEqual(ADAPTER_LABELS);
    const program = realpathSync(join(prefix, bin, "hwlabel"));
    const legal = ["THIRD-PARTY-NOTICES.txt", "sbom.cdx.json", "hwlabel.js.map"];
    expect(readdirSync(dirname(program))).toEqual(expect.arrayContaining(legal));
    await machine.start([], { program }).waitForLog(/listening for kernel events/);
    const path = `PATH=${join(prefix, bin)}:${process.env.PATH}`;
    expect(
      await run(prefix, "env", path, cluster.kubectlPath, "hwlabel", "devices", access, `--node=${machine.name}`),
    ).toContain("0403:6001");
  },
);
