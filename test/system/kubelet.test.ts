import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { recordLabels } from "../support/control-plane/watch.ts";
import { type Guest, startGuest } from "../support/guest/guest.ts";
import { NODE, podLogs, SLEEPER_IMAGE, startKubelet } from "../support/guest/kubelet.ts";
import { imageArchive } from "../support/image/image.ts";

const INSTALL = join(import.meta.dirname, "../../manifests/install.yaml");
const AGENT = "system:serviceaccount:hwlabel:hwlabel";
const POLL = { timeout: 300_000, interval: 500 };

let cluster: ControlPlane;
let guest: Guest;

beforeAll(async () => {
  const archive = await imageArchive();
  cluster = await startControlPlane({ scheduler: true, controllers: true });
  guest = await startGuest(cluster.port);
  await startKubelet(guest, cluster, [archive]);
});

afterAll(() => Promise.all([guest?.stop(), cluster?.stop()]));

afterEach(async ({ task }) => {
  if (task.result?.state !== "fail") return;
  console.error(await cluster.kubectl(["describe", "pods", "--all-namespaces"]), await podLogs(guest, "hwlabel"));
});

const inNamespace = (...args: string[]) => cluster.kubectl(["--namespace=hwlabel", ...args]);
const rollout = () => inNamespace("rollout", "status", "daemonset/hwlabel", "--timeout=300s");
const agentWrites = async () => (await cluster.audit(AGENT)).filter(({ write }) => write);

async function workload() {
  return (await cluster.request("GET", "/api/v1/namespaces/default/pods?fieldSelector=status.phase!=Failed")).items[0];
}

async function agentPod() {
  const { items } = await cluster.request("GET", "/api/v1/namespaces/hwlabel/pods");
  expect(items).toHaveLength(1);
  const { ready, restartCount } = items[0].status.containerStatuses[0];
  return { uid: items[0].metadata.uid, ready, restartCount };
}

// These are the steps of one story, and each needs those before it.

test("install.yaml rolls out and turns Ready in a namespace that enforces the restricted profile", async () => {
  await cluster.kubectl(["apply", "--warnings-as-errors", "--filename", INSTALL]);
  await rollout();

  const privileged = inNamespace("run", "probe", `--image=${SLEEPER_IMAGE}`, "--privileged", "--dry-run=server");
  await expect(privileged).rejects.toThrow(/violates PodSecurity "restricted/);
  expect(await agentPod()).toMatchObject({ ready: true, restartCount: 0 });
  expect(await cluster.labels(NODE)).toMatchObject({ "hwlabel/pci.1af4.1000": "true" });
  await expect.poll(() => podLogs(guest, "hwlabel"), POLL).toContain("listening for kernel events");
});

test("a workload pinned to 0403:6001 is Pending until the adapter is plugged in, and then runs", async () => {
  const labels = { app: "meter" };
  const spec = {
    nodeSelector: { "hwlabel/usb.0403.6001": "true" },
    containers: [{ name: "meter", image: SLEEPER_IMAGE }],
  };
  // No bare Pod: a kubelet that hears of the pod before it hears of the label fails it for good, with NodeAffinity.
  await cluster.request("POST", "/apis/apps/v1/namespaces/default/deployments", {
    metadata: { name: "meter" },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
  const conditions = [{ reason: "Unschedulable", message: expect.stringContaining("node affinity/selector") }];
  await expect.poll(workload, POLL).toMatchObject({ status: { phase: "Pending", conditions } });

  await guest.plug("usb-serial", "adapter", { serial: "A50285BI" });

  await expect.poll(workload, POLL).toMatchObject({ spec: { nodeName: NODE }, status: { phase: "Running" } });
  const description = () => cluster.kubectl(["describe", "node", NODE]);
  await expect.poll(description, POLL).toMatch(/Events:.*DeviceAdded[^\n]*0403:6001/s);
  const inventory = async () => (await cluster.node(NODE)).metadata.annotations["hwlabel/devices"];
  await expect.poll(inventory, POLL).toContain("/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_A50285BI-if00-port0");
});

test("a rolling restart of the agent writes nothing, changes no label and leaves the workload running", async () => {
  const [old, writes, labels] = [await agentPod(), await agentWrites(), await cluster.labels(NODE)];
  const { metadata } = await workload();
  const record = await recordLabels(cluster, NODE);

  await inNamespace("rollout", "restart", "daemonset/hwlabel");
  await rollout();

  const renewed = await agentPod();
  expect(renewed.uid).not.toBe(old.uid);
  expect(renewed.ready).toBe(true);
  expect(labels).toHaveProperty(["hwlabel/usb.0403.6001"]);
  for (const state of record.history()) expect(state.labels).toEqual(labels);
  expect(await agentWrites()).toEqual(writes);
  expect(await workload()).toMatchObject({
    metadata: { uid: metadata.uid },
    status: { phase: "Running", containerStatuses: [{ restartCount: 0 }] },
  });
});

test("a changed ConfigMap is picked up without a rollout", async () => {
  const before = await agentPod();
  const config = "rules:\n  - name: meter\n    match: {usb: 0403:6001, serial: A50285BI}\n";

  await cluster.request("PATCH", "/api/v1/namespaces/hwlabel/configmaps/hwlabel", { data: { "config.yaml": config } });

  await expect.poll(() => cluster.labels(NODE), POLL).toMatchObject({ "hwlabel/meter": "true" });
  expect(await agentPod()).toEqual(before);
});
