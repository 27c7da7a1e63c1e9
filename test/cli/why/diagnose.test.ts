import { expect, test } from "vitest";
import { diagnose } from "../../../agent/cli/why/diagnose.ts";
import { PREFERRED, REQUIRED } from "../../../agent/core/kube/types.ts";

const ZIGBEE = { "hwlabel/zigbee": "true", "hwlabel/zigbee.count": "1" };
const TAINT = { key: "dedicated", value: "db", effect: "NoSchedule" };
const SAID = "0/2 nodes are available: 1 Insufficient cpu.";

function node(name: string, labels = {}, more = {}) {
  const facts = {
    ready: true,
    cordoned: false,
    taints: [],
    owned: Object.keys(labels),
    allocatable: { pods: 110 },
    departures: [],
  };
  return { name, labels: { host: name, ...labels }, ...facts, ...more };
}
const selecting = (key: string, more = {}) => ({ nodeSelector: { [key]: "true", ...more } });
const requiring = (...terms) => ({
  affinity: { nodeAffinity: { [REQUIRED]: { nodeSelectorTerms: terms.map((each) => ({ matchExpressions: each })) } } },
});
const exists = (key: string) => ({ key, operator: "Exists" });
const zigbee = selecting("hwlabel/zigbee");
const bound = { ...zigbee, nodeName: "a" };
const [bare, holder, unwatched] = [node("a"), node("b", ZIGBEE), node("c", {}, { owned: undefined })];

function findings(spec, nodes, phase = "Pending") {
  const metadata = {
    name: "p",
    ownerReferences: [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: "r", controller: true }],
  };
  const status = { phase, conditions: [{ type: "PodScheduled", status: "False", message: SAID }] };
  return diagnose(
    { metadata, spec, status },
    { prefix: "hwlabel", nodes: new Map(nodes.map((each) => [each.name, each])), pods: new Map() },
  );
}

