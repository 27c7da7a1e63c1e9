import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { runHwlabel } from "../support/product.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";

test("--version is the package's, and every command's --help has examples", async () => {
  expect((await runHwlabel(["--version"])).stdout).toBe(`${manifest.version}\n`);
  for (const name of ["", "scan", "run", "status", "devices", "rule", "pin", "why", "follow", "cleanup"]) {
    const command = name ? [name] : [];
    expect(await runHwlabel([...command, "--help"])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Examples:"),
    });
  }
});

test.each([
  [["scan", "--serails"], 2, /unknown option '--serails'.*--serials/s],
  [["scan", "--prefix", "Not_OK"], 2, /--prefix: expected a lower-case DNS name .*, got "Not_OK"/],
  [["scan", "--formats", "hwlabel,nudel"], 2, /--formats: .*did you mean "nudl"/],
  [["scan", "--config", "/no/such.yaml"], 2, /cannot read \/no\/such.yaml: no such file; check --config/],
  [["scan", "--sysfs-root", "/no/such"], 1, /\/no\/such does not exist; check --sysfs-root/],
  [["run", "--removal-grace", "15"], 2, /--removal-grace: expected a duration such as .*, got "15"/],
  [["run", "--poll-schedule", "5s"], 2, /--poll-schedule: expected a cron expression/],
  [["run", "--poll-schedule", "0 0 31 2 *"], 2, /impossible day/],
  [["run", "--listen", "8080"], 2, /--listen: expected HOST:PORT/],
  [["run", "--kubeconfig", "/no/such"], 2, /cannot read the kubeconfig \/no\/such: no such file/],
  [["run"], 1, /no cluster credentials: pass --kubeconfig/],
  [["rule", "a.b", "1-1"], 2, /with no dot, got "a.b"/],
  [["cleanup"], 2, /--node NODE, or --all/],
])("%j exits with %i and one clear message", async (args, code, message) => {
  const result = await runHwlabel(args);
  expect(result).toEqual({ code, stdout: "", stderr: expect.stringMatching(message) });
  expect(result.stderr).not.toMatch(/\n\s+at /);
});

test("a folder that is no sysfs is a failure, and JSON says why too", async () => {
  const { code, stdout } = await runHwlabel(["scan", "-o", "json", "--sysfs-root", scratchDir()]);
  expect({ code, ...JSON.parse(stdout) }).toMatchObject({
    code: 1,
    labels: {},
    warnings: [expect.stringContaining("is not a sysfs")],
  });
});

test("a read that never returns does not keep the process from ending with its code", async () => {
  const pipe = `${scratchDir()}/pipe`;
  execFileSync("mkfifo", [pipe]);
  const NODE_OPTIONS = `--require ${scratchFile("hang.cjs", `require("node:fs").open(${JSON.stringify(pipe)}, () => {});`)}`;
  expect((await runHwlabel(["scan", "--sysfs-root", "/no/such"], { env: { NODE_OPTIONS } })).code).toBe(1);
});

test("a broken kubeconfig is named without quoting its secrets", async () => {
  const { stderr } = await runHwlabel([
    "devices",
    "--kubeconfig",
    scratchFile("config", "users:\n- user: {token: SECRET\n"),
  ]);
  expect(stderr).toMatch(/cannot read the kubeconfig .*config: /);
  expect(stderr).not.toContain("SECRET");
});
