import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stateDir } from "../control-plane/daemon.ts";
import { run } from "../control-plane/run.ts";
import { requireProgram, standInRoot } from "./base.ts";

export const projectDir = join(import.meta.dirname, "../../..");
const BASE = "localhost/stand-in-base";

/** Buildah with a store of its own that holds the stand-in base. It needs root, but no container runtime. */
export async function startBuilder() {
  const program = requireProgram("buildah");
  if (process.getuid?.() !== 0) throw new Error("the image is built in a chroot, which needs root: run under sudo");
  const root = await standInRoot();
  const state = stateDir("hwlabel-image-");
  const store = ["--storage-driver=vfs", `--root=${state.path}/store`, `--runroot=${state.path}/run`];
  const env = { ...process.env, BUILDAH_ISOLATION: "chroot" };
  const buildah = async (...args: string[]) => (await run(program, [...store, ...args], { env })).trim();

  const base = await buildah("from", "scratch");
  await buildah("add", "--quiet", base, root, "/");
  await buildah("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", base);
  await buildah("commit", "--quiet", "--rm", base, BASE);
  const npmMounts = await shareNpmSettings(state.path);

  return {
    buildah,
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
