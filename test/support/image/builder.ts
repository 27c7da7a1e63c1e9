import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stateDir } from "../control-plane/daemon.ts";
import { run } from "../control-plane/run.ts";
import { requireProgram, standInRoot, standInRootForArm64 } from "./base.ts";

export const projectDir = join(import.meta.dirname, "../../..");
const BASE = "localhost/stand-in-base";

/** Buildah with a store of its own that holds the stand-in base. It needs root, but no container runtime. */
export async function startBuilder() {
  const program = requireProgram("buildah");
  if (process.getuid?.() !== 0) throw new Error("the image is built in a chroot, which needs root: run under sudo");
  const root = await standInRoot();
  const state = stateDir("hwlabel-image-");
  const store = join(state.path, "storage.conf");
  writeFileSync(store, `[storage]\ndriver = "vfs"\ngraphroot = "${state.path}/store"\nrunroot = "${state.path}/run"\n`);
  const env = { ...process.env, BUILDAH_ISOLATION: "chroot", CONTAINERS_STORAGE_CONF: store };
  const buildah = async (...args: string[]) => (await run(program, args, { env })).trim();

  async function commitBase(name: string, folder: string, architecture: string) {
    const base = await buildah("from", "scratch");
    await buildah("add", "--quiet", base, folder, "/");
    await buildah("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", `--arch=${architecture}`, base);
    await buildah("commit", "--quiet", "--rm", base, name);
  }
  await commitBase(BASE, root, "amd64");
  const npmMounts = await shareNpmSettings(state.path);

  return {
    buildah,
    /** Leads any buildah to this store. */
    env,

    /** Pushes a stand-in base for amd64 and arm64 to a registry, and gives the flags that build on it. */
    async flagsForBothArchitectures(registry: string) {
      const [list, pushed] = [`${BASE}-list`, `${registry}/stand-in-base`];
      await commitBase(`${BASE}-arm64`, await standInRootForArm64(), "arm64");
      await buildah("manifest", "create", list, `containers-storage:${BASE}`, `containers-storage:${BASE}-arm64`);
      await buildah("manifest", "push", "--all", "--tls-verify=false", list, `docker://${pushed}`);
      return [`--build-arg=BASE=${pushed}`, ...npmMounts];
    },

    stop: state.remove,
    /** Builds the project's Dockerfile. */
    build: (name: string, ...flags: string[]) =>
      buildah("build", "--pull-never", `--build-arg=BASE=${BASE}`, `--tag=${name}`, ...npmMounts, ...flags, projectDir),
  };
}

/** Lets the build's `npm ci` use this machine's registry, certificates and cache. No mount ends up in the image. */
async function shareNpmSettings(dir: string) {
  const setting = async (name: string) => (await run("npm", ["config", "get", name])).trim();
  const certificates = process.env.NODE_EXTRA_CA_CERTS;
  const lines = [`registry=${await setting("registry")}`, "prefer-offline=true", "update-notifier=false"];
  writeFileSync(join(dir, "npmrc"), [...lines, certificates ? "cafile=/root/ca.crt" : ""].join("\n"));
  return [
    `--volume=${dir}/npmrc:/root/.npmrc:ro`,
    `--volume=${await setting("cache")}:/root/.npm`,
    ...(certificates ? [`--volume=${certificates}:/root/ca.crt:ro`] : []),
  ];
}
