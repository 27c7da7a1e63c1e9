// follow and why beside real agents, the real scheduler and real controllers.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import {
  apartFrom,
  claim,
  claiming,
  HOSTNAME,
  mounting,
  pod,
  selecting,
  slice,
  storing,
  template,
  term,
  volume,
  ZIGBEE,
  ZIGBEE_CLASS,
} from "../core/scheduling/objects.ts";
import { create } from "../follow/create.ts";
import { eventsOf, FOLLOW_RULES, OLD_FOLLOW_RULES, podsOf, startFollow } from "../follow/workloads.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { runHwlabel, startHwlabel } from "../support/product.ts";
import { scratchDir } from "../support/scratch.ts";
import { FakeSysfs } from "../support/sysfs.ts";
import { waitFor } from "../support/wait.ts";

const MODEL = {
  id: "10c4:ea60",
  manufacturer: "ITead",
  product: "Sonoff Zigbee 3.0 USB Dongle Plus",
  driver: "cp210x",
  tty: "ttyUSB0",
};
const PATH = "/dev/serial/by-id/usb-ITead_Sonoff_Zigbee_3.0_USB_Dongle_Plus_a-if00-port0";
let cluster: ControlPlane;
let accounts: Record<string, { user: string; kubeconfig: string }>;

beforeAll(async () => {
  cluster = await startControlPlane({ scheduler: true, controllers: true });
  accounts = {
    agent: await cluster.serviceAccount("agent"),
    follow: await cluster.serviceAccount("follow", FOLLOW_RULES),
    old: await cluster.serviceAccount("old", OLD_FOLLOW_RULES),
  };
});
afterAll(() => cluster?.stop());

/** Two Nodes with agents, each with its own stick, for the pods of one test. */
async function startSite(site: string, config = "{}") {
  const machine = async (name: string, serial: string) => {
    const dir = scratchDir();
    const sysfs = new FakeSysfs(join(dir, "sys"));
    const configure = (text: string) => writeFileSync(join(dir, "config.yaml"), text);
    configure(config);
    sysfs.plugPci("0000:00:1f.6", { id: "8086:15bc", class: "0200" });
    sysfs.plugUsb("1-1", { ...MODEL, serial });
    await cluster.createNode(name, { site, [HOSTNAME]: name });
    const agent = startHwlabel([
      ...["run", `--node-name=${name}`, `--sysfs-root=${sysfs.root}`, `--config=${dir}/config.yaml`],
      ...[
        `--kubeconfig=${accounts.agent.kubeconfig}`,
        "--poll-schedule=* * * * * *",
        "--removal-grace=0s",
        "--boot-grace=0s",
      ],
    ]);
    onTestFinished(async () => void (await agent.stop()));
    await agent.waitForLog(/labels are up to date/);
    const loses = (key: string) => waitFor(`${name} to lose ${key}`, async () => !(await cluster.labels(name))[key]);
    return { name, sysfs, configure, loses, agent };
  };
  const [home, away] = await Promise.all([machine(`${site}-home`, "a"), machine(`${site}-away`, "b")]);
  const cordon = (name: string, unschedulable: boolean) =>
    cluster.request("PATCH", `/api/v1/nodes/${name}`, { spec: { unschedulable } });
  onTestFinished(async () => void (await cluster.kubectl(["delete", "deployments,pods", "--all", "--wait=false"])));

  /** Deployments whose pods start at home, but for those that it has no room for. */
  async function deploy(apps: Record<string, object>) {
    await cordon(away.name, true);
    for (const [app, { replicas = 1, ...options }] of Object.entries(apps)) {
      const { spec } = pod(app, undefined, { ...selecting(), ...options });
      const labels = { app };
      const podTemplate = { metadata: { labels }, spec: { ...spec, nodeSelector: { ...spec.nodeSelector, site } } };
      await cluster.request("POST", "/apis/apps/v1/namespaces/default/deployments", {
        metadata: { name: app },
        spec: { replicas, selector: { matchLabels: labels }, template: podTemplate },
      });
      await runsOn(app, ...Array(replicas).fill(home.name));
    }
    await cordon(away.name, false);
  }
  return { home, away, deploy };
}

function runsOn(app: string, ...nodes: string[]) {
  const places = async () => (await podsOf(cluster, `app=${app}`)).map(({ spec }) => spec.nodeName).sort();
  return expect.poll(places, { timeout: 60_000, interval: 100 }).toEqual(nodes.sort());
}

/** The messages of the FollowBlocked Events of an app's pods, once there is one. */
function blocked(app: string) {
  return waitFor(`${app} to be blocked`, async () => {
    const events = await Promise.all(
      (await podsOf(cluster, `app=${app}`)).map(({ metadata }) => eventsOf(cluster, metadata.name)),
    );
    const messages = events.flat().flatMap(({ reason, message }) => (reason === "FollowBlocked" ? [message] : []));
    return messages.length > 0 && messages;
  });
}

const saying = (words: string) => [expect.stringContaining(words)];
const why = async (app: string) =>
  (await runHwlabel(["why", `deploy/${app}`, `--kubeconfig=${cluster.kubeconfig}`])).stdout;
const offer = (node: string, count: number) =>
  cluster.request("PATCH", `/api/v1/nodes/${node}/status`, { status: { allocatable: { [ZIGBEE]: `${count}` } } });
