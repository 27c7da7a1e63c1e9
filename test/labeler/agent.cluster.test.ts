import { cpSync, mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ADAPTER, ADAPTER_LABELS, createMachine, SENSOR, SENSOR_LABELS, useControlPlane } from "../support/agent.ts";
import { distDir } from "../support/product.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { waitFor } from "../support/wait.ts";

const cluster = useControlPlane();
const POLL = { timeout: 60_000 };

test("a fresh Node takes one write, and a stop, a kill, a restart and idling take none", async () => {
  const machine = await createMachine(cluster, { zone: "attic" });
  for (const signal of ["SIGTERM", "SIGKILL"] as const) {
    const agent = machine.start();
    await agent.ready();
    expect((await agent.stop(signal)).code).toBe(signal === "SIGTERM" ? 0 : null);
  }
  const before = (await machine.requests()).length;
  const agent = machine.start();
  await agent.passes();
  await cluster.request("PATCH", `/api/v1/nodes/${machine.name}/status`, { status: { phase: "Running" } });
  await agent.passes();

  expect(await machine.labels()).toEqual({ zone: "attic", ...ADAPTER_LABELS });
  const requests = await machine.requests();
  expect(requests.filter((entry) => entry.write)).toHaveLength(1);
  expect(requests.slice(before).map((entry) => entry.verb)).toEqual(["list", "watch"]);
  for (const { uri } of requests) expect(uri).toContain(machine.name);
  expect(Number(/timeoutSeconds=(\d+)/.exec(requests.at(-1)?.uri ?? "")?.[1])).toBeGreaterThanOrEqual(1800);
});

test("a quick replug writes nothing, and a change of port writes the annotation once and no label", async () => {
  const machine = await createMachine(cluster);
  const agent = machine.start();
  await agent.ready();
  machine.sysfs.unplugUsb("1-1");
  await agent.passes();
  machine.sysfs.plugUsb("1-1", ADAPTER);
  await agent.passes();
  expect(await machine.writes()).toHaveLength(1);

  machine.sysfs.unplugUsb("1-1");
  machine.sysfs.plugUsb("3-14", ADAPTER);
  await agent.passes();
  const [, ...later] = await machine.writes();
  expect(later.map(({ body }) => body.metadata)).toEqual([
    { labels: {}, annotations: { "hwlabel/devices": expect.stringContaining('"port":"3-14"') } },
  ]);
  expect((await machine.requests()).filter((entry) => entry.resource === "events")).toEqual([]);
});

test("with the annotation off, a change of port writes nothing at all", async () => {
  const machine = await createMachine(cluster);
  const agent = machine.start(["--device-annotation=off"]);
  await agent.ready();
  machine.sysfs.unplugUsb("1-1");
  machine.sysfs.plugUsb("2-4", ADAPTER);
  await agent.passes();
  expect(await machine.writes()).toHaveLength(1);
  expect(Object.keys(await machine.annotations())).toEqual(["hwlabel/health", "hwlabel/owned"]);
  expect(await machine.problems()).toEqual([]);
});

test("the grace timer alone removes a label, in one write, and other keys under the prefix stay", async () => {
  const machine = await createMachine(cluster, { "hwlabel/by-hand": "true" });
  await machine.once();
  machine.sysfs.unplugUsb("1-1");
  machine.start(["--removal-grace=1s", "--poll-schedule=0 0 1 1 *"]);
  await machine.hasLabels({ "hwlabel/by-hand": "true" });
  expect(await machine.writes()).toHaveLength(2);
});

test("nothing is removed while the host is still within its boot grace", async () => {
  const machine = await createMachine(cluster);
  await machine.once();
  machine.sysfs.unplugUsb("1-1");
  await machine.start(["--removal-grace=0", "--boot-grace=99999h"]).passes();
  expect(await machine.labels()).toEqual(ADAPTER_LABELS);
});

test("drift and a re-created Node are repaired with no poll, and the agent creates no Node", async () => {
  const machine = await createMachine(cluster);
  const agent = machine.start(["--poll-schedule=0 0 1 1 *"]);
  await agent.ready();
  await machine.edit({ labels: { "hwlabel/usb.0403.6001": null, "hwlabel/usb.0403.6001.count": "7" } });
  await machine.hasLabels(ADAPTER_LABELS);

  await cluster.request("DELETE", `/api/v1/nodes/${machine.name}`);
  await agent.waitForLog(/does not exist; set --node-name/);
  await cluster.createNode(machine.name);
  await machine.hasLabels(ADAPTER_LABELS);
  expect((await machine.requests()).filter((entry) => entry.verb === "create")).toEqual([]);
});

