import { spawn } from "node:child_process";
import { once } from "node:events";
import { openSync } from "node:fs";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { idNames } from "../../../agent/core/devices/id-names.ts";
import { ADAPTER_LABELS, createMachine, useControlPlane } from "../../support/agent.ts";
import { executable, runHwlabel } from "../../support/product.ts";
import { scratchFile } from "../../support/scratch.ts";

const cluster = useControlPlane();
const asAdmin = (...args: string[]) => runHwlabel(args, { env: { KUBECONFIG: cluster.kubeconfig } });
const asJson = async (...args: string[]) => JSON.parse((await asAdmin(...args, "-o", "json")).stdout);
const cells = (table: string) => table.match(/.+/g)?.map((row) => row.split(/ {2,}/));
const CONBEE = { id: "1cf1:0030", product: "ConBee II" };

async function createGpuServer(cards: number) {
  const machine = await createMachine(cluster);
  for (let card = 1; card <= cards; card++)
    machine.sysfs.plugPci(`0000:0${card}:00.0`, { id: "10de:2330", class: "0302", driver: "nvidia" });
  await machine.once();
  return machine;
}

describe("devices", () => {
  test("counts, lists shortfalls and marks an unreachable node, for the Nodes of a selector", async () => {
    const config = scratchFile("c.yaml", "expect: [{name: zigbee, atLeast: 2, nodes: {site: shop}}]");
    const names = [];
    for (const [site, sticks] of Object.entries({ shop: [2, 1, 0], depot: [1] }))
      for (const count of sticks) {
        const machine = await createMachine(cluster, { site });
        for (let stick = 1; stick <= count; stick++) machine.sysfs.plugUsb(`2-${stick}`, CONBEE);
        await machine.once(`--config=${config}`);
        names.push(machine.name);
      }
    const [, short, empty] = names;
    await cluster.request("PATCH", `/api/v1/nodes/${short}/status`, {
      status: { conditions: [{ type: "Ready", status: "Unknown" }] },
    });

    const summary = await asAdmin("devices", "--summary", "-l", "site=shop");
    expect(cells(summary.stdout)).toEqual([
      ["NAME", "DEVICES", "NODES", "MISSING", "NODES-SHORT"],
      ["zigbee", "3", "2", "3", "2"],
    ]);
    expect(summary.stderr).toContain(`their data is stale: ${short}\n`);
    expect((await asJson("devices", "--summary", "-l", "site")).summary).toEqual([
      { name: "zigbee", devices: 4, nodes: 3, missing: 3, nodesShort: 2 },
    ]);
    expect(await asJson("devices", "--missing")).toEqual({
      missing: [
        { node: short, name: "zigbee", expected: 2, present: 1, departures: [], stale: true },
        { node: empty, name: "zigbee", expected: 2, present: 0, departures: [] },
      ],
      staleNodes: [short],
      nodesWithoutData: [],
    });
    expect(await asAdmin("devices", "--missing", "-l", "site in (depot)")).toEqual({
      code: 0,
      stdout: "",
      stderr: "no expected device is missing\n",
    });

    const rows = (await asAdmin("devices", "zigbee", "-l", "site")).stdout.split("\n");
    expect(rows.filter((row) => row.includes("stale")).map((row) => row.split(" ")[0])).toEqual([short]);
    expect(parse((await asAdmin("devices", "-o", "yaml")).stdout)).toEqual(await asJson("devices"));
  });

  test("names a Node with no agent, and does not say that nothing is missing there", async () => {
    await cluster.createNode("bare", { site: "new" });
    const { code, stderr } = await asAdmin("devices", "--missing", "-l", "site=new");
    expect([code, stderr]).toEqual([
      0,
      expect.stringMatching(/^on the nodes that report, .*\nwarning: no agent .*: bare\n$/),
    ]);
    for (const view of ["--missing", "--summary"])
      expect((await asJson("devices", view, "-l", "site=new")).nodesWithoutData).toEqual([
        { node: "bare", reason: "no data: no agent has run here" },
      ]);
  });

  test("names a selector that cannot be read", async () => {
    expect(await asAdmin("devices", "-l", "site in shop")).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("unable to parse requirement"),
    });
  });

  test("finds a device by every cell of its row", async () => {
    expect(idNames()("pci", "10de", "2330").product, "install pciutils, for its pci.ids").toContain("H100");
    const { name } = await createGpuServer(1);
    const { stdout } = await asAdmin("devices", "h100", "--node", name);
    const [, row, ...others] = cells(stdout) ?? [];
    expect([row.length, others]).toEqual([10, []]);
    for (const cell of row.filter((cell) => cell !== "-"))
      expect((await asJson("devices", cell, "--node", name)).devices, cell).toContainEqual(
        expect.objectContaining({ productId: "2330" }),
      );
  });
});

describe("rule", () => {
  test("keeps the serial that was typed, as a twin may be on another node", async () => {
    const [mine, other] = [await createMachine(cluster), await createMachine(cluster)];
    for (const machine of [mine, other]) machine.sysfs.plugUsb("1-2", { ...CONBEE, serial: `DE${machine.name}` });
    await mine.once();
    const config = scratchFile("c.yaml", (await asAdmin("rule", "z2m", `DE${mine.name}`, "--node", mine.name)).stdout);
    await Promise.all([mine, other].map((machine) => machine.once(`--config=${config}`)));
    expect([(await mine.labels())["hwlabel/z2m"], (await other.labels())["hwlabel/z2m"]]).toEqual(["true", undefined]);
  });

  test("gives eight like cards one rule on their ID", async () => {
    const machine = await createGpuServer(8);
    for (const where of [`--node=${machine.name}`, `--sysfs-root=${machine.sysfs.root}`])
      expect(await asAdmin("rule", "h100", "10de:2330", where)).toEqual({
        code: 0,
        stdout: 'rules:\n  - name: h100\n    match: {pci: "10de:2330"}\n',
        stderr: "",
      });
  });

  test("adds to a name of the catalog, and takes it from no other device", async () => {
    const machine = await createMachine(cluster);
    machine.sysfs.plugUsb("1-2", { id: "0001:0000", product: "Unheard of" });
    machine.sysfs.plugUsb("1-3", { id: "051d:0002", product: "Back-UPS" });
    const { stdout } = await asAdmin("rule", "ups", "0001:0000", "--sysfs-root", machine.sysfs.root);
    await machine.once(`--config=${scratchFile("c.yaml", stdout)}`);
    expect((await machine.labels())["hwlabel/ups.count"]).toBe("2");
  });
});

describe("with an output that cannot be written", () => {
  test("devices fails, and says why", async () => {
    const child = spawn(process.execPath, [executable, "devices"], {
      env: { KUBECONFIG: cluster.kubeconfig },
      stdio: ["ignore", openSync("/dev/full", "w"), "pipe"],
    });
    const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, "close")]);
    expect({ code, stderr }).toEqual({
      code: 1,
      stderr: expect.stringMatching(/cannot write the result: .*no space/i),
    });
  });

  test("cleanup --all still cleans every Node", async () => {
    const machines = await Promise.all([1, 2, 3, 4].map(() => createMachine(cluster)));
    await Promise.all(machines.map((machine) => machine.once()));
    expect(await machines[3].labels()).toEqual(ADAPTER_LABELS);
    const child = spawn(process.execPath, [executable, "cleanup", "--all"], {
      env: { KUBECONFIG: cluster.kubeconfig },
    });
    child.stdout.destroy();
    expect(await once(child, "exit")).toEqual([0, null]);
    for (const machine of machines) expect(await machine.labels()).toEqual({});
  });
});
