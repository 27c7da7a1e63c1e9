import { dump, load } from "js-yaml";
import { expect, test } from "vitest";
import { useOf } from "../../../../agent/cli/pin/edits/known-devices.ts";
import { parseDeviceLimit } from "../../../../agent/cli/pin/edits/request.ts";
import { PREFERRED, REQUIRED } from "../../../../agent/core/kube/types.ts";
import { catalogRules } from "../../../../agent/core/rules/catalog.ts";
import { at, pin, request, requiring } from "../pinning.ts";

const STICK = "/dev/serial/by-id/usb-ITead_Sonoff_Zigbee_3.0_USB_Dongle_Plus-if00-port0";
const NFD = "feature.node.kubernetes.io/usb-ff_10c4_ea60.present";
const INTEL = "intel.feature.node.kubernetes.io/gpu";
const APP = "spec.containers[0]";

const yaml = (...documents) => documents.map((each) => dump(each, { noRefs: true })).join("---\n");
const pod = (container, spec = {}) => ({
  kind: "Pod",
  metadata: { name: "p" },
  spec: { containers: [{ name: "app", image: "a", ...container }], ...spec },
});
/** A pod that mounts each host path, where it is or at `[hostPath, mountPath]`. */
const mounting = (paths, container = {}) =>
  pod(
    { volumeMounts: paths.map((path, n) => ({ name: `v${n}`, mountPath: [path].flat().at(-1) })), ...container },
    { volumes: paths.map((path, n) => ({ name: `v${n}`, hostPath: { path: [path].flat()[0] } })) },
  );
const ask = (name: string, text: string, more = {}) =>
  request(text, { device: parseDeviceLimit(name, "hwlabel"), ...more });
const listed = ({ notes }) => notes.filter((note) => note.startsWith("  - ")).map((note) => note.slice(4));
/** Each edit without its reason. */
const edits = (pinned) => listed(pinned).map((edit) => edit.split(": ")[0]);

test("all that a workload used for its stick is listed, at each run, and none of it is removed", () => {
  const stick = mounting([[STICK, "/dev/ttyUSB0"], "/run/udev"], {
    securityContext: { privileged: true },
    resources: { limits: { "squat.ai/zigbee": 1 }, requests: { "squat.ai/zigbee": 1 } },
  });
  const spec = { ...stick.spec, nodeSelector: { [NFD]: "true" }, securityContext: { supplementalGroups: [10000, 20] } };
  const before = yaml({ kind: "Deployment", metadata: { name: "d" }, spec: { template: { spec } } });
  const pinned = request(before);

  const POD = "spec.template.spec";
  expect(pinned.notes.slice(0, 4)).toEqual([
    "deployment/d now requests hwlabel/zigbee in container app",
    "  hwlabel's values need offer: [{name: zigbee, path: /dev/ttyUSB0}].",
    "  The app finds the device at /dev/ttyUSB0, as before.",
    "  Make these edits too, and remove any list or mapping that they leave empty:",
  ]);
  expect(edits(pinned)).toEqual([
    `remove ${POD}.containers[0].resources.limits."squat.ai/zigbee"`,
    `remove ${POD}.containers[0].resources.requests."squat.ai/zigbee"`,
    `remove ${POD}.nodeSelector."${NFD}"`,
    `remove ${POD}.volumes[0]`,
    `remove ${POD}.containers[0].volumeMounts[0]`,
    `remove ${POD}.volumes[1]`,
    `remove ${POD}.containers[0].volumeMounts[1]`,
    `remove ${POD}.containers[0].securityContext.privileged`,
    `remove ${POD}.securityContext.supplementalGroups[1]`,
    "set strategy.type to Recreate",
  ]);
  expect(listed(pinned)[7]).toContain("CRI-O can refuse it");
  const expected = load(before);
  expected.spec.template.spec.containers[0].resources.limits["hwlabel/zigbee"] = 1;
  expect(load(pinned.text)).toEqual(expected);
  expect(listed(request(pinned.text))).toEqual(listed(pinned));
  expect(listed(pin(before))).toEqual([]);
});

