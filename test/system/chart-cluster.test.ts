import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { createPod, labelPatch, nodeWithAgent } from "../manifests/agent-pod.ts";
import { defineKind, denied, enforce, rightsOf } from "../manifests/cluster.ts";
import { renderChart } from "../manifests/helm.ts";
import { release } from "../manifests/release.ts";
import { NFD_RULES, RULES, VARIANTS } from "../manifests/variants.ts";
import { AGENT_RULES } from "../support/control-plane/api.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { waitFor } from "../support/wait.ts";

let cluster: ControlPlane;
beforeAll(async () => {
  cluster = await startControlPlane({ controllers: ["validatingadmissionpolicy-status-controller"] });
  for (const kind of ["PodMonitor", "PrometheusRule"]) {
    await defineKind(cluster, "monitoring.coreos.com", kind, `${kind.toLowerCase()}s`);
  }
  await release(cluster, {});
});
afterAll(() => cluster?.stop());

test.each(Object.entries(VARIANTS))("the API server accepts the chart and its pods with %s", async (_, values) => {
  await enforce(cluster, "privileged" in values || "plugin" in values ? "privileged" : "restricted");
  const fresh = await renderChart({ ...values, fullnameOverride: "fresh" });
  await cluster.kubectl(["create", "--dry-run=server", "--validate=strict", "-f-"], fresh);
  expect(await release(cluster, values)).toContain("STATUS: deployed");
  const workloads = [
    "daemonsets/hwlabel",
    ...("plugin" in values ? ["daemonsets/hwlabel-plugin"] : []),
    ...("follow" in values ? ["deployments/hwlabel-follow"] : []),
  ];
  for (const workload of workloads) await waitFor(`a pod of ${workload}`, () => createPod(cluster, workload, "any"));
});

test("the API server finds no type error in the policies", async () => {
  await release(cluster, { ...VARIANTS["every format, with rules"], plugin: { enabled: true, api: "dra" } });
  for (const name of ["hwlabel-nodes", "hwlabel-events", "hwlabel-resourceslices"]) {
    const { status } = await waitFor(`the check of ${name}`, async () => {
      const path = `/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/${name}`;
      const policy = await cluster.request("GET", path);
      return policy.status.observedGeneration === policy.metadata.generation && policy;
    });
    expect(status.typeChecking).toEqual({});
  }
});

test("follow may read what places a pod, evict and record Events, and no more", async () => {
  await release(cluster, { follow: { enabled: true } });
  const read = [
    ...["nodes", "pods", "namespaces", "persistentvolumes", "persistentvolumeclaims", "csinodes", "jobs"],
    "statefulsets",
    "devicetaintrules",
    ...["deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"],
  ];
  const expected = ["events: create", "pods/eviction: create", ...read.map((resource) => `${resource}: list watch`)];
  await expect.poll(() => rightsOf(cluster, "hwlabel-follow"), { timeout: 60_000 }).toEqual(expected.sort());
  expect(await rightsOf(cluster, "hwlabel")).toEqual(["nodes: list watch patch"]);
});

test("an account and rights of the operator's own serve the agent, and the policy binds them", async () => {
  await cluster.request("POST", "/api/v1/namespaces/hwlabel/serviceaccounts", { metadata: { name: "existing" } });
  await release(cluster, { rbac: { create: false }, serviceAccount: { create: false, name: "existing" } });
  expect(await rightsOf(cluster, "existing", "default")).toEqual([]);
  await cluster.grant("system:serviceaccount:hwlabel:existing", AGENT_RULES);
  const node = await nodeWithAgent(cluster);
  expect(node.pod.spec.serviceAccountName).toBe("existing");
  expect(await node.patch(labelPatch({ "hwlabel/ups": "true" }))).toBe("allowed");
  expect(await node.patch(labelPatch({ "example.com/rack": "1" }))).toEqual(denied("the label example.com/rack"));
});

describe("the policy follows the values", () => {
  const NFD = "feature.node.kubernetes.io";
  const template = (labelsTemplate: string) => [{ kind: "NodeFeatureRule", spec: { rules: [{ labelsTemplate }] } }];
  const manyKeys = Array.from({ length: 1000 }, (_, n) => `devices.example.com/a-rather-long-name-${n}`);

  test.each([
    ["a prefix", { prefix: "hw.example.com/" }, ["hw.example.com/ups"], ["hwlabel/ups", "hw-example.com/ups"]],
    [
      "formats",
      { formats: "usb-labeler, nudl,nfd", nudlPrefix: "nudl.squat.ai", rules: RULES },
      [
        "g4v.dev/usb.0403.6001",
        "nudl.squat.ai/0403_6001",
        `${NFD}/usb-ff_0403_6001.present`,
        `${NFD}/pci-0300_10de.present`,
      ],
      ["hwlabel/ups", "nudl.devic.es/0403_6001", `${NFD}/cpu-cpuid.AVX`, "example.com/gpu"],
    ],
    ["expectations", { prefix: "hw", expect: ["ups"] }, ["hw/ups.missing"], ["hwlabel/ups.missing"]],
    ["a rule's extra labels", { rules: RULES }, ["example.com/gpu"], ["example.com/gpu2", "example.com/rack"]],
    [
      "a NodeFeatureRule's fixed labels",
      { nfdRules: "kind: NodeFeatureRule\nspec: {rules: [{labels: {sdr: true, example.com/radio: a}}]}" },
      [`${NFD}/sdr`, "example.com/radio"],
      ["sdr", `${NFD}/other`, `intel.${NFD}/gpu`],
    ],
    [
      "a template",
      {
        nfdRules: template(
          "{{ range .pci.device }}example.com/gpu-{{ .vendor }}=1\n{{ .class }}.example.org/a=1\n{{ end }}",
        ),
      },
      [`${NFD}/any`, `intel.${NFD}/gpu`, "example.com/gpu-10de"],
      ["example.com/rack", "0300.example.org/a", `not${NFD}/a`, `${NFD}.example.com/a`],
    ],
    [
      "extra prefixes",
      { admissionPolicy: { extraPrefixes: ["0300.example.org"] }, nfdRules: NFD_RULES },
      ["0300.example.org/a", "example.com/generation"],
      ["0302.example.org/a"],
    ],
    [
      "1,000 rules",
      { rules: manyKeys.map((key, n) => ({ name: `r${n}`, match: { usb: "0403:6001" }, labels: { [key]: "a" } })) },
      manyKeys.slice(-256),
      ["devices.example.com/other"],
    ],
  ])("%s: new keys may be written, and removed once the values are dropped", async (_, values, allowed, foreign) => {
    await release(cluster, values);
    const node = await nodeWithAgent(cluster);
    const all = (keys: string[], value: string | null) => Object.fromEntries(keys.map((key) => [key, value]));
    const write = labelPatch(all(allowed, "true"), allowed);
    await expect.poll(() => node.patch(write), { timeout: 60_000 }).toBe("allowed");
    for (const key of foreign) expect(await node.patch(labelPatch({ [key]: "true" }))).toContain(`the label ${key};`);

    await release(cluster, {});
    const rewrite = labelPatch(all(allowed, "false"));
    await expect.poll(() => node.dryRun(rewrite), { timeout: 60_000 }).toContain("may not set");
    expect(await node.patch(labelPatch(all(allowed, null), []))).toBe("allowed");
  });
});
