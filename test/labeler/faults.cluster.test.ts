import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { ADAPTER, ADAPTER_LABELS, createMachine, SENSOR, SENSOR_LABELS, useControlPlane } from "../support/agent.ts";
import { scratchFile } from "../support/scratch.ts";
import { waitFor } from "../support/wait.ts";

const cluster = useControlPlane();
const BOTH = { ...ADAPTER_LABELS, ...SENSOR_LABELS };

test("killed at any moment, the agent leaves labels and their list in step", async () => {
  const machine = await createMachine(cluster);
  for (let round = 0; round < 8; round++) {
    machine.sysfs.plugUsb(`2-${round + 1}`, { id: `abcd:000${round}` });
    const agent = machine.start(["--removal-grace=0"]);
    await agent.waitForLog(/started/);
    await sleep(round * round * 4);
    await agent.stop("SIGKILL");
    const { labels = {}, annotations = {} } = (await cluster.node(machine.name)).metadata;
    expect(JSON.parse(annotations["hwlabel/owned"] ?? '{"labels":[]}').labels).toEqual(Object.keys(labels).sort());
    machine.sysfs.unplugUsb(`2-${round + 1}`);
  }
  machine.start(["--removal-grace=0"]);
  await machine.hasLabels(ADAPTER_LABELS);
  expect((await machine.removed()).filter((key) => key in ADAPTER_LABELS)).toEqual([]);
});

test("two agents on one Node agree, and then write nothing", async () => {
  const machine = await createMachine(cluster);
  const agents = [machine.start(["--removal-grace=1s"]), machine.start(["--removal-grace=1s"])];
  await Promise.all(agents.map((agent) => agent.ready()));
  machine.sysfs.plugUsb("1-2", SENSOR);
  await machine.hasLabels(BOTH);
  machine.sysfs.unplugUsb("1-2");
  await machine.hasLabels(ADAPTER_LABELS);
  await Promise.all(agents.map((agent) => agent.passes()));
  // Each may send each of the three changes, if it has not yet heard of the other's.
  expect((await machine.writes()).length).toBeLessThanOrEqual(6);
  expect(new Set(await machine.removed())).toEqual(new Set(Object.keys(SENSOR_LABELS)));
});

test("a wall clock that jumps by years ends no grace and stops no poll", async () => {
  const jumping = `
    const Real = Date; let offset = 0; const jumps = [3e11, -6e11];
    process.on("SIGUSR2", () => { offset += jumps.shift(); });
    globalThis.Date = class extends Real {
      constructor(...args) { super(...(args.length ? args : [Real.now() + offset])); }
      static now() { return Real.now() + offset; }
    };`;
  const machine = await createMachine(cluster);
  // The hour field makes it a schedule that needs the calendar.
  const agent = machine.start(["--poll-schedule=* * 0-23 * * *"], {
    env: { NODE_OPTIONS: `--require ${scratchFile("clock.cjs", jumping)}` },
  });
  await agent.ready();
  machine.sysfs.unplugUsb("1-1");
  await waitFor("a scan without the adapter", () => agent.logs().some((line) => line.devices === 0));
  for (const _jump of ["ahead", "back"]) {
    process.kill(agent.pid, "SIGUSR2");
    await agent.passes();
  }
  machine.sysfs.plugUsb("1-2", SENSOR);
  await machine.hasLabels(BOTH);
});

test.each([
  ["deleted", null],
  ["damaged", '{"version":1,"labels":["zone",'],
])("an ownership annotation that is %s is written anew, and a label in its grace still goes", async (_how, text) => {
  const machine = await createMachine(cluster, { zone: "attic" });
  machine.sysfs.plugUsb("1-2", SENSOR);
  const agent = machine.start(["--removal-grace=1s"]);
  await agent.ready();
  machine.sysfs.unplugUsb("1-2");
  await machine.edit({ annotations: { "hwlabel/owned": text } });
  await machine.hasLabels({ zone: "attic", ...ADAPTER_LABELS });
  expect(JSON.parse((await machine.annotations())["hwlabel/owned"]).labels).toEqual(Object.keys(ADAPTER_LABELS));
});

test("an ownership annotation of a newer version keeps its bytes and its labels, and devices are still followed", async () => {
  const machine = await createMachine(cluster, { "hwlabel/future": "true" });
  const newer = '{"version":2,"labels":["hwlabel/future"]}';
  await machine.edit({ annotations: { "hwlabel/owned": newer } });
  const agent = machine.start(["--removal-grace=0"]);
  await agent.waitForLog(/from a newer hwlabel/);
  machine.sysfs.plugUsb("1-2", SENSOR);
  machine.sysfs.unplugUsb("1-1");
  await machine.hasLabels({ "hwlabel/future": "true", ...SENSOR_LABELS });
  expect((await machine.annotations())["hwlabel/owned"]).toBe(newer);
});

