import { writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { recordEvent } from "../../../agent/core/kube/requests.ts";
import { OwnNode } from "../../../agent/labeler/own-node.ts";
import { ADAPTER_LABELS, createMachine, SENSOR, SENSOR_LABELS, useControlPlane } from "../../support/agent.ts";
import { AGENT_RULES } from "../../support/control-plane/api.ts";
import { run } from "../../support/control-plane/run.ts";
import { type Fault, startFaultProxy, startRelay } from "../../support/fault-proxy.ts";
import { scratchFile } from "../../support/scratch.ts";
import { waitFor } from "../../support/wait.ts";
import { connect } from "./connect.ts";

// The server tells a client to go away after one request in fifty, which no test here may notice.
const cluster = useControlPlane({ apiServerFlags: ["--goaway-chance=0.02"] });
const BOTH = { ...ADAPTER_LABELS, ...SENSOR_LABELS };

async function behindProxy(protocol: "h2" | "http/1.1" = "h2") {
  const machine = await createMachine(cluster);
  const proxy = await startFaultProxy(cluster, protocol);
  onTestFinished(proxy.stop);
  const kubeconfig = cluster.writeKubeconfig({ token: machine.account.token }, proxy.url);
  return {
    machine,
    proxy,
    kubeconfig,
    start: (...flags: string[]) => machine.start([`--kubeconfig=${kubeconfig}`, ...flags]),
  };
}

/** The watch is shown to work by a repair that no poll could make. */
async function expectRecovered(machine: Awaited<ReturnType<typeof createMachine>>, labels: Record<string, string>) {
  await machine.hasLabels(labels);
  await machine.edit({ labels: { "hwlabel/usb.0403.6001": null } });
  await machine.hasLabels(labels);
  expect((await machine.removed()).filter((key) => key in labels)).toEqual([]);
}

test.each<[string, "h2" | "http/1.1", Fault]>([
  ["500", "h2", { status: 500 }],
  ["503", "http/1.1", { status: 503 }],
  ["a reply cut in the middle", "h2", "cut-reply"],
  ["a reply cut in the middle", "http/1.1", "cut-reply"],
])("%s over %s, to a list, a watch and a patch, is waited out", async (_what, protocol, fault) => {
  const { machine, proxy, start } = await behindProxy(protocol);
  for (const verb of ["list", "watch", "patch"] as const) proxy.inject(verb, fault);
  start();
  // Until the watch has met its fault, a list could make the repair in its place.
  await waitFor("all three faults", () => proxy.seen.filter((request) => request.fault).length === 3);
  await expectRecovered(machine, ADAPTER_LABELS);
  expect(proxy.seen.filter((request) => request.fault)).toHaveLength(3);
});

test("after a 429 the agent waits as long as it is asked to", async () => {
  const { machine, proxy, start } = await behindProxy();
  proxy.inject("patch", { status: 429, headers: { "retry-after": "2" } });
  start();
  await expectRecovered(machine, ADAPTER_LABELS);
  const [refused, next] = proxy.seen.filter((request) => request.verb === "patch");
  expect(next.at - refused.at).toBeGreaterThanOrEqual(2000);
});

test("a patch that is applied while its reply is lost is not sent again, and its labels are still removed in time", async () => {
  const { machine, proxy, start } = await behindProxy();
  const agent = start("--removal-grace=0");
  await agent.ready();
  proxy.inject("patch", "lose-reply");
  proxy.inject("watch", { status: 503 }, 1000);
  proxy.cut();
  machine.sysfs.plugUsb("1-2", SENSOR);
  await machine.hasLabels(BOTH);
  await agent.passes();
  expect(await machine.writes()).toHaveLength(2);
  machine.sysfs.unplugUsb("1-2");
  await machine.hasLabels(ADAPTER_LABELS);
});

test.each(["h2", "http/1.1"] as const)("a watch over %s whose connection goes silent is replaced", async (protocol) => {
  const { machine, proxy, kubeconfig } = await behindProxy(protocol);
  // The real deadlines are a minute or two. Over HTTP/2 only the ping can notice here, and over HTTP/1.1 only the silence.
  const deadlines = { requestMs: 5000, pingMs: 1000, silenceMs: protocol === "h2" ? 3_600_000 : 1500 };
  const client = await connect(kubeconfig, deadlines);
  const node = new OwnNode(client, machine.name);
  const stop = new AbortController();
  const errors: unknown[] = [];
  const watching = node.watch({ onChange: () => {}, onError: (error) => errors.push(error) }, stop.signal);
  for (const step of ["before", "after"]) {
    await machine.edit({ labels: { step } });
    await waitFor(`the edit ${step} the silence`, () => node.metadata?.labels?.step === step && proxy.seen.length > 1);
    proxy.silence();
  }
  expect(String(errors[0])).toMatch(protocol === "h2" ? /went silent/ : /no answer/);
  stop.abort();
  await watching;
});

test("a request into a silent connection ends at its deadline, and the next takes a new one", async () => {
  const { machine, proxy, kubeconfig } = await behindProxy();
  const client = await connect(kubeconfig, {
    requestMs: 3000,
    pingMs: 3_600_000,
    silenceMs: 3_600_000,
  });
  const node = new OwnNode(client, machine.name);
  await node.refresh();
  proxy.silence();
  const patch = { labels: { step: "one" }, annotations: {} };
  await expect(node.patch(patch, false)).rejects.toThrow("no answer in 3s");
  expect(node.synced).toBe(false);
  await node.patch(patch, false);
  expect(await machine.labels()).toEqual({ step: "one" });
});

test("a 401 is followed by the rotated token", async () => {
  const machine = await createMachine(cluster);
  const tokenFile = scratchFile("token", "expired\n");
  const agent = machine.start([`--kubeconfig=${cluster.writeKubeconfig({ tokenFile })}`]);
  await agent.waitForLog(/answered 401/);
  writeFileSync(tokenFile, `${machine.account.token}\n`);
  await expectRecovered(machine, ADAPTER_LABELS);
});

test.each([
  ["to everything", []],
  ["to the patch alone", [{ ...AGENT_RULES[0], verbs: ["list", "watch"] }]],
])("a 403 %s is reported once, and waited out", async (_to, rules) => {
  const machine = await createMachine(cluster);
  const account = await cluster.serviceAccount(`${machine.name}-weak`, rules);
  const agent = machine.start([`--kubeconfig=${account.kubeconfig}`]);
  await agent.waitForLog(/answered 403.*RBAC/);
  await agent.passes();
  await cluster.grant(account.user, AGENT_RULES);
  await expectRecovered(machine, ADAPTER_LABELS);
  expect(agent.logs().filter((line) => line.level === "error")).toHaveLength(1);
});

test("a server that is killed, compacted and restarted, and down at an agent's start, loses no label and gets no needless write", async () => {
  const [running, starting] = [await createMachine(cluster), await createMachine(cluster)];
  const agents = [running.start(["--listen=127.0.0.1:0", "--removal-grace=0"])];
  await agents[0].ready();
  const { resourceVersion } = (await starting.edit({ annotations: { later: "true" } })).metadata;
  await cluster.stopApi("SIGKILL");
  const compaction = await fetch(`${cluster.etcdUrl}/v3/kv/compaction`, {
    method: "POST",
    body: JSON.stringify({ revision: resourceVersion }),
  });
  expect(compaction.status).toBe(200);
  agents.push(starting.start());
  await agents[1].waitForLog(/cannot reach the API server/);
  expect((await agents[0].get("/healthz")).status).toBe(200);
  starting.sysfs.plugUsb("1-2", SENSOR);

  await cluster.startApi();
  await Promise.all([expectRecovered(running, ADAPTER_LABELS), expectRecovered(starting, BOTH)]);
  expect(await running.writes()).toHaveLength(2);
  expect(agents.map((agent) => agent.alive())).toEqual([true, true]);
});

test("a watch from a version that has been compacted away ends with a 410", async () => {
  const client = await connect(cluster.kubeconfig);
  const expired = client.watch(
    "/api/v1/nodes",
    { query: { resourceVersion: "1" } },
    () => {},
    new AbortController().signal,
  );
  await expect(expired).rejects.toMatchObject({ status: 410 });
});

test("a watch and writes go on unharmed while the server keeps sending GOAWAY", async () => {
  const machine = await createMachine(cluster);
  const relay = await startRelay(cluster.port);
  onTestFinished(relay.stop);
  const client = await connect(cluster.writeKubeconfig({ token: machine.account.token }, relay.url), { pingMs: 1000 });
  const node = new OwnNode(client, machine.name);
  const errors: unknown[] = [];
  const stop = new AbortController();
  const watching = node.watch({ onChange: () => {}, onError: (error) => errors.push(error) }, stop.signal);
  let sent = 0;
  const write = () => node.patch({ labels: { step: `${++sent}` }, annotations: {} }, false);
  await waitFor("the watch", async () => (await machine.requests()).some(({ verb }) => verb === "watch"));
  while (relay.connections() < 4) await Promise.all([write(), write(), write(), write()]);
  // The watch's own connection is the first that was sent away. It must outlive the pings that it no longer gets.
  const since = performance.now();
  await waitFor("three pings' time", () => performance.now() - since > 3000);
  await machine.edit({ labels: { step: "last" } });
  await waitFor("the edit", () => node.metadata?.labels?.step === "last");
  stop.abort();
  await watching;
  expect(errors).toEqual([]);
  expect((await machine.requests()).filter(({ write }) => !write).map(({ verb }) => verb)).toEqual(["list", "watch"]);
  expect(await machine.writes()).toHaveLength(sent);
});

test("a watch whose connection goes silent after a GOAWAY is replaced as soon as any other", async () => {
  const machine = await createMachine(cluster);
  const relay = await startRelay(cluster.port);
  onTestFinished(relay.stop);
  const kubeconfig = cluster.writeKubeconfig({ token: machine.account.token }, relay.url);
  const client = await connect(kubeconfig, { pingMs: 2000, silenceMs: 3_600_000 });
  const node = new OwnNode(client, machine.name);
  const errors: unknown[] = [];
  const stop = new AbortController();
  const watching = node.watch({ onChange: () => {}, onError: (error) => errors.push(error) }, stop.signal);
  await waitFor("the watch", async () => (await machine.requests()).some(({ verb }) => verb === "watch"));
  const connections = relay.connections();
  while (relay.connections() === connections) await client.request("GET", `/api/v1/nodes?limit=1`);
  relay.silence();
  await machine.edit({ labels: { step: "after" } });
  await waitFor("the edit", () => node.metadata?.labels?.step === "after");
  expect(String(errors[0])).toMatch(/went silent/);
  stop.abort();
  await watching;
});

test("the server takes the client for the one whom the kubeconfig impersonates", async () => {
  const as = {
    as: "jürgen",
    "as-uid": "7",
    "as-groups": ["a, b", "c"],
    "as-user-extra": { "acme.io/scope": ["x", "y"] },
  };
  const client = await connect(cluster.writeKubeconfig({ token: cluster.adminToken, ...as }));
  const review = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", { body: {} });
  expect(review).toHaveProperty("status.userInfo", {
    username: "jürgen",
    uid: "7",
    groups: ["a, b", "c", "system:authenticated"],
    extra: { "acme.io/scope": ["x", "y"] },
  });
});

test("an Event with a key is recorded once however often it is sent, and kubectl shows it with its Node", async () => {
  const { name } = await createMachine(cluster);
  const client = await connect(cluster.kubeconfig);
  for (const key of ["one", "one", "two"]) {
    await recordEvent(
      client,
      "hwlabel",
      { kind: "Node", name },
      { type: "Normal", reason: "Tested", message: `${key}\u009b`, key },
    );
  }
  const described = await cluster.kubectl(["describe", "node", name]);
  expect(described.match(/\w+\\u009b/g)?.sort()).toEqual(["one\\u009b", "two\\u009b"]);
});

test("closing the client as a reply arrives does not crash Node when garbage is collected next", async () => {
  const script = `
    import { connectToCluster } from "./agent/core/kube/client.ts";
    const list = async () => {
      const client = await connectToCluster({}, process.env);
      return client.request("GET", "/api/v1/namespaces").finally(() => client.close());
    };
    const { kind } = await list();
    for (let ticks = 0; ticks < 20; ticks++) await new Promise(process.nextTick).then(() => gc());
    setImmediate(console.log, kind);`;
  // glibc then overwrites freed memory, so that a use of it cannot go unnoticed.
  const env = { KUBECONFIG: cluster.kubeconfig, MALLOC_PERTURB_: "165", GLIBC_TUNABLES: "glibc.malloc.tcache_count=0" };
  const args = ["--expose-gc", "--import=tsx", "--input-type=module", "--eval", script];
  expect(await run(process.execPath, args, { env })).toBe("NamespaceList\n");
});
