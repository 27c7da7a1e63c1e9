import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { deviceClassName } from "../../agent/core/labels/claims.ts";
import { askingWith, createPod, tokenOf } from "../manifests/agent-pod.ts";
import { denied, rightsOf } from "../manifests/cluster.ts";
import { objectsIn, refusalOf, renderChart, rendered } from "../manifests/helm.ts";
import { release } from "../manifests/release.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { waitFor } from "../support/wait.ts";

let cluster: ControlPlane;
beforeAll(async () => {
  // OpenShift turns this on, and a slice has its Node for an owner.
  const apiServerFlags = ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"];
  cluster = await startControlPlane({ scheduler: true, apiServerFlags });
});
afterAll(() => cluster?.stop());

const DEVICE_PLUGIN = { offer: ["zigbee"] };
const DRA = { plugin: { enabled: true, api: "dra" }, offer: ["zigbee"] };
const API = "/apis/resource.k8s.io/v1";
const SLICES = `${API}/resourceslices`;
const PATIENT = { timeout: 60_000 };

function sliceOf(node: string, spec: object = {}, metadata: object = {}) {
  const pool = { name: node, generation: 1, resourceSliceCount: 1 };
  return {
    metadata: { generateName: "slice-", ...metadata },
    spec: { driver: "hwlabel", nodeName: node, pool, ...spec },
  };
}

