import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { parse } from "yaml";
import { yamlBlocksOf } from "../docs/pages.ts";
import { recipe } from "../docs/recipes.ts";
import { release } from "../manifests/release.ts";
import { NODE } from "../support/guest/kubelet.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { GADGETS } from "../support/guest/peripherals.ts";
import { IDLE } from "../support/guest/pods.ts";
import { IMAGE_NAME } from "../support/image/image.ts";
import { runHwlabel } from "../support/product.ts";
import { scenario } from "../support/scenario.ts";

const POLL = { timeout: 400_000, interval: 1000 };

let node: TestNode;

beforeAll(async () => {
  node = await startNode();
});
afterAll(() => node?.stop());
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await node.report());
});

const kubectl = (...args: string[]) => node.cluster.kubectl(args);
const hwlabel = async (...args: string[]) =>
  (await runHwlabel(args, { env: { KUBECONFIG: node.cluster.kubeconfig } })).stdout;

/** Installs a recipe's values and applies its workload. Gives the name of the app's pod. */
async function follow(name: string, app: string, edit?: (text: string) => string) {
  const { values, workload } = recipe(name);
  await node.install(values);
  await node.applyExample(workload, edit);
  return node.pods.ofApp(app);
}

scenario("the manual's steps work as they are written", async (step) => {
  await step("Getting started goes from an install to a pod that opens its stick", async () => {
    const [, { image: _ownRegistry, ...values }, pod] = yamlBlocksOf("docs/getting-started.md").map(({ text }) =>
      parse(text),
    );
    await release(node.cluster, {});
    await expect.poll(() => hwlabel("status"), POLL).toContain("No problems found.");

    await node.plugSerial("adapter", { serial: "A50285BI" });
    await expect.poll(() => hwlabel("devices"), POLL).toMatch(/^guest +usb +0403:6001 /m);
    expect(await kubectl("get", "nodes", "--selector", "hwlabel/usb.0403.6001")).toContain(NODE);

    const { rules } = parse(await hwlabel("rule", "meter", "0403:6001", "--node", NODE));
    await release(node.cluster, { rules });
    await expect.poll(() => node.cluster.labels(NODE), POLL).toHaveProperty("hwlabel/meter", "true");

    await release(node.cluster, { ...values, rules });
    pod.spec.containers[0].image = IMAGE_NAME;
    pod.spec.terminationGracePeriodSeconds = 1;
    await node.cluster.kubectl(["apply", "--filename=-"], JSON.stringify(pod));
    expect(await node.pods.exec("reader", "stty -F /dev/hwlabel/meter speed")).toBe("9600\n");
    await node.pods.remove("reader");
    await node.unplugSerial("adapter");
  });

  await step("Zigbee2MQTT's pod writes to its radio, before and after a replug that changes its number", async () => {
    await node.guest.gadgets.plug("radios", GADGETS["two-radios"]);
    const pod = await follow("zigbee2mqtt", "zigbee2mqtt");
    const listing = () => node.pods.exec(pod, "ls -lL /dev/hwlabel/zigbee");
    const container = await node.pods.running(pod);
    expect(await listing()).toMatch(/^crw-rw-rw- .* 188, +1 /);

    await node.guest.gadgets.unplug("radios");
    await expect.poll(node.ttys, POLL).toEqual([]);
    await node.plugSerial("other", { serial: "OTHER" });
    await node.guest.gadgets.replug("radios");
    await expect.poll(listing, POLL).toMatch(/^crw-rw-rw- .* 188, +2 /);
    await node.pods.exec(pod, "printf hello >/dev/hwlabel/zigbee");
    await expect.poll(() => node.guest.gadgets.received("radios", 1), POLL).toBe("hello");
    expect(await node.pods.running(pod)).toBe(container);
    await kubectl("delete", "deployment/zigbee2mqtt");
  });

  await step("NUT's driver reads the UPS, and its server answers a client", async () => {
    await node.guest.gadgets.plug("ups", GADGETS.ups);
    const pod = await follow("nut", "nut");
    await expect.poll(() => node.pods.exec(pod, "upsc ups@127.0.0.1"), POLL).toContain("device.serial: UPS1");
    await kubectl("delete", "deployment/nut");
  });

  await step("the SDR's pod takes the receiver from the TV driver", async () => {
    await node.guest.gadgets.plug("rtl-sdr", GADGETS["rtl-sdr"]);
    const pod = await follow("sdr", "rtl-433", (text) => text.replace("[rtl_433, -F, json]", JSON.stringify(IDLE)));
    expect(await node.pods.exec(pod, "rtl_test -t")).toContain("Found Rafael Micro R820T tuner");
    await kubectl("delete", "deployment/rtl-433");
  });

  await step("Tailscale's pod creates a tunnel", async () => {
    await node.guest.exec("modprobe tun");
    await kubectl("label", "--overwrite", "namespace", "default", "pod-security.kubernetes.io/enforce=privileged");
    await kubectl("create", "secret", "generic", "tailscale", "--from-literal=TS_AUTHKEY=none");
    // Tailscale's image runs as root, and the stand-in does not.
    const asRoot = (text: string) => text.replace("capabilities:", "runAsUser: 0\n            $&");
    const pod = await follow("tailscale", "tailscale", asRoot);
    expect(await node.pods.exec(pod, "ip tuntap add dev tailscale0 mode tun; ip tuntap")).toContain("tailscale0: tun");
  });
});
