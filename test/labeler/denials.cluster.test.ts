import { expect, onTestFinished, test } from "vitest";
import { ADAPTER_LABELS, createMachine, SENSOR, SENSOR_LABELS, useControlPlane } from "../support/agent.ts";
import { scratchFile } from "../support/scratch.ts";
import { waitFor } from "../support/wait.ts";

const cluster = useControlPlane();
const GROUP = "/apis/admissionregistration.k8s.io/v1";
const ALLOWED = { ...ADAPTER_LABELS, "hwlabel/meter": "true", "hwlabel/meter.count": "1" };

/** Denies every label under `prefix`, and gives the way to lift that. */
async function deny(prefix: string, node: string) {
  const metadata = { name: prefix };
  const resourceRules = [{ apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["nodes"] }];
  const expression = `!has(object.metadata.labels) || !object.metadata.labels.exists(key, key.startsWith('${prefix}/'))`;
  await cluster.request("POST", `${GROUP}/validatingadmissionpolicies`, {
    metadata,
    spec: { matchConstraints: { resourceRules }, validations: [{ expression }] },
  });
  await cluster.request("POST", `${GROUP}/validatingadmissionpolicybindings`, {
    metadata,
    spec: { policyName: prefix, validationActions: ["Deny"] },
  });
  const lift = async () =>
    void (await cluster.tryRequest("DELETE", `${GROUP}/validatingadmissionpolicybindings/${prefix}`));
  onTestFinished(lift);
  const probe = { metadata: { labels: { [`${prefix}/a`]: "a" } } };
  await waitFor(
    "the policy",
    async () => (await cluster.tryRequest("PATCH", `/api/v1/nodes/${node}?dryRun=All`, probe)).status === 422,
  );
  return lift;
}

function configWith(keys: string[]) {
  const labels = Object.fromEntries(keys.map((key) => [key, "a"]));
  return scratchFile("c.json", JSON.stringify({ rules: [{ name: "meter", match: { usb: "0403:6001" }, labels }] }));
}

test("a key that admission denies holds back no other, and is written once it is allowed", async () => {
  const machine = await createMachine(cluster);
  const lift = await deny("example.com", machine.name);
  const config = configWith(["example.com/meter"]);
  expect(await machine.once(`--config=${config}`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("denies example.com/meter"),
  });
  expect(await machine.labels()).toEqual(ALLOWED);

  const agent = machine.start([`--config=${config}`]);
  await agent.waitForLog(/denies example\.com\/meter/);
  machine.sysfs.plugUsb("1-2", SENSOR);
  await machine.hasLabels({ ...ALLOWED, ...SENSOR_LABELS });
  await lift();
  await machine.hasLabels({ ...ALLOWED, ...SENSOR_LABELS, "example.com/meter": "a" });
});

test("with 100 labels denied, the others get through, and the search stays within a burst of 20 and one a second", async () => {
  const machine = await createMachine(cluster);
  await deny("example.org", machine.name);
  machine.start([`--config=${configWith(Array.from({ length: 100 }, (_, n) => `example.org/key-${n}`))}`]);
  const patches = async () => (await machine.requests()).filter(({ verb }) => verb === "patch");
  await machine.hasLabels(ALLOWED);
  await waitFor("the burst to be spent", async () => (await patches()).length > 21);
  machine.sysfs.plugUsb("1-2", SENSOR);
  await machine.hasLabels({ ...ALLOWED, ...SENSOR_LABELS });

  const [{ receivedAt: start }] = await machine.requests();
  const sent = await patches();
  expect(sent.findIndex(({ write, code }) => write && code === 200)).toBeLessThan(8);
  for (const [index, { receivedAt }] of sent.entries()) expect(index).toBeLessThan(21 + (receivedAt - start) / 1000);
});
