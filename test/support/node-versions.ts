import { join } from "node:path";
import { cacheDir, cached, showProgress } from "./control-plane/cache.ts";
import { run } from "./control-plane/run.ts";
import { which } from "./control-plane/tools.ts";

export const IMAGE_NODE_VERSION = "24.16";
/** The oldest that is supported, the image's, and one whose TLS module matches no IPv6 address. */
export const NODE_VERSIONS = ["20.20", IMAGE_NODE_VERSION, "26.5"] as const;
export type NodeVersion = (typeof NODE_VERSIONS)[number];

/** The path of that Node: this process's own, or else one from conda-forge. */
export async function findNode(version: NodeVersion) {
  if (process.versions.node.startsWith(`${version}.`)) return process.execPath;
  const dir = await cached(join(cacheDir, `nodejs-${version}`), (draft) => {
    const conda = ["micromamba", "mamba", "conda"].map((client) => which(client)).find(Boolean);
    if (!conda) throw new Error(`Node ${version} is missing: install micromamba, which then gets it from conda-forge`);
    showProgress(`Installing Node ${version} from conda-forge, into ${cacheDir}`);
    const channel = ["--override-channels", "--channel", "conda-forge"];
    return run(conda, ["create", "--yes", "--quiet", ...channel, "--prefix", draft, `nodejs=${version}`]);
  });
  return join(dir, "bin/node");
}
