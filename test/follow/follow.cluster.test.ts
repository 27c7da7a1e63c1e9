import { spawn } from "node:child_process";
import { once } from "node:events";
import { openSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { connectToCluster } from "../../agent/core/kube/client.ts";
import { REQUIRED } from "../../agent/core/kube/types.ts";
import { nodeFactsOf } from "../../agent/core/scheduling/cluster/node-facts.ts";
import { podFactsOf } from "../../agent/core/scheduling/cluster/pod-facts.ts";
import { confirmMove, evict } from "../../agent/follow/evict.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { executable, runHwlabel } from "../support/product.ts";
import { waitFor } from "../support/wait.ts";
import { CONTAINERS, eventsOf, FOLLOW_RULES, PODS, podsOf, runPod, setLabels, startFollow } from "./workloads.ts";

const STICK = "hwlabel/zigbee";
const selecting = { nodeSelector: { [STICK]: "true" } };
let cluster: ControlPlane;
let account: { user: string; kubeconfig: string };
let earlier: number;

beforeAll(async () => {
  cluster = await startControlPlane();
  account = await cluster.serviceAccount("follow", FOLLOW_RULES);
  for (const name of ["a", "b"]) await cluster.createNode(name, { "kubernetes.io/hostname": name });
});
afterAll(() => cluster?.stop());
beforeEach(async () => {
  await cluster.request("DELETE", `${PODS}?gracePeriodSeconds=0`);
  await setLabels(cluster, "a", { [STICK]: null });
  await setLabels(cluster, "b", { [STICK]: "true" });
  earlier = (await cluster.audit(account.user)).length;
});

const writes = async () => (await cluster.audit(account.user)).slice(earlier).filter(({ write }) => write);
const evictions = async () => (await writes()).filter(({ resource }) => resource === "pods/eviction");
const names = async () => (await podsOf(cluster)).map(({ metadata }) => metadata.name);
const gone = (name: string) => waitFor(`${name} to go`, async () => !(await names()).includes(name));
const cordon = (unschedulable: boolean) => cluster.request("PATCH", "/api/v1/nodes/b", { spec: { unschedulable } });

test("stranded pods are evicted at the set rate and with an Event, and exempt ones stay", async () => {
  const nodeSelectorTerms = [{ matchExpressions: [{ key: STICK, operator: "Exists" }] }];
  const daemonSet = [{ apiVersion: "apps/v1", kind: "DaemonSet", name: "d", uid: "2", controller: true }];
  await runPod(cluster, "bare", "a", selecting, { ownerReferences: [] });
  await runPod(cluster, "daemon", "a", selecting, { ownerReferences: daemonSet });
  await runPod(cluster, "named", "a", { ...selecting, nodeName: "a" });
  await runPod(cluster, "opted-out", "a", selecting, { annotations: { "hwlabel/follow": "false" } });
  await runPod(cluster, "served", "b", selecting);
  await runPod(cluster, "with-affinity", "a", { affinity: { nodeAffinity: { [REQUIRED]: { nodeSelectorTerms } } } });
  const last = await runPod(cluster, "with-selector", "a", selecting);

  const follow = await startFollow(account.kubeconfig, "--interval=1s");
  const [event] = await waitFor("the Event", async () => {
    const events = await eventsOf(cluster, "with-selector");
    return events.length > 0 && events;
  });
  expect((await follow.stop()).code).toBe(0);
  expect(await names()).toEqual(["bare", "daemon", "named", "opted-out", "served"]);
  const [first, second, ...more] = await evictions();
  expect(more).toEqual([]);
  expect(second.receivedAt - first.receivedAt).toBeGreaterThanOrEqual(990);
  expect(second.body.deleteOptions.preconditions).toEqual({ uid: last.metadata.uid });
  expect(event).toMatchObject({
    reason: "FollowingDevice",
    message: "Evicted: a no longer has hwlabel/zigbee, and the pod fits b",
    involvedObject: { uid: last.metadata.uid },
  });
});

test("--dry-run says what it would evict, and writes nothing", async () => {
  const large = { ...selecting, containers: [{ ...CONTAINERS[0], resources: { requests: { cpu: "5" } } }] };
  for (const name of ["dry", "second"]) await runPod(cluster, name, "a", large);
  const follow = await startFollow(account.kubeconfig, "--dry-run");
  expect(await follow.waitForLog(/would evict/)).toMatchObject({ pod: "default/dry" });
  // There is room for one, and the first is not in its own way.
  expect(await follow.waitForLog(/the pod stays/)).toMatchObject({ pod: "default/second" });
  expect(follow.logs().findLast(({ stranded }) => stranded)).toMatchObject({ stranded: 2, movable: 1 });
  await follow.stop();
  expect(await writes()).toEqual([]);
});

test("a pod waits until the node with its device is open to it, and then for the delay", async () => {
  await cordon(true);
  await runPod(cluster, "patient", "a", selecting);
  await runPod(cluster, "sentinel", "b", { nodeSelector: { "hwlabel/ups": "true" } });
  await setLabels(cluster, "a", { "hwlabel/ups": "true" });
  await startFollow(account.kubeconfig, "--delay=700ms");
  await gone("sentinel");
  expect(await names()).toEqual(["patient"]);
  const openedAt = Date.now();
  await cordon(false);
  await gone("patient");
  expect((await evictions()).at(-1).receivedAt - openedAt).toBeGreaterThanOrEqual(690);
});

test("a pod stays while its anti-affinity keeps it off the node with the device", async () => {
  const labels = { app: "apart" };
  const apart = [{ topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: labels } }];
  const spec = { ...selecting, affinity: { podAntiAffinity: { [REQUIRED]: apart } } };
  await runPod(cluster, "one", "a", spec, { labels });
  await runPod(cluster, "two", "b", spec, { labels });
  const follow = await startFollow(account.kubeconfig);
  await follow.waitForLog(/the pod stays/);
  expect(await writes()).toMatchObject([{ resource: "events" }]);
  await cluster.request("DELETE", `${PODS}/two`);
  await gone("one");
});

