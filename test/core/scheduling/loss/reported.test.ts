import { describe, expect, test } from "vitest";
import { decideEviction, withReplacements } from "../../../../agent/core/scheduling/eviction.ts";
import {
  claim,
  claiming,
  clusterOf,
  HOSTNAME,
  mounting,
  node,
  offered,
  pod,
  running,
  slice,
  stick,
  template,
  ZIGBEE,
  ZIGBEE_CLASS,
} from "../objects.ts";

const [A, B] = [stick("a"), stick("b")];
const LATER = "2025-04-01T00:00:00Z";
const requests = { [ZIGBEE]: "1" };
const absent = offered(A, { problem: "absent", holders: ["p"] });
const away = node("away", { devices: [stick("c")], offers: requests });

/** The pod p holds the stick A. `plugged` is what the agent lists, and `offers` the count that the kubelet reports. */
function situation({ reports, plugged = [], offers = plugged.length, plugin, home, spec, also = [], unread }) {
  const fields = { devices: plugged, offers: { [ZIGBEE]: `${offers}` }, plugin: { devices: reports, ...plugin } };
  const holder = pod("p", "home", { requests, status: running(), ...spec });
  return clusterOf([node("home", { ...fields, ...home }), holder, ...also], unread);
}

/** The loss's state, and then the targets or the causes of staying. */
function outcome(given, name = "p") {
  const cluster = situation(given);
  const { loss, targets = [], blockers = [] } = decideEviction(cluster, cluster.pods.get(`default/${name}`)) ?? {};
  return loss
    ? `${loss.state}: ${[...targets.map(({ name }) => name), ...blockers.map(({ cause }) => cause)]}`
    : "fine";
}

const swapped = { reports: [absent, offered(B)], plugged: [B] };
const check = (_, given, expected) => expect(outcome(given)).toBe(expected);

test.each([
  [
    swapped,
    "home no longer has the pod's hwlabel/zigbee (Dongle, serial a), but has another that is free (Dongle, serial b)",
  ],
  [{ reports: [absent], plugged: [A], offers: 0 }, "home no longer has the pod's hwlabel/zigbee (Dongle, serial a)"],
  [
    { reports: [offered(A, { problem: "blocked", holders: ["p"] })], plugged: [A], offers: 0 },
    "the pod's hwlabel/zigbee (Dongle, serial a) on home has the problem blocked",
  ],
])("a loss is put in words: %#", (given, summary) => {
  const cluster = situation(given);
  expect(decideEviction(cluster, cluster.pods.get("default/p")).loss.summary).toBe(summary);
});

