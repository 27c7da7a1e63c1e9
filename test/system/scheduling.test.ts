import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { startHwlabel } from "../support/product.ts";
import { scratchDir } from "../support/scratch.ts";
import { FakeSysfs } from "../support/sysfs.ts";

const PODS = "/api/v1/namespaces/default/pods";
const POLL = { timeout: 120_000, interval: 200 };

let cluster: ControlPlane;

beforeAll(async () => {
  cluster = await startControlPlane({ scheduler: true });
});

afterAll(() => cluster?.stop());

async function startMachine(name: string) {
  const sysfs = new FakeSysfs(scratchDir());
  await cluster.createNode(name);
  const { kubeconfig } = await cluster.serviceAccount(name);
  const flags = ["--kubeconfig", kubeconfig, "--node-name", name, "--sysfs-root", sysfs.root];
  const agent = startHwlabel(["run", ...flags, "--poll-schedule", "* * * * * *"]);
  onTestFinished(async () => void (await agent.stop()));
  await agent.waitForLog(/labels are up to date/);
  return sysfs;
}

function createPod(name: string, placement: object) {
  return cluster.request("POST", PODS, {
    metadata: { name },
    spec: { containers: [{ name, image: "localhost/never-run" }], ...placement },
  });
}

function requiring(expression: object) {
  const requiredDuringSchedulingIgnoredDuringExecution = { nodeSelectorTerms: [{ matchExpressions: [expression] }] };
  return { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution } } };
}

/** The pod's Node, or else the scheduler's verdict. */
async function placeOf(name: string) {
  const { spec, status } = await cluster.request("GET", `${PODS}/${name}`);
  return spec.nodeName ?? `${status.phase}: ${status.conditions?.[0].message}`;
}

const WAITING = /^Pending: .*2 node\(s\) didn't match Pod's node affinity\/selector/;

test("pods that ask for a device are Pending, and bind to the Node on which it appears", async () => {
  const [attic, cellar] = [await startMachine("attic"), await startMachine("cellar")];
  await createPod("selector", { nodeSelector: { "hwlabel/usb.0403.6001": "true" } });
  await createPod("affinity", requiring({ key: "hwlabel/pci.10de.2204", operator: "Exists" }));
  await createPod("two", requiring({ key: "hwlabel/usb.0403.6001.count", operator: "Gt", values: ["1"] }));
  for (const pod of ["selector", "affinity", "two"]) await expect.poll(() => placeOf(pod), POLL).toMatch(WAITING);

  cellar.plugUsb("1-1", { id: "0403:6001" });
  await expect.poll(() => placeOf("selector"), POLL).toBe("cellar");
  expect(await placeOf("affinity")).toMatch(WAITING);

  attic.plugPci("0000:01:00.0", { id: "10de:2204", class: "0300" });
  await expect.poll(() => placeOf("affinity"), POLL).toBe("attic");
  expect(await placeOf("two")).toMatch(WAITING);

  cellar.plugUsb("1-2", { id: "0403:6001" });
  await expect.poll(() => placeOf("two"), POLL).toBe("cellar");
});
