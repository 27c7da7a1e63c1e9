import { describe } from "vitest";
import {
  claim,
  claiming,
  LEFT,
  mounting,
  node,
  pathOf,
  pod,
  selecting,
  slice,
  stick,
  storing,
  template,
  volume,
  ZIGBEE,
  ZIGBEE_CLASS,
} from "../../core/scheduling/objects.ts";
import { SAID, table, waiting } from "./table.ts";

const [A, B] = [stick("a"), stick("b")];
const WAS = "Dongle (a) was on attic, port 1-a, until 2025-03-01 14:02 UTC.";
const running = (spec) => pod("p", "attic", spec);

describe("labels", () => {
  const coral = { bus: "pci", vendorId: "1ac1", productId: "089a", class: "088000", port: "0000:01:00.0" };
  const [left, holder] = [node("attic", { left: [A] }), node("garage", { devices: [A] })];
  const unobserved = node("attic", { left: [A] });
  unobserved.metadata.annotations["hwlabel/devices"] = JSON.stringify({
    version: 1,
    devices: [],
    departures: [{ ...A, leftAt: LEFT, unobserved: true }],
  });
  const shortfall = { extra: { "hwlabel/meter.missing": "1" } };
  table([
    ["a waiting pod hears where the device was", waiting(selecting()), [left], ["no-device", "was-there"], WAS],
    [
      "a device left while no agent ran",
      waiting(selecting()),
      [unobserved],
      ["no-device", "was-there"],
      "until some time before 2025-03-01 14:02 UTC",
    ],
    [
      "a running pod hears when it left",
      running(selecting()),
      [left, holder],
      ["device-left", "was-there"],
      ["now fits garage", WAS],
    ],
    [
      "its volume holds it back",
      running({ ...selecting(), ...storing("d") }),
      [left, holder, ...volume("d", { nodes: ["attic"] })],
      ["device-left", "volume", "was-there"],
      "garage has hwlabel/zigbee, but cannot reach the volume of default/d.",
    ],
    [
      "the prefix has changed under it",
      running(selecting()),
      [node("attic", { devices: [B], prefix: "hw" }), holder],
      ["not-left"],
      "still plugged in there",
    ],
    [
      "the other stick is not the one that it mounts",
      running({ ...selecting(), ...mounting(pathOf("a")) }),
      [left, node("garage", { devices: [B] })],
      ["device-left", "host-path", "was-there"],
      `garage has hwlabel/zigbee, but has no ${pathOf("a")}.`,
    ],
    [
      "it runs beside the wrong stick",
      running({ ...selecting(), ...mounting(pathOf("a")) }),
      [node("attic", { devices: [B] }), holder],
      ["host-path"],
      `attic has no ${pathOf("a")}, which the pod mounts; it is on garage.`,
    ],
    [
      "it tolerates a cordon, and lacks CPU",
      waiting({ ...selecting(), requests: { cpu: "64" }, tolerations: [{ operator: "Exists" }] }),
      [node("garage", { devices: [A], spec: { unschedulable: true } })],
      ["scheduler", "no-room"],
      [SAID, "has 4 of cpu free, and the pod requests 64"],
    ],
    [
      "it is tied to the one shop that lacks the device",
      waiting(selecting(ZIGBEE, { site: "attic" })),
      [node("attic", { labels: { site: "attic" } }), ...[..."abcd"].map((name) => node(name, { devices: [A] }))],
      [...Array(5).fill("excluded"), "scheduler"],
      "It may run only on attic, where there is no hwlabel/zigbee.",
    ],
    [
      "no rule gives the name",
      waiting(selecting("hwlabel/doorbell")),
      [holder],
      ["no-device"],
      ["no rule gives it", "hwlabel rule doorbell"],
    ],
    [
      "the ID's class has no label",
      waiting(selecting("hwlabel/pci.1ac1.089a")),
      [node("attic", { devices: [{ ...coral, names: ["coral"] }] })],
      ["unlabelled"],
      ["plugged into attic", "Select hwlabel/coral instead."],
    ],
    [
      "the device has no label at all",
      waiting(selecting("hwlabel/pci.1ac1.089a")),
      [node("attic", { devices: [coral] })],
      ["unlabelled"],
      "hwlabel rule",
    ],
    [
      "a shortfall is no device",
      waiting(selecting("hwlabel/meter")),
      [node("attic", shortfall)],
      ["no-device"],
      "No node has hwlabel/meter.\nPlug",
    ],
    [
      "a pod that selects a shortfall needs no device",
      waiting({ nodeSelector: { "hwlabel/zigbee.missing": "1" } }),
      [holder],
      ["scheduler"],
      "requires no label",
    ],
    [
      "other pods cannot be listed",
      running(selecting()),
      [left, holder],
      ["device-left", "unjudged", "was-there"],
      "without reading pods",
      ["pods"],
    ],
  ]);
});