test("over an empty sysfs no label goes, and the agent says why and is alive but not ready", async () => {
  const machine = await createMachine(cluster);
  await machine.once();
  const { root } = machine.sysfs;
  renameSync(root, `${root}.away`);
  mkdirSync(root);
  const agent = machine.start(["--removal-grace=0", "--listen=127.0.0.1:0"]);
  await agent.waitForLog(/is not a sysfs/);
  await agent.passes();
  const [, ...later] = await machine.writes();
  expect(later.map(({ body }) => body.metadata)).toEqual([
    { labels: {}, annotations: { "hwlabel/health": expect.stringContaining("is not a sysfs") } },
  ]);
  expect([(await agent.get("/healthz")).status, (await agent.get("/readyz")).status]).toEqual([200, 503]);

  renameSync(`${root}.away`, root);
  await agent.ready();
  expect((await agent.get("/readyz")).status).toBe(200);
  const { text } = await agent.get("/metrics");
  expect(text).toContain('hwlabel_devices{bus="usb"} 1\n');
  expect(text).toContain("hwlabel_labels 2\n");
  expect(text).toMatch(/^hwlabel_errors_total\{kind="scan"\} [1-9]/m);
  expect(text).toMatch(/^hwlabel_last_success_timestamp_seconds \d{10}$/m);
});

test("the poll scans only when the kernel's sequence number has moved", async () => {
  const machine = await createMachine(cluster);
  machine.sysfs.write("kernel", { uevent_seqnum: "7" });
  const agent = machine.start();
  await agent.ready();
  // A second agent, which scans on every poll, marks the time.
  const clock = (await createMachine(cluster)).start();
  await clock.passes();
  machine.sysfs.plugUsb("1-2", SENSOR);
  await clock.passes();
  expect(await machine.labels()).toEqual(ADAPTER_LABELS);
  machine.sysfs.write("kernel", { uevent_seqnum: "8" });
  await machine.hasLabels({ ...ADAPTER_LABELS, ...SENSOR_LABELS });
});

test("without its native modules the agent says once that it polls, and libusb is a failed scan and no crash", async () => {
  const machine = await createMachine(cluster);
  const copy = scratchDir();
  cpSync(distDir, copy, { recursive: true });
  const config = scratchFile("c.yaml", "");
  const agent = machine.start([`--config=${config}`, "--removal-grace=0"], { program: `${copy}/hwlabel.js` });
  await agent.waitForLog(/^polling only: .*koffi/);
  machine.sysfs.plugUsb("1-2", SENSOR);
  await machine.hasLabels({ ...ADAPTER_LABELS, ...SENSOR_LABELS });
  writeFileSync(config, "usbSource: libusb");
  await agent.waitForLog(/incomplete scan.*cannot load libusb/);
  await agent.passes();
  expect(await machine.removed()).toEqual([]);
  expect(agent.logs().filter((line) => line.msg.startsWith("polling only"))).toHaveLength(1);
});

test("kubectl describe node shows arrivals and departures, and a restart repeats none", async () => {
  const machine = await createMachine(cluster);
  const agent = machine.start(["--removal-grace=0"]);
  await agent.ready();
  machine.sysfs.plugUsb("1-2", { id: "1cf1:0030", product: "ConBee II\u001b[2J" });
  machine.sysfs.unplugUsb("1-1");
  const described = await waitFor("both Events", async () => {
    const text = await cluster.kubectl(["describe", "node", machine.name]);
    return text.includes("DeviceAdded") && text.includes("DeviceRemoved") && text;
  });
  expect(described).toContain("usb device 1cf1:0030 (ConBee II\\u001b[2J; zigbee) arrived at 1-2");
  expect(described).toContain("usb device 0403:6001 (FT232R USB UART) has left 1-1");
  // Events do not wait for the patch, and only the annotation tells the next agent what has been announced.
  await waitFor("the annotation", async () => {
    const { devices, departures } = JSON.parse(
      (await cluster.node(machine.name)).metadata.annotations["hwlabel/devices"],
    );
    return departures?.length === 1 && JSON.stringify(devices).includes("ConBee");
  });
  await agent.stop();
  await machine.start().passes();
  // A departure that waited behind the arrival is offered again, and the server refuses it by its name.
  const created = (await machine.requests()).filter(({ resource, code }) => resource === "events" && code !== 409);
  expect(created.map(({ code }) => code)).toEqual([201, 201]);
});

