import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { ALLOCATIONS, parseAllocations } from "../../agent/core/inventory/allocations.ts";
import { chartDir, helm } from "../manifests/helm.ts";
import { release } from "../manifests/release.ts";
import { NODE } from "../support/guest/kubelet.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { consumerSpec } from "../support/guest/pods.ts";
import { runHwlabel } from "../support/product.ts";
import { scenario } from "../support/scenario.ts";
import { waitFor } from "../support/wait.ts";

const POLL = { timeout: 400_000, interval: 500 };
const METER = "/dev/hwlabel/meter";
const RULES = [
  { name: "meter", match: { usb: "0403:6001" } },
  { name: "probe", match: { usb: "0403:6001", serial: "RAW*" } },
];
const PROBE = { name: "probe", files: ["usb"] };
/** The emulated sticks, with their serials. */
const STICKS = {
  zigbee: "6c3f1a",
  a: "AAAA",
  b: "BBBB",
  twin: "AAAA",
  raw1: "RAW1",
  raw2: "RAW2",
  bare1: "",
  bare2: "",
};
type Stick = keyof typeof STICKS;

let node: TestNode;
const everPlugged = new Set<Stick>();
let words = 0;

beforeAll(async () => {
  node = await startNode();
});
afterAll(() => node?.stop());
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await node.report());
});

const install = (...offer: (string | object)[]) => node.install({ rules: RULES, offer });
const helmHere = (...args: string[]) =>
  helm([...args, "--namespace=hwlabel", `--kubeconfig=${node.cluster.kubeconfig}`]);
const limits = (counts: Record<string, number>) => ({
  resources: { limits: Object.fromEntries(Object.entries(counts).map(([name, count]) => [`hwlabel/${name}`, count])) },
});
const allocatable = (name: string, count: number) =>
  expect.poll(async () => (await node.cluster.node(NODE)).status.allocatable[`hwlabel/${name}`], POLL).toBe(`${count}`);
const hears = (pod: string, text: string | RegExp) => expect.poll(() => node.pods.events(pod), POLL).toMatch(text);
const reported = async () => parseAllocations((await node.cluster.node(NODE)).metadata.annotations[ALLOCATIONS]);
const containerOf = async (pod: string) => (await node.pods.get(pod)).status.containerStatuses[0];

function plug(stick: Stick, port: string, bus = "usb.0") {
  everPlugged.add(stick);
  return node.plugSerial(stick, { serial: STICKS[stick], port, bus });
}

const unplug = (...sticks: Stick[]) => node.unplugSerial(...sticks);

/** The sticks at which a new word arrives when `send` sends it. */
async function reachedBy(send: (word: string) => Promise<unknown>) {
  const word = `word${++words}.`;
  await send(word);
  const having = () => [...everPlugged].filter((stick) => node.guest.received(stick).includes(word));
  await waitFor(`${word} at a stick`, () => having().length);
  return having().join();
}

const stickOf = (pod: string, path = METER) => reachedBy((word) => node.pods.exec(pod, `printf ${word} >${path}`));

async function stickAfterRestart(pod: string) {
  await node.pods.crash(pod);
  return stickOf(pod);
}

