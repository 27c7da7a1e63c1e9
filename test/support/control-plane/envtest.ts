import { createHash } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "./run.ts";

export const ENVTEST_VERSION = "v1.34.1";
export const ENVTEST_TOOLS = ["etcd", "kube-apiserver", "kubectl"];

// From envtest-releases.yaml in kubernetes-sigs/controller-tools.
const SHA512: Record<string, string> = {
  "darwin-amd64":
    "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
  "darwin-arm64":
    "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
  "linux-amd64":
    "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
  "linux-arm64":
    "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
};

export interface Release {
  url: string;
  sha512: string;
}

export function envtestRelease(platform: string, arch: string): Release | undefined {
  const target = `${platform}-${arch === "x64" ? "amd64" : arch}`;
  const name = `envtest-${ENVTEST_VERSION}`;
  const url = `https://github.com/kubernetes-sigs/controller-tools/releases/download/${name}/${name}-${target}.tar.gz`;
  const sha512 = SHA512[target];
  return sha512 ? { url, sha512 } : undefined;
}

/** Puts the release's programs in `dir`/bin. Nothing is unpacked before the checksum has matched. */
export async function installEnvtest({ url, sha512 }: Release, dir: string, progress: (message: string) => void) {
  progress(`Downloading ${url}`);
  const bytes = await download(url, progress).catch((error) => {
    throw new Error(`cannot download ${url}: ${error.cause?.message ?? error.message}`);
  });
  const actual = createHash("sha512").update(bytes).digest("hex");
  if (actual !== sha512) throw new Error(`${url} has the SHA-512 ${actual}, not the pinned ${sha512}`);
  const archive = join(dir, "envtest.tar.gz");
  mkdirSync(join(dir, "bin"), { recursive: true });
  writeFileSync(archive, bytes);
  // The programs are in controller-tools/envtest/.
  await run("tar", ["-xzf", archive, "-C", join(dir, "bin"), "--strip-components=2"]);
  rmSync(archive);
}

async function download(url: string, progress: (message: string) => void) {
  const response = await fetch(url);
  if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
  const total = Number(response.headers.get("content-length"));
  const chunks: Uint8Array[] = [];
  let received = 0;
  let shown = 0;
  for await (const chunk of response.body) {
    chunks.push(chunk);
    received += chunk.length;
    const percent = total ? Math.floor((10 * received) / total) * 10 : 0;
    if (percent > shown) progress(`  ${percent}% of ${Math.ceil(total / 1e6)} MB`);
    shown = percent;
  }
  return Buffer.concat(chunks);
}
