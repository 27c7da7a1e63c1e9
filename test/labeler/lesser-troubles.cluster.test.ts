import { spawn } from "node:child_process";
import { once } from "node:events";
import { openSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ADAPTER_LABELS, createMachine, SENSOR, SENSOR_LABELS, useControlPlane } from "../support/agent.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { executable, runHwlabel } from "../support/product.ts";
import { scratchFile } from "../support/scratch.ts";
import { waitFor } from "../support/wait.ts";

const cluster = useControlPlane();
const BOTH = { ...ADAPTER_LABELS, ...SENSOR_LABELS };
const timesSaid = (agent: { logs: () => { msg: string }[] }, pattern: RegExp) =>
  agent.logs().filter(({ msg }) => pattern.test(msg)).length;

test("while a patch is stalled in the API server, the metrics show every plug", async () => {
  const machine = await createMachine(cluster);
  const proxy = await startFaultProxy(cluster);
  onTestFinished(proxy.stop);
  const kubeconfig = cluster.writeKubeconfig({ token: machine.account.token }, proxy.url);
  const agent = machine.start([`--kubeconfig=${kubeconfig}`, "--listen=127.0.0.1:0"]);
  await agent.ready();
  proxy.silence();
  for (const count of [2, 3]) {
    machine.sysfs.plugUsb(`1-${count}`, SENSOR);
    await waitFor("the plug", async () => (await agent.get("/metrics")).text.includes(`{bus="usb"} ${count}\n`));
  }
  expect(await machine.labels()).toEqual(ADAPTER_LABELS);
  expect((await agent.get("/metrics")).text, "no request has timed out yet").toContain('{kind="api"} 0\n');
  proxy.cut();
  await machine.hasLabels({ ...BOTH, "hwlabel/usb.1234.5678.count": "2" });
});

test.each([
  ["only the small annotations", 260, ["filler", "hwlabel/health", "hwlabel/owned"], /no room for hwlabel\/devices/],
  ["no annotation", 20, ["filler"], /no room for hwlabel\/owned/],
])("a Node with room for %s gets its labels, and the agent says so once", async (_what, room, kept, warning) => {
  const machine = await createMachine(cluster);
  await machine.edit({ annotations: { filler: "a".repeat(256 * 1024 - room) } });
  const agent = machine.start(["--removal-grace=0"]);
  await machine.hasLabels(ADAPTER_LABELS);
  machine.sysfs.plugUsb("1-1", SENSOR);
  await machine.hasLabels(SENSOR_LABELS);
  await agent.passes();
  expect([Object.keys(await machine.annotations()), timesSaid(agent, warning)]).toEqual([kept, 1]);

  await machine.edit({ annotations: { filler: null } });
  await waitFor("all annotations", async () => Object.keys(await machine.annotations()).length === 3);
});

test.each(["closed", "on a full disk", "never read"])("with standard error %s, the agent goes on", async (how) => {
  const machine = await createMachine(cluster);
  const flags = [`--node-name=${machine.name}`, `--sysfs-root=${machine.sysfs.root}`, "--poll-schedule=* * * * * *"];
  const agent = spawn(process.execPath, [executable, "run", ...flags, "--log-level=debug"], {
    env: { KUBECONFIG: machine.account.kubeconfig },
    stdio: ["ignore", "ignore", how === "on a full disk" ? openSync("/dev/full", "w") : "pipe"],
  });
  onTestFinished(() => void agent.kill("SIGKILL"));
  if (how === "closed") agent.stderr?.destroy();
  await machine.hasLabels(ADAPTER_LABELS);
  machine.sysfs.plugUsb("1-2", SENSOR);
  await machine.hasLabels(BOTH);
  agent.kill();
  expect(await once(agent, "exit")).toEqual([0, null]);
});

test("a rules file that the config names before it exists is loaded once it does", async () => {
  const machine = await createMachine(cluster);
  const config = scratchFile("c.yaml", "");
  const rules = `${dirname(scratchFile("other", ""))}/rules.yaml`;
  const agent = machine.start([`--config=${config}`]);
  await agent.ready();
  writeFileSync(config, `nfdRules: ${rules}`);
  await agent.waitForLog(/last good one stays.*rules\.yaml/);
  const matchFeatures = [{ feature: "usb.device", matchExpressions: { vendor: { op: "In", value: ["0403"] } } }];
  const spec = { rules: [{ name: "late", labels: { late: "true" }, matchFeatures }] };
  writeFileSync(rules, JSON.stringify({ apiVersion: "nfd.k8s-sigs.io/v1alpha1", kind: "NodeFeatureRule", spec }));
  await machine.hasLabels({ ...ADAPTER_LABELS, "feature.node.kubernetes.io/late": "true" });
});

test("a controller that keeps removing a label gets one warning, and the label comes back each time", async () => {
  const machine = await createMachine(cluster);
  const agent = machine.start();
  await agent.ready();
  for (let round = 0; round < 6; round++) {
    await machine.edit({ labels: { "hwlabel/usb.0403.6001": null } });
    await machine.hasLabels(ADAPTER_LABELS);
  }
  expect(timesSaid(agent, /^something else keeps changing hwlabel\/usb\.0403\.6001 on/)).toBe(1);
});

test("controls and bidirectional marks in a device's text are escaped in annotations, Events, logs and tables", async () => {
  const machine = await createMachine(cluster);
  const agent = machine.start(["--removal-grace=0"]);
  await agent.ready();
  const product = "a\u009b2J\u202eb\u2066c";
  for (const port of ["1-2", "1-3"]) machine.sysfs.plugUsb(port, { ...SENSOR, product, serial: `${port}\u200f` });
  await machine.hasLabels({ ...BOTH, "hwlabel/usb.1234.5678.count": "2" });
  machine.sysfs.unplugUsb("1-3");
  await machine.hasLabels(BOTH);
  await agent.waitForLog(/has left/);
  const events = await waitFor("the Event", async () => {
    const text = await cluster.kubectl(["get", "events", `--field-selector=involvedObject.name=${machine.name}`]);
    return text.includes("DeviceRemoved") && text;
  });
  const annotation = (await machine.annotations())["hwlabel/devices"];
  const tables = await Promise.all(
    ["table", "json", "yaml"].map((format) =>
      runHwlabel(["devices", "--node", machine.name, "-o", format, "--kubeconfig", cluster.kubeconfig]),
    ),
  );
  for (const text of [annotation, events, agent.output.stderr, ...tables.map(({ stdout }) => stdout)]) {
    expect(text).toContain("a\\u009b2J\\u202eb\\u2066c");
    expect(text).not.toMatch(/[\u0080-\u009f\p{Cf}]/u);
  }
  expect(JSON.parse(annotation).departures).toMatchObject([{ product }]);
});