scenario("the device plugin hands sticks to restricted pods on a real kubelet", async (step) => {
  await step("a plugged stick gets its label, and a Deployment's restricted pod opens it", async () => {
    // QEMU emulates no stick that the catalog knows.
    await release(node.cluster, { rules: [{ name: "zigbee", extend: true, match: { usb: "0403:6001" } }] });
    await plug("zigbee", "2");
    await expect.poll(() => node.cluster.labels(NODE), POLL).toHaveProperty("hwlabel/zigbee");
    const devices = () => runHwlabel(["devices", "zigbee"], { env: { KUBECONFIG: node.cluster.kubeconfig } });
    await expect.poll(async () => (await devices()).stdout, POLL).toMatch(/^guest +usb +0403:6001 +zigbee .* 6c3f1a /m);

    await helmHere("upgrade", "hwlabel", chartDir, "--reuse-values", "--set=offer={zigbee}");
    await node.applyExample("zigbee2mqtt.yaml");

    const pod = await node.pods.ofApp("zigbee2mqtt");
    expect(await node.pods.exec(pod, "ls -lL /dev/hwlabel/zigbee")).toMatch(/^crw-rw-rw- .* 188, +0 /);
    expect(await stickOf(pod, "/dev/hwlabel/zigbee")).toBe("zigbee");
    await node.cluster.kubectl(["delete", "deployment/zigbee2mqtt"]);
    await unplug("zigbee");
  });

  await step("a restricted pod waits for a stick, and then opens it as any uid with no group", async () => {
    await install("meter");
    await allocatable("meter", 0);
    await node.pods.create("a", limits({ meter: 1 }));
    await hears("a", "Insufficient hwlabel/meter");

    await plug("a", "1");
    expect(await stickOf("a")).toBe("a");
    expect(await stickOf("a", "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_AAAA-if00-port0")).toBe("a");
    expect(await node.pods.exec("a", "id -u; id -G; grep CapEff /proc/self/status")).toMatch(
      /^1000\n1000\nCapEff:\s0+\n$/,
    );
  });

  await step("a second pod gets the second stick, and has no other device than that", async () => {
    await plug("b", "2");
    await node.pods.create("b", limits({ meter: 1 }));
    expect(await stickOf("b")).toBe("b");
    const nodes = await node.pods.exec("b", "find /dev -xdev '(' -type c -o -type b ')' -exec stat -c %t:%T {} +");
    const beyondTheUsual = nodes.split("\n").filter((number) => number && !/^[15]:/.test(number));
    expect(new Set(beyondTheUsual)).toEqual(new Set(["bc:1"]));
    expect(await stickOf("b", "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_BBBB-if00-port0")).toBe("b");
  });

  // This comes before any container has ended: a kubelet that starts may take an ended one for the pod's, and fail the pod.
  await step(
    "the plugin registers again with a kubelet that restarts, and has seen what was plugged meanwhile",
    async () => {
      const containers = () => Promise.all(["a", "b"].map(node.pods.running));
      const before = await containers();
      await node.kubelet.stop();
      await plug("raw2", "6");
      await node.kubelet.start();
      await allocatable("meter", 3);
      expect(await containers()).toEqual(before);
      await unplug("raw2");
    },
  );

  await step(
    "while its stick is away a container does not start, though another has its port and its tty",
    async () => {
      await unplug("a", "b");
      await allocatable("meter", 0);
      await plug("b", "1");
      expect(await node.ttys()).toEqual(["ttyUSB0"]);
      await node.pods.crash("a");
      await hears("a", "hwlabel/meter: the device 0403:6001 at 1-1 is not plugged in");
      expect(await stickAfterRestart("b")).toBe("b");
      expect(await containerOf("a")).toMatchObject({ restartCount: 0, ready: false });
    },
  );

  await step("it starts alone once the stick is back, on another controller", async () => {
    await plug("a", "3", "usb2.0");
    expect(await stickOf("a")).toBe("a");
  });

  await step(
    "sticks that swap numbers while the plugin is down go to their own pods, which ran on meanwhile",
    async () => {
      const before = await node.pods.running("a");
      await node.withPluginDown(async () => {
        await unplug("a", "b");
        await plug("a", "1");
        await plug("b", "2");
      });
      expect(await node.pods.running("a")).toBe(before);
      expect([await stickAfterRestart("a"), await stickAfterRestart("b")]).toEqual(["a", "b"]);
    },
  );

  await step("a twin with the same serial is one more device, and takes nothing from the holder", async () => {
    await plug("twin", "3");
    await allocatable("meter", 3);
    await node.pods.create("twin", limits({ meter: 1 }));
    expect(await stickOf("twin")).toBe("twin");
    expect(await stickAfterRestart("a")).toBe("a");

    await unplug("a", "twin");
    await plug("twin", "3");
    await node.pods.crash("a");
    expect(await stickAfterRestart("twin")).toBe("twin");
    await allocatable("meter", 2);
    expect((await containerOf("a")).ready).toBe(false);
    await plug("a", "1");
    expect(await stickOf("a")).toBe("a");
    await unplug("twin");
    await node.pods.remove("a", "b", "twin");
  });

  await step(
    "with a name added, one container has two sticks and a libusb device, and libusb opens no other",
    async () => {
      await install(PROBE, "meter");
      await plug("raw1", "5");
      await allocatable("probe", 1);
      await node.pods.create("many", limits({ meter: 2, probe: 1 }));
      await node.pods.running("many");
      await plug("raw2", "6");
      await allocatable("probe", 2);
      await node.pods.create("other", limits({ probe: 1 }));

      const viaLibusb = (pod: string) => reachedBy((word) => node.pods.exec(pod, `usb-send ${word}`));
      const ports = async () => [await stickOf("many"), await stickOf("many", `${METER}-1`)];
      const order = await ports();
      expect(order.toSorted()).toEqual(["a", "b"]);
      expect([await viaLibusb("many"), await viaLibusb("other")]).toEqual(["raw1", "raw2"]);

      await unplug("a", "b", "raw1", "raw2");
      await plug("raw2", "5");
      await plug("raw1", "1", "usb2.0");
      await plug("b", "2");
      await plug("a", "1");
      for (const pod of ["many", "other"]) await node.pods.crash(pod);
      expect([await viaLibusb("many"), await viaLibusb("other")]).toEqual(["raw1", "raw2"]);
      expect(await ports()).toEqual(order);
      await node.pods.remove("many", "other");
      await unplug("a", "b", "raw1");
    },
  );

  await step(
    "a name that is dropped is withdrawn, and its stick stays held while an init container has it",
    async () => {
      await allocatable("probe", 1);
      const [flash] = consumerSpec({ name: "flash", ...limits({ probe: 1 }) }).containers;
      await node.pods.create("flasher", {}, { initContainers: [flash] });
      const initState = async () => (await node.pods.get("flasher")).status.initContainerStatuses?.[0].state;
      await expect.poll(initState, POLL).toHaveProperty("running");

      await install("meter");

      await allocatable("probe", 0);
      await expect.poll(reported, POLL).toMatchObject({ offers: ["meter"], problems: [] });
      const problems = (await reported()).devices.filter(({ held }) => held).map(({ problem }) => problem.message);
      expect(problems).toEqual(["is still held as hwlabel/probe"]);
      await node.pods.remove("flasher");
      await allocatable("meter", 1);
    },
  );

  await step("a Deployment that is scaled up while the plugin's pod is replaced waits, and no pod fails", async () => {
    const { cluster, guest } = node;
    await createDeployment("scaled", 0);
    const [pid] = (await guest.exec("ps -o pid,args | awk '/[h]wlabel.js plugin/ { print $1 }'")).split("\n");
    await cluster.kubectl([
      "--namespace=hwlabel",
      "delete",
      "pods",
      "-lapp.kubernetes.io/component=plugin",
      "--wait=false",
    ]);
    await guest.exec(`while [ -e /proc/${pid} ]; do usleep 100000; done`, POLL.timeout);

    expect((await cluster.node(NODE)).status.allocatable["hwlabel/meter"]).toBe("0");
    await cluster.kubectl(["scale", "deployment/scaled", "--replicas=1"]);

    const pod = await node.pods.ofApp("scaled");
    expect(await cluster.kubectl(["get", "pods", "-lapp=scaled", "--output=name"])).toBe(`pod/${pod}\n`);
    await cluster.kubectl(["delete", "deployment/scaled", "--cascade=foreground"]);
    await unplug("raw2");
    await allocatable("meter", 0);
  });

  await step(
    "sticks with no serial, in port 1 of two controllers, stay with their pods when the buses swap numbers",
    async () => {
      await plug("bare1", "1");
      await node.pods.create("bare", limits({ meter: 1 }));
      expect(await stickOf("bare")).toBe("bare1");
      await plug("bare2", "1", "usb2.0");
      await createDeployment("deployed", 1);
      expect(await stickOf(await deployedPod())).toBe("bare2");
      expect(await node.guest.exec("cat /sys/bus/usb/devices/[13]-1/serial 2>/dev/null | tr -d '\\n'")).toBe("");

      const before = await firstController();
      await node.guest.renumberUsb();
      expect(await firstController()).not.toBe(before);
      expect([await stickAfterRestart("bare"), await stickAfterRestart(await deployedPod())]).toEqual([
        "bare1",
        "bare2",
      ]);
    },
  );

  await step(
    "after a reboot that renumbers them again, each ID is the same stick, and a Deployment gets one alone",
    async () => {
      const [before, controller, old] = [await sticksById(), await firstController(), await deployedPod()];
      expect(Object.values(before).sort()).toEqual(["bare1", "bare2"]);
      await node.kubelet.reboot(async () => {
        if ((await firstController()) === controller) await node.guest.renumberUsb();
      });
      expect(await firstController()).not.toBe(controller);

      // The kubelet admits its pods before any plugin is back.
      for (const pod of ["bare", old])
        await expect
          .poll(async () => (await node.pods.get(pod)).status, POLL)
          .toMatchObject({ phase: "Failed", reason: "UnexpectedAdmissionError" });
      await allocatable("meter", 2);
      expect(await stickOf(await deployedPod())).toMatch(/^bare[12]$/);
      expect(await sticksById()).toEqual(before);
    },
  );

  await step("uninstalling leaves a running pod its stick, and the kubelet no socket", async () => {
    const pod = await deployedPod();
    const before = await stickOf(pod);
    await helmHere("uninstall", "hwlabel");
    await allocatable("meter", 0);
    expect(await node.guest.exec("find /var/lib/kubelet/plugins_registry -type s")).toBe("");
    expect(await stickOf(pod)).toBe(before);
  });
});

function createDeployment(name: string, replicas: number) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: consumerSpec(limits({ meter: 1 })) };
  return node.cluster.request("POST", "/apis/apps/v1/namespaces/default/deployments", {
    metadata: { name },
    spec: { replicas, selector: { matchLabels: labels }, template },
  });
}

function firstController() {
  return node.guest.exec("cat /sys/bus/usb/devices/usb1/serial");
}

const deployedPod = () => node.pods.ofApp("deployed");

/** Where each of the host paths that the plugin gives to the kubelet leads. */
async function sticksById() {
  const sticks: Record<string, string> = {};
  for (const path of (await node.guest.exec("ls /run/hwlabel/devices/*/*/node")).trim().split("\n"))
    sticks[path] = await reachedBy((word) => node.guest.exec(`printf ${word} >${path}`));
  return sticks;
}