describe("resources", () => {
  const [requests, zwave] = [{ [ZIGBEE]: "1" }, { "squat.ai/zwave": "1" }];
  const offering = node("attic", { devices: [A], offers: requests });
  const away = node("attic", { left: [A], offers: { [ZIGBEE]: "0" } });
  const revision = (hash: string) => ({
    requests,
    labels: { "pod-template-hash": hash },
    metadata: { ownerReferences: [{ kind: "ReplicaSet", name: `z2m-${hash}`, uid: hash, controller: true }] },
  });
  table([
    ["nobody offers it", waiting({ requests }), [node("attic")], ["no-device"], "No node offers hwlabel/zigbee"],
    ["it is misspelt", waiting({ requests: { "hwlabel/zigbe": "1" } }), [offering], ["misspelt"], "hwlabel/zigbee"],
    [
      "it is plugged in but not in offer",
      waiting({ requests }),
      [node("attic", { devices: [A] })],
      ["not-offered"],
      ["plugged into attic", "Add the name to `offer`"],
    ],
    [
      "the plugin is down",
      waiting({ requests }),
      [node("attic", { devices: [A], offers: { [ZIGBEE]: "0" } })],
      ["not-offered"],
      "Check that hwlabel-plugin runs",
    ],
    ["it is away", waiting({ requests }), [away], ["no-device", "was-there"], ["hwlabel/zigbee is away", WAS]],
    [
      "another pod holds it",
      waiting({ requests }),
      [offering, pod("q", "attic", { requests })],
      ["held"],
      ["held by default/q", "Stop a holder"],
    ],
    [
      "its own predecessor holds it",
      waiting(revision("new")),
      [offering, pod("q", "attic", revision("old"))],
      ["held"],
      ["Recreate", "kubectl patch -n default deployment/z2m"],
    ],
    [
      "a holder cannot be seen",
      waiting({ requests }),
      [offering],
      ["scheduler", "unjudged"],
      "without reading pods",
      ["pods"],
    ],
    ["it asks for more than a node has", waiting({ requests: { [ZIGBEE]: "2" } }), [offering], ["too-few"], "offers 1"],
    [
      "its selector excludes the node",
      waiting({ requests, nodeSelector: { zone: "b" } }),
      [offering],
      ["excluded", "scheduler"],
      "zone=b",
    ],
    ["it runs with it", running({ requests }), [offering], ["has-device"], "attic has hwlabel/zigbee."],
    ["it runs, and the device has gone", running({ requests }), [away], ["device-left", "no-device", "was-there"], WAS],
    [
      "nobody offers another plugin's",
      waiting({ requests: zwave }),
      [node("attic", { offers: { "squat.ai/z-wave": "1" } })],
      ["not-offered"],
      'squat.ai/zwave; did you mean "squat.ai/z-wave"?',
    ],
    [
      "another plugin's is away",
      waiting({ requests: zwave }),
      [node("attic", { offers: { "squat.ai/zwave": "0" } })],
      ["no-device"],
      "at 0 on attic",
    ],
    [
      "another plugin's is held",
      waiting({ requests: zwave }),
      [node("attic", { offers: zwave }), pod("q", "attic", { requests: zwave })],
      ["held"],
      "attic has squat.ai/zwave, but",
    ],
    [
      "it runs, and another plugin's has moved",
      running({ requests: zwave }),
      [node("attic"), node("garage", { offers: zwave })],
      ["no-device"],
      "It is offered on garage.",
    ],
  ]);
});

describe("claims", () => {
  const attic = [ZIGBEE_CLASS, node("attic", { devices: [A] }), slice("attic", ["a"])];
  const moved = [ZIGBEE_CLASS, node("attic", { left: [A] }), node("garage", { devices: [A] }), slice("garage", ["a"])];
  const [asking, held] = [waiting(claiming("c")), claim("c", { holds: ["attic", "a"] })];
  table([
    ["the claim does not exist", asking, attic, ["claim"], "the claim default/c, which does not exist"],
    ["the class does not exist", asking, [node("attic"), claim("c")], ["not-offered"], "no DeviceClass zigbee.hwlabel"],
    [
      "the class has no device",
      asking,
      [ZIGBEE_CLASS, node("attic", { left: [A] }), claim("c")],
      ["no-device", "was-there"],
      WAS,
    ],
    [
      "no device matches the selector",
      asking,
      [...attic, claim("c", { serial: "z" })],
      ["no-device"],
      ["No device matches", 'serial == "z"'],
    ],
    [
      "the device is not published",
      asking,
      [ZIGBEE_CLASS, node("attic", { devices: [A] }), claim("c")],
      ["not-offered"],
      "plugged into attic",
    ],
    [
      "its selector reads no such attribute",
      asking,
      [...attic, claim("c", { expression: 'device.attributes["hwlabel"].serail == "a"' })],
      ["scheduler", "unjudged"],
      "serail",
    ],
    [
      "another claim holds it",
      asking,
      [...attic, claim("c"), claim("theirs", { holds: ["attic", "a"] }), pod("q", "attic", claiming("theirs"))],
      ["held"],
      "held by default/q through the claim default/theirs",
    ],
    [
      "it waits on a claim whose device has left",
      asking,
      [...moved, held],
      ["claim", "claim"],
      ["no longer there", "Scale every workload"],
    ],
    ["it runs with its device", running(claiming("c")), [...attic, held], ["has-device"], "the claim c"],
    [
      "its device is on another node now",
      running(claiming("c", "t")),
      [...moved, held, template("t")],
      ["device-left", "was-there"],
      "now fits garage",
    ],
    [
      "its named claim stays behind",
      running(claiming("c")),
      [...moved, held],
      ["device-left", "claim", "was-there"],
      "stays allocated",
    ],
    [
      "a twin stays on its own node",
      running(claiming("c", "t")),
      [ZIGBEE_CLASS, node("attic", { left: [A], devices: [B] }), slice("attic", ["b"]), held, template("t")],
      ["device-left", "no-device", "was-there"],
      "Only its own node",
    ],
    ["claims cannot be listed", asking, attic, ["scheduler", "unjudged"], "resourceclaims", ["resourceclaims"]],
  ]);
});
