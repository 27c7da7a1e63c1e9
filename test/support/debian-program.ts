import { join } from "node:path";
import { cacheDir, cached } from "./control-plane/cache.ts";
import { run } from "./control-plane/run.ts";
import { which } from "./control-plane/tools.ts";

/** A program from PATH, or else unpacked from the first of these Debian packages, whose installation would start a server. */
export async function findDebianProgram(name: string, ...packages: string[]) {
  const download = packages.map((each) => `apt-get -qq download ${each}`).join(" || ");
  const unpack = `mkdir "$0" && cd "$0" && { ${download}; } && dpkg-deb -x ./*.deb . && rm ./*.deb`;
  const fetch = (draft: string) =>
    run("sh", ["-c", unpack, draft]).catch((cause) => {
      throw new Error(`${name} is missing: put it on PATH, or run apt-get update on Debian`, { cause });
    });
  return which(name) ?? join(await cached(join(cacheDir, `debian-${packages[0]}`), fetch), "usr/bin", name);
}
