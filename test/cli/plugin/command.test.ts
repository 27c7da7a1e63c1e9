import { spawn } from "node:child_process";
import { once } from "node:events";
import { openSync, readdirSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { startFakeKubelet } from "../../plugin/fake-kubelet.ts";
import { Machine } from "../../plugin/machine.ts";
import { executable, runHwlabel, startHwlabel } from "../../support/product.ts";
import { scratchDir } from "../../support/scratch.ts";

/** With no device plugged in, the plugin makes no node, and so needs no root. */
async function createNode() {
  const dir = scratchDir();
  const kubelet = await startFakeKubelet(dir);
  onTestFinished(kubelet.stop);
  const offer = (name: string) => writeFileSync(`${dir}/config.yaml`, `usbSource: libusb\noffer: [${name}]\n`);
  offer("zigbee");
  const folders = [
    `--sysfs-root=${new Machine(`${dir}/sys`).root}`,
    `--kubelet-dir=${dir}`,
    `--run-dir=${dir}/run`,
    `--cgroup-dir=${scratchDir()}`,
  ];
  return { dir, kubelet, offer, args: ["plugin", `--config=${dir}/config.yaml`, ...folders] };
}

test("a second plugin on a node is refused and harms nothing, and one that is stopped leaves no socket", async () => {
  const { dir, kubelet, args } = await createNode();
  const first = startHwlabel(args);
  onTestFinished(() => void first.stop("SIGKILL"));
  await kubelet.watch("hwlabel/zigbee");

  for (const differing of [[], [`--run-dir=${dir}/another`], [`--kubelet-dir=${dir}/another`]])
    expect(await runHwlabel([...args, ...differing])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("a node can have only one"),
    });

  expect(await kubelet.plugins()).toMatchObject([{ name: "hwlabel/zigbee" }]);
  expect(await first.stop()).toMatchObject({ code: 0 });
  expect(readdirSync(`${dir}/plugins_registry/hwlabel`)).toEqual([".record.json"]);
});

test("in a folder that is not the kubelet's, the plugin names the chart's value that sets it", async () => {
  const { dir, args } = await createNode();
  const plugin = startHwlabel([...args, `--kubelet-dir=${dir}/elsewhere`]);
  onTestFinished(() => void plugin.stop("SIGKILL"));
  expect(await plugin.waitForLog(/does not answer/)).toMatchObject({ msg: expect.stringContaining("kubeletDir") });
});

test.each(["closed", "on a full disk"])("the plugin goes on while its log is %s", async (state) => {
  const { kubelet, offer, args } = await createNode();
  const stderr = state === "closed" ? "pipe" : openSync("/dev/full", "w");
  const plugin = spawn(process.execPath, [executable, ...args], { env: {}, stdio: ["ignore", "ignore", stderr] });
  onTestFinished(() => void plugin.kill("SIGKILL"));
  plugin.stderr?.destroy();
  await kubelet.watch("hwlabel/zigbee");

  offer("zwave");

  await kubelet.watch("hwlabel/zwave");
  plugin.kill();
  expect(await once(plugin, "exit")).toEqual([0, null]);
});

test.each([
  ["--api=cdi", /--api: expected .*device-plugin.*dra/],
  [`--kubelet-dir=/${"k".repeat(64)}`, /--kubelet-dir: .* is 1 bytes too long/],
  ["--live-replug", /unknown option/],
  ["--removal-grace=1s", /unknown option/],
])("%s is refused with the reason", async (flag, reason) => {
  const { args } = await createNode();
  expect(await runHwlabel([...args, flag])).toMatchObject({ code: 2, stderr: expect.stringMatching(reason) });
});

test("the help shows the plugin's flags, and none that only shapes labels", async () => {
  const { stdout } = await runHwlabel(["plugin", "--help"]);
  for (const flag of ["--api", "--kubelet-dir", "--config", "--prefix"]) expect(stdout).toContain(flag);
  expect(stdout).not.toMatch(/--(no-)?(serials|formats|nudl-prefix|nfd-rules|removal-grace|events)/);
});
