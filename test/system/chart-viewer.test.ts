import { expect, test } from "vitest";
import { populate } from "../cli/status/populate.ts";
import { createRule } from "../core/config/device-rules/objects.ts";
import { claiming, node, pod, stick, storing } from "../core/scheduling/objects.ts";
import { rendered } from "../manifests/helm.ts";
import { release } from "../manifests/release.ts";
import { useControlPlane } from "../support/agent.ts";
import { runHwlabel } from "../support/product.ts";
import { waitFor } from "../support/wait.ts";

const cluster = useControlPlane();
const WORKLOADS = ["deployment", "replicaset", "statefulset", "daemonset", "job"];

test("the viewer's role is made only on request", async () => {
  const names = (await rendered("ClusterRole", {})).map(({ metadata }) => metadata.name);
  expect(names).toEqual(["hwlabel"]);
});

test("status, why and devices need every right of the viewer's role, and no other", async () => {
  await release(cluster, { rbac: { viewerRole: true }, deviceRules: "names" });
  await waitFor("DeviceRules to be served", () => createRule(cluster, "meter", "match: [{port: 1-1}]"));
  const { user, kubeconfig } = await cluster.clientCertificate("viewer");
  await cluster.kubectl(["create", "clusterrolebinding", "viewer", "--clusterrole=hwlabel-viewer", `--user=${user}`]);
  await waitFor("the role to apply", () => cluster.kubectl(["auth", "can-i", "list", "nodes", `--as=${user}`]));

  // A pod that has not started, and that needs every kind of object to be judged.
  const ownerReferences = [{ apiVersion: "batch/v1", kind: "Job", name: "app", uid: "1", controller: true }];
  const app = pod("app", "attic", { ...claiming("c", "t"), ...storing("data"), metadata: { ownerReferences } });
  const set = { apiVersion: "apps/v1", kind: "StatefulSet", name: "db", uid: "2", controller: true };
  const db = pod("db-0", "attic", { metadata: { ownerReferences: [set] } });
  const labels = { "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64" };
  await populate(cluster, node("attic", { devices: [stick("a")], labels }), app, db);
  const run = (...args: string[]) => runHwlabel(args, { env: { KUBECONFIG: kubeconfig } });
  const { problems } = JSON.parse((await run("status", "-o", "json")).stdout);
  expect(problems.map(({ kind }) => kind)).toEqual(["unmatched-rule"]);
  expect((await run("devices")).code).toBe(0);
  for (const name of ["app", "db-0"]) expect((await run("why", name)).code).toBe(0);
  for (const kind of WORKLOADS) await createEmpty(kind);
  for (const kind of WORKLOADS) expect((await run("why", `${kind}/empty`)).stderr).toContain("has no pods");

  const { rules } = await cluster.request("GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles/hwlabel-viewer");
  const granted = rules.flatMap(({ resources, verbs }) =>
    resources.flatMap((each) => verbs.map((verb) => `${verb} ${each}`)),
  );
  const requests = (await cluster.audit(user)).filter(({ resource }) => resource);
  expect([...new Set(requests.map(({ verb, resource }) => `${verb} ${resource}`))].sort()).toEqual(granted.sort());
  // This cluster serves DeviceTaintRules at none of their paths.
  const failed = requests.filter(({ code, resource }) => code !== (resource === "devicetaintrules" ? 404 : 200));
  expect(failed).toEqual([]);
});

function createEmpty(kind: string) {
  const labels = { app: "empty" };
  const isJob = kind === "job";
  const spec = { containers: [{ name: "app", image: "app" }], restartPolicy: isJob ? "Never" : "Always" };
  return cluster.request("POST", `/apis/${isJob ? "batch" : "apps"}/v1/namespaces/default/${kind}s`, {
    metadata: { name: "empty" },
    spec: { selector: isJob ? undefined : { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
}
