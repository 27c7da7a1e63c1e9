import { writeFileSync } from "node:fs";
import { afterEach, beforeAll, expect, test } from "vitest";
import { DEVICE_RULES_PATH } from "../../../../agent/core/config/device-rules/object.ts";
import { createMachine, SENSOR, useControlPlane } from "../../../support/agent.ts";
import { scratchFile } from "../../../support/scratch.ts";
import { waitFor } from "../../../support/wait.ts";
import { createRule, DEFINITION_PATH, defineDeviceRules, READ_RULES } from "../../config/device-rules/objects.ts";

const POLL = { timeout: 60_000 };
const ON = ["--device-rules=names", "--removal-grace=0"];
const METER = "match: [{usb: '0403:6001'}]";

const cluster = useControlPlane();
beforeAll(() => defineDeviceRules(cluster));
afterEach(() => cluster.tryRequest("DELETE", DEVICE_RULES_PATH));

/** A machine whose agent may read DeviceRules. `withoutRight` is an account for the same Node that may not. */
async function createReader() {
  const machine = await createMachine(cluster);
  await cluster.grant(machine.account.user, [READ_RULES]);
  const names = async () => {
    const labels = Object.entries(await machine.labels()).filter(([key]) =>
      /^hwlabel\/[^.]+\.(count|missing)$/.test(key),
    );
    return Object.fromEntries(labels.map(([key, value]) => [key.slice("hwlabel/".length), Number(value)]));
  };
  const withoutRight = await cluster.serviceAccount(`${machine.name}-blind`);
  return { ...machine, withoutRight, hasNames: (wanted: object) => expect.poll(names, POLL).toEqual(wanted) };
}

test("an object labels the Nodes that have its device, with one watch and no write elsewhere", async () => {
  const [machine, other] = [await createReader(), await createReader()];
  machine.sysfs.plugUsb("1-2", SENSOR);
  const agents = [machine, other].map(({ start }) => start(ON));
  for (const agent of agents) await agent.ready();

  await createRule(cluster, "sensor", "match: [{usb: '1234:5678'}]");
  await machine.hasNames({ "sensor.count": 1 });
  await cluster.request("PATCH", `${DEVICE_RULES_PATH}/sensor`, {
    spec: { expect: { atLeast: 3, nodes: { site: "a" } } },
  });
  await machine.edit({ labels: { site: "a" } });
  await machine.hasNames({ "sensor.count": 1, "sensor.missing": 2 });
  await cluster.request("DELETE", `${DEVICE_RULES_PATH}/sensor`);
  await machine.hasNames({});

  await agents[1].passes();
  expect(await other.writes()).toHaveLength(1);
  const reads = (await other.requests()).filter(({ resource }) => resource === "devicerules");
  expect(reads.map(({ verb }) => verb)).toEqual(["list", "watch"]);
});

test("a deleted object's label waits out the grace", async () => {
  const machine = await createReader();
  await createRule(cluster, "meter", METER);
  const agent = machine.start(["--device-rules=names"]);
  await agent.ready();
  await cluster.request("DELETE", `${DEVICE_RULES_PATH}/meter`);
  await createRule(cluster, "later", METER);
  await machine.hasNames({ "meter.count": 1, "later.count": 1 });
  await agent.passes();
  expect(await machine.removed()).toEqual([]);
});

test("objects are read only while the config asks for them, and it wins a clash", async () => {
  const machine = await createReader();
  for (const name of ["meter", "taken"]) await createRule(cluster, name, METER);
  const rules = "rules: [{name: taken, match: {port: 9-9}}]\n";
  const config = scratchFile("hwlabel.yaml", rules);
  const agent = machine.start([`--config=${config}`, "--removal-grace=0", "--listen=127.0.0.1:0"]);
  await agent.ready();
  expect((await machine.requests()).map(({ resource }) => resource)).not.toContain("devicerules");
  expect((await agent.get("/metrics")).text).not.toContain("device_rules");

  writeFileSync(config, `${rules}deviceRules: names`);
  await machine.hasNames({ "meter.count": 1 });
  await agent.waitForLog(/DeviceRule taken is skipped: the config file has a rule of that name/);
  expect((await agent.get("/metrics")).text).toMatch(/^hwlabel_device_rules_skipped 1$/m);

  writeFileSync(config, `${rules}deviceRules: off`);
  await machine.hasNames({});
});

test("a rule that names folders and missing files of sysfs holds back no other", async () => {
  const machine = await createReader();
  await createRule(cluster, "odd", "match: [{usb: '*', attributes: {'1-1:1.0': x, idVendor/x: x}}, {subsystem: none}]");
  await createRule(cluster, "meter", METER);
  await machine.start(ON).ready();
  await machine.hasNames({ "meter.count": 1 });
  machine.sysfs.unplugUsb("1-1");
  await machine.hasNames({});
});

