import { mkdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { scratchDir } from "../../support/scratch.ts";
import { ftdi } from "../machine.ts";
import { METER } from "../rig.ts";
import { createStepped } from "../stepped.ts";

async function holding(mine = ftdi("SAME")) {
  const node = await createStepped(scratchDir(), { rules: [METER], offer: ["meter"] });
  node.machine.plug(mine, "0/1");
  const [id] = await node.settle();
  const container = node.allocate(id);
  await container.saved;
  return { node, mine, id, container, starts: () => node.allocator.check([id]) };
}

const FAULTS = {
  truncated: ({ files }) => truncateSync(files.record, 20),
  deleted: ({ files }) => rmSync(files.record),
  "not saved on a full disk": () => {},
};

describe.each(Object.keys(FAULTS))("with twins, and a checkpoint that is %s", (fault) => {
  async function afterFault() {
    const held = await holding();
    const twin = ftdi("SAME");
    held.node.setDiskFull(fault.includes("full"));
    held.node.machine.plug(twin, "0/2");
    await held.node.settle();
    FAULTS[fault](held.node);
    held.node.setDiskFull(false);
    return { ...held, twin };
  }

  test("a plugin that restarts knows from its copy which twin is held", async () => {
    const { node, mine, id, container, starts } = await afterFault();
    node.machine.unplug(mine);
    node.restart();

    expect(await node.settle()).toEqual([expect.not.stringMatching(id)]);
    expect(starts).toThrow("is not plugged in");
    node.machine.plug(mine, "0/1");
    await node.settle();
    expect(container.owners()).toEqual(new Set([mine]));
  });

  test("without the copy, the twin that is left goes to nobody until the holder has gone", async () => {
    const { node, mine, container, starts } = await afterFault();
    node.machine.unplug(mine);
    node.clearRun();

    for (const _restart of [1, 2]) {
      node.restart();
      expect(await node.settle()).toEqual([]);
      expect(starts).toThrow("a pod holds this device or one like it");
      expect(container.owners()).toEqual(new Set());
    }
    container.end();
    expect(await node.settle()).toHaveLength(1);
  });

  test("without the copy, and with both plugged in, the held one goes to no second pod", async () => {
    const { node, mine, id } = await afterFault();
    node.clearRun();
    node.restart();

    const others = (await node.settle()).filter((each) => each !== id);

    expect(others.flatMap((each) => [...node.allocate(each).owners()])).not.toContain(mine);
  });
});

test("a holder of a stick with no serial is confirmed by its port", async () => {
  const { node, mine, container, starts } = await holding(ftdi());
  FAULTS.truncated(node);
  node.clearRun();
  node.restart();
  await node.settle();
  starts();
  expect(container.owners()).toEqual(new Set([mine]));
});

test("a damaged checkpoint is set aside, and a newer one is left in place and stops the plugin", async () => {
  const { node } = await holding();
  writeFileSync(node.files.record, "{oops");
  node.restart();
  await node.settle();
  expect(readFileSync(`${node.files.record}.damaged`, "utf8")).toBe("{oops");

  writeFileSync(node.files.record, '{"version":2}');
  expect(() => node.restart()).toThrow(`a newer hwlabel wrote ${node.files.record}; run that version`);
  expect(readFileSync(node.files.record, "utf8")).toBe('{"version":2}');
});

test("stray files and folders in the run folder have no effect", async () => {
  const { node, mine, id, container } = await holding();
  const slot = dirname(container.devices[0].hostPath);
  const run = dirname(node.files.copy);
  for (const path of ["devices/notes.txt", "nodes/notes.txt"]) writeFileSync(`${run}/${path}`, "");
  rmSync(slot);
  mkdirSync(`${slot}/folder`, { recursive: true });
  expect(await node.settle()).toEqual([id]);

  rmSync(dirname(slot), { recursive: true });
  writeFileSync(dirname(slot), "");

  expect(await node.settle()).toEqual([id]);
  expect(container.owners()).toEqual(new Set([mine]));
});
