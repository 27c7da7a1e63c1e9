import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { version } from "../../package.json";
import { createPod, labelPatch, nodeWithAgent } from "../manifests/agent-pod.ts";
import { chartDir, chartWithPlugin, helm, objectsIn, releasedChart, renderChart } from "../manifests/helm.ts";
import { release } from "../manifests/release.ts";
import { RELEASED_VARIANTS, RULES, VARIANTS } from "../manifests/variants.ts";
import { startControlPlane } from "../support/control-plane/control-plane.ts";
import { scratchDir } from "../support/scratch.ts";
import { waitFor } from "../support/wait.ts";

/** A ConfigMap's config, less its empty lists, which mean the same as none. */
function configIn({ data }: { data: Record<string, string> }) {
  const fields = Object.entries<unknown[]>(parse(data["config.yaml"]));
  return Object.fromEntries(fields.filter(([, value]) => value.length !== 0));
}

/** The chart's objects, with the config as data. */
async function objectsOf(values: object, chart: string) {
  return objectsIn(await renderChart(values, [], chart)).map((object) => {
    if (object.kind !== "ConfigMap") return object;
    return { ...object, data: { ...object.data, "config.yaml": configIn(object) } };
  });
}

/** A workload less what means nothing: the order of its volumes, of which none lies in another, and null resources. */
function normalised(workload) {
  const pod = workload.spec.template.spec;
  const [container] = pod.containers;
  for (const list of [pod.volumes, container.volumeMounts]) list?.sort((a, b) => a.name.localeCompare(b.name));
  container.resources ??= undefined;
  return workload;
}

// `helm upgrade --reuse-values` puts the installed chart's values.yaml in place of the new one's.
test.each(Object.entries(VARIANTS))("each released values.yaml gives what today's does, with %s", async (_, values) => {
  const today = await objectsOf(values, chartDir);
  for (const released of [releasedChart, chartWithPlugin]) {
    const chart = scratchDir();
    cpSync(chartDir, chart, { recursive: true });
    writeFileSync(join(chart, "values.yaml"), await helm(["show", "values", released]));
    expect(await objectsOf(values, chart), released).toEqual(today);
  }
});

test.each(Object.entries(RELEASED_VARIANTS))(
  "with %s, the config and the workloads are as released, but for the version, the user ID and the nodes that cannot run them",
  async (_, values) => {
    const [before, after] = [await objectsOf(values, releasedChart), await objectsOf(values, chartDir)];
    const names = (objects: typeof before) => objects.map(({ kind, metadata }) => `${kind} ${metadata.name}`).sort();
    expect(names(after.filter(({ kind }) => kind !== "ResourceQuota"))).toEqual(names(before));

    const of = (objects: typeof before, ...kinds: string[]) => objects.filter(({ kind }) => kinds.includes(kind));
    expect(of(after, "ConfigMap", "PodMonitor")).toEqual(of(before, "ConfigMap", "PodMonitor"));
    const expected = of(before, "DaemonSet", "Deployment");
    for (const pod of expected.map(({ spec }) => spec.template.spec)) {
      pod.containers[0].image = pod.containers[0].image.replace(/:0\.1\.0$/, `:${version}`);
      const { securityContext } = pod.containers[0];
      if (!securityContext.privileged) Object.assign(securityContext, { runAsUser: undefined, runAsGroup: undefined });
      Object.assign(pod, { affinity: expect.anything(), automountServiceAccountToken: true });
    }
    expect(of(after, "DaemonSet", "Deployment").map(normalised)).toEqual(expected.map(normalised));
  },
);

test.each(["{}", "deviceRules: off"])(
  "with %s, the config has no field that the first release lacks",
  async (values) => {
    const fieldsOf = async (given: string, chart: string) =>
      Object.keys(
        parse(
          objectsIn(await renderChart(given, [], chart)).find(({ kind }) => kind === "ConfigMap").data["config.yaml"],
        ),
      );
    expect(await fieldsOf("{}", releasedChart)).toEqual(expect.arrayContaining(await fieldsOf(values, chartDir)));
  },
);

test("an install of the released chart upgrades with --reuse-values, takes the plugin, and rolls back", async () => {
  const cluster = await startControlPlane();
  onTestFinished(() => cluster.stop());
  const config = async () => configIn(await cluster.request("GET", "/api/v1/namespaces/hwlabel/configmaps/hwlabel"));
  await release(cluster, { prefix: "hw", rules: RULES, follow: { enabled: true } }, { chart: releasedChart });
  const released = await config();
  const old = await nodeWithAgent(cluster);
  expect(old.pod.spec.containers[0].securityContext.runAsUser).toBe(65532);
  expect(await old.patch(labelPatch({ "hw/meter": "true" }, ["hw/meter"]))).toBe("allowed");

  await release(cluster, {}, { reuse: true });
  expect(await config()).toEqual(released);
  const { pod } = await nodeWithAgent(cluster);
  expect(pod.spec.containers[0].securityContext).not.toHaveProperty("runAsUser");
  // An agent that has not been replaced yet goes on.
  expect(await old.patch(labelPatch({ "hw/meter": null }, []))).toBe("allowed");

  await release(cluster, { plugin: { enabled: true, api: "dra" }, offer: ["meter"] }, { reuse: true });
  expect(await config()).toEqual({ ...released, offer: ["meter"] });
  await waitFor("the plugin's pod", () => createPod(cluster, "daemonsets/hwlabel-plugin", old.name));
  const list = ["get", "deviceclasses,daemonsets,resourcequotas", "--namespace=hwlabel", "--output=name"];
  expect(await cluster.kubectl(list)).toContain("/meter.hw\n");

  await helm(["rollback", "hwlabel", "1", `--kubeconfig=${cluster.kubeconfig}`, "--namespace=hwlabel"]);
  expect(await config()).toEqual(released);
  expect(await cluster.kubectl(list)).toBe("daemonset.apps/hwlabel\n");
});

test("--reuse-values keeps an earlier chart's plugin.enabled: false", async () => {
  const chart = scratchDir();
  cpSync(chartDir, chart, { recursive: true });
  writeFileSync(join(chart, "values.yaml"), await helm(["show", "values", chartWithPlugin]));
  const objects = await objectsOf({ offer: ["zigbee"] }, chart);
  expect(objects.filter(({ kind }) => kind === "DaemonSet").map(({ metadata }) => metadata.name)).toEqual(["hwlabel"]);
});
