import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { KINDS, SOURCES } from "../../agent/core/scheduling/cluster/cluster.ts";
import {
  CONTAINERS,
  eventsOf,
  FOLLOW_RULES,
  markRunning,
  PODS,
  podsOf,
  setLabels,
  startFollow,
} from "../follow/workloads.ts";
import { rendered } from "../manifests/helm.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { waitFor } from "../support/wait.ts";

let cluster: ControlPlane;
let account: { user: string; kubeconfig: string };

beforeAll(async () => {
  cluster = await startControlPlane({ scheduler: true, controllers: true });
  account = await cluster.serviceAccount("follow", FOLLOW_RULES);
  for (const name of ["a", "b"]) await cluster.createNode(name);
});
afterAll(() => cluster?.stop());

/** A StatefulSet whose pod runs on node a, with a device named after it. */
async function deploy(app: string) {
  await setLabels(cluster, "a", { [`hwlabel/${app}`]: "true" });
  const nodeSelector = { [`hwlabel/${app}`]: "true" };
  const spec = { containers: CONTAINERS, terminationGracePeriodSeconds: 0, nodeSelector };
  await cluster.request("POST", "/apis/apps/v1/namespaces/default/statefulsets", {
    metadata: { name: app },
    spec: { selector: { matchLabels: { app } }, template: { metadata: { labels: { app } }, spec } },
  });
  await landsOn(app, "a");
  await markRunning(cluster, `${app}-0`);
}

function landsOn(app: string, node: string) {
  const check = async () => (await podsOf(cluster, `app=${app}`))[0]?.spec.nodeName === node;
  return waitFor(`${app} to be on ${node}`, check, 180_000);
}

async function moveDevice(app: string) {
  await setLabels(cluster, "b", { [`hwlabel/${app}`]: "true" });
  await setLabels(cluster, "a", { [`hwlabel/${app}`]: null });
}

/** Until the scheduler watches Nodes again, it binds each new pod to the node that the device has left. */
async function startApiAndAwaitScheduler() {
  await cluster.startApi();
  const app = `probe-${randomUUID()}`;
  await setLabels(cluster, "b", { probe: app });
  const spec = { containers: CONTAINERS, nodeSelector: { probe: app } };
  await cluster.request("POST", PODS, { metadata: { name: app, labels: { app } }, spec });
  await landsOn(app, "b");
}

async function evictionCodes(app: string) {
  const entries = await cluster.audit(account.user);
  return entries.filter(({ resource, name }) => resource === "pods/eviction" && name === `${app}-0`).map((e) => e.code);
}

test("the chart grants follow exactly what it reads and writes", async () => {
  const rights = (rules) =>
    rules
      .flatMap(({ apiGroups, resources, verbs }) =>
        resources.flatMap((resource) => verbs.map((verb) => `${verb} ${apiGroups}/${resource}`)),
      )
      .sort();
  const reads = KINDS.map((kind) => {
    const group = /^\/apis\/([^/]+)/.exec(SOURCES[kind].path)?.[1] ?? "";
    return { apiGroups: [group], resources: [kind], verbs: ["list", "watch"] };
  });
  const needed = [...rights(reads), "create /events", "create /pods/eviction"].sort();
  const roles = await rendered("ClusterRole", { follow: { enabled: true } });
  expect(rights(roles.find(({ metadata }) => metadata.name.endsWith("-follow")).rules)).toEqual(needed);
  expect(rights(FOLLOW_RULES)).toEqual(needed);
});

test("a disruption budget holds a pod back, holds up no other, and is asked again", async () => {
  await deploy("guarded");
  await deploy("free");
  const budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
  const spec = { minAvailable: 1, selector: { matchLabels: { app: "guarded" } } };
  await cluster.request("POST", budgets, { metadata: { name: "guard" }, spec });
  await waitFor(
    "the budget's status",
    async () => (await cluster.request("GET", `${budgets}/guard`)).status.expectedPods,
  );
  await startFollow(account.kubeconfig);

  await moveDevice("guarded");
  await waitFor("two refusals", async () => (await evictionCodes("guarded")).length >= 2);
  await moveDevice("free");
  await landsOn("free", "b");
  await landsOn("guarded", "a");
  expect(new Set(await evictionCodes("guarded"))).toEqual(new Set([429]));
  expect(await eventsOf(cluster, "guarded-0")).toMatchObject([
    { type: "Warning", reason: "FollowBlocked", message: expect.stringContaining("disruption budget") },
  ]);

  await cluster.request("PATCH", `${budgets}/guard`, { spec: { minAvailable: 0 } });
  await landsOn("guarded", "b");
  expect(await evictionCodes("free")).toEqual([201]);
});

test("follow outlives an outage of the API server", async () => {
  await deploy("hardy");
  const follow = await startFollow(account.kubeconfig);
  await cluster.stopApi("SIGKILL");
  await follow.waitForLog(/cannot watch/);
  await startApiAndAwaitScheduler();
  await moveDevice("hardy");
  await landsOn("hardy", "b");
  expect(await evictionCodes("hardy")).toEqual([201]);
});

test("follow lists again when its watch has expired, and sees what it missed", async () => {
  await deploy("late");
  const watches = async () => (await cluster.audit(account.user)).filter(({ verb }) => verb === "watch").length;
  const before = await watches();
  const follow = await startFollow(account.kubeconfig);
  // Kubernetes before 1.34 does not serve DRA's kinds.
  const lists = await Promise.allSettled(KINDS.map((kind) => cluster.request("GET", SOURCES[kind].path)));
  const served = lists.filter(({ status }) => status === "fulfilled").length;
  await waitFor("every watch", async () => (await watches()) >= before + served);
  // Paused, it sees only watches that ended cleanly, and resumes from a version older than the new server's cache.
  process.kill(follow.pid, "SIGSTOP");
  try {
    await cluster.request("POST", "/api/v1/namespaces/default/configmaps", { metadata: { name: "newer" } });
    await cluster.stopApi();
    await startApiAndAwaitScheduler();
    await moveDevice("late");
  } finally {
    process.kill(follow.pid, "SIGCONT");
  }
  await landsOn("late", "b");
  expect(await evictionCodes("late")).toEqual([201]);
});
