import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { parse } from "yaml";
import { yamlBlocksOf } from "../docs/pages.ts";
import { recipe } from "../docs/recipes.ts";
import { release } from "../manifests/release.ts";
import { NODE } from "../support/guest/kubelet.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { GADGETS, WITH_GPU } from "../support/guest/peripherals.ts";
import { IDLE } from "../support/guest/pods.ts";
import { IMAGE_NAME } from "../support/image/image.ts";
import { runHwlabel } from "../support/product.ts";
import { scenario } from "../support/scenario.ts";

const POLL = { timeout: 400_000, interval: 1000 };

let node: TestNode;

beforeAll(async () => {
  node = await startNode(WITH_GPU);
  await node.guest.exec("modprobe virtio_gpu; until [ -e /dev/dri/renderD128 ]; do usleep 100000; done");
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
  const [install, transcoder, reader, withRule] = yamlBlocksOf("docs/getting-started.md").map(({ text }) =>
    parse(text),
  );
  // The guest's GPU is virtio's, so it borrows the name that the page uses.
  const AS_INTEL = { name: "gpu-intel", extend: true, match: { pci: "1af4:1050" } };
  const upgrade = ({ image: _ownRegistry, ...values }, rules = []) =>
    release(node.cluster, { ...values, rules: [AS_INTEL, ...rules] });
  const apply = (object, spec = object.spec, name = "zigbee") => {
    spec.containers[0].image = IMAGE_NAME;
    spec.terminationGracePeriodSeconds = 1;
    return node.cluster.kubectl(["apply", "--filename=-"], JSON.stringify(object).replace("/zigbee", `/${name}`));
  };

  await step("Getting started shares a GPU and opens a stick after one Helm run", async () => {
    await node.guest.gadgets.plug("radios", GADGETS["two-radios"]);
    await upgrade(install);
    await expect.poll(() => hwlabel("status"), POLL).toContain("No problems found.");

    await apply(transcoder, transcoder.spec.template.spec);
    await apply(reader);
    await kubectl("rollout", "status", "deployment/transcoder", "--timeout=400s");
    const files = await node.pods.exec(await node.pods.ofApp("transcoder"), "ls /dev/dri");
    expect(files).toMatch(/^by-path\ncard\d\nrenderD128\n$/);
    expect(await node.pods.exec("reader", "stty -F /dev/hwlabel/zigbee speed")).toBe("9600\n");
    await kubectl("delete", "deployment/transcoder");
    await node.pods.remove("reader");
    await node.guest.gadgets.unplug("radios");
    await expect.poll(node.ttys, POLL).toEqual([]);
  });

  await step("Getting started names a device of the user's own, and opens it", async () => {
    await node.plugSerial("adapter", { serial: "A50285BI" });
    await expect.poll(() => hwlabel("devices"), POLL).toMatch(/^guest +usb +0403:6001 /m);
    expect(await kubectl("get", "nodes", "--selector", "hwlabel/usb.0403.6001")).toContain(NODE);

    const { rules } = parse(await hwlabel("rule", "meter", "0403:6001", "--node", NODE));
    await upgrade(withRule, rules);
    await expect.poll(() => node.cluster.labels(NODE), POLL).toHaveProperty("hwlabel/meter", "true");
    await apply(reader, reader.spec, "meter");
    expect(await node.pods.exec("reader", "stty -F /dev/hwlabel/meter speed")).toBe("9600\n");
    await node.pods.remove("reader");
    await node.unplugSerial("adapter");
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