test("what hwlabel does not replace is not listed", () => {
  const { spec } = mounting(["/dev/shm", "/develop", "/srv/dev", "/dev/zfs"], {
    securityContext: { privileged: false },
    resources: { limits: { cpu: 1, "nvidia.com/gpu": 1, "hwlabel/coral": 1, "rdma/hca": 1, "devic.es/uinput": 1 } },
  });
  const nodeSelector = { "feature.node.kubernetes.io/cpu-cpuid.AVX2": "true", zone: "attic" };
  expect(listed(request(yaml({ kind: "Pod", spec: { ...spec, nodeSelector } })))).toEqual([]);
});

test.each([
  ["zigbee", [STICK], "zigbee", `${STICK}, as before`],
  ["zigbee", [["/dev/sonoff", "/dev/ttyACM0"]], "{name: zigbee, path: /dev/ttyACM0}", "/dev/ttyACM0, as before"],
  ["zigbee", [[STICK, "/radio"]], "zigbee", "/dev/hwlabel/zigbee"],
  ["zwave", ["/dev/serial/by-id"], "zwave", "/dev/hwlabel/zwave"],
  ["ups", ["/dev/bus/usb/001/004"], "ups", "/dev/bus/usb"],
  ["gpu-intel", ["/dev/dri"], "{name: gpu-intel, shares: 10}", "/dev/dri"],
  ["gpu-amd", ["/dev/dri", "/dev/kfd"], "{name: gpu-amd, shares: 10, with: [kfd]}", "/dev/dri"],
  ["tun", ["/dev/net/tun"], "{name: tun, shares: 1000}", "/dev/net/tun, as before"],
  ["scale", ["/dev/bus/usb"], "{name: scale, files: [usb]}", "/dev/bus/usb"],
])("a request for %s beside the host paths %j prints its offer and its path", (name, paths, offer, place) => {
  const { notes } = ask(name, yaml(mounting(paths)));
  expect(notes[1]).toContain(`need offer: [${offer}]`);
  expect(notes[1].includes("hwlabel rule")).toBe(name === "scale");
  expect(notes[2]).toBe(`  The app finds the device at ${place}.`);
});

test("pin knows how the apps of each catalog name use it, if they open a file", () => {
  expect(catalogRules().filter(({ name }) => !useOf(name))).toMatchObject([{ name: "bluetooth" }]);
});

const template = (exactly = {}, more = {}) => ({
  kind: "ResourceClaimTemplate",
  metadata: { name: "player" },
  spec: {
    spec: {
      devices: { requests: [{ name: "r", exactly: { deviceClassName: "gpu.intel.com", ...exactly } }], ...more },
    },
  },
});
const claiming = (name = "gpu") =>
  pod({ resources: { claims: [{ name }] } }, { resourceClaims: [{ name, resourceClaimTemplateName: "player" }] });

test.each([
  ["in another file", yaml(claiming()), "only needs deviceClassName: gpu-intel.hwlabel, unless it has selectors"],
  [
    "in the file",
    yaml(template({ adminAccess: true }), claiming("x")),
    "only needs deviceClassName: gpu-intel.hwlabel.",
  ],
  ["with selectors", yaml(template({ selectors: [{}] }), claiming()), "must lose the old driver's selectors"],
])("a claim on Intel's driver is named with its entry in the container and its template %s", (_, text, advice) => {
  const pinned = ask("gpu-intel", text);
  expect(edits(pinned)).toEqual([
    "remove spec.resourceClaims[0]",
    `remove ${APP}.resources.claims[0]`,
    'delete the ResourceClaimTemplate "player", once nothing else uses it',
  ]);
  expect(pinned.notes.at(-1)).toContain(advice);
});

