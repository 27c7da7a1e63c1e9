import { expect, test } from "vitest";
import { objectsIn, refusalOf, renderChart } from "../manifests/helm.ts";
import { VARIANTS, workloadValues } from "../manifests/variants.ts";

const EVERYTHING = {
  plugin: { enabled: true, api: "dra" },
  follow: { enabled: true },
  offer: ["zigbee"],
  podMonitor: { enabled: true },
  alerts: { enabled: true },
};
const OPENSHIFT = ["--api-versions=security.openshift.io/v1"];

/** Each workload's pod spec, by its component. */
async function podsFor(values: object) {
  const templates = objectsIn(await renderChart(values)).flatMap(({ spec }) => spec?.template ?? []);
  return Object.fromEntries(templates.map(({ spec }) => [spec.containers[0].name, spec]));
}

test.each(["agent", "plugin", "follow"])(
  "the %s gets its own values, on top of what the chart gives it",
  async (name) => {
    const { commonLabels, kubeletDir, ...values } = VARIANTS["every workload's own values"];
    const own = workloadValues(name);
    const plain = (await podsFor({ plugin: { enabled: true }, follow: { enabled: true } }))[name];
    const [container] = plain.containers;
    expect((await podsFor(values))[name]).toEqual({
      ...plain,
      serviceAccountName: own.serviceAccount.name,
      securityContext: own.podSecurityContext,
      volumes: [...(plain.volumes ?? []), ...own.extraVolumes],
      containers: [
        {
          ...container,
          securityContext: { ...container.securityContext, ...own.securityContext },
          args: [...container.args, ...own.extraArgs],
          env: [...(container.env ?? []), ...own.extraEnv],
          volumeMounts: [...(container.volumeMounts ?? []), ...own.extraVolumeMounts],
        },
      ],
    });
    const account = objectsIn(await renderChart(values)).find(({ metadata }) => metadata.name === `own-${name}`);
    expect(account).toMatchObject({
      kind: "ServiceAccount",
      metadata: { annotations: own.serviceAccount.annotations },
    });
  },
);

test("a field of a security context is turned off by false, and removed by null", async () => {
  const securityContext = { readOnlyRootFilesystem: false, seLinuxOptions: null };
  const { plugin } = await podsFor({ plugin: { enabled: true, securityContext } });
  expect(plugin.containers[0].securityContext).toMatchObject({ readOnlyRootFilesystem: false, runAsUser: 0 });
  expect(plugin.containers[0].securityContext).not.toHaveProperty("seLinuxOptions");
});

test("the plugin is placed as the agent is, unless it has values of its own", async () => {
  const shared = { nodeSelector: { site: "a" }, priorityClassName: "high" };
  const { agent, plugin } = await podsFor({
    ...shared,
    plugin: { enabled: true, priorityClassName: "", tolerations: [] },
  });
  expect(agent).toMatchObject({ ...shared, tolerations: [{ operator: "Exists" }] });
  expect(plugin.nodeSelector).toEqual(agent.nodeSelector);
  expect([plugin.priorityClassName, plugin.tolerations]).toEqual([undefined, undefined]);
});

test("follow keeps to the image's architectures, but needs no real machine", async () => {
  const { follow } = await podsFor(EVERYTHING);
  expect(follow.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms).toEqual([
    { matchExpressions: [{ key: "kubernetes.io/arch", operator: "In", values: ["amd64", "arm64"] }] },
  ]);
});

test("commonLabels are on every object and pod, and change no selector", async () => {
  const commonLabels = { team: "007", "app.kubernetes.io/name": "other" };
  const objects = objectsIn(await renderChart({ ...EVERYTHING, commonLabels }, OPENSHIFT));
  for (const { metadata } of [...objects, ...objects.flatMap(({ spec }) => spec?.template ?? [])]) {
    expect(metadata.labels).toMatchObject({ team: "007", "app.kubernetes.io/name": "hwlabel" });
  }
  const selectors = (list: typeof objects) => list.flatMap(({ spec }) => spec?.selector ?? []);
  expect(selectors(objects)).toHaveLength(5);
  expect(selectors(objects)).toEqual(selectors(objectsIn(await renderChart(EVERYTHING))));
});

test("the roles and the accounts can be left out, and the policies then name the given accounts", async () => {
  const existing = (name: string) => ({ serviceAccount: { create: false, name } });
  const text = await renderChart(
    {
      ...EVERYTHING,
      ...existing("a"),
      plugin: { ...EVERYTHING.plugin, ...existing("b") },
      follow: { enabled: true, ...existing("c") },
      rbac: { create: false },
    },
    OPENSHIFT,
  );
  expect(objectsIn(text).filter(({ kind }) => /Role|ServiceAccount/.test(kind))).toEqual([]);
  expect(text.match(/(?<=serviceAccountName: ).*/g)?.sort()).toEqual(["a", "b", "c"]);
  // The agent has a policy for its Node and one for Events, and the plugin one for its Node and one for slices.
  expect(text.match(/(?<='system:serviceaccount:hwlabel:)[^']*/g)?.sort()).toEqual(["a", "a", "b", "b"]);
});

test.each([
  ["plugin: {enabled: true, serviceAccount: {name: hwlabel}}", "is the account of agent too"],
  [
    "{plugin: {enabled: true}, follow: {enabled: true, serviceAccount: {name: hwlabel-plugin}}}",
    "give each workload its own",
  ],
  ["plugin: {enable: true}", "enable"],
  ["plugin: {api: DRA}", "/plugin/api"],
  ["kubeletDir: var/lib/kubelet", "/kubeletDir"],
  ["extraEnv: [{name: PORT, value: 8080}]", "/extraEnv/0/value"],
  ["follow: {extraVolumes: [{emptyDir: {}}]}", "/follow/extraVolumes/0"],
  ["commonLabels: {version: 1.10}", "/commonLabels/version"],
  ["image: {architectures: [aarch64]}", "/image/architectures/0"],
])("%s is refused, naming %s", async (values, named) => {
  expect(await refusalOf(values)).toContain(named);
});
