import { describe, expect, test } from "vitest";
import { PREFERRED } from "../../../agent/core/kube/types.ts";
import { couldOvertake, decideEviction, withReplacements } from "../../../agent/core/scheduling/eviction.ts";
import { mayFollow } from "../../../agent/follow/evict.ts";
import {
  apartFrom,
  claim,
  claiming,
  clusterOf,
  exists,
  HOSTNAME,
  LEFT,
  mounting,
  near,
  node,
  offered,
  pathOf,
  pod,
  requiring,
  running,
  SERVING_CLASS,
  selecting,
  slice,
  stick,
  storing,
  taintRule,
  template,
  term,
  volume,
  ZIGBEE,
  ZIGBEE_CLASS,
} from "./objects.ts";

const [A, B] = [stick("a"), stick("b")];
const OTHER_MODEL = stick("c", { vendorId: "1cf1", productId: "0030", product: "ConBee" });
const KEYBOARD = { bus: "usb", vendorId: "046d", productId: "c31c", port: "1-9" };
const SERIAL = 'device.attributes["hwlabel"].serial';
const ID = "hwlabel/usb.10c4.ea60";
const zone = (name: string) => ({ key: "zone", operator: "In", values: [name] });
const taints = [{ key: "k", value: "5", effect: "NoExecute" }];
const named = (entry, name: string) => ({ ...entry, names: [name] });
const annotated = (value: string) => ({ metadata: { annotations: { "hwlabel/follow": value } } });
const ownedBy = (kind: string, controller = true, apiVersion = kind === "Job" ? "batch/v1" : "apps/v1") => ({
  ownerReferences: [{ apiVersion, kind, name: "o", uid: "2", controller }],
});

const waiting = (spec = {}, name = "w") => pod(name, undefined, { metadata: ownedBy("ReplicaSet"), ...spec });
const lagging = { plugin: { devices: [offered(A, { problem: "absent" })] } };

/** By default the pod selects a stick that has left `home`, and is on `away` now. */
function situation({ spec, home, away, also = [], unread }) {
  const nodes = [
    node("home", { left: [A], labels: { zone: "a" }, ...home }),
    node("away", { devices: [A], labels: { zone: "b" }, ...away }),
  ];
  return clusterOf([...nodes, pod("p", "home", { ...selecting(), ...spec }), ...also], unread);
}

function decisionOn(given) {
  const cluster = situation(given);
  const facts = cluster.pods.get("default/p");
  return mayFollow(facts) ? decideEviction(cluster, facts) : undefined;
}

function moves(_, given) {
  expect(decisionOn(given)).toMatchObject({ targets: [{ name: "away" }], blockers: [] });
}

function stays(_, given, cause, words = "") {
  expect(decisionOn(given)).toMatchObject({
    targets: [],
    blockers: [{ cause, message: expect.stringContaining(words) }],
  });
}

test.each([
  ["its node still has the device", { home: { devices: [B] } }],
  ["another term still holds", { spec: requiring([exists(ZIGBEE)], [zone("a")]) }],
  ["only a label of someone else's has changed", { spec: { nodeSelector: { zone: "b" } } }],
  ["its device is still there but its zone is not", { spec: selecting(ZIGBEE, { zone: "b" }), home: { devices: [B] } }],
  [
    "it only prefers the device",
    {
      spec: {
        nodeSelector: null,
        affinity: { nodeAffinity: { [PREFERRED]: [{ preference: { matchExpressions: [exists(ZIGBEE)] } }] } },
      },
    },
  ],
  [
    "a device that it shuns has come",
    { spec: requiring([{ key: ZIGBEE, operator: "DoesNotExist" }]), home: { devices: [B] }, away: { devices: [] } },
  ],
  [
    "a shortfall that it selects has moved",
    { spec: { nodeSelector: { [`${ZIGBEE}.missing`]: "1" } }, away: { extra: { [`${ZIGBEE}.missing`]: "1" } } },
  ],
  [
    "a shortfall that it shuns has come",
    {
      spec: requiring([{ key: `${ZIGBEE}.missing`, operator: "DoesNotExist" }]),
      home: { extra: { [`${ZIGBEE}.missing`]: "1" } },
    },
  ],
  [
    "another plugin's resource has moved",
    { spec: { nodeSelector: null, requests: { "squat.ai/zwave": "1" } }, away: { offers: { "squat.ai/zwave": "1" } } },
  ],
  ["its node is gone", { spec: { nodeName: "gone" } }],
  ["it has no controller", { spec: { metadata: ownedBy("ConfigMap", false) } }],
  ["it is a DaemonSet's", { spec: { metadata: ownedBy("DaemonSet") } }],
  ["it is a static pod", { spec: { metadata: ownedBy("Node") } }],
  ["it opts out", { spec: annotated("false") }],
  ["it opts out in other words", { spec: annotated("No") }],
  ["it is already going", { spec: { metadata: { deletionTimestamp: LEFT } } }],
])("a pod is left alone when %s", (_, given) => {
  expect(decisionOn(given)).toBeUndefined();
});