const evictedApps = async (user: string) =>
  (await cluster.audit(user))
    .filter(({ resource }) => resource === "pods/eviction")
    .map(({ name }) => name.replace(/(-\w+){2}$/, ""))
    .sort();

test("a stick is pulled: the pods that could run beside another move, and each of the rest is told once why not", async () => {
  const { home, away, deploy } = await startSite("pull");
  const ports = [{ containerPort: 80, hostPort: 80 }];
  const objects = [
    ...volume("local", { nodes: [home.name] }),
    ...[ZIGBEE_CLASS, template("any"), claim("named"), slice(home.name, ["a", "a2"]), slice(away.name, ["b", "b2"])],
    pod("squatter", away.name, { metadata: { ownerReferences: [] }, ports, requests: { cpu: "3" } }),
  ];
  for (const object of objects) await create(cluster, object);
  for (const { name } of [home, away]) await offer(name, 1);
  await deploy({
    plain: {},
    requesting: { nodeSelector: {}, requests: { [ZIGBEE]: "1" } },
    templated: { nodeSelector: {}, ...claiming("", "any") },
    named: { nodeSelector: {}, ...claiming("named") },
    pair: { replicas: 2, requests: { cpu: "3" } },
    mounting: mounting(PATH),
    storing: storing("local"),
    serving: { ports },
    shy: apartFrom(term({ app: "shy" })),
  });

  home.sysfs.unplugUsb("1-1");
  await home.loses(ZIGBEE);
  await offer(home.name, 0);
  await cluster.request("DELETE", `/apis/resource.k8s.io/v1/resourceslices/${home.name}`);
  expect(await why("plain")).toMatch(
    /now fits pull-away\.\n.*\n.*Plus \(a\) was on pull-home, port 1-1, until [\d-]+ \d\d:\d\d UTC/,
  );
  const follow = await startFollow(accounts.follow.kubeconfig);

  for (const app of ["plain", "requesting", "templated", "shy"]) await runsOn(app, away.name);
  await runsOn("pair", home.name, away.name);
  const reasons = {
    named: "the claim default/named stays allocated",
    pair: "has 2 of cpu free, and the pod requests 3",
    mounting: `has no ${PATH}`,
    storing: "cannot reach the volume of default/local",
    serving: "host port 80/TCP is taken by default/squatter",
  };
  await Promise.all(
    Object.entries(reasons).map(async ([app, words]) => {
      expect(await blocked(app)).toEqual(saying(words));
      expect(await why(app)).toContain(words);
    }),
  );
  expect(await evictedApps(accounts.follow.user)).toEqual(["pair", "plain", "requesting", "shy", "templated"]);
  await follow.stop();

  // A restart repeats no Event, and the very stick is followed once it is there.
  const again = await startFollow(accounts.follow.kubeconfig);
  await waitFor("all to be told again", () => again.logs().filter(({ msg }) => msg === "the pod stays").length === 5);
  expect(await blocked("storing")).toHaveLength(1);
  away.sysfs.plugUsb("1-2", { ...MODEL, serial: "a", tty: "ttyUSB1" });
  await runsOn("mounting", away.name);
});

test("a new prefix, a renamed rule and a Node that registers again are no departures", async () => {
  const rule = (name: string) => `rules: [{name: ${name}, match: {usb: "10c4:ea60"}}]`;
  const { home, deploy } = await startSite("config", rule("radio"));
  await deploy({ renamed: selecting("hwlabel/radio"), prefixed: selecting("hwlabel/usb.10c4.ea60") });
  const before = await evictedApps(accounts.follow.user);
  const follow = await startFollow(accounts.follow.kubeconfig);

  home.configure(`prefix: hw\n${rule("stick")}`);
  expect(await blocked("renamed")).toEqual(saying("its agent has seen no such device leave"));
  expect(await blocked("prefixed")).toEqual(saying("the device is still plugged in there"));
  await Promise.all([follow.stop(), home.agent.stop()]);

  // As an agent leaves a new Node after a scan that could not read the USB bus.
  const annotations = { "hwlabel/owned": '{"version":1,"labels":[]}', "hwlabel/devices": '{"version":1,"devices":[]}' };
  await cluster.request("DELETE", `/api/v1/nodes/${home.name}`);
  await cluster.request("POST", "/api/v1/nodes", { metadata: { name: home.name, annotations } });
  const again = await startFollow(accounts.follow.kubeconfig);
  await waitFor("both verdicts", () => again.logs().filter((line) => /registered again/.test(line.why)).length === 2);
  expect(await evictedApps(accounts.follow.user)).toEqual(before);
});

test("with only the old rights it says what it lacks, and evicts only what it can judge", async () => {
  const { home, away, deploy } = await startSite("rights");
  for (const object of volume("both", { nodes: [home.name, away.name] })) await create(cluster, object);
  await deploy({ simple: {}, stored: storing("both") });
  const follow = await startFollow(accounts.old.kubeconfig);
  const lacking = follow.logs().filter(({ msg }) => msg.startsWith("lacks the right"));
  const added = FOLLOW_RULES.slice(OLD_FOLLOW_RULES.length);
  expect(lacking.map(({ kind }) => kind).sort()).toEqual(added.flatMap(({ resources }) => resources).sort());

  home.sysfs.unplugUsb("1-1");
  await runsOn("simple", away.name);
  expect(await blocked("stored")).toEqual(
    saying("without reading persistentvolumeclaims, persistentvolumes, csinodes"),
  );
  expect(await evictedApps(accounts.old.user)).toEqual(["simple"]);
});