test("when the new pod is bound to the old node again, its owner's pods get an Event and no second eviction", async () => {
  const ownedBy = (uid: string) => ({
    ownerReferences: [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: uid, uid, controller: true }],
  });
  await runPod(cluster, "first", "a", selecting, ownedBy("lagging"));
  await startFollow(account.kubeconfig);
  await gone("first");
  await runPod(cluster, "again", "a", selecting, ownedBy("lagging"));
  const [event] = await waitFor("the Event", async () => {
    const events = await eventsOf(cluster, "again");
    return events.length > 0 && events;
  });
  expect(event).toMatchObject({
    type: "Warning",
    reason: "FollowBlocked",
    message: expect.stringMatching(/evicting first did not help.*Backing off for \d+ s.* replicaset\/lagging/),
  });
  await runPod(cluster, "unrelated", "a", selecting, ownedBy("other"));
  await gone("unrelated");
  expect((await evictions()).map(({ name }) => name)).toEqual(["first", "unrelated"]);
});

test("a Job's pod is evicted only if the Job has a retry left", async () => {
  for (const [name, backoffLimit] of Object.entries({ "no-retry": 0, "default-retries": undefined })) {
    const spec = { ...selecting, containers: CONTAINERS, restartPolicy: "Never" };
    const job = { metadata: { name }, spec: { backoffLimit, template: { spec } } };
    const { uid } = (await cluster.request("POST", "/apis/batch/v1/namespaces/default/jobs", job)).metadata;
    const ownerReferences = [{ apiVersion: "batch/v1", kind: "Job", name, uid, controller: true }];
    await runPod(cluster, name, "a", spec, { ownerReferences });
  }
  const follow = await startFollow(account.kubeconfig);
  await gone("default-retries");
  expect((await follow.waitForLog(/the pod stays/)).why).toContain("would exceed the backoffLimit of job/no-retry");
  expect(await names()).toEqual(["no-retry"]);
});

