import { createHash } from "node:crypto";
import { cpSync, existsSync, readFileSync, readlinkSync, rmSync } from "node:fs";
import { join } from "node:path";
import { cacheDir, cached, showProgress } from "../control-plane/cache.ts";
import { run } from "../control-plane/run.ts";
import { unpackWithDependencies } from "./debian.ts";
import { hostProgram } from "./host-programs.ts";

/** Programs that only some tests need. They get a disk of their own, so that the others do not wait for them. */
export interface Programs {
  /** Unpacked with all that they depend on. Only their files in /usr are kept, and no maintainer script runs. */
  debian: string[];
  /** Installed in /usr/local/node_modules. */
  npm?: string[];
}

/** Adds the programs to the guest's /usr, which pods borrow. Where both disks have a file, the guest's own wins. */
export const MOUNT_PROGRAMS = `
  mkdir -p /programs/disk /programs/changes /programs/work
  mount -o ro /dev/vdb /programs/disk
  mount -t overlay -o lowerdir=/usr:/programs/disk,upperdir=/programs/changes,workdir=/programs/work programs /usr`;

/** The disk is built once for each list of programs. */
export async function programsDisk(programs: Programs) {
  const inputs = [JSON.stringify(programs), readFileSync(import.meta.filename)].join("\n");
  const path = join(cacheDir, `programs-${createHash("sha256").update(inputs).digest("hex").slice(0, 12)}`);
  await cached(path, async (draft) => {
    showProgress(`Putting ${[...programs.debian, ...(programs.npm ?? [])].join(", ")} on a disk, in ${path}`);
    await build(draft, programs);
  });
  return join(path, "programs.ext4");
}

async function build(out: string, { debian, npm }: Programs) {
  const root = join(out, "root");
  const usr = join(root, "usr");
  await unpackWithDependencies(debian, root);
  if (npm)
    await run("npm", ["install", `--prefix=${usr}/local`, "--ignore-scripts", "--no-audit", "--no-fund", ...npm]);
  await replaceLinksToEtc(root);
  await run(hostProgram("mke2fs"), ["-q", "-t", "ext4", "-O", "^has_journal", "-d", usr, `${out}/programs.ext4`, "4G"]);
  rmSync(root, { recursive: true });
}

/** Debian keeps some of a program's files in /etc, behind a link in /usr. A pod has an /etc of its own. */
async function replaceLinksToEtc(root: string) {
  const links = await run("find", [join(root, "usr"), "-lname", "/etc/*"]);
  for (const link of links.split("\n").filter(Boolean)) {
    const target = join(root, readlinkSync(link));
    if (!existsSync(target)) continue;
    rmSync(link);
    cpSync(target, link, { recursive: true });
  }
}
