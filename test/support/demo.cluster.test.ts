import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { scratchDir } from "./scratch.ts";
import { unpackSysfs } from "./sysfs.ts";
import { waitFor } from "./wait.ts";

/** Everything that the demo starts inherits its private TMPDIR, by which leftovers are recognised. */
function startDemo(...flags: string[]) {
  const tmp = scratchDir();
  const args = ["--import", "tsx", join(import.meta.dirname, "demo.ts"), ...flags];
  const child = spawn(process.execPath, args, { env: { ...process.env, TMPDIR: tmp } });
  onTestFinished(() => void child.kill("SIGKILL"));
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      output += chunk;
    });
  }
  const folders = () => readdirSync(tmp).filter((name) => name.startsWith("hwlabel-"));
  const processes = () => readdirSync("/proc").filter((pid) => /^\d+$/.test(pid) && commandOf(pid).includes(tmp));
  return {
    child,
    exited: once(child, "close"),
    output: () => output,
    running: () => processes().map(commandOf),
    leftNothing: () => expect.poll(() => [...folders(), ...processes()], { timeout: 30_000 }).toEqual([]),
  };
}

function commandOf(pid: string) {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, "utf8");
  } catch {
    return "";
  }
}

test("the demo labels a Node from this machine's /sys, shows it, and stops everything", async () => {
  const demo = startDemo();
  expect(await demo.exited, demo.output()).toEqual([0, null]);
  expect(demo.output()).toMatch(/kubectl get nodes --show-labels\nNAME .* LABELS\n\S+ +Ready/);
  await demo.leftNothing();
});

test("with --keep it stays up until Ctrl-C", async () => {
  const demo = startDemo("--keep", "--sysfs-root", unpackSysfs("homelab", scratchDir()));
  await waitFor("the invitation", () => demo.output().includes("export KUBECONFIG="), 110_000);
  expect(demo.output()).toMatch(/Ready .*hwlabel\/zigbee=true/);
  expect(demo.running().join()).toContain("kube-apiserver");

  demo.child.kill("SIGINT");
  expect(await demo.exited).toEqual([0, null]);
  await demo.leftNothing();
});

test("killed halfway through its start, it leaves no server and no folder behind", async () => {
  const demo = startDemo();
  await waitFor("kube-apiserver", () => demo.running().join().includes("kube-apiserver"), 110_000);
  demo.child.kill("SIGKILL");
  await demo.leftNothing();
});