test.each(["closed", "on a full disk"])("with standard error %s, follow goes on", async (how) => {
  await runPod(cluster, "unlogged", "a", selecting);
  const follow = spawn(process.execPath, [executable, "follow", "--delay=0s"], {
    env: { KUBECONFIG: account.kubeconfig },
    stdio: ["ignore", "ignore", how === "closed" ? "pipe" : openSync("/dev/full", "w")],
  });
  onTestFinished(() => void follow.kill("SIGKILL"));
  follow.stderr?.destroy();
  await gone("unlogged");
  follow.kill();
  expect(await once(follow, "exit")).toEqual([0, null]);
});

test("with no right to record Events, it still evicts", async () => {
  const rules = FOLLOW_RULES.map((rule) => ({
    ...rule,
    resources: rule.resources.filter((name) => name !== "events"),
  }));
  await runPod(cluster, "unrecorded", "a", selecting);
  const follow = await startFollow((await cluster.serviceAccount("mute", rules)).kubeconfig);
  await follow.waitForLog(/evicted the pod/);
  expect(follow.logs().filter(({ level }) => level === "warn")).toMatchObject([{ msg: "cannot record the Event" }]);
});

test("a stale view evicts nothing: the move is checked afresh, and a namesake is spared", async () => {
  const client = await connectToCluster({ kubeconfig: account.kubeconfig }, {});
  const together = [{ topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: { app: "db" } } }];
  const spec = { ...selecting, affinity: { podAffinity: { [REQUIRED]: together } } };
  const stale = podFactsOf(await runPod(cluster, "web-0", "a", spec));
  const nodes = new Map([
    ["a", nodeFactsOf(await cluster.node("a"))],
    ["b", nodeFactsOf(await cluster.node("b"))],
  ]);
  const pods = new Map();
  const confirm = () => confirmMove(client, { prefix: "hwlabel", nodes, pods }, stale, "b");
  expect(await confirm(), "without the pod that it must join").toBeUndefined();
  pods.set("default/db", podFactsOf(await runPod(cluster, "db", "b", {}, { labels: { app: "db" } })));
  expect(await confirm()).toMatchObject({ loss: { what: STICK } });

  await setLabels(cluster, "a", { [STICK]: "true" });
  expect(await confirm(), "with the device back").toBeUndefined();
  await setLabels(cluster, "a", { [STICK]: null });
  await cluster.request("DELETE", `${PODS}/web-0`);
  await runPod(cluster, "web-0", "a", spec);
  expect(await confirm(), "for a namesake").toBeUndefined();
  await expect(evict(client, stale)).rejects.toMatchObject({ status: 409 });
  expect(await names()).toContain("web-0");
  client.close();
});

test("why reads the cluster, in each form that kubectl users type", async () => {
  await runPod(cluster, "left", "a", selecting);
  await cluster.request("POST", PODS, { metadata: { name: "web-x7k" }, spec: { containers: CONTAINERS } });
  const annotations = { "hwlabel/owned": '{"version":1,"labels":[]}' };
  await cluster.request("PATCH", "/api/v1/nodes/a", { metadata: { annotations } });
  const run = (...args: string[]) => runHwlabel(args, { env: { KUBECONFIG: cluster.kubeconfig } });

  const { stdout } = await run("why", "pod/left", "-n", "default", "--context", "test", "-o", "json");
  expect(JSON.parse(stdout)).toMatchObject({ node: "a", cause: "device-left", findings: [{ nodes: ["b"] }] });
  expect((await run("why", "left", "-o", "yaml", "--prefix", "example.com")).stdout).toContain('cause: "excluded"');
  expect(await run("why", "web")).toMatchObject({ code: 1, stderr: expect.stringContaining('mean "web-x7k"?') });
  expect(await run("why", "left", "-n", "kube-system")).toMatchObject({ code: 1, stdout: "" });
  expect(await run("why", "svc/left")).toMatchObject({ code: 2, stdout: "" });
  expect(await run("pin", "coral", "pod/left")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("pin its owner, replicaset/set, instead"),
  });
});