test.each([
  ["no node has the device", zigbee, [bare], ["no-device"], "No node has hwlabel/zigbee."],
  ["a name is misspelt", selecting("hwlabel/zigbe"), [holder], ["misspelt"], "is hwlabel/zigbee, on b."],
  ["a catalog name is misspelt", selecting("hwlabel/zibgee"), [bare], ["misspelt"], "which no node has now"],
  ["the prefix is misspelt", selecting("hwlable/zigbee"), [holder], ["misspelt", "scheduler"], "is hwlabel/zigbee"],
  ["the prefix is left out", selecting("zigbee"), [holder], ["misspelt", "scheduler"], "is hwlabel/zigbee"],
  ["the value is misspelt", { nodeSelector: { "hwlabel/zigbee": "True" } }, [holder], ["misspelt"], "value is true"],
  [
    "an ID is in capitals",
    selecting("hwlabel/usb.10C4.EA60"),
    [node("b", { "hwlabel/usb.10c4.ea60": "true" })],
    ["misspelt"],
    "is hwlabel/usb.10c4.ea60",
  ],
  [
    "an ID is one slip from another",
    selecting("hwlabel/usb.0746.0501"),
    [node("b", { "hwlabel/usb.0764.0501": "true" })],
    ["no-device", "misspelt"],
    "may be misspelt: the nearest real label is hwlabel/usb.0764.0501",
  ],
  ["a right name is like another", selecting("hwlabel/ups"), [node("b", { "hwlabel/gps": "true" })], ["no-device"], ""],
  [
    "a name has a numbered sibling",
    selecting("hwlabel/meter2"),
    [node("b", { "hwlabel/meter1": "true" })],
    ["no-device", "misspelt"],
    "may be misspelt",
  ],
  ["a catalog name is under another tool's prefix", selecting("example.com/zigbee"), [bare], ["scheduler"], SAID],
  [
    "it has run under a name like another",
    { ...selecting("hwlabel/zigbe"), nodeName: "a" },
    [bare, holder],
    ["device-left", "no-device"],
    "No node has hwlabel/zigbe.",
  ],
  ["the holder is cordoned", zigbee, [bare, { ...holder, cordoned: true }], ["cordoned"], "but is cordoned"],
  ["the holder is tainted", zigbee, [{ ...holder, taints: [TAINT] }], ["tainted"], "dedicated=db:NoSchedule"],
  [
    "the holder is not ready",
    zigbee,
    [{ ...holder, ready: false, taints: [{ key: "node.kubernetes.io/unreachable", effect: "NoExecute" }] }],
    ["not-ready"],
    "b has hwlabel/zigbee, but is not ready.",
  ],
  ["no agent runs at all", zigbee, [unwatched], ["no-agent"], "from c"],
  ["one node has no agent", zigbee, [bare, unwatched], ["no-device", "no-agent"], "from c"],
  ["its one node has no agent", selecting("hwlabel/ups", { host: "c" }), [bare, unwatched], ["no-agent"], "from c"],
  [
    "its selector excludes the holder",
    selecting("hwlabel/zigbee", { host: "a" }),
    [bare, holder],
    ["excluded", "scheduler"],
    "requirement host=a",
  ],
  [
    "there are too few",
    requiring([{ key: "hwlabel/zigbee.count", operator: "Gt", values: ["1"] }]),
    [holder],
    ["too-few"],
    "at least 2 of hwlabel/zigbee; the most is 1, on b",
  ],
  [
    "two devices are on different nodes",
    requiring([exists("hwlabel/zigbee"), exists("hwlabel/ups")]),
    [holder, node("d", { "hwlabel/ups": "true" })],
    ["no-device"],
    "hwlabel/zigbee is on b; hwlabel/ups is on d",
  ],
  [
    "its taint is tolerated",
    { ...zigbee, tolerations: [{ key: "dedicated", operator: "Exists" }] },
    [{ ...holder, taints: [TAINT] }],
    ["scheduler"],
    SAID,
  ],
  ["a term needs no device", requiring([exists("hwlabel/ups")], [exists("host")]), [bare], ["scheduler"], SAID],
  ["it needs no device", {}, [bare], ["scheduler"], SAID],
  [
    "it needs another tool's key",
    selecting("g4v.dev/usb.0403.6001"),
    [node("b", { "g4v.dev/usb.0403.6001": "true" }, { cordoned: true })],
    ["cordoned"],
    "b has g4v.dev/usb.0403.6001",
  ],
  ["it runs with its device", { ...bound, nodeName: "b" }, [holder], ["has-device"], "b has hwlabel/zigbee."],
  ["its device has moved", bound, [bare, holder], ["device-left"], "now fits b"],
  ["its device is nowhere", bound, [bare], ["device-left", "no-device"], "a no longer has hwlabel/zigbee"],
  ["its device is on a closed node", bound, [bare, { ...holder, cordoned: true }], ["device-left", "cordoned"], ""],
  ["it runs where no agent is", { ...bound, nodeName: "c" }, [unwatched, holder], ["no-agent"], "from c"],
  ["its node is gone", bound, [holder], ["node-gone"], ""],
  ["it runs and needs nothing", { nodeName: "a" }, [bare], ["not-pinned"], ""],
  [
    "it runs without what it prefers",
    {
      nodeName: "a",
      affinity: { nodeAffinity: { [PREFERRED]: [{ preference: { matchExpressions: [exists("hwlabel/zigbee")] } }] } },
    },
    [bare, holder],
    ["not-preferred"],
    "it is on b",
  ],
])("a pod is diagnosed when %s", (_, spec, nodes, causes, words) => {
  const found = findings(spec, nodes);
  expect(found.map(({ cause }) => cause)).toEqual(causes);
  expect(found.map(({ message }) => message).join("\n")).toContain(words);
});

test("a finished pod waits for nothing", () => {
  expect(findings(bound, [bare, holder], "Succeeded")).toMatchObject([{ cause: "finished" }]);
});