test("a claim on another driver is not named, and one on hwlabel's own class needs no limit", () => {
  expect(listed(ask("gpu-intel", yaml(template({ deviceClassName: "gpu.amd.com" }), claiming())))).toEqual([]);
  expect(listed(ask("coral", yaml(claiming())))).toEqual([]);
  const text = yaml(template({ deviceClassName: "gpu-intel.hwlabel" }), claiming());
  const pinned = ask("gpu-intel", text);
  expect(pinned.text).toBe(text);
  expect(pinned.notes[0]).toBe("pod/p already claims hwlabel/gpu-intel in container app");
  expect(listed(pinned)).toEqual([]);
});

test("a file with only a claim's template is told what the template needs", () => {
  expect(() => ask("gpu-intel", yaml(template()))).toThrow('"player" only needs deviceClassName: gpu-intel.hwlabel');
});

test("a preference, a term that keeps the pod away and a label set by hand go unmentioned", () => {
  const preference = { matchExpressions: [{ key: "gpu.intel.com/family", operator: "In", values: ["A_Series"] }] };
  const { nodeAffinity } = requiring({ key: `${INTEL}-old`, operator: "DoesNotExist" });
  const spec = {
    nodeSelector: { "example.com/gpu": "fast" },
    affinity: { nodeAffinity: { ...nodeAffinity, [PREFERRED]: [{ weight: 1, preference }] } },
  };
  expect(listed(ask("gpu-intel", yaml(pod({}, spec))))).toEqual([]);
});

test("a term that would be left empty, and so fit no node, takes the whole requirement with it", () => {
  const gpu = { key: INTEL, operator: "Exists" };
  const editsFor = (...expressions) => edits(ask("gpu-intel", yaml(pod({}, { affinity: requiring(...expressions) }))));
  const required = `remove spec.affinity.nodeAffinity.${REQUIRED}`;
  expect(editsFor(gpu)).toEqual([required]);
  expect(editsFor({ key: "zone", operator: "Exists" }, gpu)).toEqual([
    `${required}.nodeSelectorTerms[0].matchExpressions[1]`,
  ]);
});

test("of a workload with a Coral and a GPU, each request lists only its own", () => {
  const { spec } = mounting(["/dev/bus/usb"], {
    securityContext: { privileged: true },
    resources: { limits: { "gpu.intel.com/i915": 1 } },
  });
  const coral = "google.feature.node.kubernetes.io/coral";
  const more = { nodeSelector: { [coral]: "true", [INTEL]: "true" }, securityContext: { supplementalGroups: [44] } };
  const text = yaml({ kind: "Pod", spec: { ...spec, ...more } });
  expect(edits(ask("coral", text))).toEqual([
    `remove spec.nodeSelector."${coral}"`,
    "remove spec.volumes[0]",
    `remove ${APP}.volumeMounts[0]`,
    `remove ${APP}.securityContext.privileged`,
  ]);
  expect(edits(ask("gpu-intel", text))).toEqual([
    `remove ${APP}.resources.limits."gpu.intel.com/i915"`,
    `remove spec.nodeSelector."${INTEL}"`,
    `after moving the container's other devices, remove ${APP}.securityContext.privileged`,
    "remove spec.securityContext.supplementalGroups[0]",
  ]);
});

test.each([
  ["zigbee", [0]],
  ["zwave", [1]],
  ["meter", [2]],
  ["gpu-intel", []],
])("of three sticks, %s gets only its own", (name, indexes) => {
  const text = yaml(mounting([STICK, "/dev/serial/by-id/usb-0658_0200-if00", "/dev/ttyUSB2"]));
  const volumes = listed(ask(name, text)).filter((edit) => edit.includes("spec.volumes"));
  expect(volumes).toEqual(indexes.map((index) => expect.stringContaining(`volumes[${index}]`)));
  expect(volumes.join().includes("if it is for this device")).toBe(name === "meter");
});

test("the sidecar that has the old resource gets the new one, and keeps the capability that privilege gave it", () => {
  const vpn = { name: "vpn", securityContext: { privileged: true }, resources: { limits: { "kernel.org/tun": 1 } } };
  const pinned = ask("tun", yaml(pod({}, { initContainers: [vpn], hostUsers: false })));
  expect(pinned.notes[0]).toBe("pod/p now requests hwlabel/tun in container vpn");
  expect(edits(pinned)).toEqual([
    'remove spec.initContainers[0].resources.limits."kernel.org/tun"',
    "remove spec.initContainers[0].securityContext.privileged",
    "add NET_ADMIN to spec.initContainers[0].securityContext.capabilities.add",
  ]);
});

