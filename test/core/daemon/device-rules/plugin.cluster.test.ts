import { existsSync, writeFileSync } from "node:fs";
import { afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { DEVICE_RULES_PATH } from "../../../../agent/core/config/device-rules/object.ts";
import { SavedRules } from "../../../../agent/core/daemon/device-rules/saved.ts";
import { DeviceRuleWatch } from "../../../../agent/core/daemon/device-rules/watch.ts";
import { connectToCluster } from "../../../../agent/core/kube/client.ts";
import { keyboard, usbDisk } from "../../../plugin/layouts.ts";
import { ftdi } from "../../../plugin/machine.ts";
import { createRig } from "../../../plugin/rig.ts";
import { useControlPlane } from "../../../support/agent.ts";
import { startHwlabel } from "../../../support/product.ts";
import { waitFor } from "../../../support/wait.ts";
import { createRule, defineDeviceRules, READ_RULES } from "../../config/device-rules/objects.ts";

const POLL = { timeout: 60_000 };
const OFFERED_METER = "{match: [{usb: '0403:6001'}], offer: {}}";

const cluster = useControlPlane();
const accounts = {} as Record<"reader" | "noRight", { user: string; kubeconfig: string }>;
beforeAll(async () => {
  await defineDeviceRules(cluster);
  accounts.reader = await cluster.serviceAccount("reader", [READ_RULES]);
  accounts.noRight = await cluster.serviceAccount("no-right", []);
});
afterEach(() => cluster.request("DELETE", DEVICE_RULES_PATH));

async function createNode() {
  const rig = await createRig({ deviceRules: "offers", offer: ["zigbee"] });
  const savedFile = `${rig.kubeletDir}/plugins_registry/hwlabel/.device-rules.json`;
  const resources = async () => (await rig.kubelet.plugins().catch(() => [])).map(({ name }) => name).sort();
  return {
    ...rig,
    savedFile,
    offers: (...names: string[]) => expect.poll(resources, POLL).toEqual(names.map((name) => `hwlabel/${name}`)),
    startAs({ kubeconfig }: { kubeconfig: string }) {
      const connect = () => connectToCluster({ kubeconfig }, {});
      const rules = (status) =>
        new DeviceRuleWatch({ connect, modes: ["offers"], saved: new SavedRules(savedFile, status), status });
      return rig.start({}, { rules });
    },
  };
}

test("an object's offer comes and goes with the object, and outlasts a restart that cannot list it", async () => {
  const { machine, kubelet, reached, startAs, offers } = await createNode();
  const stick = ftdi("A1");
  machine.plug(stick, "0/1");
  const first = await startAs(accounts.reader);
  await offers("zigbee");
  await createRule(cluster, "meter", OFFERED_METER);
  const meter = await kubelet.watch("hwlabel/meter");
  const [id] = await meter.until(1);
  const container = await meter.allocate(id);
  await first.stop();

  const blind = await startAs(accounts.noRight);
  const again = await kubelet.watch("hwlabel/meter");
  await again.until(1);
  expect(again.lists).toEqual([{ [id]: "Healthy" }]);
  await again.preStart(id);
  expect(reached(container)["/dev/hwlabel/meter"]).toBe(stick);
  await waitFor("the warning", () => blind.said(/cannot read the DeviceRules/).length);
  await blind.stop();

  await startAs(accounts.reader);
  await offers("meter", "zigbee");
  await cluster.request("DELETE", `${DEVICE_RULES_PATH}/meter`);
  await offers("zigbee");
});

test("if the saved list is lost too, a held device is the same device once the objects are back", async () => {
  const { machine, kubelet, reached, startAs, offers, savedFile } = await createNode();
  const [mine, twin] = [ftdi("A1"), ftdi("A1")];
  machine.plug(mine, "0/1");
  await createRule(cluster, "meter", OFFERED_METER);
  const first = await startAs(accounts.reader);
  const meter = await kubelet.watch("hwlabel/meter");
  const [id] = await meter.until(1);
  const container = await meter.allocate(id);
  await first.stop();
  writeFileSync(savedFile, '{"version":1,"objects":[{"meta');
  machine.plug(twin, "0/2");

  const blind = await startAs(accounts.noRight);
  await offers("zigbee");
  expect(blind.said(/the offers of DeviceRules wait for the API server/)).toHaveLength(1);
  await blind.stop();

  await startAs(accounts.reader);
  const again = await kubelet.watch("hwlabel/meter");
  expect(await again.until(2)).toContain(id);
  await again.preStart(id);
  expect(reached(container)["/dev/hwlabel/meter"]).toBe(mine);
});

test("with no list at all, a device of the file's offer is withdrawn when it leaves", async () => {
  const { machine, kubelet, startAs } = await createNode();
  const stick = { ...ftdi("Z1"), id: "10c4:ea60", product: "Sonoff Zigbee 3.0 USB Dongle Plus" };
  machine.plug(stick, "0/1");
  await startAs(accounts.noRight);
  const zigbee = await kubelet.watch("hwlabel/zigbee");
  const [id] = await zigbee.until(1);
  machine.unplug(stick);
  await zigbee.until(0, 1);
  await expect(zigbee.preStart(id)).rejects.toThrow("is not plugged in");
});

test("an object cannot reach a disk or a keyboard, by their files, by raw USB or through with", async () => {
  const { machine, kubelet, startAs } = await createNode();
  const [disk, keys] = [usbDisk(), keyboard()];
  for (const [index, stick] of [disk, keys, ftdi("A1")].entries()) machine.plug(stick, `0/${index + 1}`);
  await createRule(cluster, "disk", { match: [{ usb: disk.id }] });
  await createRule(cluster, "keys", { match: [{ usb: keys.id }], offer: { files: ["usb", "hidraw", "other"] } });
  await createRule(cluster, "meter", { match: [{ usb: "0403:6001" }], offer: { with: ["disk"] } });
  await startAs(accounts.reader);
  for (const name of ["keys", "meter"]) await (await kubelet.watch(`hwlabel/${name}`)).until(0, 1);
});

test("the executable offers from its saved list with no credentials, and forgets the list when it is turned off", async () => {
  const { machine, kubeletDir, runDir, offers, savedFile } = await createNode();
  await createRule(cluster, "meter", OFFERED_METER);
  async function run(mode: string, flags: string[], ...names: string[]) {
    const folders = [`--sysfs-root=${machine.root}`, `--kubelet-dir=${kubeletDir}`, `--run-dir=${runDir}`];
    const plugin = startHwlabel([
      "plugin",
      `--config=${kubeletDir}/../config.json`,
      `--device-rules=${mode}`,
      `--cgroup-dir=${machine.root}`,
      ...folders,
      ...flags,
    ]);
    onTestFinished(() => void plugin.stop("SIGKILL"));
    await offers(...names);
    expect(await plugin.stop()).toMatchObject({ code: 0 });
  }
  const asReader = [`--kubeconfig=${accounts.reader.kubeconfig}`];
  const listCount = async () =>
    (await cluster.audit(accounts.reader.user)).filter(({ resource }) => resource === "devicerules").length;

  await run("offers", asReader, "meter", "zigbee");
  await run("offers", [], "meter", "zigbee");
  await run("off", asReader, "zigbee");
  expect(existsSync(savedFile)).toBe(false);
  const before = await listCount();
  await run("names", asReader, "zigbee");
  expect(await listCount()).toBe(before);
});
