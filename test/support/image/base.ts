import { existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { cacheDir, cached, showProgress } from "../control-plane/cache.ts";
import { run } from "../control-plane/run.ts";
import { which } from "../control-plane/tools.ts";

export function requireProgram(name: string, remedy = `install Debian's ${name} package`) {
  const path = which(name);
  if (!path) throw new Error(`${name} is missing, and the image cannot be built without it: ${remedy}`);
  return path;
}

/** A root file system that stands in for node:24-bookworm-slim with no registry: minimal Debian, and Node 24. */
export function standInRoot() {
  return cached(join(cacheDir, "stand-in-bookworm-node24"), async (root) => {
    const mmdebstrap = requireProgram("mmdebstrap");
    const micromamba = requireProgram("micromamba", "put it on PATH, to get Node 24 from conda-forge");
    showProgress("Making a stand-in base image from Debian's packages and conda-forge's Node 24");
    const slim = ["doc", "info", "locale", "man"].map((folder) => `--dpkgopt=path-exclude=/usr/share/${folder}/*`);
    await run(mmdebstrap, ["--quiet", "--variant=apt", "--format=directory", ...slim, "bookworm", root]);

    const node = join(root, "opt/node");
    const source = ["--override-channels", "--channel=conda-forge", "nodejs=24"];
    // OpenSSL has its prefix compiled in, which must be the one inside the image.
    const place = ["--always-copy", `--prefix=${node}`, "--relocate-prefix=/opt/node"];
    await run(micromamba, ["create", "--yes", "--quiet", ...place, ...source]);
    for (const unused of ["include", "share", "conda-meta"]) rmSync(join(node, unused), { recursive: true });
    mkdirSync(join(root, "usr/local/bin"), { recursive: true });
    await run("ln", ["-s", "/opt/node/bin/node", "/opt/node/bin/npm", join(root, "usr/local/bin")]);
  });
}

/** The same for arm64: Debian's own Node, which is 24 or later in its unstable release, and libudev. */
export function standInRootForArm64() {
  return cached(join(cacheDir, "stand-in-sid-arm64"), (root) => {
    showProgress("Making a stand-in base image for arm64 from Debian's packages");
    return extractForArm64("sid", ["base-files", "nodejs", "libudev1"], root);
  });
}

/** Unpacks arm64 packages and what they depend on. Nothing in them is run, so no emulator is needed. */
export async function extractForArm64(release: string, packages: string[], root: string) {
  mkdirSync(join(root, "usr/lib"), { recursive: true });
  const flags = [
    "--quiet",
    "--variant=extract",
    "--format=directory",
    "--architectures=arm64",
    "--skip=check/empty,check/qemu",
  ];
  const [mirror] = (await run("apt-get", ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"])).split("\n");
  const source = `deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror} ${release} main`;
  // mmdebstrap reads none of this machine's apt settings, and a mirror that is a snapshot comes with this one.
  const setting = (await run("apt-config", ["dump", "Acquire::Check-Valid-Until"])).trim();
  if (setting) flags.push(`--aptopt=${setting}`);
  await run(requireProgram("mmdebstrap"), [...flags, `--include=${packages}`, release, root, source]);
  if (!existsSync(join(root, "lib"))) symlinkSync("usr/lib", join(root, "lib"));
}
