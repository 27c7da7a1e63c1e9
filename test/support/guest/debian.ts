import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "../control-plane/run.ts";
import { hostProgram } from "./host-programs.ts";

/** Unpacks packages and all that they depend on into `root`. Nothing is installed, and no maintainer script runs. */
export function unpackWithDependencies(packages: string[], root: string) {
  return unpack(root, (archives) => {
    mkdirSync(join(archives, "partial"));
    // With an empty status file, apt takes nothing for installed.
    const settings = ["Dir::State::status=/dev/null", `Dir::Cache=${archives}`, `Dir::Cache::archives=${archives}`];
    const options = [...settings, "Debug::NoLocking=1"].flatMap((setting) => ["-o", setting]);
    return ["install", "--yes", "--download-only", "--no-install-recommends", ...options, ...packages];
  });
}

/** Unpacks these packages into `root`, without what they depend on. */
export function unpackAlone(packages: string[], root: string) {
  return unpack(root, () => ["download", ...packages]);
}

/** Unpacks Debian's current kernel into `root`, and returns its version. */
export async function unpackKernel(root: string) {
  const depends = await run(hostProgram("apt-cache"), ["depends", "linux-image-amd64"]).catch(() => "");
  const [, name, version] = /: (linux-image-(\d\S+))/.exec(depends) ?? [];
  if (!name) throw new Error("apt knows no linux-image-amd64: the QEMU guest needs Debian, after apt-get update");
  await unpackAlone([name], root);
  return version;
}

/** Unpacks these packages alone, as another release of Debian has them, from the mirror that this machine uses. */
export async function unpackFromRelease(release: string, packages: string[], root: string) {
  const aptGet = hostProgram("apt-get");
  const [mirror] = (await run(aptGet, ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"])).split("\n");
  if (!mirror) throw new Error("apt knows no Debian mirror: the QEMU guest needs Debian, after apt-get update");
  const state = `${root}-${release}`;
  mkdirSync(join(state, "partial"), { recursive: true });
  const source = `deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror} ${release} main\n`;
  writeFileSync(`${state}.list`, source);
  const options = [
    ...[`Dir::Etc::sourcelist=${state}.list`, "Dir::Etc::sourceparts=/dev/null", `Dir::State::lists=${state}`],
    ...[`Dir::Cache=${state}`, "Acquire::Languages=none", "Acquire::Retries=3"],
  ].flatMap((setting) => ["-o", setting]);
  await run(aptGet, ["-qq", ...options, "--error-on=any", "update"]);
  await unpack(root, () => [...options, "download", ...packages]);
  for (const path of [state, `${state}.list`]) rmSync(path, { recursive: true });
}

async function unpack(root: string, aptArguments: (archives: string) => string[]) {
  const archives = `${root}-archives`;
  mkdirSync(archives, { recursive: true });
  await run(hostProgram("apt-get"), ["-qq", ...aptArguments(archives)], { cwd: archives }).catch((error) => {
    throw new Error(`${error.message}\nIf the package lists are old, run apt-get update.`);
  });
  for (const folder of ["bin", "sbin", "lib", "lib64"]) {
    mkdirSync(join(root, "usr", folder), { recursive: true });
    if (!existsSync(join(root, folder))) symlinkSync(`usr/${folder}`, join(root, folder));
  }
  const extract = 'set -o pipefail; "$0" --fsys-tarfile "$1" | tar -x --keep-directory-symlink -C "$2"';
  for (const file of readdirSync(archives).filter((name) => name.endsWith(".deb"))) {
    await run("bash", ["-c", extract, hostProgram("dpkg-deb"), join(archives, file), root]);
  }
  rmSync(archives, { recursive: true });
}
