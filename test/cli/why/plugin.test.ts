// What `why` says where the plugin writes hwlabel/allocations.
import { describe } from "vitest";
import {
  claim,
  claiming,
  HOSTNAME,
  node,
  offered,
  pod,
  slice,
  stick,
  ZIGBEE,
  ZIGBEE_CLASS,
} from "../../core/scheduling/objects.ts";
import { holder, pluginNode } from "../status/objects.ts";
import { table, waiting } from "./table.ts";

const [A, B] = [stick("a"), stick("b")];
const requests = { [ZIGBEE]: "1" };
const dra = { report: { api: "dra" } };

describe("a waiting pod", () => {
  const asking = waiting({ requests });
  const noFiles = "The plugin on attic cannot offer zigbee: the device at 1-a has the problem no-files.";
  table([
    [
      "a disk is offered without files",
      asking,
      [pluginNode("attic", [offered(A, { problem: "no-files" })])],
      ["not-offered"],
      [noFiles, "Check its driver"],
    ],
    [
      "a name has never matched",
      asking,
      [pluginNode("attic", [])],
      ["no-device"],
      ["none is on record", "correct its rule"],
    ],
    [
      "the stick is out, and its label is still within the grace",
      asking,
      [pluginNode("attic", [offered(A, { problem: "absent" })], { devices: [A], left: [] })],
      ["no-device"],
      "hwlabel/zigbee is away",
    ],
    [
      "the name is not in offer",
      asking,
      [pluginNode("attic", [], { devices: [A], report: { offers: ["gps"] } })],
      ["not-offered"],
      "does not offer that name",
    ],
    [
      "an earlier offer takes the device",
      asking,
      [
        pluginNode("attic", [offered(stick("a", { names: ["meter"] }))], {
          devices: [stick("a", { names: ["meter", "zigbee"] })],
          report: { offers: ["meter", "zigbee"] },
        }),
      ],
      ["not-offered"],
      "is offered as meter",
    ],
    [
      "the plugin has stopped since it wrote",
      asking,
      [pluginNode("attic", [offered(A)], { offers: { [ZIGBEE]: "0" } })],
      ["not-offered"],
      "the kubelet reports none",
    ],
    [
      "it asks in limits, and the plugin serves claims",
      asking,
      [pluginNode("attic", [offered(A)], dra), slice("attic", ["a"]), ZIGBEE_CLASS],
      ["not-offered"],
      "plugin.extendedResources",
    ],
    [
      "one stick is held, and the other is unusable",
      asking,
      [
        pluginNode("attic", [offered(A, { problem: "no-files" }), offered(B, { holders: ["q"] })]),
        holder("q", "attic"),
      ],
      ["held", "not-offered"],
      ["held by default/q", noFiles],
    ],
    [
      "it is tied to a node whose stick is unusable, and other nodes have good ones",
      waiting({ requests, nodeSelector: { [HOSTNAME]: "attic" } }),
      [pluginNode("attic", [offered(A, { problem: "no-files" })]), pluginNode("garage", [offered(B)])],
      ["not-offered", "excluded"],
      noFiles,
    ],
    [
      "the plugin has another prefix",
      asking,
      [pluginNode("attic", [offered(A)], { report: { prefix: "hw" }, offers: {} })],
      ["not-offered"],
      "has the prefix hw",
    ],
    [
      "the device of its claim is unusable",
      waiting(claiming("c")),
      [pluginNode("attic", [offered(A, { problem: "no-files" })], dra), slice("attic", []), ZIGBEE_CLASS, claim("c")],
      ["not-offered"],
      noFiles,
    ],
  ]);
});

describe("a pod that holds a device", () => {
  const p = holder("p", "attic");
  const [gone, other] = [offered(A, { holders: ["p"], problem: "absent" }), offered(B, { holders: ["q"] })];
  const shared = [pluginNode("attic", [gone, other])];
  table([
    [
      "its stick has left, and another with that ID stays",
      p,
      [...shared, holder("q", "attic")],
      ["device-left", "no-device", "was-there"],
      "(Dongle, serial a)",
    ],
    [
      "its neighbour's stick has left",
      holder("q", "attic"),
      [...shared, p],
      ["has-device"],
      "attic has hwlabel/zigbee.",
    ],
    [
      "its stick has left, and the agent still lists it",
      p,
      [pluginNode("attic", [gone], { devices: [A], left: [] })],
      ["device-left", "unconfirmed"],
      "attic no longer has the pod's hwlabel/zigbee",
    ],
    [
      "its unit was swapped for another",
      p,
      [pluginNode("attic", [gone, offered(B)])],
      ["device-replaced", "was-there"],
      ["serial a", "free (Dongle, serial b)", "Delete the pod"],
    ],
    [
      "its stick has lost its driver",
      p,
      [pluginNode("attic", [offered(A, { holders: ["p"], problem: "no-files" })])],
      ["device-unusable"],
      ["has the problem no-files", "Check its driver"],
    ],
  ]);
});

describe("hostUsers: false", () => {
  const attic = node("attic", { devices: [A], offers: requests });
  const containerStatuses = [
    { name: "app", state: { waiting: { reason: "RunContainerError", message: "no such file" } } },
  ];
  table([
    [
      "it cannot work with a device from the plugin",
      pod("p", "attic", { requests, hostUsers: false, status: { containerStatuses } }),
      [attic],
      ["user-namespace", "has-device", "kubelet"],
      ["Remove `hostUsers: false`", "RunContainerError: no such file"],
    ],
    [
      "nor with a claim",
      waiting({ ...claiming("c"), hostUsers: false }),
      [attic, slice("attic", ["a"]), ZIGBEE_CLASS, claim("c")],
      ["user-namespace", "scheduler"],
      "user namespace",
    ],
    [
      "it does no harm to a pod that only selects a label",
      pod("p", "attic", { nodeSelector: { [ZIGBEE]: "true" }, hostUsers: false }),
      [attic],
      ["has-device"],
      "attic has",
    ],
  ]);
});
