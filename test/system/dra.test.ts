import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { problemsIn } from "../cli/status/commands.ts";
import { bySerial, CLAIMS, publishedOn, request, SLICES, slicesOf } from "../support/claims.ts";
import { NODE } from "../support/guest/kubelet.ts";
import { startNode, type TestNode } from "../support/guest/node.ts";
import { scenario } from "../support/scenario.ts";

const POLL = { timeout: 400_000, interval: 1000 };
const STICKS = {
  heat: { serial: "A50285BI", port: "1" },
  water: { serial: "B7731QQ2", port: "2" },
  blank: { serial: "", bus: "usb2.0", port: "1" },
};
type Stick = keyof typeof STICKS;

const values = (api: string) => ({
  plugin: { api },
  rules: [
    { name: "raw", match: { usb: "0403:6001", serial: "RAW1" } },
    { name: "meter", match: { usb: "0403:6001" } },
  ],
  offer: [{ name: "raw", files: ["usb"] }, "meter"],
});

let node: TestNode;

beforeAll(async () => {
  node = await startNode();
  for (const stick of ["heat", "water", "blank"] as const) await plug(stick);
  await node.install(values("dra"));
  await node.cluster.request("POST", SLICES, {
    metadata: { name: "of-another-driver" },
    spec: {
      driver: "gpu.example.com",
      allNodes: true,
      devices: [{ name: "gpu" }],
      pool: { name: "a", generation: 1, resourceSliceCount: 1 },
    },
  });
});

afterAll(() => node?.stop());

afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(await node.report());
});

const serials = async () => (await publishedOn(node.cluster, NODE)).map(({ serial }) => serial).sort();
const specs = () => node.guest.exec("ls /var/run/cdi");
const ttyOf = async (stick: Stick) => {
  const folder = `$(dirname $(grep -l ${STICKS[stick].serial} /sys/bus/usb/devices/*/serial))`;
  return (await node.guest.exec(`basename ${folder}/*/ttyUSB*`)).trim();
};

async function plug(stick: Stick, where: object = {}) {
  await node.plugSerial(stick, { ...STICKS[stick], ...where });
}

async function claimingPod(name: string, claims: Record<string, object>) {
  for (const [claim, wanted] of Object.entries(claims))
    await node.cluster.request("POST", CLAIMS, {
      metadata: { name: claim },
      spec: { devices: { requests: [wanted] } },
    });
  await podWithClaims(name, Object.keys(claims));
}

function podWithClaims(name: string, names: string[]) {
  return node.pods.create(
    name,
    { resources: { claims: names.map((claim) => ({ name: claim })) } },
    { resourceClaims: names.map((claim) => ({ name: claim, resourceClaimName: claim })) },
  );
}

let messages = 0;
/** The sticks at which a message arrives that the pod writes to this path. */
async function reached(pod: string, path = "/dev/hwlabel/meter") {
  const message = `<${++messages}>`;
  await node.pods.exec(pod, `printf '${message}' >${path}`);
  const hearers = () => Object.keys(STICKS).filter((stick) => node.guest.received(stick).includes(message));
  await expect.poll(hearers, POLL).not.toEqual([]);
  return hearers();
}

const stateOf = async (pod: string) => JSON.stringify((await node.pods.get(pod)).status.containerStatuses);