test("a config is picked up as a ConfigMap swaps it, and a broken one leaves the last good one in force", async () => {
  const machine = await createMachine(cluster);
  const dir = scratchDir();
  let version = 0;
  const publish = (text: string) => {
    mkdirSync(`${dir}/..${++version}`);
    writeFileSync(`${dir}/..${version}/config.yaml`, text);
    symlinkSync(`..${version}`, `${dir}/..next`);
    renameSync(`${dir}/..next`, `${dir}/..data`);
  };
  const [meter, idle] = ["- {name: meter, match: {usb: 0403:6001}}\n", "- {name: idle, match: {usb: aaaa:0001}}\n"];
  const named = { ...ADAPTER_LABELS, "hwlabel/meter": "true", "hwlabel/meter.count": "1" };
  publish("");
  symlinkSync("..data/config.yaml", `${dir}/config.yaml`);
  const agent = machine.start([`--config=${dir}/config.yaml`, "--removal-grace=0"]);
  await agent.ready();
  publish(`rules:\n${meter}${idle}`);
  await machine.hasLabels(named);

  publish("rules:\n- {name: meter, match: {usb: 0403}}\n");
  await agent.waitForLog(/last good one stays.*config\.yaml:2: rules\[0\]\.match\.usb/);
  await expect.poll(machine.problems, POLL).toEqual([expect.stringMatching(/^config: .*config\.yaml:2/)]);
  publish(`rules:\n${idle.replace("0001", "0002")}${meter}`);
  await waitFor(
    "the second reload",
    () => agent.logs().filter((line) => line.msg === "reloaded the config").length === 2,
  );
  await agent.passes();
  // The last two say that the config is broken, and that all is well again.
  expect((await machine.writes()).map(({ body }) => Object.keys(body.metadata.labels).length)).toEqual([2, 2, 0, 0]);
  expect(await machine.problems()).toEqual([]);

  publish("prefix: example.com\n");
  await machine.hasLabels({ "example.com/usb.0403.6001": "true", "example.com/usb.0403.6001.count": "1" });
});

test("a format adopts what its tool left behind, stale keys too, and leaves a live NFD's keys until it uninstalls", async () => {
  const nfdKey = "feature.node.kubernetes.io/usb-ff_0403_6001.present";
  const foreign = { "nudl.devic.es/note": "mine", "feature.node.kubernetes.io/cpu-model.id": "1" };
  const stale = { "nudl.devic.es/dead_beef": "true", "g4v.dev/usb.dead.beef": "true" };
  const machine = await createMachine(cluster, { ...foreign, ...stale, [nfdKey]: "true" });
  const listing = "nfd.node.kubernetes.io/feature-labels";
  await machine.edit({ annotations: { [listing]: "usb-ff_0403_6001.present,cpu-model.id" } });
  const agent = machine.start(["--formats=nudl,usb-labeler,nfd", "--removal-grace=0", "--poll-schedule=0 0 1 1 *"]);
  await agent.waitForLog(/Node Feature Discovery owns.*usb-ff_0403_6001/);
  const all = { ...foreign, [nfdKey]: "true", "nudl.devic.es/0403_6001": "true", "g4v.dev/usb.0403.6001": "true" };
  await machine.hasLabels(all);
  expect((await machine.annotations())["hwlabel/owned"]).not.toContain(nfdKey);

  await machine.edit({ labels: { [nfdKey]: null }, annotations: { [listing]: null } });
  await machine.hasLabels(all);
  expect((await machine.annotations())["hwlabel/owned"]).toContain(nfdKey);
});

test("a dry run shows each change once and sends no write", async () => {
  const machine = await createMachine(cluster);
  const once = await machine.once("--dry-run");
  expect(once.code).toBe(0);
  expect(once.stdout).toContain("  + hwlabel/usb.0403.6001=true\n");
  const agent = machine.start(["--dry-run"]);
  await agent.ready();
  machine.sysfs.plugUsb("1-2", SENSOR);
  await agent.passes();
  expect(agent.output.stdout.match(/^ {2}\+ .*=true$/gm)).toEqual([
    "  + hwlabel/usb.0403.6001=true",
    "  + hwlabel/usb.1234.5678=true",
  ]);
  expect((await machine.requests()).map((entry) => entry.verb)).toEqual(["list", "list", "watch"]);
});
