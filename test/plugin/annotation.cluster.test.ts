import { expect, test } from "vitest";
import { ALLOCATIONS, parseAllocations } from "../../agent/core/inventory/allocations.ts";
import { useControlPlane } from "../support/agent.ts";
import { waitFor } from "../support/wait.ts";
import { createDraRig } from "./dra/rig.ts";
import { ftdi } from "./machine.ts";
import { METER } from "./rig.ts";

const cluster = useControlPlane();
const POLL = { timeout: 60_000 };
const CONFIG = { rules: [METER], offer: ["meter", "zigbee"] };
const TIME = expect.stringMatching(/^\d{4}-.*Z$/);
const HOLDER = { namespace: "default", pod: "pod", container: "app", since: TIME };

async function startWithStick(api: "device-plugin" | "dra", runtime?: string) {
  const rig = await createDraRig(cluster, CONFIG, runtime);
  const mine = ftdi("A1");
  rig.machine.plug(mine, "0/1");
  const start = () => rig.start({ api, annotates: true });
  const plugin = await start();
  const text = async () => (await cluster.node(rig.node)).metadata.annotations?.[ALLOCATIONS];
  const device = async () => parseAllocations(await text()).devices?.find(({ entry }) => entry.port === "1-1");
  const { id } = await waitFor("the annotation", device);
  return {
    ...{ rig, plugin, start, mine, text, device, id },
    patches: async () => (await rig.writes()).filter(({ resource }) => resource === "nodes").length,
  };
}

test("it lists the offers, a device and its holder, and says since when the device is away", async () => {
  const { rig, plugin, start, mine, text, device, id, patches } = await startWithStick("device-plugin");
  const entry = { bus: "usb", vendorId: "0403", productId: "6001", serial: "A1", port: "1-1" };
  expect(JSON.parse(await text())).toEqual({
    ...{ version: 1, api: "device-plugin", prefix: "hwlabel", problems: [], offers: ["meter", "zigbee"] },
    devices: [{ id, name: "meter", entry, shares: 1, held: 0, free: 1, holders: [] }],
  });

  await (await rig.kubelet.watch("hwlabel/meter")).allocate(`${id}-0`);
  await expect.poll(device, POLL).toMatchObject({ held: 1, free: 0, holders: [HOLDER] });
  rig.machine.unplug(mine);
  const problem = { cause: "absent", message: "is not plugged in", since: TIME };
  await expect.poll(device, POLL).toMatchObject({ entry, problem, holders: [HOLDER] });

  const [away, writes] = [await device(), await patches()];
  await plugin.stop();
  await (await start()).allocator.refresh();
  rig.configure({ ...CONFIG, offer: ["meter"] });
  await expect.poll(async () => JSON.parse(await text()).offers, POLL).toEqual(["meter"]);
  expect([await device(), await patches()]).toEqual([away, writes + 1]);
});

test("a runtime with no CDI, and a name that is dropped while it is held, are each a device's problem", async () => {
  const old = await startWithStick("dra", "containerd://1.6.20");
  await expect.poll(old.device, POLL).toMatchObject({ free: 0, problem: { cause: "no-cdi" } });

  const { rig, device, id } = await startWithStick("device-plugin");
  await (await rig.kubelet.watch("hwlabel/meter")).allocate(`${id}-0`);
  rig.configure({ offer: ["zigbee"] });
  await expect.poll(device, POLL).toMatchObject({ name: "meter", problem: { cause: "unmatched" }, holders: [HOLDER] });
});

test("it is repaired, obeys deviceAnnotation, and gives way to the Node's other annotations", async () => {
  const { rig, plugin, text } = await startWithStick("device-plugin");
  const annotate = (annotations) =>
    cluster.request("PATCH", `/api/v1/nodes/${rig.node}`, { metadata: { annotations } });
  const whole = await text();
  await annotate({ [ALLOCATIONS]: "?" });
  await expect.poll(text, POLL).toBe(whole);

  await annotate({ large: "x".repeat(250 * 1024) });
  await expect.poll(text, POLL).toBeUndefined();
  expect(plugin.said(/leave no room/)).toHaveLength(1);
  await annotate({ large: null });

  rig.configure({ ...CONFIG, deviceAnnotation: "no-serials" });
  await expect.poll(text, POLL).toBe(whole.replace('"serial":"A1",', ""));
  rig.configure({ ...CONFIG, deviceAnnotation: "off" });
  await expect.poll(text, POLL).toBeUndefined();
});

test("a broken config is the plugin's problem until it is mended, and is reported with deviceAnnotation off too", async () => {
  const { rig, text } = await startWithStick("device-plugin");
  const report = async () => parseAllocations(await text());
  const problems = [{ cause: "config", message: expect.stringContaining("offer[0].shares") }];
  const breakConfig = () => rig.configure({ offer: [{ name: "zigbee", shares: 0 }] });

  breakConfig();
  await expect.poll(report, POLL).toMatchObject({ problems, offers: ["meter", "zigbee"] });
  rig.configure({ ...CONFIG, deviceAnnotation: "off" });
  await expect.poll(report, POLL).toBe("absent");
  breakConfig();
  await expect.poll(report, POLL).toMatchObject({ problems, offers: [], devices: [], omitted: 3 });
});

test("a plugin that stops takes its resources from the scheduler, and leaves the others", async () => {
  const { rig, plugin } = await startWithStick("device-plugin");
  const allocatable = { cpu: "2", "hwlabel/meter": "1" };
  await cluster.request("PATCH", `/api/v1/nodes/${rig.node}/status`, { status: { allocatable } });
  await (await rig.kubelet.watch("hwlabel/meter")).until(1);

  await plugin.stop();

  expect((await cluster.node(rig.node)).status.allocatable).toMatchObject({ cpu: "2", "hwlabel/meter": "0" });
});

test("devices are handed out while the API server is down, and the plugin is not ready until its annotation catches up", async () => {
  const { rig, plugin, device, id } = await startWithStick("device-plugin");
  await cluster.stopApi("SIGKILL");
  await waitFor("a warning", () => plugin.said(/hwlabel\/allocations, and will keep trying/).length);

  const meter = await rig.kubelet.watch("hwlabel/meter");
  await meter.allocate(`${id}-0`);
  await meter.preStart(`${id}-0`);
  await rig.kubelet.watch("hwlabel/zigbee");
  await waitFor("both names to be registered", () =>
    ["meter", "zigbee"].every((name) => plugin.readiness.isRegistered(name)),
  );
  await expect.poll(() => plugin.status.ready, POLL).toBe(false);

  await cluster.startApi();
  await expect.poll(device, POLL).toMatchObject({ holders: [HOLDER] });
  await expect.poll(() => plugin.status.ready, POLL).toBe(true);
});