scenario("claims hand sticks to restricted pods on a real kubelet", async (step) => {
  await step(
    "the example's restricted pod gets the one of three like sticks that has its serial, and no other",
    async () => {
      await node.applyExample("claim-by-serial.yaml");

      expect(await reached("heat-meter")).toEqual(["heat"]);
      expect(await reached("heat-meter", "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_A50285BI-if00-port0")).toEqual([
        "heat",
      ]);
      expect(await node.pods.exec("heat-meter", "id -u; ls /dev/hwlabel; ls /dev | grep ttyUSB")).toBe(
        `1000\nmeter\n${await ttyOf("heat")}\n`,
      );
      expect(await serials()).toEqual(["", "A50285BI", "B7731QQ2"]);
    },
  );

  await step("the plugin's token writes only the slices of its own node, driver and pool", async () => {
    const inRelease = (...args: string[]) => node.cluster.kubectl(["--namespace=hwlabel", ...args]);
    const pod = await inRelease(
      "get",
      "pods",
      "--field-selector=status.phase=Running",
      "-ojsonpath={.items[-1].metadata.name}",
    );
    const tokenFor = async (...flags: string[]) =>
      (await inRelease("create", "token", "hwlabel-plugin", ...flags)).trim();
    const token = await tokenFor("--bound-object-kind=Pod", `--bound-object-name=${pod}`);
    const [{ spec }] = await slicesOf(node.cluster, NODE);
    const create = (change: object, as = token) =>
      node.cluster.request(
        "POST",
        `${SLICES}?dryRun=All`,
        { metadata: { name: "tried" }, spec: { ...spec, ...change } },
        { token: as },
      );

    expect(await create({})).toMatchObject({ spec });
    await expect(create({ nodeName: "attic" })).rejects.toThrow("of the node that its pod runs on");
    await expect(create({ driver: "gpu.example.com" })).rejects.toThrow("of the driver hwlabel");
    await expect(create({ pool: { ...spec.pool, name: "attic" } })).rejects.toThrow("named after its node");
    await expect(create({}, await tokenFor())).rejects.toThrow("of the node that its pod runs on");
    const another = node.cluster.request("DELETE", `${SLICES}/of-another-driver`, undefined, { token });
    await expect(another).rejects.toThrow("hwlabel may write only");
  });

  await step("a container with two claims of one name has both sticks, in the order of its claims", async () => {
    await claimingPod("both", {
      water: request("stick", "meter", bySerial(STICKS.water.serial)),
      any: request("stick", "meter"),
    });

    expect(await reached("both")).toEqual(["water"]);
    expect(await reached("both", "/dev/hwlabel/meter-1")).toEqual(["blank"]);
  });

  await step(
    "while its stick is away a container does not start and says why; with the tty numbers swapped, it has its own",
    async () => {
      const before = [await ttyOf("heat"), await ttyOf("water")];
      await node.unplugSerial("heat", "water");
      await expect.poll(serials, POLL).toEqual([""]);
      await plug("water");
      await node.pods.crash("heat-meter");
      await expect.poll(() => stateOf("heat-meter"), POLL).toMatch(/0403:6001 at \d-1 is not plugged in/);

      await plug("heat", { port: "3" });

      expect([await ttyOf("water"), await ttyOf("heat")]).toEqual(before);
      expect(await reached("heat-meter")).toEqual(["heat"]);
      await node.pods.crash("both");
      expect(await reached("both")).toEqual(["water"]);
    },
  );

  await step(
    "a swap that the plugin has not seen starts no container on the wrong stick, and a new plugin mends it",
    async () => {
      const before = [await ttyOf("heat"), await ttyOf("water")];
      await node.withPluginDown(async () => {
        await node.unplugSerial("heat", "water");
        await plug("heat");
        await plug("water");
        expect([await ttyOf("water"), await ttyOf("heat")]).toEqual(before);

        await node.pods.crash("heat-meter");

        // The unplug breaks both the guard's mount and the spec's own, and the runtime names whichever it tries first.
        await expect
          .poll(() => node.pods.events("heat-meter"), POLL)
          .toMatch(/(\/sys\/dev\/char|\/run\/hwlabel\/devices)\/.*no such file or directory/);
      });
      expect(await reached("heat-meter")).toEqual(["heat"]);
    },
  );

  await step("a kubelet that restarts deletes the slices; they come back, and the pod runs on", async () => {
    const [container, [slice]] = [await node.pods.running("heat-meter"), await slicesOf(node.cluster, NODE)];

    await node.kubelet.restart();

    const uids = async () => (await slicesOf(node.cluster, NODE)).map(({ metadata }) => metadata.uid);
    await expect.poll(uids, POLL).toEqual([expect.not.stringMatching(slice.metadata.uid)]);
    await expect.poll(serials, POLL).toHaveLength(3);
    expect(await node.pods.running("heat-meter")).toBe(container);
    await node.pods.crash("heat-meter");
    expect(await reached("heat-meter")).toEqual(["heat"]);
  });

  await step("after a reboot that renumbers the buses, the same bare pods have their sticks again", async () => {
    const { metadata } = await node.pods.get("heat-meter");
    const portOfBlank = async () => (await publishedOn(node.cluster, NODE)).find(({ serial }) => serial === "")?.port;
    const port = await portOfBlank();

    await node.kubelet.reboot(node.guest.renumberUsb);

    expect(await reached("heat-meter")).toEqual(["heat"]);
    expect(await reached("both")).toEqual(["water"]);
    expect(await reached("both", "/dev/hwlabel/meter-1")).toEqual(["blank"]);
    expect((await node.pods.get("heat-meter")).metadata.uid).toBe(metadata.uid);
    await expect.poll(portOfBlank, POLL).toEqual(expect.not.stringMatching(port));
  });

  await step(
    "a libusb program opens its named claim's device and no other, before and after a rolling update",
    async () => {
      await node.plugSerial("raw", { serial: "RAW1", port: "4" });
      await node.applyExample("claim-shared.yaml", (text) => text.replace("gps.hwlabel", "raw.hwlabel"));
      const old = await node.pods.ofApp("tracker");
      await node.pods.exec(old, "usb-send libusb1");

      await node.cluster.kubectl(["rollout", "restart", "deployment/tracker"]);
      await node.cluster.kubectl(["wait", "--for=delete", `pod/${old}`, `--timeout=${POLL.timeout}ms`]);
      await node.pods.exec(await node.pods.ofApp("tracker"), "usb-send libusb2");

      await expect.poll(() => node.guest.received("raw"), POLL).toBe("libusb1libusb2");
      for (const stick of Object.keys(STICKS)) expect(node.guest.received(stick)).not.toContain("libusb");
    },
  );

  await step("a claim with admin access gets a stick that another claim holds", async () => {
    await node.cluster.kubectl(["label", "namespace", "default", "resource.kubernetes.io/admin-access=true"]);
    await claimingPod("admin", {
      admin: request("stick", "meter", bySerial(STICKS.heat.serial), { adminAccess: true }),
    });

    expect([await reached("admin"), await reached("heat-meter")]).toEqual([["heat"], ["heat"]]);
  });

  // This comes just before `both` ends: the kubelet of 1.34 may unprepare its claim `water` when `clash` is deleted.
  await step("a container does not start with two claims that other pods have prepared at one path", async () => {
    await podWithClaims("clash", ["admin", "water"]);

    await expect
      .poll(() => node.pods.events("clash"), POLL)
      .toContain("/dev/hwlabel/meter/only-one-claim-of-a-container-may-have-this-path");
    await node.pods.remove("clash", "admin");
  });

  await step("claims that end leave nothing behind", async () => {
    const { metadata } = await node.pods.get("heat-meter");
    const { items } = await node.cluster.request("GET", CLAIMS);
    const kept = items.find((claim) => claim.metadata.ownerReferences?.[0].uid === metadata.uid).metadata.uid;

    await node.cluster.kubectl(["delete", "pod/both", "deployment/tracker", "--cascade=foreground"]);

    expect(await specs()).toBe(`hwlabel-claim-${kept}.json\n`);
    const record = JSON.parse(await node.guest.exec("cat /var/lib/kubelet/plugins_registry/hwlabel/.record.json"));
    expect(record.holds.map(({ claim }) => claim)).toEqual([kept]);
  });

  await step(
    "a runtime whose CDI is off is found out, and the node offers nothing until that pod has gone",
    async () => {
      const problems = () => problemsIn(node.cluster);
      await expect.poll(problems, POLL).toEqual(["no-agent"]);
      await node.kubelet.setCdi(false);
      await claimingPod("empty", { empty: request("stick", "meter", bySerial(STICKS.water.serial)) });

      await expect.poll(problems, POLL).toContain("no-device-in-container empty");
      await expect.poll(serials, POLL).toEqual([]);
      expect(await reached("heat-meter")).toEqual(["heat"]);

      await node.kubelet.setCdi(true);
      await node.pods.remove("empty");
      await expect.poll(serials, POLL).toHaveLength(4);
    },
  );

  await step("neither API gives out a stick that a pod still holds through the other", async () => {
    const allocatable = async () => (await node.cluster.node(NODE)).status.allocatable["hwlabel/meter"];

    await node.install(values("device-plugin"));

    await expect.poll(allocatable, POLL).toBe("2");
    await node.pods.create("counted", { resources: { limits: { "hwlabel/meter": 2 } } });
    const sticks = [...(await reached("counted")), ...(await reached("counted", "/dev/hwlabel/meter-1"))];
    expect(sticks.sort()).toEqual(["blank", "water"]);

    await node.install(values("dra"));

    await expect.poll(serials, POLL).toEqual(["A50285BI", "RAW1"]);
    await node.pods.remove("counted", "heat-meter");
    await expect.poll(serials, POLL).toEqual(["", "A50285BI", "B7731QQ2", "RAW1"]);
    expect(await specs()).toBe("");
  });
});
