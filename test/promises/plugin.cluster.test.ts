// Today's plugin, started on what an earlier release's plugin left behind. The sticks have other numbers by now.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { createDraRig } from "../plugin/dra/rig.ts";
import { numberAt } from "../plugin/fake-kubelet.ts";
import { createRig } from "../plugin/rig.ts";
import { useControlPlane } from "../support/agent.ts";
import { waitFor } from "../support/wait.ts";
import { losses } from "./losses.ts";
import { PLUGIN_CONFIG, STICKS, stickAt } from "./plugin-machine.ts";

const cluster = useControlPlane();
const recordingOf = (release: string, api: string) =>
  readFileSync(`${import.meta.dirname}/../fixtures/released-${release}/${api}.json`, "utf8");

/** Puts the recorded files on the node, and plugs the sticks in the opposite order. */
function restore(rig, recording: string) {
  const released = JSON.parse(recording.replaceAll("RUN_DIR", rig.runDir).replaceAll("SYSFS_ROOT", rig.machine.root));
  const files = Object.entries(released.cdiSpecs ?? {}).map(([file, spec]) => [`${rig.cdiDir}/${file}`, spec]);
  files.push([`${rig.kubeletDir}/plugins_registry/hwlabel/.record.json`, released.checkpoint]);
  for (const [path, content] of files) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, JSON.stringify(content));
  }
  for (const { stick, place } of Object.values(STICKS).reverse()) rig.machine.plug(stick, place);
  return released;
}

async function startAfterDevicePlugin(release: string) {
  const rig = await createRig(PLUGIN_CONFIG);
  const { holders } = restore(rig, recordingOf(release, "device-plugin"));
  for (const [name, { offer }] of Object.entries(STICKS))
    rig.kubelet.containers.add({ devices: [{ resource: `hwlabel/${offer}`, ids: [holders[name].id] }] });
  await rig.start();
  return { rig, holders };
}

describe.each(["9be8d87", "ebb72e7"])("after the release %s", (release) => {
  test.each(Object.keys(STICKS))("the holder of the stick %s restarts with its ID and its host paths", async (name) => {
    const { rig, holders } = await startAfterDevicePlugin(release);
    const { id, devices, mounts } = holders[name];
    const resource = await rig.kubelet.watch(`hwlabel/${STICKS[name].offer}`);
    await waitFor(`${id} to be healthy`, () => resource.lists.at(-1)?.[id] === "Healthy");

    await resource.preStart(id);

    for (const { hostPath } of devices) expect(stickAt(rig.machine, numberAt(hostPath)), hostPath).toBe(name);
    // The first plugin had another folder for raw USB, so those of its pods must be made again.
    if (release !== "9be8d87") for (const { hostPath } of mounts) expect(existsSync(hostPath), hostPath).toBe(true);
    const paths = (given) => given.map(({ containerPath }) => containerPath);
    expect(losses(paths(devices), paths((await resource.allocate(id)).devices))).toEqual([]);
  });

  test("a prepared claim keeps its CDI names, its paths and its stick, and the slice keeps its entries", async () => {
    const rig = await createDraRig(cluster, PLUGIN_CONFIG);
    let recording = recordingOf(release, "dra");
    const claims = {};
    for (const [name, { id, uid }] of Object.entries<{ id: string; uid: string }>(JSON.parse(recording).holders)) {
      claims[name] = await rig.allocate([id]);
      recording = recording.replaceAll(uid, claims[name].uid);
      rig.kubelet.containers.add({ claims: [{ ...claims[name], devices: [{ name: id }] }] });
    }
    const { holders, cdiSpecs, sliceDevices } = restore(rig, recording);

    await rig.start();

    await rig.until(sliceDevices.length);
    const published = (await rig.slices()).flatMap(({ spec }) => spec.devices ?? []);
    expect(losses(sliceDevices, published)).toEqual([]);
    for (const [name, { stick }] of Object.entries(STICKS)) {
      const { uid, cdiNames } = holders[name];
      const reached = rig.startContainer({ devices: [{ cdiNames }] });
      const { deviceNodes } = cdiSpecs[`hwlabel-claim-${uid}.json`].devices[0].containerEdits;
      for (const { path } of deviceNodes) if (!path.includes("/by-id/")) expect(reached[path], path).toBe(stick);
      const [preparedAgain] = await rig.prepare(claims[name]);
      expect(preparedAgain.devices[0].cdiNames).toEqual(cdiNames);
      expect((await rig.prepare(await rig.allocate([holders[name].id])))[0].error).toContain("held by another claim");
    }
  });

  test.each([
    ["device-plugin", "device-plugin", "example.com"],
    ["device-plugin", "dra", "hwlabel"],
    ["dra", "dra", "example.com"],
    ["dra", "device-plugin", "hwlabel"],
  ] as const)(
    "no stick that is held through %s goes to a second pod through %s under the prefix %s",
    async (before, api, prefix) => {
      const rig = await createDraRig(cluster, { ...PLUGIN_CONFIG, prefix });
      restore(rig, recordingOf(release, before));
      // The checkpoint alone must tell, as it does while the kubelet is still starting.
      rmSync(`${rig.kubeletDir}/pod-resources/kubelet.sock`);

      const { controller, allocator } = await rig.start({ api });
      await allocator.refresh();

      const shares = [...controller.plan.shares.values()];
      expect(shares).toMatchObject(Array(6).fill({ available: false, problem: { cause: "conflict" } }));
      for (const { id } of shares)
        expect(() => allocator.allocate([{ id }])).toThrow(/is (still held|held by another claim)/);
    },
  );
});
