import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { createPod } from "../manifests/agent-pod.ts";
import { defineKind, enforce } from "../manifests/cluster.ts";
import { releasedChart, rendered } from "../manifests/helm.ts";
import { release } from "../manifests/release.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { waitFor } from "../support/wait.ts";

// One API server makes the demands of several distributions at once. Each test shows its demand refusing a pod too.
const GKE_QUOTA = {
  apiVersion: "apiserver.config.k8s.io/v1",
  kind: "ResourceQuotaConfiguration",
  limitedResources: [
    {
      resource: "pods",
      matchScopes: [
        { scopeName: "PriorityClass", operator: "In", values: ["system-node-critical", "system-cluster-critical"] },
      ],
    },
  ],
};
const TALOS_POD_SECURITY = {
  apiVersion: "pod-security.admission.config.k8s.io/v1",
  kind: "PodSecurityConfiguration",
  defaults: { enforce: "baseline", warn: "restricted" },
  exemptions: { namespaces: ["kube-system"] },
};

// OpenShift's admission is its own code, so this restates what restricted-v2 and privileged ask of these pods.
const OPENSHIFT_CONSTRAINTS = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: constraints}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions:
    - name: may-not-use-privileged
      expression: >-
        !authorizer.serviceAccount(request.namespace, object.spec.serviceAccountName).group('security.openshift.io')
        .resource('securitycontextconstraints').namespace(request.namespace).name('privileged').check('use').allowed()
  variables:
    - name: contexts
      expression: "[dyn(object.spec.securityContext)] + object.spec.containers.map(c, dyn(c.securityContext))"
  validations:
    - expression: object.spec.?volumes.orValue([]).all(v, !has(v.hostPath))
      message: restricted-v2 allows no host path
    - expression: variables.contexts.all(c, !has(c.runAsUser) && !has(c.fsGroup) && !has(c.seLinuxOptions))
      message: restricted-v2 assigns the user ID
    - expression: >-
        object.spec.containers.map(c, c.securityContext).all(c, !c.allowPrivilegeEscalation &&
        c.capabilities.drop == ['ALL'] && !has(c.capabilities.add) && c.seccompProfile.type == 'RuntimeDefault')
      message: restricted-v2 allows no privilege
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: constraints}
spec: {policyName: constraints, validationActions: [Deny]}
`;

let cluster: ControlPlane;
beforeAll(async () => {
  const dir = mkdtempSync(join(tmpdir(), "hwlabel-test-"));
  const plugins = [
    { name: "ResourceQuota", configuration: GKE_QUOTA },
    { name: "PodSecurity", configuration: TALOS_POD_SECURITY },
  ];
  const admission = { apiVersion: "apiserver.config.k8s.io/v1", kind: "AdmissionConfiguration", plugins };
  writeFileSync(join(dir, "admission.json"), JSON.stringify(admission));
  cluster = await startControlPlane({
    controllers: ["daemonset-controller"],
    apiServerFlags: [`--admission-control-config-file=${dir}/admission.json`, "--emulated-version=1.33"],
  }).finally(() => rmSync(dir, { recursive: true }));
});
afterAll(() => cluster?.stop());

const ALL = { plugin: { enabled: true }, follow: { enabled: true } };
const WORKLOADS = {
  agent: "daemonsets/hwlabel",
  plugin: "daemonsets/hwlabel-plugin",
  follow: "deployments/hwlabel-follow",
};

/** Admission works from caches, so a verdict is waited for. */
async function expectVerdicts(expected: Partial<Record<keyof typeof WORKLOADS, string>>) {
  for (const [workload, verdict] of Object.entries(expected)) {
    const ask = () => createPod(cluster, WORKLOADS[workload], "any").then(() => "admitted", String);
    await expect.poll(ask, { timeout: 60_000, message: workload }).toMatch(new RegExp(verdict));
  }
}
const ADMITTED = { agent: "^admitted$", plugin: "^admitted$", follow: "^admitted$" };

test("GKE: a system priority class needs a quota, and the chart brings it", async () => {
  const values = { ...ALL, follow: { enabled: true, priorityClassName: "system-cluster-critical" } };
  await release(cluster, { ...values, priorityQuota: false });
  await enforce(cluster, "privileged");
  await expectVerdicts({ agent: "insufficient quota", plugin: "insufficient quota", follow: "insufficient quota" });
  await release(cluster, values);
  await expectVerdicts(ADMITTED);
});

test("Talos: the agent and follow pass the default profile, and the plugin needs the label that the install names", async () => {
  const said = await release(cluster, ALL);
  await enforce(cluster, null);
  await expectVerdicts({ ...ADMITTED, plugin: 'violates PodSecurity "baseline' });
  await cluster.kubectl(/kubectl (label namespace .*)/.exec(said)?.[1].split(" ") ?? ["no such command was shown"]);
  await expectVerdicts(ADMITTED);
});

test("OpenShift: no pod fixes its user ID, but for those that the chart grants the privileged constraint", async () => {
  await release(cluster, { follow: ALL.follow, priorityClassName: "" }, { chart: releasedChart });
  await enforce(cluster, "privileged");
  await cluster.kubectl(["create", "-f-"], OPENSHIFT_CONSTRAINTS);
  onTestFinished(async () => void (await cluster.kubectl(["delete", "-f-"], OPENSHIFT_CONSTRAINTS)));
  await expectVerdicts({ agent: "assigns the user ID", follow: "assigns the user ID" });

  await release(cluster, ALL);
  await expectVerdicts({ ...ADMITTED, plugin: "allows no host path" });

  await defineKind(cluster, "security.openshift.io", "SecurityContextConstraints", "securitycontextconstraints");
  await release(cluster, { ...ALL, privileged: true });
  await expectVerdicts(ADMITTED);
  await release(cluster, { ...ALL, securityContext: { runAsUser: 65532 } });
  await expectVerdicts({ ...ADMITTED, agent: "assigns the user ID" });
});

test("no pod goes to a node that cannot start it: 32-bit ARM, Windows, Fargate or a virtual node", async () => {
  const nodes = {
    pc: { site: "a" },
    pi5: { "kubernetes.io/arch": "arm64", site: "b" },
    auto: { "eks.amazonaws.com/compute-type": "auto" },
    pi2: { "kubernetes.io/arch": "arm", site: "b" },
    windows: { "kubernetes.io/os": "windows" },
    fargate: { "eks.amazonaws.com/compute-type": "fargate", site: "a" },
    virtual: { type: "virtual-kubelet" },
  };
  for (const [name, labels] of Object.entries(nodes)) {
    await cluster.createNode(name, { "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", ...labels });
  }
  async function expectPodsOn(values: object, expected: string[]) {
    await release(cluster, { ...ALL, ...values });
    await enforce(cluster, "privileged");
    for (const component of ["agent", "plugin"]) {
      await waitFor(`the pods of the ${component} on ${expected}`, async () => {
        const { metadata, status } = await cluster.request(
          "GET",
          `/apis/apps/v1/namespaces/hwlabel/${WORKLOADS[component]}`,
        );
        expect(status).toMatchObject({
          observedGeneration: metadata.generation,
          desiredNumberScheduled: expected.length,
        });
        const { items } = await cluster.request(
          "GET",
          `/api/v1/namespaces/hwlabel/pods?labelSelector=app.kubernetes.io/component=${component},pod-template-generation`,
        );
        const targets = items.map(
          ({ spec }) =>
            spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0]
              .matchFields[0].values[0],
        );
        expect(targets.sort()).toEqual(expected);
        return true;
      });
    }
  }
  await expectPodsOn({}, ["auto", "pc", "pi5"]);
  const nodeSelectorTerms = ["a", "b"].map((site) => ({
    matchExpressions: [{ key: "site", operator: "In", values: [site] }],
  }));
  await expectPodsOn(
    { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } } },
    ["pc", "pi5"],
  );
  await expectPodsOn({ image: { architectures: ["arm64"] } }, ["pi5"]);
  await expectPodsOn({ image: { architectures: [] } }, ["auto", "pc", "pi2", "pi5"]);
});

test("a cluster without the API for claims is refused dra, and keeps what it had", async () => {
  await release(cluster, ALL);
  await expect(release(cluster, { plugin: { enabled: true, api: "dra" } })).rejects.toThrow(
    /dra needs the API resource.k8s.io\/v1, of Kubernetes 1.34 .* set plugin.api=device-plugin/,
  );
  const { spec } = await cluster.request("GET", `/apis/apps/v1/namespaces/hwlabel/${WORKLOADS.plugin}`);
  expect(spec.template.spec.containers[0].args).toContain("--api=device-plugin");
});

const MICROK8S = "/var/snap/microk8s/common/var/lib/kubelet";
test.each([
  ["k3s", "1.34.1+k3s1", "", "/var/lib/kubelet"],
  ["k0s", "1.34.1+k0s", "", "/var/lib/k0s/kubelet"],
  ["k0s with --kubelet-root-dir", "1.34.1+k0s", "/var/lib/kubelet", "/var/lib/kubelet"],
  ["MicroK8s without its link", "1.34.1", `${MICROK8S}/`, MICROK8S],
])("on %s the plugin is given the kubelet's folder", async (_, version, kubeletDir, folder) => {
  const [, { spec }] = await rendered("DaemonSet", { ...ALL, kubeletDir }, [`--kube-version=${version}`]);
  const { containers, volumes } = spec.template.spec;
  expect(containers[0].args).toContain(`--kubelet-dir=${folder}`);
  const paths = volumes.flatMap((volume) => volume.hostPath?.path ?? []);
  expect(paths).toEqual([
    "/sys/fs/cgroup",
    "/sys/fs/bpf",
    `${folder}/plugins_registry/hwlabel`,
    `${folder}/pod-resources`,
    "/run/hwlabel",
  ]);
});

test("on Talos with CDI specs under /var/cdi, the plugin is given that folder", async () => {
  const values = { plugin: { enabled: true, api: "dra" }, cdiDir: "/var/cdi/dynamic/" };
  const [, { spec }] = await rendered("DaemonSet", values);
  const { containers, volumes } = spec.template.spec;
  expect(containers[0].args).toContain("--cdi-dir=/var/cdi/dynamic");
  expect(containers[0].volumeMounts).toContainEqual({ name: "cdi", mountPath: "/var/cdi/dynamic" });
  expect(volumes).toContainEqual({ name: "cdi", hostPath: { path: "/var/cdi/dynamic", type: "DirectoryOrCreate" } });
});