test("a second container of a claim is told to get its own limit", () => {
  const { spec } = claiming();
  const containers = [...spec.containers, { ...spec.containers[0], name: "worker" }];
  const text = yaml({ kind: "Pod", spec: { ...spec, containers } });
  expect(() => ask("gpu-intel", text)).toThrow("which container?");
  expect(edits(ask("gpu-intel", text, { container: "app" }))).toContain("run pin again with --container worker");
});

test("a shared device needs no other strategy, and no pod with a user namespace gets a GPU", () => {
  const text = yaml({ kind: "Deployment", spec: { template: { spec: pod({}, { hostUsers: false }).spec } } });
  expect(edits(ask("gpu-intel", text))).toEqual(["remove spec.template.spec.hostUsers"]);
});

test("another plugin's resource gets no offer and no list", () => {
  expect(ask("nvidia.com/gpu", yaml(mounting(["/dev/dri"]))).notes).toHaveLength(1);
});

test("in app-template's values, defaults count, and a volume of another controller does not", () => {
  const main = {
    defaultContainerOptions: { securityContext: { privileged: true }, resources: { limits: { "squat.ai/serial": 1 } } },
    containers: { app: { image: { repository: "a" } } },
  };
  const persistence = {
    stick: { type: "hostPath", hostPath: STICK, globalMounts: [{ path: "/dev/ttyACM0" }] },
    other: { type: "hostPath", hostPath: "/dev/ttyUSB1", advancedMounts: { other: {} } },
    off: { enabled: false, type: "hostPath", hostPath: "/dev/ttyUSB2" },
  };
  const values = { defaultPodOptions: { nodeSelector: { [NFD]: "true" } }, controllers: { main }, persistence };
  const pinned = request(yaml(values));
  expect(pinned.notes).toContain("  hwlabel's values need offer: [{name: zigbee, path: /dev/ttyACM0}].");
  expect(edits(pinned)).toEqual([
    'remove controllers.main.containers.app.resources.limits."squat.ai/serial"',
    `remove defaultPodOptions.nodeSelector."${NFD}"`,
    "remove persistence.stick",
    "remove controllers.main.defaultContainerOptions.securityContext.privileged",
  ]);
});

test("in another chart's values, the usual names of the same things count", () => {
  const values = {
    resources: {},
    podSecurityContext: { supplementalGroups: [109] },
    extraVolumes: [{ name: "gpu", hostPath: { path: "/dev/dri" } }],
    extraVolumeMounts: [{ name: "gpu", mountPath: "/dev/dri" }],
  };
  expect(edits(ask("gpu-intel", yaml(values), at(".")))).toEqual([
    "remove extraVolumes[0]",
    "remove extraVolumeMounts[0]",
    "remove podSecurityContext.supplementalGroups[0]",
  ]);
});

test("a container's claim is named even where the chart keeps the pod's list of claims elsewhere", () => {
  const values = { resourceClaims: [{ name: "gpu" }], worker: { resources: { claims: [{ name: "gpu" }] } } };
  expect(edits(ask("gpu-intel", yaml(values), at("worker")))).toEqual([
    "remove worker.resources.claims[0]",
    `find the claim "gpu" in the pod's resourceClaims, and remove it with its template`,
  ]);
});

test("the container with the old resource is chosen, though the chart mounts the device in every one", () => {
  const containers = { exporter: {}, app: { resources: { limits: { "gpu.intel.com/xe": 1 } } } };
  const values = { controllers: { main: { containers } }, persistence: { gpu: { hostPath: "/dev/dri" } } };
  expect(ask("gpu-intel", yaml(values)).notes[0]).toMatch(/ in container app$/);
});
