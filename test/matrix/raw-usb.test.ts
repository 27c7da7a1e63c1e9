import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { CLAIMS, request } from "../support/claims.ts";
import { openWithLibusb } from "../support/guest/libusb.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { scenario } from "../support/scenario.ts";

const IDS = { probe: "1209:0001", gauge: "1209:0002", scope: "1209:0003", private: "1209:0004" };
type Name = keyof typeof IDS;
const OFFERED = ["probe", "gauge", "scope"] as const;
const AS_ROOT = { securityContext: { runAsUser: 0 } };

let node: TestNode;

beforeAll(async () => {
  node = await startNode();
  const level = "pod-security.kubernetes.io/enforce=privileged";
  await node.cluster.kubectl(["label", "--overwrite", "namespace", "default", level]);
  for (const [name, id] of Object.entries(IDS))
    await node.guest.gadgets.plug(name, { id, serial: name, functions: ["vendor"] });
});
afterAll(() => node?.stop());
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await node.report());
});

const listed = (...names: Name[]) => names.map((name) => `${IDS[name]} ${name}`);
const opens = async (pod: string) => (await openWithLibusb(node, pod)).opened;

for (const api of ["device-plugin", "dra"]) {
  /** With DRA, each device has a claim of its own, so that the container combines several CDI specs. */
  async function createPod(pod: string, names: Name[], container = {}, spec = {}) {
    if (api === "device-plugin") {
      const limits = Object.fromEntries(names.map((name) => [`hwlabel/${name}`, 1]));
      return node.pods.create(pod, { ...container, resources: { limits } }, spec);
    }
    for (const name of names) {
      const devices = { requests: [request("usb", name)] };
      await node.cluster.request("POST", CLAIMS, { metadata: { name: `${pod}-${name}` }, spec: { devices } });
    }
    const resourceClaims = names.map((name) => ({ name, resourceClaimName: `${pod}-${name}` }));
    const claims = names.map((name) => ({ name }));
    return node.pods.create(pod, { ...container, resources: { claims } }, { ...spec, resourceClaims });
  }

  scenario(`raw USB through ${api} works in every kind of container`, async (step) => {
    await step("a restricted container opens its two devices, and is refused one that another pod holds", async () => {
      await node.install({
        plugin: { enabled: true, api },
        rules: OFFERED.map((name) => ({ name, match: { usb: IDS[name] } })),
        offer: OFFERED.map((name) => ({ name, files: ["usb"], shares: 4 })),
      });
      await createPod("two", ["probe", "gauge"]);
      await createPod("root", ["scope"], AS_ROOT, AS_ROOT);
      expect(await openWithLibusb(node, "two")).toEqual({
        opened: listed("probe", "gauge"),
        errors: ["LIBUSB_ERROR_ACCESS"],
      });
    });

    await step("root with the default capabilities opens no more than its own device", async () => {
      expect(await node.pods.exec("root", "id -u")).toBe("0\n");
      expect(await openWithLibusb(node, "root")).toEqual({ opened: listed("scope"), errors: ["LIBUSB_ERROR_IO"] });
    });

    const privileged = { securityContext: { privileged: true } };
    await step("a privileged container starts, and opens its own device", async () => {
      await createPod("privileged", ["probe"], privileged, AS_ROOT);
      expect(await opens("privileged")).toEqual(listed("probe"));
    });

    await step("so does one that still mounts the host's /dev/bus/usb, which stays as it was", async () => {
      const onHost = () => node.guest.exec("ls -lAR /dev/bus/usb | cut -c 1-10");
      const before = await onHost();
      await createPod(
        "mounting",
        ["probe"],
        { ...privileged, volumeMounts: [{ name: "usb", mountPath: "/dev/bus/usb" }] },
        { ...AS_ROOT, volumes: [{ name: "usb", hostPath: { path: "/dev/bus/usb" } }] },
      );
      expect(await opens("mounting")).toContain(listed("probe")[0]);
      expect(await onHost()).toBe(before);
    });

    await step("a device that arrives on a new bus is refused, and the containers still restart", async () => {
      await node.guest.plug("qemu-xhci", `late-${api}`);
      await node.plugSerial(`stick-${api}`, { bus: `late-${api}.0` });
      await node.pods.crash("privileged");
      expect(await opens("privileged")).toEqual(listed("probe"));
      expect((await openWithLibusb(node, "two")).errors).toEqual(["LIBUSB_ERROR_ACCESS"]);
    });

    await step("after two devices have swapped ports, each restarted container opens its own", async () => {
      const [first, second] = api === "dra" ? [0, 2] : [2, 0];
      await node.guest.gadgets.unplug("scope");
      await node.guest.gadgets.replug("probe", { port: first });
      await node.guest.gadgets.replug("scope", { port: second });
      for (const pod of ["two", "root"]) await node.pods.crash(pod);
      expect([await opens("two"), await opens("root")]).toEqual([listed("probe", "gauge"), listed("scope")]);
      await node.pods.remove("two", "root", "privileged", "mounting");
    });
  });
}
