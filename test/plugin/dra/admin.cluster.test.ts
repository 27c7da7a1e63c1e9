import { afterAll, beforeAll, expect, test } from "vitest";
import { ALLOCATIONS, parseAllocations } from "../../../agent/core/inventory/allocations.ts";
import { CLAIMS, request } from "../../support/claims.ts";
import { type ControlPlane, startControlPlane } from "../../support/control-plane/control-plane.ts";
import { waitFor } from "../../support/wait.ts";
import { ftdi } from "../machine.ts";
import { METER } from "../rig.ts";
import { createDraRig } from "./rig.ts";

const POLL = { timeout: 60_000 };

let cluster: ControlPlane;
beforeAll(async () => {
  cluster = await startControlPlane({ scheduler: true });
  await cluster.kubectl(["label", "namespace", "default", "resource.kubernetes.io/admin-access=true"]);
  await cluster.request("POST", "/apis/resource.k8s.io/v1/deviceclasses", {
    metadata: { name: "meter.hwlabel" },
    spec: {},
  });
});
afterAll(() => cluster?.stop());

test("admin claims get each device once and take no share, before and after an ordinary claim", async () => {
  const rig = await createDraRig(cluster, { rules: [METER], offer: [{ name: "meter", shares: 4 }] });
  const stick = ftdi("A");
  rig.machine.plug(stick, "0/1");
  const plugin = await rig.start({ annotates: true });
  await rig.until(4);

  /** The real scheduler allocates, and the test does the kubelet's part. */
  async function run(name: string, options: object = {}) {
    const requests = [request("stick", "meter", undefined, options)];
    await cluster.request("POST", CLAIMS, { metadata: { name }, spec: { devices: { requests } } });
    await cluster.request("POST", "/api/v1/namespaces/default/pods", {
      metadata: { name },
      spec: { resourceClaims: [{ name, resourceClaimName: name }], containers: [{ name, image: "localhost/a" }] },
    });
    const { metadata } = await waitFor(`the allocation of ${name}`, async () => {
      const claim = await cluster.request("GET", `${CLAIMS}/${name}`);
      return claim.status.reservedFor && claim;
    });
    const claim = { namespace: "default", name, uid: metadata.uid };
    const [outcome] = await rig.prepare(claim);
    expect(outcome.error).toBe("");
    const container = {
      pod: name,
      name,
      claims: [{ ...claim, devices: outcome.devices.map(({ name }) => ({ name })) }],
    };
    rig.kubelet.containers.add(container);
    return { claim, outcome, container };
  }
  const admin = { adminAccess: true, allocationMode: "All" };
  const pods = [await run("monitor", admin), await run("exporter", admin), await run("app"), await run("late", admin)];

  expect(pods.map(({ outcome }) => outcome.devices.length)).toEqual([4, 4, 1, 4]);
  for (const { outcome } of pods) {
    expect(new Set(outcome.devices.flatMap(({ cdiNames }) => cdiNames)).size).toBe(1);
    expect(rig.startContainer(outcome)).toEqual({ "/dev/hwlabel/meter": stick });
  }
  const reported = async () =>
    parseAllocations((await cluster.node(rig.node)).metadata.annotations?.[ALLOCATIONS]).devices;
  const onlyTheApp = [{ held: 1, free: 3, holders: [{ pod: "app" }] }];
  await expect.poll(reported, POLL).toMatchObject(onlyTheApp);

  await rig.unprepare(pods[0].claim);
  rig.kubelet.containers.delete(pods[0].container);
  await plugin.stop();
  const { controller, allocator } = await rig.start({ annotates: true });
  await allocator.refresh();
  const ofAdmins = controller.plan.allocations.filter(({ adminClaim }) => adminClaim);
  expect([ofAdmins.length, controller.plan.allocations.length]).toEqual([8, 9]);
  await expect.poll(reported, POLL).toMatchObject(onlyTheApp);
  for (const { outcome } of pods.slice(1)) expect(rig.startContainer(outcome)).toEqual({ "/dev/hwlabel/meter": stick });
});
