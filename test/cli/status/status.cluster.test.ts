import { describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { createRule, defineDeviceRules } from "../../core/config/device-rules/objects.ts";
import {
  claim,
  claiming,
  node,
  offered,
  pod,
  selecting,
  slice,
  stick,
  ZIGBEE,
  ZIGBEE_CLASS,
} from "../../core/scheduling/objects.ts";
import { createMachine, useControlPlane } from "../../support/agent.ts";
import { runHwlabel } from "../../support/product.ts";
import { scratchFile } from "../../support/scratch.ts";
import { componentPod, daemonSet, holder, pluginNode } from "./objects.ts";
import { populate } from "./populate.ts";

const cluster = useControlPlane();
const [A, B, C] = ["a", "b", "c"].map((serial) => stick(serial));
const requests = { [ZIGBEE]: "1" };

const run = (args: string[], kubeconfig = cluster.kubeconfig) => runHwlabel(args, { env: { KUBECONFIG: kubeconfig } });

async function status(flags: string[] = [], kubeconfig?: string) {
  const { code, stdout, stderr } = await run(["status", "-o", "json", ...flags], kubeconfig);
  expect(stdout, stderr).not.toBe("");
  const report = JSON.parse(stdout);
  expect(code).toBe(report.problems.length > 0 ? 1 : 0);
  return { ...report, found: report.problems.map(({ kind, node, pod, name }) => `${kind} ${pod ?? node ?? name}`) };
}

const reader = (name: string, ...resources: string[]) =>
  cluster.serviceAccount(name, resources.length > 0 ? [{ apiGroups: ["", "apps"], resources, verbs: ["list"] }] : []);

describe("nodes", () => {
  test("a real agent's shortfall is a problem until the device is plugged in", async () => {
    const machine = await createMachine(cluster);
    onTestFinished(async () => void (await cluster.request("DELETE", `/api/v1/nodes/${machine.name}`)));
    expect((await status()).found).toEqual([`no-agent ${machine.name}`]);

    const config = `--config=${scratchFile("c.yaml", "expect: [zigbee]")}`;
    await machine.once(config);
    expect((await status()).problems).toEqual([
      {
        kind: "missing",
        node: machine.name,
        name: "zigbee",
        message: `${machine.name} should have 1 zigbee, and has none.`,
        remedy: expect.stringContaining("Plug it in"),
      },
    ]);

    machine.sysfs.plugUsb("1-2", { id: "1cf1:0030", product: "ConBee II" });
    await machine.once(config);
    expect(await run(["status"])).toEqual({
      code: 0,
      stderr: "",
      stdout: `Nodes reporting: 1 of 1

NAME    DEVICES  NODES  MISSING  OFFERED  HELD
zigbee  1        1      0        -        -

No problems found.
`,
    });
  });

  test("without a DaemonSet every Ready Linux node should report, and with one only those that it selects", async () => {
    const bare = (name: string, options = {}) => node(name, { agent: false, ...options });
    const labels = { pool: "edge" };
    await populate(
      cluster,
      bare("edge", { labels, spec: { unschedulable: true } }),
      bare("cloud"),
      bare("tainted", { labels, spec: { taints: [{ key: "dedicated", effect: "NoSchedule" }] } }),
      bare("booting", { labels, ready: false }),
      bare("windows", { labels: { "kubernetes.io/os": "windows" } }),
    );
    expect((await status()).found).toEqual(["no-agent cloud", "no-agent edge", "no-agent tainted"]);
    await populate(cluster, daemonSet("agent", { nodeSelector: labels }));
    expect(await status()).toMatchObject({ found: ["no-agent edge"], nodes: { total: 5, expected: 2, reporting: 0 } });
  });

  test("finds stale data, damaged annotations, and agents and plugins that are absent or not ready", async () => {
    const [lost, damaged] = [node("lost", { devices: [A] }), node("damaged")];
    lost.status.conditions = [{ type: "Ready", status: "Unknown" }];
    damaged.metadata.annotations["hwlabel/devices"] = "{";
    damaged.metadata.annotations["hwlabel/allocations"] = '{"version":2}';
    await populate(
      cluster,
      ...[lost, damaged, node("crashing"), node("deserted")],
      ...[daemonSet("agent", {}, [3, 4]), daemonSet("plugin", {}, [2, 4])],
      componentPod("agent", "lost", { waiting: "Unknown" }),
      componentPod("agent", "crashing", { waiting: "CrashLoopBackOff" }),
      componentPod("plugin", "crashing", { waiting: "ImagePullBackOff" }),
      ...[componentPod("agent", "damaged"), componentPod("plugin", "damaged")],
    );
    const { found, problems, nodes } = await status();
    expect(found).toEqual([
      ...["stale lost", "no-agent deserted", "no-plugin deserted"],
      ...["not-ready agent-crashing", "not-ready plugin-crashing", "bad-annotation damaged", "bad-annotation damaged"],
    ]);
    expect(problems.slice(3, 5).map(({ remedy }) => remedy)).toEqual([
      "Run: kubectl -n default logs agent-crashing",
      "Run: kubectl -n default describe pod plugin-crashing",
    ]);
    expect(nodes).toEqual({ total: 4, expected: 4, reporting: 1 });
  });
});

describe("the plugin", () => {
  test("an unusable device has the plugin's reason, and one that is merely unplugged is no problem", async () => {
    const devices = [
      offered(A, { shares: 4, holders: ["p"] }),
      offered(B, { problem: "no-files" }),
      offered(C, { problem: "absent" }),
    ];
    await populate(cluster, pluginNode("attic", devices), holder("p", "attic"));
    expect(await status()).toMatchObject({
      names: [{ name: "zigbee", devices: 2, nodes: 1, missing: 0, offered: 4, held: 1 }],
      problems: [
        { kind: "unusable", node: "attic", message: expect.stringContaining("at 1-b has the problem no-files.") },
      ],
    });
  });

  test("finds devices that the scheduler cannot see, under either API", async () => {
    const dra = { report: { api: "dra" } };
    await populate(
      cluster,
      pluginNode("down", [offered(A)], { offers: { [ZIGBEE]: "0" } }),
      ...[pluginNode("no-slice", [], dra), pluginNode("empty-slice", [offered(B)], dra), slice("empty-slice", [])],
      ...[pluginNode("well", [offered(C)], dra), slice("well", ["c"])],
      ...[node("older"), componentPod("plugin", "older", { args: ["plugin", "--api=dra"] })],
    );
    expect((await status()).problems.map(({ kind, message }) => `${kind}: ${message}`)).toEqual([
      "not-offered: The plugin on down has a usable zigbee, but its kubelet reports none.",
      "not-offered: The plugin on empty-slice has a usable zigbee, but its ResourceSlices list none.",
      "not-offered: no-slice has no ResourceSlice, so no claim can get a device there.",
      "not-offered: older has no ResourceSlice, so no claim can get a device there.",
    ]);
  });

  test("where it writes no annotation, offers are counted as the scheduler sees them, with a note", async () => {
    await populate(
      cluster,
      ...[node("attic", { devices: [A, B], offers: { [ZIGBEE]: "2" } }), holder("p", "attic")],
      ...[node("garage", { devices: [C] }), slice("garage", ["c"]), ZIGBEE_CLASS],
      ...[claim("c", { holds: ["garage", "c"] }), pod("q", "garage", claiming("c"))],
    );
    const { code, stdout } = await run(["status"]);
    expect(stdout).toMatch(/^zigbee +3 +2 +0 +3 +2$/m);
    expect(stdout).toContain("cannot be seen on attic, garage");
    expect([code, stdout.split("\n").at(-2)]).toEqual([0, "No problems found in what could be checked."]);
  });
});

describe("pods", () => {
  const troubled = () => [
    pluginNode("attic", [offered(A, { holders: ["left"], problem: "absent" }), offered(B, { holders: ["well"] })]),
    pluginNode("garage", [offered(stick("d"), { holders: ["swapped"], problem: "absent" }), offered(C)], {
      labels: { site: "shop" },
    }),
    pluginNode("shed", [offered(stick("e"), { shares: 2, holders: ["first", "second"] })]),
    ...[holder("left", "attic"), holder("well", "attic"), holder("swapped", "garage"), holder("first", "shed")],
    holder("second", "shed"),
    pod("waiting", undefined, selecting("hwlabel/gps", { site: "shop" })),
    pod("fits", undefined, selecting()),
    pod("gated", undefined, { ...selecting("hwlabel/gps"), schedulingGates: [{ name: "queue" }] }),
    pod("unrelated", undefined, { requests: { "example.com/gpu": "1" } }),
  ];

  test("status and why say the same of each pod", async () => {
    await populate(cluster, ...troubled(), pod("userns", undefined, { requests, hostUsers: false }));
    const { found, problems } = await status();
    expect(found).toEqual([
      ...["device-left left", "device-replaced swapped"],
      ...["pod-waiting userns", "pod-waiting waiting"],
    ]);
    for (const { pod, message } of problems) {
      const { findings } = JSON.parse((await run(["why", pod, "-o", "json"])).stdout);
      expect(findings[0].message).toContain(message.replace(`Pod default/${pod}: `, ""));
    }
    expect(parse((await run(["status", "-o", "yaml"])).stdout).problems).toEqual(problems);
  });

  test("--node and -l keep the problems of those nodes, and of the pods that wait for them", async () => {
    await populate(cluster, ...troubled());
    expect((await status(["--node=attic"])).found).toEqual(["device-left left"]);
    expect((await status(["-l", "site=shop"])).found).toEqual(["device-replaced swapped", "pod-waiting waiting"]);
    expect(await run(["status", "--node=atic"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('"attic"?'),
    });
    expect(await run(["status", "-l", "site=none"])).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("no Node matches"),
    });
  });

  test("devices shows who holds each device, and finds a device by its holder", async () => {
    await populate(cluster, ...troubled().slice(0, 3));
    const rows = (await run(["devices"])).stdout.trim().split("\n");
    expect(rows.map((row) => row.split(/ {2,}/).at(-1))).toEqual([
      ...["HELD-BY", "default/well", "(free)", "default/first,default/second"],
    ]);
    expect(JSON.parse((await run(["devices", "default/well", "-o", "json"])).stdout).devices).toMatchObject([
      {
        serial: "b",
        offers: [{ name: "zigbee", shares: 1, held: 1, free: 0 }],
        holders: [{ namespace: "default", pod: "well", container: "app", offer: "zigbee" }],
      },
    ]);
  });

  test("the prefix is taken from the Nodes", async () => {
    await populate(cluster, node("attic", { devices: [A], prefix: "hw" }), pod("p", undefined, selecting("hw/gps")));
    expect((await status()).found).toEqual(["pod-waiting p"]);
  });

  test("like problems are folded into one line, and a device's text cannot steer the terminal", async () => {
    const short = { extra: { "hwlabel/zigbee.missing": "1" }, left: [stick("a", { product: "\u001b[2JDongle" })] };
    await populate(cluster, ...Array.from({ length: 12 }, (_, n) => node(`shop-${n + 10}`, short)));
    const { stdout, stderr } = await run(["status"]);
    expect(stdout.match(/^- .*/gm)).toEqual([
      expect.stringMatching(
        /^- missing \(12\): shop-10 .* \\u001b\[2JDongle .* Likewise shop-11, shop-12, shop-13 and 8 more\.$/,
      ),
    ]);
    expect(stderr).toBe("hwlabel: found 12 problems\n");
  });
});

describe("with too few rights", () => {
  test("status names each right that it lacks, and gives no all-clear", async () => {
    await populate(cluster, pluginNode("attic", [offered(A)], { report: { api: "dra" } }), slice("attic", ["a"]));
    // A node must not seem to lack its pod just because pods cannot be listed.
    await populate(cluster, daemonSet("agent", {}, [1, 2]), componentPod("agent", "attic"));
    expect((await status()).found).toEqual([]);
    const [none, some] = await Promise.all([reader("none"), reader("some", "nodes", "daemonsets")]);
    expect((await status([], none.kubeconfig)).found).toEqual(
      ["daemonsets.apps", "nodes", "pods"].map((name) => `unreadable ${name}`),
    );
    expect((await status([], some.kubeconfig)).problems.map(({ name }) => name)).toEqual([
      ...["deviceclasses.resource.k8s.io", "pods", "resourceclaims.resource.k8s.io", "resourceslices.resource.k8s.io"],
    ]);
    expect((await run(["status"], some.kubeconfig)).stdout).toContain("You may not list pods cluster-wide");
  });

  test("why tells a user of one namespace what the pod and its Events show", async () => {
    const stuck = holder("stuck", "attic");
    stuck.status.containerStatuses[0].state = { waiting: { reason: "CreateContainerError", message: "no such file" } };
    const conditions = [{ type: "PodScheduled", status: "False", message: "1 Insufficient hwlabel/zigbee." }];
    await populate(cluster, stuck, pod("waiting", undefined, { requests, status: { conditions } }));
    const { metadata } = await cluster.request("GET", "/api/v1/namespaces/default/pods/stuck");
    for (const [uid, message] of [
      [metadata.uid, "the device is not plugged in"],
      ["namesake", "an older pod's"],
    ])
      await cluster.request("POST", "/api/v1/namespaces/default/events", {
        ...{ metadata: { name: uid }, type: "Warning", reason: "Failed", message },
        involvedObject: { kind: "Pod", namespace: "default", name: "stuck", uid },
      });
    const { kubeconfig } = await reader("tenant");
    await cluster.kubectl(["create", "role", "tenant", "--verb=get,list", "--resource=pods,events"]);
    await cluster.kubectl(["create", "rolebinding", "tenant", "--role=tenant", "--serviceaccount=default:tenant"]);

    await expect.poll(async () => (await run(["why", "waiting"], kubeconfig)).code, { timeout: 60_000 }).toBe(0);
    expect((await run(["why", "waiting"], kubeconfig)).stdout).toMatch(
      /Insufficient hwlabel\/zigbee\.\n {2}It asks for hwlabel\/zigbee\..*\n {2}The right to list nodes would tell more/,
    );
    expect(JSON.parse((await run(["why", "stuck", "-o", "json"], kubeconfig)).stdout).findings).toMatchObject([
      { cause: "kubelet", message: "Its container app is in CreateContainerError: no such file" },
      { cause: "event", message: expect.stringMatching(/^Failed at .* UTC: the device is not plugged in$/) },
      { cause: "unjudged" },
    ]);
  });
});

// This comes last: the tests above show that a cluster without the definition has no such problem.
test("reports DeviceRules that clash, match nothing or are ignored, and the right to list them", async () => {
  await defineDeviceRules(cluster);
  await populate(cluster, node("attic", { devices: [stick("a", { names: ["meter", "probe"] })] }));
  for (const name of ["meter", "probe", "scanner"]) await createRule(cluster, name, "match: [{usb: '10c4:ea60'}]");
  await expect.poll(status, { timeout: 60_000 }).toMatchObject({
    found: ["unmatched-rule scanner"],
    notes: [expect.stringContaining("config was not read")],
  });

  const configMaps = "/api/v1/namespaces/default/configmaps";
  const data = { "config.yaml": "{deviceRules: names, rules: [{name: probe, match: {port: 1-1}}]}" };
  await cluster.request("POST", configMaps, { metadata: { name: "hwlabel" }, data });
  await populate(cluster, daemonSet("agent", { volumes: [{ name: "config", configMap: { name: "hwlabel" } }] }));
  expect(await status()).toMatchObject({
    found: ["bad-rule probe", "unmatched-rule scanner"],
    problems: [{ message: expect.stringContaining("the config file has a rule of that name") }, {}],
    notes: [],
  });

  await cluster.request("PATCH", `${configMaps}/hwlabel`, { data: { "config.yaml": "{}" } });
  expect((await status()).found).toEqual(["bad-rule meter", "bad-rule probe", "bad-rule scanner"]);
  const { kubeconfig } = await reader("no-rules", "nodes", "pods", "daemonsets");
  expect((await status([], kubeconfig)).found).toEqual(["unreadable devicerules.devices.hwlabel"]);
});