test("after a restart with no right to list them, what came from objects stays, and the other rules work on", async () => {
  const machine = await createReader();
  machine.sysfs.plugUsb("1-2", SENSOR);
  machine.sysfs.plugUsb("1-3", { id: "1546:01a8" });
  machine.sysfs.plugUsb("1-4", { id: "1234:0001" });
  machine.sysfs.write("devices/virtual/misc/watch", { uevent: "" });
  machine.sysfs.link("class/misc/watch", "devices/virtual/misc/watch");
  await createRule(cluster, "meter", `{${METER}, expect: {atLeast: 2}}`);
  await createRule(cluster, "ghost", "{match: [{port: 9-9}], expect: {}}");
  await createRule(cluster, "watch", "match: [{subsystem: misc, name: watch}]");
  await createRule(cluster, "zigbee", "{extend: true, match: [{usb: '1234:5678'}]}");
  const flags = [
    ...ON,
    `--config=${scratchFile("hwlabel.yaml", "rules: [{name: own, match: {usb: '1234:0001'}}]\nexpect: [zigbee]")}`,
  ];
  const fromObjects = { "meter.count": 1, "meter.missing": 1, "ghost.missing": 1, "watch.count": 1, "zigbee.count": 1 };
  const first = machine.start(flags);
  await machine.hasNames({ ...fromObjects, "own.count": 1, "gps.count": 1 });
  await first.passes();
  await first.stop();
  const events = async () => {
    const path = `/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=${machine.name}`;
    return (await cluster.request("GET", path)).items.map(({ reason }) => reason).sort();
  };
  const eventsBefore = await events();

  const blind = machine.start([...flags, `--kubeconfig=${machine.withoutRight.kubeconfig}`, "--listen=127.0.0.1:0"]);
  await blind.waitForLog(/cannot read the DeviceRules.*403/);
  await blind.ready();
  await blind.passes();
  const written = (await cluster.audit(machine.withoutRight.user)).filter(({ write }) => write);
  expect(written.map(({ body }) => body.metadata)).toEqual([
    { labels: {}, annotations: { "hwlabel/health": expect.stringMatching(/cannot read the DeviceRules.*403/) } },
  ]);
  const { text } = await blind.get("/metrics");
  expect(text).toMatch(/^hwlabel_device_rules_readable 0$/m);
  expect(text).toMatch(/^hwlabel_missing_devices\{name="ghost"\} 1$/m);

  // One has a name from the config file, and the other from the catalog.
  for (const port of ["1-3", "1-4"]) machine.sysfs.unplugUsb(port);
  await machine.hasNames(fromObjects);
  machine.sysfs.plugUsb("1-4", { id: "1234:0001" });
  await machine.hasNames({ ...fromObjects, "own.count": 1 });

  await cluster.request("DELETE", `${DEVICE_RULES_PATH}/watch`);
  await cluster.grant(machine.withoutRight.user, [READ_RULES]);
  const { "watch.count": _, ...rest } = fromObjects;
  await machine.hasNames({ ...rest, "own.count": 1 });
  await blind.passes();
  const patches = (await cluster.audit(machine.withoutRight.user)).filter(({ verb }) => verb === "patch");
  const touched = patches.flatMap(({ body }) => Object.keys(body.metadata.labels ?? {}));
  expect(touched.filter((key) => /meter|ghost|zigbee/.test(key))).toEqual([]);
  await expect.poll(events, POLL).toEqual([...eventsBefore, "DeviceAdded", "DeviceRemoved", "DeviceRemoved"].sort());
});

test("--once applies the objects, and fails without removing their labels if it cannot read them", async () => {
  const machine = await createReader();
  await createRule(cluster, "meter", METER);
  expect(await machine.once(...ON)).toMatchObject({ code: 0 });
  await machine.hasNames({ "meter.count": 1 });
  expect(await machine.once(...ON, `--kubeconfig=${machine.withoutRight.kubeconfig}`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("the DeviceRules could not be read"),
  });
  await machine.hasNames({ "meter.count": 1 });
});

test("an agent that starts during an outage removes nothing, and then follows the objects", async () => {
  const machine = await createReader();
  await createRule(cluster, "meter", METER);
  await machine.once(...ON);
  await cluster.stopApi("SIGKILL");
  const agent = machine.start(ON);
  await agent.waitForLog(/cannot read the DeviceRules/);
  await agent.passes();
  await cluster.startApi();
  await waitFor("DeviceRules to be served", () => createRule(cluster, "later", METER));
  await machine.hasNames({ "meter.count": 1, "later.count": 1 });
  expect(await machine.removed()).toEqual([]);
});

test("with an earlier release's annotations, the names that no known rule explains are held", async () => {
  const machine = await createReader();
  machine.sysfs.plugUsb("1-3", { id: "1546:01a8" });
  await createRule(cluster, "meter", METER);
  await machine.once(...ON);
  await machine.edit({ annotations: { "hwlabel/health": null } });
  await machine.start([...ON, `--kubeconfig=${machine.withoutRight.kubeconfig}`]).ready();
  machine.sysfs.unplugUsb("1-3");
  await machine.hasNames({ "meter.count": 1 });
  expect(JSON.parse((await machine.annotations())["hwlabel/health"]).deviceRules).toEqual(["meter"]);
});

test("the labels of objects stay when the definition is deleted, until there is a list again, and no others", async () => {
  const machine = await createReader();
  machine.sysfs.plugUsb("1-3", { id: "1546:01a8" });
  await createRule(cluster, "meter", METER);
  const agent = machine.start(["--device-rules=names"]);
  await agent.ready();
  await cluster.request("DELETE", DEFINITION_PATH);
  await agent.waitForLog(/no CustomResourceDefinition/);
  await agent.stop();

  machine.sysfs.unplugUsb("1-3");
  const restarted = machine.start(ON);
  await restarted.waitForLog(/no CustomResourceDefinition/);
  await restarted.passes();
  await machine.hasNames({ "meter.count": 1 });
  expect((await machine.removed()).filter((key) => key.includes("meter"))).toEqual([]);
  expect(await machine.problems()).toEqual([expect.stringMatching(/^device-rules: .*no CustomResourceDefinition/)]);
  await defineDeviceRules(cluster);
  await machine.hasNames({});
  expect(await machine.problems()).toEqual([]);
});