describe("whether the device has left", () => {
  const two = requiring([{ key: `${ZIGBEE}.count`, operator: "Gt", values: ["1"] }]);
  const extra = { "x.io/radio": "true" };
  const SLOW = "2025-01-31T23:00:00Z";
  const slowHome = { leftAt: "2025-01-31T23:01:00Z", devices: [KEYBOARD] };
  test.each([
    ["its nodeSelector no longer holds", {}],
    ["its affinity no longer holds", { spec: requiring([exists(ZIGBEE)]) }],
    ["the term that it ran under no longer holds", { spec: requiring([exists(ZIGBEE), zone("a")], [zone("b")]) }],
    ["other devices stay behind", { home: { devices: [KEYBOARD] } }],
    ["another model has taken over", { away: { devices: [OTHER_MODEL] } }],
    ["it selects by ID", { spec: selecting(ID) }],
    [
      "it selects by ID, and another make stays",
      { spec: selecting(ID), home: { devices: [OTHER_MODEL] }, away: { devices: [B] } },
    ],
    [
      "a device of another name stays, and its own is nowhere",
      { home: { devices: [named(KEYBOARD, "keys")] }, away: { devices: [B] } },
    ],
    ["it selects a rule's extra label", { spec: { nodeSelector: extra }, away: { extra } }],
    [
      "one of the two that it needs has left",
      { spec: two, home: { devices: [B] }, away: { devices: [A, stick("d")] } },
    ],
    ["a twin with a name of its own stays behind", { home: { devices: [named(B, "thread")] } }],
    ["the Node now shows a shortfall", { home: { extra: { [`${ZIGBEE}.missing`]: "1" } } }],
    ["it was placed during the removal grace", { home: { leftAt: "2025-01-31T23:59:55Z", devices: [KEYBOARD] } }],
    ["the device left after the Node registered again", { home: { since: "2025-02-15T00:00:00Z" } }],
    ["its node's clock is an hour slow", { spec: { status: running(SLOW, SLOW) }, home: slowHome }],
    ["its node's clock was stepped back after it started", { spec: { status: running() }, home: slowHome }],
    ["the device annotation is off", { home: { list: false, devices: [KEYBOARD] }, away: { list: false } }],
    ["the labels are set by hand", { home: { agent: false }, away: { agent: false } }],
  ])("a pod moves when %s", moves);

  test.each([
    ["the prefix has changed", { home: { left: [], devices: [B], prefix: "hw" } }, "not-left", "still plugged in"],
    [
      "the prefix has changed, with no list",
      { home: { devices: [B], prefix: "hw", list: false } },
      "not-left",
      "hw/zigbee",
    ],
    [
      "the rule is renamed",
      { home: { left: [], devices: [named(OTHER_MODEL, "radio")] } },
      "not-left",
      "seen no such device leave",
    ],
    ["the rule is removed", { home: { left: [], devices: [{ ...OTHER_MODEL, names: undefined }] } }, "not-left"],
    ["the rule is renamed, with no list", { home: { devices: [named(B, "radio")], list: false } }, "not-left", ID],
    [
      "the rule is renamed, and one left before it came",
      { home: { renamed: true, devices: [named(OTHER_MODEL, "radio")] } },
      "not-left",
      "taken that name",
    ],
    [
      "the rule is renamed, and a spare once left",
      { home: { left: [stick("e")], devices: [named(B, "radio")] } },
      "not-left",
      "just like",
    ],
    [
      "the rule is renamed, and a spare of another make once left",
      { home: { left: [OTHER_MODEL], devices: [named(B, "radio")] } },
      "not-left",
      "just like",
    ],
    [
      "a rule's extra label is dropped, and a spare of another make once left",
      { spec: { nodeSelector: extra }, home: { left: [OTHER_MODEL], devices: [B] }, away: { extra } },
      "not-left",
    ],
    [
      "the rule for the two that it needs is renamed, and a spare once left",
      {
        spec: two,
        home: { left: [stick("e")], devices: [B, stick("f")].map((each) => named(each, "radio")) },
        away: { devices: [A, stick("d")] },
      },
      "not-left",
    ],
    [
      "a rule's extra label is dropped",
      { spec: { nodeSelector: extra }, home: { left: [], devices: [B] }, away: { extra } },
      "not-left",
    ],
    ["only another device has left", { home: { left: [KEYBOARD], devices: [named(B, "radio")] } }, "not-left"],
    ["the Node has registered again, and its scan is incomplete", { home: { left: [], since: LEFT } }, "not-left"],
    [
      "the same, with no list",
      { home: { list: false, agentProblems: [{ cause: "scan", message: "EIO" }] } },
      "not-left",
      "reports a problem",
    ],
    [
      "the ID is no longer listed, but none has left",
      { spec: selecting(ID), home: { left: [], devices: [KEYBOARD] } },
      "not-left",
    ],
    [
      "a rule's extra label is dropped, and a spare has moved",
      { spec: { nodeSelector: extra }, home: { devices: [B] }, away: { extra } },
      "not-left",
      "just like",
    ],
    ["its own node is not ready", { home: { ready: false } }, "not-ready", "home"],
    ["its node's agent has not reported yet", { home: { agent: false } }, "no-agent"],
    [
      "the label was removed while the agent is down",
      { home: { left: [], devices: [B], list: false, labels: { [ZIGBEE]: undefined } } },
      "not-left",
    ],
    [
      "another term's device is only renamed",
      { spec: requiring([exists(ZIGBEE)], [exists("hwlabel/ups")]), home: { devices: [named(KEYBOARD, "power")] } },
      "not-left",
    ],
    ["no node has the device", { away: { devices: [] } }, "no-device"],
    [
      "the other node has only a shortfall",
      { away: { devices: [], extra: { [`${ZIGBEE}.missing`]: "1" } } },
      "no-device",
    ],
  ])("a pod stays when %s", stays);
});

