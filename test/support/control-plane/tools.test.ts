import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { scratchDir } from "../scratch.ts";
import { ENVTEST_TOOLS, ENVTEST_VERSION, envtestRelease } from "./envtest.ts";
import { run } from "./run.ts";
import { findTool } from "./tools.ts";

function program(dir: string, name: string, script = `echo ${name}`) {
  mkdirSync(dir, { recursive: true });
  writeFileSync(join(dir, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return join(dir, name);
}

/** A machine with nothing on its PATH, whose envtest release is on a loopback server. */
async function bareMachine({ status = 200, tampered = false } = {}) {
  const dir = scratchDir();
  for (const name of ENVTEST_TOOLS) program(join(dir, "controller-tools/envtest"), name);
  const archive = execFileSync("tar", ["-czf", "-", "controller-tools/envtest"], { cwd: dir });
  const served = tampered ? Buffer.concat([archive, Buffer.alloc(1)]) : archive;
  const requests: string[] = [];
  const server = createServer(({ url }, response) => {
    requests.push(url);
    // As GitHub does for a release's files.
    if (url === "/envtest.tar.gz") response.writeHead(302, { location: "/storage" }).end();
    else response.writeHead(status, { "content-length": served.length }).end(served);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const messages: string[] = [];
  return {
    requests,
    messages,
    env: { PATH: join(dir, "bin"), KUBEBUILDER_ASSETS: join(dir, "assets") },
    cache: join(dir, "cache"),
    envtest: {
      url: `http://127.0.0.1:${server.address().port}/envtest.tar.gz`,
      sha512: createHash("sha512").update(archive).digest("hex"),
    },
    progress: (message: string) => void messages.push(message),
  };
}

test("KUBEBUILDER_ASSETS comes before PATH, and neither causes a download", async () => {
  const machine = await bareMachine();
  const onPath = program(machine.env.PATH, "etcd");
  expect(await findTool("etcd", machine)).toBe(onPath);
  const inAssets = program(machine.env.KUBEBUILDER_ASSETS, "etcd");
  expect(await findTool("etcd", machine)).toBe(inAssets);
  expect(machine.requests).toEqual([]);
});

test.each(["micromamba", "mamba", "conda"])("%s is asked for a pinned version from conda-forge alone", async (name) => {
  const machine = await bareMachine();
  const asked = join(machine.env.PATH, "asked");
  const install = 'for prefix; do :; done; /bin/mkdir -p "$prefix/bin"; /bin/cp "$0" "$prefix/bin/etcd"';
  program(machine.env.PATH, name, `echo "$@" >${asked}; ${install}`);

  expect(await findTool("etcd", machine)).toBe(join(machine.cache, "etcd-3.4.16/bin/etcd"));
  expect(readFileSync(asked, "utf8")).toContain("--override-channels --channel conda-forge etcd=3.4.16 --prefix");
  expect(machine.requests).toEqual([]);
});

test("with no conda, the envtest release is downloaded once for all who ask, with progress", async () => {
  const machine = await bareMachine();
  const paths = await Promise.all(ENVTEST_TOOLS.map((name) => findTool(name, machine)));
  await findTool("etcd", machine);

  expect(await Promise.all(paths.map((path) => run(path, [])))).toEqual(["etcd\n", "kube-apiserver\n", "kubectl\n"]);
  expect(machine.requests).toEqual(["/envtest.tar.gz", "/storage"]);
  expect(machine.messages).toEqual([`Downloading ${machine.envtest.url}`, "  100% of 1 MB"]);
});

test("envtest stands in when conda fails", async () => {
  const machine = await bareMachine();
  program(machine.env.PATH, "conda", "echo no such package >&2; exit 1");
  expect(await findTool("etcd", machine)).toContain(`envtest-${ENVTEST_VERSION}`);
  await expect(findTool("helm", machine)).rejects.toThrow(/^helm is missing: put it on PATH.*no such package/s);
});

test.each([
  [{ tampered: true }, /has the SHA-512 \w{128}, not the pinned/],
  [{ status: 404 }, /cannot download .*: HTTP 404/],
])("a download with %o is refused with its cause and a remedy, and leaves nothing", async (fault, cause) => {
  const machine = await bareMachine(fault);
  const { message } = await findTool("etcd", machine).catch((error) => error);
  expect(message).toMatch(cause);
  expect(message).toMatch(/KUBEBUILDER_ASSETS.*install micromamba/);
  expect(readdirSync(machine.cache)).toEqual([]);
});

test("what an interrupted install left behind is cleared away", async () => {
  const machine = await bareMachine();
  const deadPid = execFileSync("sh", ["-c", "echo $$"], { encoding: "utf8" }).trim();
  const target = join(machine.cache, `envtest-${ENVTEST_VERSION}`);
  const halfDone = program(`${target}.draft-${deadPid}`, "etcd");
  symlinkSync(deadPid, `${target}.lock`);

  expect(await findTool("etcd", machine)).toBe(join(target, "bin/etcd"));
  expect(existsSync(dirname(halfDone))).toBe(false);
});

test("Node's names for platforms map to the release's", () => {
  expect(envtestRelease("linux", "x64")?.url).toMatch(/\/envtest-(v[\d.]+)\/envtest-\1-linux-amd64\.tar\.gz$/);
  expect(envtestRelease("darwin", "arm64")?.sha512).toMatch(/^[0-9a-f]{128}$/);
  expect(envtestRelease("linux", "riscv64")).toBeUndefined();
});