test.each([
  ["would hang", (path: string) => execFileSync("mkfifo", [path])],
  ["fails", (path: string) => execFileSync("mkdir", [path])],
  ["returns a megabyte", (path: string) => writeFileSync(path, "a".repeat(1 << 20))],
])("while a sysfs read %s, that device keeps its labels, and the others' come and go", async (_how, spoil) => {
  const machine = await createMachine(cluster);
  machine.sysfs.plugUsb("1-3", { id: "abcd:0001" });
  await machine.once("--serials");
  machine.sysfs.remove("devices/usb/1-1/serial");
  spoil(`${machine.sysfs.root}/devices/usb/1-1/serial`);
  machine.sysfs.unplugUsb("1-3");
  machine.sysfs.plugUsb("1-2", SENSOR);
  const agent = machine.start(["--serials", "--removal-grace=0"]);
  await agent.waitForLog(/incomplete scan.*1-1\/serial/);
  const labels = { ...BOTH, "hwlabel/usb.0403.6001.serial.A50285BI": "true" };
  await machine.hasLabels(labels);
  expect(await machine.problems()).toEqual([expect.stringMatching(/^scan: .*1-1\/serial/)]);

  machine.sysfs.remove("devices/usb/1-1/serial");
  machine.sysfs.write("devices/usb/1-1", { serial: ADAPTER.serial });
  await waitFor("a complete scan", async () => (await machine.problems())?.length === 0);
  expect([await machine.labels(), await machine.removed()]).toEqual([
    labels,
    ["hwlabel/usb.abcd.0001", "hwlabel/usb.abcd.0001.count"],
  ]);
});

test("a device that flaps many times a second, in the middle of scans, causes no write", async () => {
  const machine = await createMachine(cluster);
  const agent = machine.start();
  await agent.ready();
  const before = agent.scans();
  while (agent.scans() < before + 40) {
    // Another's edit wakes the loop, which the poll would do only once a second.
    const edited = machine.edit({ annotations: { tick: String(performance.now()) } });
    for (let flap = 0; flap < 10; flap++) {
      machine.sysfs.unplugUsb("1-1");
      await sleep(1);
      machine.sysfs.plugUsb("1-1", ADAPTER);
      await sleep(1);
    }
    await edited;
  }
  expect(await machine.writes()).toHaveLength(1);
  expect(agent.alive()).toBe(true);
});

test("a device that keeps changing its ID is held to the rate limit, and leaves nothing behind", async () => {
  const machine = await createMachine(cluster);
  const agent = machine.start(["--removal-grace=0"]);
  await agent.ready();
  for (let id = 1000; id < 1100; id++) {
    const before = agent.scans();
    machine.sysfs.plugUsb("1-2", { id: `abcd:${id}` });
    await machine.edit({ annotations: { tick: String(id) } });
    await waitFor("a scan", () => agent.scans() > before);
  }
  machine.sysfs.plugUsb("1-2", SENSOR);
  await machine.hasLabels(BOTH);
  const writes = await machine.writes();
  const seconds = (writes[writes.length - 1].receivedAt - writes[0].receivedAt) / 1000;
  expect(writes.length).toBeLessThanOrEqual(22 + seconds);
  expect((await machine.requests()).filter((entry) => entry.resource === "events").length).toBeLessThanOrEqual(
    11 + seconds / 30,
  );
  expect((await machine.removed()).filter((key) => key in ADAPTER_LABELS)).toEqual([]);
});

test("slow and malformed requests neither lock the probes out nor hold up a label", async () => {
  const machine = await createMachine(cluster);
  const agent = machine.start(["--listen=127.0.0.1:0"]);
  const { port } = await agent.waitForLog(/serving probes/);
  const open = async (text: string) => {
    const socket = connect(port, "127.0.0.1").on("error", () => {});
    onTestFinished(() => void socket.destroy());
    await once(socket, "connect");
    socket.write(text);
    return socket;
  };
  const slow = [];
  for (let count = 0; count < 100; count++) slow.push((await open("GET /metrics HTTP/1.1\r\nHost")).resume());
  const answers = [];
  for (const text of [
    "\0\x01nonsense\r\n\r\n",
    `GET /${"a".repeat(20_000)} HTTP/1.1\r\n\r\n`,
    "GET //%zz HTTP/1.1\r\nHost: a\r\n\r\n",
    "PUT /metrics HTTP/1.1\r\nHost: a\r\n\r\n",
  ]) {
    answers.push(String((await once(await open(text), "data"))[0]).slice(9, 12));
  }
  expect(answers).toEqual(["400", "431", "404", "405"]);
  expect((await agent.get("/healthz")).status).toBe(200);
  machine.sysfs.plugUsb("1-2", SENSOR);
  await machine.hasLabels(BOTH);
  await waitFor("the slow connections to be closed", () => slow.every((socket) => socket.destroyed));
});
