import { describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { createRule, defineDeviceRules } from "../../core/config/device-rules/objects.ts";
import {
  claim,
  claiming,
  node,
  offered,
  pod,
  SERVING_CLASS,
  selecting,
  slice,
  stick,
  ZIGBEE,
  ZIGBEE_CLASS,
} from "../../core/scheduling/objects.ts";
import { createMachine, useControlPlane } from "../../support/agent.ts";
import { runHwlabel } from "../../support/product.ts";
import { scratchFile } from "../../support/scratch.ts";
import {
  CRI_O_REFUSAL,
  componentPod,
  daemonSet,
  holder,
  pluginNode,
  refused,
  stuck,
  withHealth,
  withHolderProblem,
} from "./objects.ts";
import { populate } from "./populate.ts";

const cluster = useControlPlane({ featureGates: "DRAExtendedResource=true" });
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

  test("without a DaemonSet every Linux node should report, and with one only those that it selects", async () => {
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
    expect((await status()).found).toEqual(["stale booting", "no-agent cloud", "no-agent edge", "no-agent tainted"]);
    await populate(cluster, daemonSet("agent", { nodeSelector: labels }));
    expect(await status()).toMatchObject({
      found: ["stale booting", "no-agent edge"],
      nodes: { total: 5, expected: 2, reporting: 0 },
    });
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

describe("without evidence", () => {
  test("a cluster with no Node, with one that is not ready, or with a DaemonSet that selects none fails", async () => {
    expect((await status()).problems).toMatchObject([
      { kind: "no-agent", message: expect.stringContaining("No node") },
    ]);
    await populate(cluster, node("attic", { agent: false, ready: false }));
    expect((await status()).found).toEqual(["stale attic"]);
    await populate(cluster, daemonSet("agent", { nodeSelector: { nowhere: "true" } }));
    expect(await status()).toMatchObject({ nodes: { expected: 0 }, problems: [{ kind: "no-agent" }] });
    await populate(cluster, node("by-hand"));
    expect(await status()).toMatchObject({ nodes: { reporting: 1 }, problems: [{ kind: "no-agent" }] });
  });

  test("an agent's word does not outlive its pod, and one that is run by hand needs no place in the DaemonSet", async () => {
    await populate(cluster, withHealth(node("attic"), { inPod: true }), node("by-hand"));
    expect((await status()).found).toEqual(["no-agent attic"]);
    await populate(cluster, componentPod("agent", "attic"));
    expect((await status()).found).toEqual([]);
    await populate(cluster, daemonSet("agent", { nodeSelector: { "kubernetes.io/hostname": "attic" } }));
    expect((await status()).found).toEqual([]);
  });

  test("an earlier release's annotations are read, but do not say that all is well", async () => {
    const older = pluginNode("attic", [offered(A, { holders: ["p"] })], { report: { problems: undefined } });
    await populate(cluster, withHealth(older), holder("p", "attic"));
    expect(await status()).toMatchObject({
      names: [{ name: "zigbee", devices: 1, offered: 1, held: 1 }],
      found: ["no-report attic", "no-report attic"],
    });
  });

  test.each(["{", '{"version":2}'])("hwlabel/owned as %s under a custom prefix is a problem", async (text) => {
    const attic = node("attic", { devices: [A], prefix: "example.com" });
    attic.metadata.annotations["hwlabel/owned"] = text;
    await populate(cluster, attic);
    expect((await status()).found).toEqual(["bad-annotation attic"]);
  });

  test("whatever a program says is wrong is a problem, also for a cause that is unknown", async () => {
    const saying = (cause: string) => withHealth(node(cause), { problems: [{ cause, message: "so it is" }] });
    await populate(
      cluster,
      ...["scan", "device-rules", "config", "future"].map(saying),
      pluginNode("plugin", [], { report: { problems: [{ cause: "future", message: "so it is" }] } }),
      node("unlabelled", { devices: [A], labels: { [ZIGBEE]: undefined } }),
    );
    const { found, problems } = await status();
    expect(found).toEqual([
      "frozen device-rules",
      "frozen scan",
      "degraded config",
      "degraded future",
      "degraded plugin",
      "drift unlabelled",
    ]);
    expect(problems[1].message).toBe("The agent on scan says: so it is.");
  });

  test("an expected device is reported although the label limit has no room for that", async () => {
    const machine = await createMachine(cluster);
    onTestFinished(async () => void (await cluster.request("DELETE", `/api/v1/nodes/${machine.name}`)));
    const rules = Array.from({ length: 128 }, (_, n) => ({ name: `a${n}`, match: { usb: "0403:6001" } }));
    await machine.once(`--config=${scratchFile("c.json", JSON.stringify({ rules, expect: ["zigbee"] }))}`);
    expect((await status()).found).toEqual([`frozen ${machine.name}`, `missing ${machine.name}`]);
    expect(JSON.parse((await run(["devices", "--missing", "-o", "json"])).stdout).missing).toMatchObject([
      { name: "zigbee", expected: 1, present: 0 },
    ]);
  });

  test("a message of 100 kB is cut", async () => {
    const device = offered(A, { holders: ["p"], problem: "no-files" });
    device.problem.message = "x".repeat(100_000);
    const attic = pluginNode("attic", [device]);
    const report = { version: 1, api: "device-plugin", prefix: "hwlabel", problems: [], offers: [], devices: [device] };
    attic.metadata.annotations["hwlabel/allocations"] = JSON.stringify(report);
    await populate(cluster, attic, holder("p", "attic"));
    for (const args of [["status"], ["status", "-o", "json"], ["why", "p"]]) {
      const { stdout } = await run(args);
      expect(stdout).toContain("xxx...");
      expect(stdout.length).toBeLessThan(4000);
    }
  });
});

describe("the plugin", () => {
  test("unguarded holders, containers with no device and withheld devices each have a remedy", async () => {
    const holding = (name: string, cause: string) =>
      pluginNode(name, [withHolderProblem(offered(A, { holders: [name] }), cause)]);
    await populate(
      cluster,
      ...[holding("old", "unguarded"), holder("old", "old")],
      ...[holding("empty", "no-device-in-container"), holder("empty", "empty")],
      pluginNode("closed", [offered(B, { problem: "withheld" })]),
    );
    expect((await status()).problems).toMatchObject([
      { kind: "unusable", node: "closed", message: expect.stringContaining("withheld") },
      { kind: "no-device-in-container", pod: "empty", remedy: expect.stringContaining("enable_cdi = true") },
      { kind: "unguarded", namespace: "default", pod: "old", remedy: "Recreate the pod." },
    ]);
  });

  test("a report that disagrees with the kubelet's count is out of date", async () => {
    const devices = [offered(A), offered(B)];
    const counting = (name: string, count: string) => pluginNode(name, devices, { offers: { [ZIGBEE]: count } });
    await populate(cluster, counting("fewer", "1"), counting("same", "2"), counting("more", "3"));
    expect((await status()).found).toEqual(["not-offered fewer", "not-offered more"]);
  });

  test("DRA on a kubelet before 1.34.2 is a problem", async () => {
    const running = (name: string, kubeletVersion: string, api = "dra") => {
      const made = pluginNode(name, [], { report: { api } });
      made.status.nodeInfo = { kubeletVersion };
      return [made, slice(name, [])];
    };
    await populate(
      cluster,
      ...running("old", "v1.34.1+k3s1"),
      ...running("fixed", "v1.34.2"),
      ...running("later", "v1.34.10"),
      ...running("other-api", "v1.34.0", "device-plugin"),
    );
    expect((await status()).found).toEqual(["old-kubelet old"]);
  });

  test("an admin claim is no holder, and is not held up by one", async () => {
    const admin = (name: string, holds?: string[]) => claim(name, { holds, adminAccess: true });
    const labels = { "resource.kubernetes.io/admin-access": "true" };
    await cluster.request("PATCH", "/api/v1/namespaces/default", { metadata: { labels } });
    await populate(
      cluster,
      ...[node("attic", { list: false, devices: [A] }), slice("attic", ["a"]), ZIGBEE_CLASS],
      ...[admin("monitor", ["attic", "a"]), pod("monitor", "attic", claiming("monitor"))],
    );
    expect(await status()).toMatchObject({ names: [{ offered: 1, held: 0 }], found: [] });
    await populate(
      cluster,
      ...[claim("app", { holds: ["attic", "a"] }), pod("app", "attic", claiming("app"))],
      ...[admin("second"), pod("second", undefined, claiming("second"))],
    );
    expect(await status()).toMatchObject({ names: [{ offered: 1, held: 1 }], found: [] });
  });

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
      expect.stringMatching(/^no-report: The plugin on older /),
      "not-offered: The plugin on down has a usable zigbee, but its kubelet reports none.",
      "not-offered: The plugin on empty-slice has a usable zigbee, but its ResourceSlices list none.",
      "not-offered: no-slice has no ResourceSlice, so no claim can get a device there.",
      "not-offered: older has no ResourceSlice, so no claim can get a device there.",
    ]);
  });

  test("with deviceAnnotation off, offers are counted as the scheduler sees them, with a note", async () => {
    await populate(
      cluster,
      ...[node("attic", { list: false, devices: [A, B], offers: { [ZIGBEE]: "2" } }), holder("p", "attic")],
      ...[node("garage", { list: false, devices: [C] }), slice("garage", ["c"]), ZIGBEE_CLASS],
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

  test("a pod that the scheduler refuses is a problem, with or without an explanation", async () => {
    const conditions = [{ type: "PodScheduled", status: "False", message: "1 Insufficient hwlabel/zigbee." }];
    await populate(cluster, pod("p", undefined, { requests, status: { conditions } }), SERVING_CLASS);
    const switched = pluginNode("attic", [offered(A)], { report: { api: "dra" }, offers: { [ZIGBEE]: "0" } });
    await populate(cluster, switched, slice("attic", ["a"]));
    expect((await status()).problems).toMatchObject([
      { kind: "pod-waiting", remedy: expect.stringContaining("kubectl patch node attic") },
    ]);

    await cluster.request("PATCH", "/api/v1/nodes/attic/status", {
      status: { capacity: { [ZIGBEE]: null }, allocatable: { [ZIGBEE]: null } },
    });
    expect((await status()).problems).toMatchObject([
      { kind: "pod-waiting", message: expect.stringContaining("The scheduler says: 1 Insufficient") },
    ]);
  });

  test("a container that cannot start is a problem, unless the reason is known not to be its device", async () => {
    const crashed = (name: string, reason: string) =>
      stuck(name, "attic", { reason: "CrashLoopBackOff" }, { terminated: { reason, exitCode: 1 } });
    await populate(
      cluster,
      pluginNode("attic", [offered(A, { shares: 9 })]),
      stuck("privileged", "attic", { reason: "CreateContainerError", message: CRI_O_REFUSAL }),
      stuck("unknown", "attic", { reason: "SomethingNew" }),
      crashed("never-ran", "StartError"),
      crashed("buggy", "Error"),
      stuck("no-image", "attic", { reason: "ImagePullBackOff" }),
      stuck("no-secret", "attic", { reason: "CreateContainerConfigError", message: 'secret "s" not found' }),
      stuck("starting", "attic", { reason: "ContainerCreating" }),
    );
    expect((await status()).found).toEqual(["pod-failing never-ran", "pod-failing privileged", "pod-failing unknown"]);
  });

  test("a claim that the kubelet cannot prepare is found by its Event", async () => {
    await populate(
      cluster,
      ...[pluginNode("attic", [offered(A)], { report: { api: "dra" } }), slice("attic", ["a"]), ZIGBEE_CLASS],
      ...[claim("c", { holds: ["attic", "a"] }), pod("p", "attic", claiming("c"))],
    );
    expect((await status()).found).toEqual([]);
    const { uid } = (await cluster.request("GET", "/api/v1/namespaces/default/pods/p")).metadata;
    await cluster.request("POST", "/api/v1/namespaces/default/events", {
      metadata: { name: "unprepared" },
      type: "Warning",
      reason: "FailedPrepareDynamicResources",
      message: "DRA driver hwlabel is not registered",
      involvedObject: { kind: "Pod", namespace: "default", name: "p", uid },
    });
    expect((await status()).found).toEqual(["pod-failing p"]);
  });

  test("pods that the kubelet refused are one finding, and a problem until their workload has a pod", async () => {
    const labels = { app: "web" };
    const pods = Array.from({ length: 29 }, (_, n) => refused(`web-${n + 10}`, "attic", { labels }));
    await populate(cluster, pluginNode("attic", [offered(A)]), ...pods);
    const template = { metadata: { labels }, spec: { containers: [{ name: "app", image: "app" }] } };
    await cluster.request("POST", "/apis/apps/v1/namespaces/default/deployments", {
      metadata: { name: "web" },
      spec: { selector: { matchLabels: labels }, template },
    });
    expect((await run(["why", "deploy/web"])).stdout.split("\n")).toEqual([
      "29 pods are Failed on attic: web-10, web-11, web-12 and 26 more.",
      expect.stringContaining("refused it with UnexpectedAdmissionError"),
      expect.stringContaining("delete it"),
      "",
    ]);
    expect((await run(["status"])).stdout.match(/^- [^:]*/gm)).toEqual(["- pod-failing (29)"]);
    await populate(cluster, holder("web-new", "attic"));
    expect((await status()).found).toEqual([]);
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
    const failing = stuck("stuck", "attic", { reason: "CreateContainerError", message: "no such file" });
    const conditions = [{ type: "PodScheduled", status: "False", message: "1 Insufficient hwlabel/zigbee." }];
    await populate(cluster, failing, pod("waiting", undefined, { requests, status: { conditions } }));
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