describe("whether it could run elsewhere", () => {
  const ports = [{ containerPort: 80, hostPort: 80 }];
  const labels = { app: "p" };
  const spread = (more = {}) => ({
    labels,
    topologySpreadConstraints: [{ ...term(labels, "zone"), maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", ...more }],
  });
  const csi = volume("data", { csi: { driver: "disk" } });
  const csiNode = (count?: number) => ({
    kind: "CSINode",
    metadata: { name: "away" },
    spec: { drivers: [{ name: "disk", allocatable: { count } }] },
  });
  const tolerating = (toleration) => ({
    spec: { tolerations: [{ key: "k", ...toleration }] },
    away: { spec: { taints } },
  });

  test.each([
    ["it tolerates the target's taint", tolerating({ value: "5" })],
    ["it tolerates a greater value", tolerating({ operator: "Gt", value: "4" })],
    ["it tolerates a lesser value", tolerating({ operator: "Lt", value: "10" })],
    [
      "the target's taint is only a preference",
      { away: { spec: { taints: [{ key: "k", effect: "PreferNoSchedule" }] } } },
    ],
    [
      "it takes the last of the room",
      { spec: { requests: { cpu: "1500m" } }, also: [pod("q", "away", { requests: { cpu: "2.5" } })] },
    ],
    [
      "its port is taken for another protocol",
      { spec: { ports }, also: [pod("q", "away", { ports: [{ ...ports[0], protocol: "UDP" }] })] },
    ],
    ["the target reaches its volume", { spec: storing("data"), also: volume("data", { nodes: ["home", "away"] }) }],
    ["the target runs its volume's driver", { spec: storing("data"), also: [...csi, csiNode()] }],
    ["the very stick that it mounts is there", { spec: mounting(pathOf("a")) }],
    ["it mounts what every node has", { spec: mounting("/run/udev/") }],
    ["it opts in despite a host path", { spec: { ...mounting("/dev/ttyUSB0"), ...annotated("true") } }],
    [
      "one pod meets both terms of its affinity",
      { spec: near(term({ a: "1" }), term({ b: "1" })), also: [pod("q", "away", { labels: { a: "1", b: "1" } })] },
    ],
    ["it is the only one of a group that attracts itself", { spec: { labels, ...near(term(labels)) } }],
    ["its spread allows it", { spec: spread(), also: [pod("q", "away", { labels })] }],
    [
      "it needs none of the kinds that cannot be read",
      { unread: ["namespaces", "persistentvolumes", "resourceslices"] },
    ],
  ])("a pod moves when %s", moves);

  test.each([
    ["the target is not ready", { away: { ready: false } }, "not-ready"],
    [
      "the target is cordoned",
      { away: { spec: { unschedulable: true } }, spec: { tolerations: [{ operator: "Exists" }] } },
      "cordoned",
    ],
    [
      "the target's plugin has lost the device, and its label is in its grace",
      { away: lagging },
      "unconfirmed",
      ZIGBEE,
    ],
    [
      "its volume has a zone in a label",
      { spec: storing("data"), also: volume("data", { nfs: {}, labels: { "topology.kubernetes.io/zone": "a" } }) },
      "unjudged",
      "zone",
    ],
    [
      "its claim's volume is of an in-tree kind",
      { spec: storing("data"), also: volume("data", { rbd: {} }) },
      "unjudged",
      "rbd",
    ],
    ["the target is tainted", tolerating({ operator: "Gt", value: "5" }), "tainted"],
    ["the target fails its other requirements", { spec: selecting(ZIGBEE, { zone: "a" }) }, "no-device"],
    [
      "the target lacks CPU",
      { spec: { requests: { cpu: "2" } }, also: [pod("q", "away", { requests: { cpu: "2500m" } })] },
      "no-room",
      "1500m of cpu free",
    ],
    ["the target lacks memory", { spec: { requests: { memory: "9G" } } }, "no-room", "8192Mi of memory"],
    ["the target has all its pods", { away: { offers: { pods: "1" } }, also: [pod("q", "away")] }, "no-room"],
    [
      "the room is promised to a nominated pod",
      { away: { offers: { pods: "1" } }, also: [pod("q", undefined, { status: { nominatedNodeName: "away" } })] },
      "no-room",
    ],
    [
      "its port is taken",
      { spec: { ports }, also: [pod("q", "away", { ports })] },
      "port-taken",
      "80/TCP is taken by default/q",
    ],
    [
      "its volume is local",
      { spec: storing("data"), also: volume("data", { nodes: ["home"] }) },
      "volume",
      "default/data",
    ],
    ["the target lacks its volume's driver", { spec: storing("data"), also: csi }, "volume", "CSI driver disk"],
    ["the target can attach no more", { spec: storing("data"), also: [...csi, csiNode(0)] }, "volume", "only 0"],
    [
      "a neighbour keeps its volume attached",
      { spec: storing("data"), also: [...csi, csiNode(), pod("q", "home", storing("data"))] },
      "volume",
      "default/q",
    ],
    [
      "the target has another stick than it mounts",
      { spec: mounting(pathOf("a")), away: { devices: [B] } },
      "host-path",
      `has no ${pathOf("a")}`,
    ],
    [
      "the scheduler might choose the wrong stick",
      { spec: mounting(pathOf("a")), also: [node("third", { devices: [B] })] },
      "host-path",
      "may as well choose third",
    ],
    ["it mounts a kernel name", { spec: mounting("/dev/ttyUSB0") }, "unjudged"],
    ["it keeps data on its node", { spec: mounting("/srv/data") }, "unjudged", "/srv/data"],
    ["another scheduler places it", { spec: { schedulerName: "volcano" } }, "unjudged", "volcano"],
    ["it has a volume of an unknown kind", { spec: { volumes: [{ name: "v", iscsi: {} }] } }, "unjudged", "iscsi"],
    [
      "volumes cannot be read",
      { spec: storing("data"), unread: ["persistentvolumes"] },
      "unjudged",
      "reading persistentvolumes",
    ],
    [
      "two pods each meet one term of its affinity",
      {
        spec: near(term({ a: "1" }), term({ b: "1" })),
        also: [pod("q", "away", { labels: { a: "1" } }), pod("r", "away", { labels: { b: "1" } })],
      },
      "neighbours",
    ],
    [
      "it shuns a pod there",
      { spec: apartFrom(term(labels)), also: [pod("q", "away", { labels })] },
      "neighbours",
      "default/q",
    ],
    [
      "a pod there shuns it",
      { spec: { labels }, also: [pod("q", "away", apartFrom(term(labels)))] },
      "neighbours",
      "default/q",
    ],
    [
      "its spread forbids it",
      { spec: spread({ nodeAffinityPolicy: "Ignore" }), also: [pod("q", "away", { labels })] },
      "spread",
    ],
  ])("a pod stays when %s", stays);
});

describe("a pod that requests the device", () => {
  const requests = { [ZIGBEE]: "1" };
  const given = ({ spec, home, away, also }) => ({
    spec: { nodeSelector: null, requests, ...spec },
    home: { offers: { [ZIGBEE]: "0" }, ...home },
    away: { offers: requests, ...away },
    also,
  });
  const oneOfTwo = { home: { devices: [B], offers: requests }, also: [pod("q", "home", { requests })] };
  const unhealthy = {
    containerStatuses: [
      { name: "app", allocatedResourcesStatus: [{ name: ZIGBEE, resources: [{ health: "Unhealthy" }] }] },
    ],
  };

  test.each([
    ["it has no selector", given({})],
    [
      "the target's plugin agrees with its kubelet",
      given({ away: { plugin: { devices: [offered(A), offered(B, { problem: "absent" })] } } }),
    ],
    ["it has a selector too", given({ spec: selecting() })],
    ["the kubelet says that its own stick has gone", given({ ...oneOfTwo, spec: { status: unhealthy } })],
  ])("moves when %s", moves);

  test.each([
    ["only the plugin has stopped", given({ home: { devices: [B], left: [] } }), "not-left", "still plugged in"],
    ["the plugin has stopped, with no list", given({ home: { devices: [B], list: false } }), "not-left"],
    ["it is not known whose stick has gone", given(oneOfTwo), "not-left", "not known"],
    ["another pod holds the target's", given({ also: [pod("q", "away", { requests })] }), "held", "default/q"],
    [
      "the target's plugin has lost the device, and its kubelet still counts it",
      given({ away: lagging }),
      "unconfirmed",
      "its plugin",
    ],
    [
      "the scheduler might choose such a node",
      given({ also: [node("third", { devices: [A], offers: requests, ...lagging })] }),
      "unconfirmed",
      "may as well choose third",
    ],
    ["the target does not offer it", given({ away: { offers: {} } }), "no-device"],
  ])("stays when %s", stays);
});

describe("a pod that claims the device", () => {
  const given = ({ spec = claiming("mine", "t"), choice, atHome = [], atAway = ["a"], also = [], ...rest }) => ({
    spec: { nodeSelector: null, ...spec },
    also: [
      ZIGBEE_CLASS,
      template("t", choice),
      claim("mine", { holds: ["home", "a"] }),
      slice("home", atHome),
      slice("away", atAway),
      ...also,
    ],
    ...rest,
  });

  test.each([
    ["its template asks by name", given({})],
    ["its template asks for that serial", given({ choice: { serial: "a" }, atAway: ["b", "a"] })],
    [
      "its template asks for either of two serials",
      given({ choice: { expression: `${SERIAL} == "x" || ${SERIAL} == "a"` } }),
    ],
    [
      "its template asks for any other serial",
      given({ choice: { expression: `!(${SERIAL} == "x") && ${SERIAL} != "y"` } }),
    ],
    ["another device is tainted", given({ also: [taintRule({ driver: "hwlabel", pool: "home" })] })],
    ["a taint has no effect", given({ also: [taintRule({ pool: "away" }, "None")] })],
    [
      "only one of the target's two devices is tainted",
      given({ atAway: ["a", "b"], also: [taintRule({ device: "usb-a-0" })] }),
    ],
    [
      "an admin claim has the target's device",
      given({ also: [claim("monitor", { holds: ["away", "a"], adminAccess: true })] }),
    ],
    [
      "it has admin access, and another claim holds the target's device",
      given({ choice: { adminAccess: true }, also: [claim("theirs", { holds: ["away", "a"] })] }),
    ],
    [
      "a monitor waits for admin access to the target's device",
      given({ also: [claim("monitor", { adminAccess: true }), waiting(claiming("monitor"))] }),
    ],
    ["a twin stays behind", given({ choice: { serial: "a" }, home: { devices: [B] }, atHome: ["b"] })],
  ])("moves when %s", moves);

  test.each([
    ["the kubelet has only deleted the slices", given({ home: { devices: [A], left: [] } }), "not-left"],
    ["the slices are gone, and a twin once left", given({ home: { devices: [A], left: [B] } }), "not-left"],
    ["the target has another serial", given({ choice: { serial: "a" }, atAway: ["b"] }), "no-device"],
    [
      "its selector fails on a device of another node",
      given({
        choice: { serial: "a" },
        also: [
          node("third"),
          {
            ...slice("third", []),
            spec: { ...slice("third", []).spec, devices: [{ name: "d", attributes: { name: { string: "zigbee" } } }] },
          },
        ],
      }),
      "unjudged",
      "may as well choose third",
    ],
    ["a rule taints the target's device", given({ also: [taintRule({ pool: "away" })] }), "unjudged", "taints"],
    [
      "its own node's slice has another device that has gone since",
      given({
        choice: { adminAccess: true },
        atHome: ["b"],
        home: { left: [A, B], plugin: { api: "dra", devices: [offered(B, { problem: "absent" })] } },
      }),
      "unconfirmed",
      "may as well choose home",
    ],
    ["taint rules cannot be read", given({ unread: ["devicetaintrules"] }), "unjudged", "devicetaintrules"],
    [
      "another pod's claim waits for the target's device",
      given({ also: [claim("theirs"), waiting(claiming("theirs"))] }),
      "rival",
      "default/w",
    ],
    [
      "the target's slice has a device that its plugin has lost, and not yet the new one",
      given({
        away: { devices: [B], plugin: { api: "dra", devices: [offered(A, { problem: "absent" }), offered(B)] } },
      }),
      "unconfirmed",
    ],
    ["it asks for two", given({ choice: { count: 2 } }), "too-few"],
    [
      "another claim holds the target's",
      given({ also: [claim("theirs", { holds: ["away", "a"] })] }),
      "held",
      "default/theirs",
    ],
    ["its claim is named", given({ spec: claiming("mine") }), "claim", "stays allocated"],
    [
      "its selector cannot be judged",
      given({ choice: { expression: 'device.attributes["hwlabel"].serial.matches("a")' } }),
      "unjudged",
    ],
  ])("stays when %s", stays);

  test("is left alone while its device is published", () => {
    expect(decisionOn(given({ atHome: ["a"] }))).toBeUndefined();
  });
});

describe("a pod that requests a resource which DRA serves", () => {
  const GPU = "example.com/gpu";
  const gpuClass = (name: string, creationTimestamp: string, expression: string) => ({
    kind: "DeviceClass",
    metadata: { name, creationTimestamp },
    spec: { extendedResourceName: GPU, selectors: [{ cel: { expression } }] },
  });
  const given = ({ name = GPU, count = "1", also = [], ...rest }) => ({
    spec: { requests: { [name]: count } },
    also: [gpuClass("gpu", LEFT, "true"), slice("away", ["g"]), ...also],
    ...rest,
  });
  const requestMappings = [{ containerName: "app", resourceName: ZIGBEE, requestName: "stick" }];
  const ownStick = (atHome: string[]) => ({
    spec: {
      nodeSelector: null,
      requests: { [ZIGBEE]: "1" },
      status: { extendedResourceClaimStatus: { resourceClaimName: "made", requestMappings } },
    },
    also: [SERVING_CLASS, claim("made", { holds: ["home", "a"] }), slice("home", atHome), slice("away", ["a"])],
  });
  const taken = claim("theirs", { holds: ["away", "g"] });

  test.each([
    ["the target publishes a device of the class", given({})],
    ["it names the class as the resource", given({ name: "deviceclass.resource.kubernetes.io/gpu" })],
    ["the target's device plugin has gone", given({ away: { offers: { [GPU]: "0" } } })],
    ["a device plugin serves it on the target", given({ away: { offers: { [GPU]: "1" } }, also: [taken] })],
    ["an older class has the same resource name", given({ also: [gpuClass("a", "2020-01-01T00:00:00Z", "false")] })],
    ["the device that it got that way has left", ownStick([])],
    [
      "classes cannot be read, and a device plugin serves it",
      given({ away: { offers: { [GPU]: "1" } }, unread: ["deviceclasses", "resourceclaims"] }),
    ],
  ])("moves when %s", moves);

  test.each([
    ["a claim holds the target's device", given({ also: [taken] }), "held", "default/theirs"],
    ["it asks for two", given({ count: "2" }), "too-few"],
    ["a class of the same age is first by name", given({ also: [gpuClass("a", LEFT, "false")] }), "no-device"],
    ["claims cannot be read", given({ unread: ["resourceclaims"] }), "unjudged", "resourceclaims"],
  ])("stays when %s", stays);

  test("is left alone while its device is published", () => {
    expect(decisionOn(ownStick(["a"]))).toBeUndefined();
  });
});

describe("a pod that runs to completion", () => {
  const given = (kind: string, { annotations, job, status, restartPolicy = "Never", ...rest } = {}) => ({
    spec: { restartPolicy, metadata: { ...ownedBy(kind), annotations } },
    also: job ? [{ kind: "Job", metadata: { name: "o", namespace: "default", uid: "2" }, spec: job, status }] : [],
    ...rest,
  });
  const onEviction = (action: string) => ({ action, onPodConditions: [{ type: "DisruptionTarget", status: "True" }] });
  const onExit = (action: string) => ({ action, onExitCodes: { operator: "NotIn", values: [0] } });
  const ruled = (backoffLimit: number, ...rules) => ({ job: { backoffLimit, podFailurePolicy: { rules } } });
  const indexed = (failures: string) => ({
    job: { backoffLimit: 2 ** 31 - 1, backoffLimitPerIndex: 2, completions: 3 },
    annotations: { "batch.kubernetes.io/job-index-failure-count": failures },
  });
  const optedIn = { annotations: { "hwlabel/follow": "true" } };

  test.each([
    ["its Job has a retry left", given("Job", { job: { backoffLimit: 2 }, status: { failed: 1 } })],
    ["its Job ignores evictions", given("Job", ruled(0, onEviction("Ignore"), onExit("FailJob")))],
    ["its index has a retry left", given("Job", indexed("1"))],
    ["its Job has no retry, but it opts in", given("Job", { job: { backoffLimit: 0 }, ...optedIn, unread: ["jobs"] })],
    ["its controller is of another kind, but it opts in", given("Workflow", optedIn)],
  ])("moves when %s", moves);

  test.each([
    ["its Job allows no retry", given("Job", { job: { backoffLimit: 0 } }), "not-replaced", "backoffLimit of job/o"],
    [
      "its Job has used its retries",
      given("Job", { job: { backoffLimit: 2 }, status: { failed: 1, terminating: 1 } }),
      "not-replaced",
    ],
    ["its index has used its retries", given("Job", indexed("2")), "not-replaced", "backoffLimitPerIndex"],
    ["its Job fails on an eviction", given("Job", ruled(6, onEviction("FailJob"))), "not-replaced"],
    ["its exit code may fail its Job", given("Job", ruled(6, onExit("FailJob"), onEviction("Ignore"))), "not-replaced"],
    ["its exit code may be counted", given("Job", ruled(0, onExit("Count"), onEviction("Ignore"))), "not-replaced"],
    ["its work queue is done", given("Job", { job: { backoffLimit: 6 }, status: { succeeded: 1 } }), "not-replaced"],
    ["its Job is gone", given("Job"), "not-replaced"],
    ["Jobs cannot be read", given("Job", { unread: ["jobs"] }), "unjudged", "reading jobs"],
    [
      "it is restarted for ever, under a controller of another kind",
      given("CloneSet", { restartPolicy: "Always" }),
      "not-replaced",
    ],
    [
      "another controller manages its Job",
      given("Job", { job: { backoffLimit: 6, managedBy: "kueue.x-k8s.io/multikueue" } }),
      "not-replaced",
      "managedBy",
    ],
    [
      "its Job is being suspended",
      given("Job", { job: { backoffLimit: 6, suspend: true } }),
      "not-replaced",
      "suspend",
    ],
    ["its controller is of another kind", given("Workflow"), "not-replaced", "workflow/o"],
    [
      "it restarts only on failure, under another kind",
      given("Workflow", { restartPolicy: "OnFailure" }),
      "not-replaced",
    ],
  ])("stays when %s", stays);

  test("stays while its Job's last retry is promised to an earlier eviction", () => {
    const before = situation(given("Job", { job: { backoffLimit: 1 } }));
    const p = before.pods.get("default/p");
    expect(decideEviction(before, p).blockers).toEqual([]);
    const after = withReplacements(before, [{ of: { ...p, uid: "sibling" }, targets: ["away"] }]);
    expect(decideEviction(after, p).blockers).toMatchObject([{ cause: "not-replaced" }]);
  });
});

describe("a pod with something that is not on the allowlist", () => {
  const container = { name: "app", image: "example.com/app" };
  describe.each([
    ["an emptyDir", { volumes: [{ name: "v", emptyDir: {} }] }, "data in its emptyDir"],
    ["an emptyDir in memory", { volumes: [{ name: "v", emptyDir: { medium: "Memory" } }] }, "data in its emptyDir"],
    ["an ephemeral volume", { volumes: [{ name: "v", ephemeral: {} }] }, "volumes.ephemeral"],
    ["an inline CSI volume", { volumes: [{ name: "v", csi: { driver: "d" } }] }, "volumes.csi"],
    ["a runtime class", { runtimeClassName: "gvisor" }, "runtimeClassName"],
    ["a user namespace", { hostUsers: false }, "hostUsers: false"],
    ["a newer field", { schedulingGroup: { podGroupName: "gang" } }, "schedulingGroup"],
    ["a newer field of a container", { containers: [container, { ...container, quota: 0 }] }, "containers.quota"],
    ["a newer kind of affinity", { affinity: { deviceAffinity: {} } }, "affinity.deviceAffinity"],
    ["a newer field of a toleration", { tolerations: [{ key: "k", expression: "true" }] }, "tolerations.expression"],
  ])("such as %s", (_, spec, words) => {
    test("stays", () => stays(_, { spec }, "unjudged", words));
    test("moves if it opts in", () => moves(_, { spec: { ...spec, ...annotated("true") } }));
  });

  test("such as an owner that only has the name of a known kind stays", () => {
    stays(
      "",
      { spec: { metadata: ownedBy("StatefulSet", true, "apps.kruise.io/v1beta1") } },
      "not-replaced",
      "not known",
    );
  });
});

describe("a StatefulSet's pod", () => {
  const ready = { conditions: [{ type: "Ready", status: "True" }] };
  const member = { metadata: ownedBy("StatefulSet"), labels: { "controller-revision-hash": "one" }, ...selecting() };

  /** The causes for which o-1 stays. */
  function causes({
    spec,
    status,
    lower = [pod("o-0", "away", { ...member, status: ready })],
    own,
    unread,
    uid = "2",
  }) {
    const set = {
      kind: "StatefulSet",
      metadata: { name: "o", namespace: "default", uid, generation: 1 },
      spec: { replicas: 2, podManagementPolicy: "OrderedReady", ...spec },
      status: { observedGeneration: 1, currentRevision: "one", updateRevision: "one", ...status },
    };
    const cluster = situation({ also: [set, ...lower, pod("o-1", "home", { ...member, ...own })], unread });
    return decideEviction(cluster, cluster.pods.get("default/o-1")).blockers.map(({ message }) => message);
  }
  const notReady = [pod("o-0", "away", member)];
  const optedIn = { metadata: { ...member.metadata, ...annotated("true").metadata } };

  test.each([
    ["the pod before it is Ready", {}],
    ["the set makes its pods in parallel", { lower: notReady, spec: { podManagementPolicy: "Parallel" } }],
    ["it is the first", { lower: [], spec: { ordinals: { start: 1 } } }],
    [
      "a partition keeps it at its revision",
      { status: { updateRevision: "two" }, spec: { updateStrategy: { rollingUpdate: { partition: 2 } } } },
    ],
    ["its template has changed, but it opts in", { status: { updateRevision: "two" }, own: optedIn }],
  ])("moves when %s", (_, given) => expect(causes(given)).toEqual([]));

  test.each([
    ["the pod before it is not Ready", { lower: notReady }, "until o-0 is Ready"],
    ["that pod is not Ready, though it opts in", { lower: notReady, own: optedIn }, "until o-0 is Ready"],
    ["the pod before it is missing", { lower: [] }, "until o-0"],
    [
      "the pod before it has lost its device too",
      { lower: [pod("o-0", "home", { ...member, status: ready })] },
      "until o-0",
    ],
    ["the set is scaled down", { spec: { replicas: 1 } }, "no longer wants it"],
    ["its template has changed", { status: { updateRevision: "two" } }, "has changed"],
    ["its controller has not seen the latest spec", { status: { observedGeneration: 0 } }, "has changed"],
    ["the set has a newer field", { spec: { paused: true } }, "paused"],
    ["another set has taken the name", { uid: "3" }, "is gone"],
    ["StatefulSets cannot be read", { unread: ["statefulsets"] }, "reading statefulsets"],
  ])("stays when %s", (_, given, words) => expect(causes(given)).toEqual([expect.stringContaining(words)]));
});

describe("other pods that wait", () => {
  const requests = { [ZIGBEE]: "1" };
  const ports = [{ containerPort: 80, hostPort: 80 }];
  const labels = { app: "p" };
  const onHome = { nodeSelector: { [HOSTNAME]: "home" } };
  const sameZone = { labels: { zone: "a" } };

  test.each([
    ["there is room for both", { spec: { requests: { cpu: "2" } }, also: [waiting({ requests: { cpu: "2" } })] }],
    [
      "the other is too large for any node",
      { spec: { requests: { cpu: "2" } }, also: [waiting({ requests: { cpu: "9" } })] },
    ],
    ["the other may not use the target", { spec: { ports }, also: [waiting({ ports, ...onHome })] }],
    ["the other is its own sibling", { spec: { ports }, also: [pod("w", undefined, { ports })] }],
    [
      "the other is being deleted",
      { spec: { ports }, also: [waiting({ ports, metadata: { ...ownedBy("Job"), deletionTimestamp: LEFT } })] },
    ],
  ])("let a pod move when %s", moves);

  test.each([
    [
      "one wants the target's device",
      { spec: { requests }, away: { offers: requests }, also: [waiting({ requests })] },
    ],
    [
      "two together want the target's room",
      { spec: { requests: { cpu: "1" } }, also: ["w", "x"].map((name) => waiting({ requests: { cpu: "2" } }, name)) },
    ],
    ["one that wants its port has no volume yet", { spec: { ports }, also: [waiting({ ports, ...storing("new") })] }],
    [
      "one that shuns it would take its zone once it has gone",
      { spec: { labels }, away: sameZone, also: [waiting({ ...onHome, ...apartFrom(term(labels, "zone")) })] },
    ],
  ])("keep a pod when %s", (_, given) => stays(_, given, "rival", "default/w"));
});

describe("room that one eviction takes", () => {
  const labels = { app: "p" };
  const apart = { labels, ...apartFrom(term(labels, HOSTNAME)) };

  test.each([
    ["CPU", { requests: { cpu: "3" } }, "no-room"],
    ["a port", { ports: [{ hostPort: 80 }] }, "port-taken"],
    ["a node of its own", apart, "neighbours"],
    ["the device", { requests: { [ZIGBEE]: "1" } }, "held"],
  ])("is not promised to the next: %s", (_, spec, cause) => {
    const before = situation({
      spec,
      away: { offers: { [ZIGBEE]: "1" } },
      also: [pod("q", "home", { ...selecting(), ...spec })],
    });
    const [p, q] = before.pods.values();
    expect(decideEviction(before, q).blockers).toEqual([]);
    expect(decideEviction(withReplacements(before, [{ of: p, targets: ["away"] }]), q).blockers).toMatchObject([
      { cause },
    ]);
  });

  test("is kept for a StatefulSet's pod that someone else has ended", () => {
    const requests = { cpu: "3" };
    const ending = pod("q", "home", {
      ...selecting(),
      requests,
      metadata: { ...ownedBy("StatefulSet"), deletionTimestamp: LEFT },
    });
    const cluster = withReplacements(situation({ spec: { requests }, also: [ending] }));
    expect(decideEviction(cluster, cluster.pods.get("default/p")).blockers).toMatchObject([{ cause: "no-room" }]);
  });

  test("could be taken by the next pod's replacement, though that has another node", () => {
    const spec = { ...selecting(), requests: { cpu: "3" } };
    const before = situation({ spec, also: [node("third", { devices: [B] }), pod("q", "home", spec)] });
    const [p, q] = before.pods.values();
    const after = withReplacements(before, [{ of: p, targets: ["away"] }]);
    expect(decideEviction(after, q).targets).toMatchObject([{ name: "third" }]);
    expect([before, after].map((cluster) => couldOvertake(cluster, q, decideEviction(cluster, q)))).toEqual([
      false,
      true,
    ]);
  });
});