describe("the plugin's pod", () => {
  const KUBELET = "/var/lib/kubelet";
  const MOUNTS = [
    "/sys/fs/cgroup (read-only)",
    "/sys/fs/bpf",
    `${KUBELET}/plugins_registry/hwlabel`,
    `${KUBELET}/pod-resources (read-only)`,
    "/run/hwlabel",
  ];
  const SLICE_RIGHTS = [
    "nodes: get list watch patch",
    "resourceclaims: get",
    "resourceslices: list watch create update delete",
  ];

  test.each([
    ["the device plugin", DEVICE_PLUGIN, MOUNTS, ["nodes/status: patch", "nodes: list watch patch"]],
    ["claims", DRA, [...MOUNTS, "/var/run/cdi"], SLICE_RIGHTS],
  ])(
    "for %s it has these capabilities, these host folders and these rights, and no more",
    async (_, values, mounts, rights) => {
      await release(cluster, values);
      const { spec } = await waitFor("a pod", () => createPod(cluster, "daemonsets/hwlabel-plugin", "any"));
      const [{ securityContext, volumeMounts }] = spec.containers;
      expect(securityContext).toEqual({
        runAsUser: 0,
        runAsNonRoot: false,
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: {
          drop: ["ALL"],
          add: ["MKNOD", "SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "SYS_CHROOT", "DAC_OVERRIDE", "KILL"],
        },
        appArmorProfile: { type: "Unconfined" },
        seccompProfile: { type: "RuntimeDefault" },
        seLinuxOptions: { type: "spc_t", level: "s0" },
      });
      expect(Object.keys(spec).filter((field) => field.startsWith("host"))).toEqual(["hostPID"]);
      const onHost = spec.volumes.flatMap(({ name, hostPath }) => {
        if (!hostPath) return [];
        const { mountPath, readOnly } = volumeMounts.find((mount) => mount.name === name);
        expect(mountPath).toBe(hostPath.path.replace("/sys/fs/", "/host/"));
        return readOnly ? `${hostPath.path} (read-only)` : hostPath.path;
      });
      expect(onHost).toEqual(mounts);
      await expect.poll(() => rightsOf(cluster, "hwlabel-plugin"), PATIENT).toEqual(rights);
    },
  );

  test("turning it on adds its own objects, and changes none of the agent's", async () => {
    const before = objectsIn(await renderChart({ offer: ["zigbee"], plugin: { enabled: false } }));
    const after = objectsIn(await renderChart(DEVICE_PLUGIN));
    const isPlugin = ({ metadata }) => metadata.labels["app.kubernetes.io/component"] === "plugin";
    expect(after.filter((object) => !isPlugin(object))).toEqual(before);
    expect(after.filter(isPlugin).map(({ kind }) => kind)).toEqual([
      ...["ServiceAccount", "ClusterRole", "ClusterRoleBinding", "DaemonSet"],
      ...["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"],
    ]);
  });

  test.each([
    [{}, false],
    [{ offer: ["zigbee"] }, true],
    [{ offer: ["zigbee"], plugin: null }, true],
    [{ offer: ["zigbee"], plugin: { enabled: null } }, true],
    [{ deviceRules: "offers" }, true],
    [{ deviceRules: "names" }, false],
    [{ plugin: { enabled: true } }, true],
    [{ deviceRules: "offers", offer: ["zigbee"], plugin: { enabled: false } }, false],
  ])("with %j, that it runs is %s", async (values, runs) => {
    const names = (await rendered("DaemonSet", values)).map(({ metadata }) => metadata.name);
    expect(names.includes("hwlabel-plugin")).toBe(runs);
  });

  test.each([true, false])("a stored liveReplug of %s loads, and has no effect", async (liveReplug) => {
    expect(await renderChart({ ...DEVICE_PLUGIN, plugin: { liveReplug } })).toBe(await renderChart(DEVICE_PLUGIN));
  });

  test("before Kubernetes 1.30 an annotation sets its AppArmor profile, beside the user's own", async () => {
    const values = { ...DEVICE_PLUGIN, podAnnotations: { note: "mine" } };
    const daemonSets = await rendered("DaemonSet", values, ["--kube-version=1.29.5"]);
    expect(daemonSets.map(({ spec }) => spec.template.metadata.annotations)).toEqual([
      { note: "mine" },
      { note: "mine", "container.apparmor.security.beta.kubernetes.io/plugin": "unconfined" },
    ]);
    expect(JSON.stringify(daemonSets)).not.toContain("appArmorProfile");
  });

  test("a change of offer rolls no pod", async () => {
    expect(await rendered("DaemonSet", { ...DRA, offer: ["ups"] })).toEqual(await rendered("DaemonSet", DRA));
  });
});

test.each([
  ["nothing offered", { plugin: { enabled: true } }, ["offers nothing", "enforce=privileged"]],
  ["no plugin", { offer: ["zigbee"], plugin: { enabled: false } }, ["no effect"]],
  ["claims", DRA, ["enforce=privileged", "enable_cdi = true"]],
  [
    "claims and no policy",
    { ...DRA, admissionPolicy: { enabled: false } },
    ["enforce=privileged", "enable_cdi = true", "any ResourceSlice"],
  ],
])("an install with %s gives just the warnings that apply", async (_, values, expected) => {
  const said = await release(cluster, values);
  const warnings = ["offers nothing", "no effect", "enforce=privileged", "enable_cdi = true", "any ResourceSlice"];
  expect(warnings.filter((warning) => said.includes(warning))).toEqual(expected);
});

describe("DeviceClasses", () => {
  const rule = (name: string) => ({ name, match: { usb: "0403:6001" } });

  test("each offered name has one, under the name that the commands look for, and only with dra", async () => {
    const values = { ...DRA, prefix: "hw.example.com/", rules: [rule("My_Meter")] };
    const offer = ["zigbee", { name: "My_Meter", shares: 2 }];
    const names = (await rendered("DeviceClass", { ...values, offer })).map(({ metadata }) => metadata.name);
    expect(names).toEqual(["zigbee.hw.example.com", "my-meter.hw.example.com"]);
    expect(names).toEqual(["zigbee", "My_Meter"].map((name) => deviceClassName(name, "hw.example.com")));
    expect(await rendered("DeviceClass", DEVICE_PLUGIN)).toEqual([]);
  });

  test.each([
    ["1.35.2", undefined, undefined],
    ["1.36.0", undefined, "example.com/zigbee"],
    ["1.34.3", true, "example.com/zigbee"],
    ["1.36.0", false, undefined],
  ])("on %s with extendedResources %s, it serves the limit %s", async (version, extendedResources, name) => {
    const values = { ...DRA, prefix: "example.com", plugin: { ...DRA.plugin, extendedResources } };
    const [{ spec }] = await rendered("DeviceClass", values, [`--kube-version=${version}`]);
    expect(spec.extendedResourceName).toBe(name);
  });

  test("the scheduler gives a claim the device of its name, past other names and other drivers' devices", async () => {
    await release(cluster, { ...DRA, offer: ["zigbee", "zwave"] });
    await cluster.createNode("attic");
    const named = (name: string) => ({ name: `a-${name}`, attributes: { name: { string: name } } });
    const foreign = [{ name: "no-attributes" }, { ...named("zwave"), name: "imitation" }];
    await cluster.request("POST", SLICES, sliceOf("attic", { driver: "a.example.com", devices: foreign }));
    await cluster.request("POST", SLICES, sliceOf("attic", { devices: [named("zigbee"), named("zwave")] }));

    const claims = `${API}/namespaces/default/resourceclaims`;
    const requests = [{ name: "all", exactly: { deviceClassName: "zwave.hwlabel", allocationMode: "All" } }];
    await cluster.request("POST", claims, { metadata: { name: "app" }, spec: { devices: { requests } } });
    await cluster.request("POST", "/api/v1/namespaces/default/pods", {
      metadata: { name: "app" },
      spec: {
        resourceClaims: [{ name: "a", resourceClaimName: "app" }],
        containers: [{ name: "a", image: "localhost/a" }],
      },
    });
    const allocation = async () => (await cluster.request("GET", `${claims}/app`)).status.allocation;
    const { results } = (await waitFor("the allocation", allocation)).devices;
    expect(results).toEqual([{ request: "all", driver: "hwlabel", pool: "attic", device: "a-zwave" }]);
  });

  test.each([
    ["Kubernetes 1.33", DRA, ["--kube-version=1.33.5"], /needs the API resource.k8s.io\/v1.*plugin.api=device-plugin/],
    ["a prefix too long for a driver", { ...DRA, prefix: `${"a".repeat(60)}.com` }, [], /prefix: .* at most 63/],
    [
      "two names of one class",
      { ...DRA, rules: [rule("a_b"), rule("A-b")], offer: ["a_b", "A-b"] },
      [],
      /a_b.*A-b|A-b.*a_b/,
    ],
  ])("dra is refused with %s", async (_, values, flags, message) => {
    expect(await refusalOf(values, flags)).toMatch(message);
  });
});

describe("with its pod's token, the plugin", () => {
  const ANNOTATED = { metadata: { annotations: { "hwlabel/allocations": "{}" } } };
  const allocatable = (counts: object) => ({ status: { allocatable: counts } });
  const [OWN, NEXT] = ["/api/v1/nodes/shop", "/api/v1/nodes/next-door"];
  let ask: ReturnType<typeof askingWith>;
  beforeAll(async () => {
    await release(cluster, DEVICE_PLUGIN);
    for (const name of ["shop", "next-door"]) await cluster.createNode(name);
    await cluster.request("PATCH", OWN, { metadata: { labels: { zone: "a" }, annotations: { note: "mine" } } });
    ask = askingWith(cluster, await tokenOf(cluster, await createPod(cluster, "daemonsets/hwlabel-plugin", "shop")));
    await waitFor("the policy", async () => (await ask("PATCH", `${NEXT}?dryRun=All`, ANNOTATED)).includes("may"));
  });

  test("may write and remove hwlabel/allocations on its own Node, and the agent may not", async () => {
    const agent = askingWith(cluster, await tokenOf(cluster, await createPod(cluster, "daemonsets/hwlabel", "shop")));
    const removal = { metadata: { annotations: { "hwlabel/allocations": null } } };
    expect(await ask("PATCH", OWN, ANNOTATED)).toBe("allowed");
    expect(await agent("PATCH", OWN, { metadata: { labels: { "hwlabel/zigbee": "true" } } })).toBe("allowed");
    expect(await agent("PATCH", OWN, removal)).toEqual(denied("no annotation but"));
    expect(await ask("PATCH", OWN, removal)).toBe("allowed");
  });

  test("may set its own resources to 0 in its Node's status", async () => {
    await cluster.request("PATCH", `${OWN}/status`, allocatable({ "hwlabel/zigbee": "1" }));
    expect(await ask("PATCH", `${OWN}/status`, allocatable({ "hwlabel/zigbee": "0", "hwlabel/ups": "0" }))).toBe(
      "allowed",
    );
  });

  test.each([
    ["withdraw another Node's resource", `${NEXT}/status`, allocatable({ "hwlabel/a": "0" }), "only the Node that its"],
    ["raise its own resource", `${OWN}/status`, allocatable({ "hwlabel/zigbee": "9" }), "nothing in the status"],
    ["withdraw the processors", `${OWN}/status`, allocatable({ cpu: "0" }), "nothing in the status"],
    ["remove the processors", `${OWN}/status`, allocatable({ cpu: null }), "nothing in the status"],
    ["remove a condition", `${OWN}/status`, { status: { conditions: null } }, "nothing in the status"],
    [
      "add an address",
      `${OWN}/status`,
      { status: { addresses: [{ type: "Hostname", address: "a" }] } },
      "nothing in the status",
    ],
    ["add a label through the status", `${OWN}/status`, { metadata: { labels: { a: "b" } } }, "no label"],
    ["annotate another Node", NEXT, ANNOTATED, "only the Node that its pod runs on"],
    ["write the agent's annotation", OWN, { metadata: { annotations: { "hwlabel/owned": "" } } }, "no annotation but"],
    ["remove an annotation", OWN, { metadata: { annotations: { note: null } } }, "no annotation but"],
    ["add a label", OWN, { metadata: { labels: { "hwlabel/ups": "true" } } }, "no label"],
    ["remove a label", OWN, { metadata: { labels: { zone: null } } }, "no label"],
    ["cordon", OWN, { spec: { unschedulable: true } }, "only labels and annotations"],
  ])("may not %s", async (_, path, patch, reason) => {
    expect(await ask("PATCH", path, patch)).toEqual(denied(reason));
  });
});

describe("with its pod's token, the DRA plugin", () => {
  let ask: ReturnType<typeof askingWith>;
  let owner: object;
  beforeAll(async () => {
    await release(cluster, DRA);
    const { metadata } = await cluster.createNode("own");
    owner = { apiVersion: "v1", kind: "Node", name: "own", uid: metadata.uid, controller: true };
    await cluster.createNode("other");
    ask = askingWith(cluster, await tokenOf(cluster, await createPod(cluster, "daemonsets/hwlabel-plugin", "own")));
    const probe = () => ask("POST", `${SLICES}?dryRun=All`, sliceOf("other"));
    await waitFor("the policy", async () => (await probe()).includes("hwlabel may"));
  });

  test("may create, change and delete its node's slices", async () => {
    expect(await ask("POST", SLICES, sliceOf("own", {}, { name: "mine", ownerReferences: [owner] }))).toBe("allowed");
    const slice = await cluster.request("GET", `${SLICES}/mine`);
    slice.spec.devices = [{ name: "stick" }];
    expect(await ask("PUT", `${SLICES}/mine`, slice)).toBe("allowed");
    expect(await ask("DELETE", `${SLICES}/mine`)).toBe("allowed");
  });

  const pool = (name: string) => ({ pool: { name, generation: 1, resourceSliceCount: 1 } });
  test.each([
    ["another node", sliceOf("other"), "the node that its pod runs on"],
    ["every node", sliceOf("own", { nodeName: undefined, allNodes: true }), "the node that its pod runs on"],
    ["another driver", sliceOf("own", { driver: "gpu.example.com" }), "the driver hwlabel"],
    ["another node's pool", sliceOf("own", pool("other")), "the pool that is named after its node"],
  ])("may not create, change, delete or take over a slice of %s", async (_, slice, reason) => {
    expect(await ask("POST", SLICES, slice)).toEqual(denied(reason));
    const theirs = await cluster.request("POST", SLICES, slice);
    const path = `${SLICES}/${theirs.metadata.name}`;
    expect(await ask("PUT", path, { ...theirs, spec: { ...theirs.spec, devices: [{ name: "a" }] } })).toEqual(
      denied(reason),
    );
    expect(await ask("DELETE", path)).toEqual(denied(reason));
    expect(await ask("PUT", path, { ...theirs, spec: sliceOf("own").spec })).toMatch(/^422 .*immutable/);
  });

  test("may write no slice with a token that no pod holds", async () => {
    const token = (await cluster.kubectl(["create", "token", "hwlabel-plugin", "--namespace=hwlabel"])).trim();
    for (const slice of [sliceOf("own"), sliceOf("own", { nodeName: undefined, allNodes: true })]) {
      expect(await askingWith(cluster, token)("POST", SLICES, slice)).toEqual(denied("the node that its pod runs on"));
    }
  });
});