describe("with the device plugin", () => {
  const ports = [{ containerPort: 80, hostPort: 80 }];
  const shared = {
    reports: [absent, offered(B, { holders: ["q"] })],
    plugged: [B],
    also: [away, pod("q", "home", { requests, status: running() })],
  };
  const rival = pod("w", undefined, {
    requests,
    nodeSelector: { [HOSTNAME]: "home" },
    metadata: { ownerReferences: [] },
  });
  const bare = (port: string) => stick("", { serial: undefined, serialPaths: undefined, port });

  test.each([
    ["it has its device", { reports: [offered(A, { holders: ["p"] })], plugged: [A] }, "fine"],
    ["its device is swapped", swapped, "replaced: home"],
    ["its device is swapped, and another node has one too", { ...swapped, also: [away] }, "replaced: home,away"],
    ["it is a later pod of the holder's name", { ...swapped, spec: { status: running(LATER, LATER) } }, "fine"],
    [
      "it needs all of its node's CPU, a host port and a host path",
      { ...swapped, spec: { requests: { ...requests, cpu: "4" }, ports, ...mounting("/srv") } },
      "replaced: home",
    ],
    ["its node is cordoned", { ...swapped, home: { spec: { unschedulable: true } } }, "replaced: cordoned"],
    [
      "its node is tainted since",
      { ...swapped, home: { spec: { taints: [{ key: "k", effect: "NoSchedule" }] } } },
      "replaced: tainted",
    ],
    [
      "the scheduler counts the new device as another pod's",
      { ...swapped, also: [pod("q", "home", { requests })] },
      "replaced: held",
    ],
    ["another workload's pod waits for the same resource", { ...swapped, also: [rival] }, "replaced: rival"],
    [
      "that pod waits, and another node has a device for which it does not",
      { ...swapped, also: [rival, away] },
      "replaced: away",
    ],
    [
      "its replacement could preempt another pod",
      { ...swapped, spec: { priority: 10 }, also: [pod("q", "home")] },
      "replaced: unjudged",
    ],
    [
      "its priority is higher, but it never preempts",
      { ...swapped, spec: { priority: 10, preemptionPolicy: "Never" }, also: [pod("q", "home")] },
      "replaced: home",
    ],
    ["its device has left, and a neighbour holds the other", shared, "left: away"],
    ["its device has left, and is nowhere", { reports: [absent] }, "left: no-device"],
    [
      "it has one of two twins with no serial, and that has left",
      {
        reports: [offered(bare("1-1"), { problem: "absent", holders: ["p"] }), offered(bare("1-2"))],
        plugged: [bare("1-2")],
      },
      "replaced: home",
    ],
    [
      "its device no longer matches its rule, though another is free",
      { reports: [offered(A, { problem: "unmatched", holders: ["p"] }), offered(B)], plugged: [B], also: [away] },
      "unusable: unusable",
    ],
    [
      "its device is only closed to new pods",
      { reports: [offered(A, { problem: "conflict", holders: ["p"] })], plugged: [A], offers: 0 },
      "fine",
    ],
  ])("a pod is judged when %s", check);

  test("the neighbour of a pod whose device has left is fine", () => {
    expect(outcome(shared, "q")).toBe("fine");
  });

  test("one free device is promised to one of two pods", () => {
    const holders = [absent, offered(stick("d"), { problem: "absent", holders: ["q"] })];
    const before = situation({
      reports: [...holders, offered(B, { shares: 2 })],
      plugged: [B],
      offers: 2,
      also: [pod("q", "home", { requests, status: running() })],
    });
    const [p, q] = before.pods.values();
    expect(decideEviction(before, q).blockers).toEqual([]);
    const after = withReplacements(before, [{ of: p, targets: ["home"] }]);
    expect(decideEviction(after, q).blockers).toMatchObject([{ cause: "held" }]);
  });

  test.each([
    ["the agent's removal grace still runs", { ...swapped, plugged: [A, B], offers: 1 }, "replaced: unconfirmed"],
    ["the kubelet still counts the device that left", { reports: [absent], offers: 1 }, "left: unconfirmed"],
    ["the plugin is down after a swap", { ...swapped, offers: 0 }, "replaced: unconfirmed"],
    [
      "the plugin is down, and the device has come back",
      { reports: [absent], plugged: [A], offers: 0 },
      "left: unconfirmed",
    ],
    [
      "the plugin is down, and nothing has moved",
      { reports: [offered(A, { holders: ["p"] })], plugged: [A], offers: 0 },
      "doubt: not-left",
    ],
    [
      "the plugin is down, and the agent has seen the device leave",
      { reports: [offered(A, { holders: ["p"] })], home: { left: [A] } },
      "left: away",
    ],
    [
      "the plugin is down, and the device is back in another port under another name",
      { reports: [absent], plugged: [stick("a", { port: "2-1", names: ["radio"] })], offers: 0 },
      "left: unconfirmed",
    ],
    ["the cap has cut the free device", { ...swapped, reports: [absent], plugin: { omitted: 1 } }, "left: unconfirmed"],
    [
      "the cap has cut the holder",
      { ...swapped, reports: [{ ...absent, holders: [] }, offered(B)], plugin: { omitted: 1 } },
      "fine",
    ],
    ["it is another prefix's", { ...swapped, plugin: { prefix: "hw" } }, "fine"],
  ])("the annotation alone evicts nothing when %s", (_, given, expected) =>
    check(_, { ...given, also: [away] }, expected),
  );
});

describe("with DRA", () => {
  const given = ({ claims = claiming("mine", "t"), choice, published, ...rest }) => ({
    ...rest,
    offers: 0,
    plugin: { api: "dra" },
    spec: { requests: undefined, ...claims, status: { ...running(), ...claims.status } },
    also: [ZIGBEE_CLASS, template("t", choice), claim("mine", { holds: ["home", "a"] }), slice("home", published)],
  });

  test.each([
    ["its device is swapped", given({ ...swapped, published: ["b"] }), "replaced: home"],
    [
      "its template asks for the old serial",
      given({ ...swapped, published: ["b"], choice: { serial: "a" } }),
      "replaced: no-device",
    ],
    [
      "its named claim would keep the old device",
      given({ ...swapped, published: ["b"], claims: claiming("mine") }),
      "replaced: claim",
    ],
    ["the slice has only the device that left", given({ ...swapped, published: ["a"] }), "replaced: unconfirmed"],
    ["the slice still has the device that left", given({ ...swapped, published: ["a", "b"] }), "replaced: unconfirmed"],
    ["the kubelet has deleted the slices", given({ ...swapped, published: [] }), "replaced: unconfirmed"],
    [
      "slices cannot be read",
      given({ ...swapped, published: ["b"], unread: ["resourceslices"] }),
      "replaced: unjudged",
    ],
  ])("a pod is judged when %s", check);
});
