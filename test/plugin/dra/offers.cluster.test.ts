import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { useControlPlane } from "../../support/agent.ts";
import { gpu, kfd, twoRadios } from "../layouts.ts";
import { createDraRig } from "./rig.ts";

const cluster = useControlPlane();

type Rig = Awaited<ReturnType<typeof createDraRig>>;

/** The minor number at each path of a claim's CDI spec, without the by-id names. */
function minorsOf(rig: Rig, { uid }: { uid: string }) {
  const file = rig.specFiles().find((name) => name.includes(uid));
  const { devices } = JSON.parse(readFileSync(`${rig.cdiDir}/${file}`, "utf8"));
  const nodes = devices.flatMap(({ containerEdits }) => containerEdits.deviceNodes);
  return Object.fromEntries(
    nodes.filter(({ path }) => !path.includes("/by-id/")).map(({ path, minor }) => [path, minor]),
  );
}

test("each claim gets the companion's file, at the same path", async () => {
  const rig = await createDraRig(cluster, { offer: [{ name: "gpu-amd", files: ["render"], with: ["kfd"] }] });
  for (const index of [0, 1]) gpu(rig.machine, "1002:744c", "amdgpu", { index });
  kfd(rig.machine);
  await rig.start();
  for (const { id } of await rig.until(2)) {
    const [outcome] = await rig.prepare(await rig.allocate([id]));
    expect(Object.keys(rig.startContainer(outcome)).sort()).toEqual([
      expect.stringMatching(/^\/dev\/dri\/by-path\/pci-.*-render$/),
      expect.stringContaining("/dev/dri/renderD"),
      "/dev/kfd",
    ]);
  }
});

test("a claim to which 9be8d87 gave a whole two-radio stick keeps both ports, until it is released", async () => {
  // That release offered the stick whole, as this rule does.
  const whole = { rules: [{ name: "zigbee", match: { usb: "10c4:8a2a" } }], offer: ["zigbee"] };
  const rig = await createDraRig(cluster, whole);
  rig.machine.plug(twoRadios(), "0/1");
  const plugin = await rig.start();
  const [{ id }] = await rig.until(1);
  const claim = await rig.allocate([id]);
  await rig.prepare(claim);
  await plugin.stop();

  const { known, holds } = JSON.parse(readFileSync(rig.record, "utf8"));
  const released = {
    version: 1,
    known: known.map(({ key, bySerial, byPlace, name }) => ({ key, bySerial, byPlace, name })),
    holds: holds.map(({ id, api, resource, claim, slots, taken }) => ({ id, api, resource, claim, slots, taken })),
  };
  writeFileSync(rig.record, JSON.stringify(released));
  rig.configure({ offer: ["zigbee", "zwave"] });
  await rig.start();

  expect(await rig.prepare(claim)).toMatchObject([{ error: "" }]);
  expect(minorsOf(rig, claim)).toEqual({ "/dev/hwlabel/zigbee": 0, "/dev/hwlabel/zigbee-1": 1 });
  expect(await rig.until(1)).toMatchObject([{ id }]);

  await rig.unprepare(claim);
  await rig.until(2);
  const next = await rig.allocate([id]);
  await rig.prepare(next);
  expect(minorsOf(rig, next)).toEqual({ "/dev/hwlabel/zigbee": 1 });
});
