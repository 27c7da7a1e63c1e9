// What `why` says where the scheduler, the kubelet, the runtime or the plugin refuses a pod its device.
import { describe, expect, test } from "vitest";
import { diagnose } from "../../../agent/cli/why/diagnose.ts";
import {
  claim,
  claiming,
  clusterOf,
  node,
  offered,
  pod,
  SERVING_CLASS,
  selecting,
  slice,
  stick,
  ZIGBEE,
  ZIGBEE_CLASS,
} from "../../core/scheduling/objects.ts";
import { CRI_O_REFUSAL, holder, pluginNode, refused, stuck, withHolderProblem } from "../status/objects.ts";
import { table } from "./table.ts";

const A = stick("a");
const requests = { [ZIGBEE]: "1" };
const dra = { report: { api: "dra" } };
const attic = pluginNode("attic", [offered(A)]);
const unschedulable = (message: string, spec: object) =>
  pod("p", undefined, { ...spec, status: { conditions: [{ type: "PodScheduled", status: "False", message }] } });
const INSUFFICIENT = "0/1 nodes are available: 1 Insufficient hwlabel/zigbee.";

describe("the scheduler", () => {
  const switched = pluginNode("attic", [offered(A)], { ...dra, offers: { [ZIGBEE]: "0" } });
  table([
    [
      "after a switch to DRA on 1.34, the old resource is in the way",
      unschedulable(INSUFFICIENT, { requests }),
      [switched, slice("attic", ["a"]), SERVING_CLASS],
      ["not-offered", "scheduler"],
      `kubectl patch node attic --subresource=status -p '{"status":{"capacity":{"hwlabel/zigbee":null}}}'`,
    ],
  ]);

  test.each([
    [INSUFFICIENT, { requests }, [attic], false],
    ["1 Insufficient cpu, 2 Insufficient hwlabel/zigbee.", { requests: { ...requests, cpu: "9" } }, [attic], false],
    [
      "1 cannot allocate all claims.",
      claiming("c"),
      [node("attic"), slice("attic", ["a"]), ZIGBEE_CLASS, claim("c")],
      false,
    ],
    ["1 Insufficient cpu.", { requests: { ...requests, cpu: "9" } }, [attic], true],
  ])("hardware is ruled out only if the scheduler does not name it: %s", (said, spec, objects, isRuledOut) => {
    const [{ message }] = diagnose(unschedulable(said, spec), clusterOf(objects));
    expect(message).toContain(said);
    expect(message.includes("Hardware is not the cause")).toBe(isRuledOut);
  });
});

describe("the kubelet and the runtime", () => {
  table([
    ["the pod was not admitted", refused("p", "attic"), [attic], ["not-admitted"], "unhealthy devices hwlabel/zigbee"],
    [
      "CRI-O refuses a privileged container",
      stuck("p", "attic", { reason: "CreateContainerError", message: CRI_O_REFUSAL }),
      [attic],
      ["privileged", "kubelet"],
      "Remove `privileged: true`",
    ],
    [
      "an error names the resource, so the node is not said to have it",
      stuck("p", "attic", { reason: "CreateContainerConfigError", message: "cannot find endpoint of hwlabel/zigbee" }),
      [attic],
      ["kubelet"],
      "cannot find endpoint",
    ],
    [
      "its image cannot be pulled",
      stuck("p", "attic", { reason: "ErrImagePull" }),
      [attic],
      ["has-device", "kubelet"],
      "attic has",
    ],
  ]);
});

describe("the plugin", () => {
  const holding = (cause: string) => [pluginNode("attic", [withHolderProblem(offered(A, { holders: ["p"] }), cause)])];
  table([
    [
      "the container is unguarded",
      holder("p", "attic"),
      holding("unguarded"),
      ["unguarded", "has-device"],
      "Recreate the pod.",
    ],
    [
      "it has no device",
      holder("p", "attic"),
      holding("no-device-in-container"),
      ["no-device-in-container"],
      "enable_cdi = true",
    ],
    [
      "the device is withheld",
      unschedulable(INSUFFICIENT, { requests }),
      [pluginNode("attic", [offered(A, { problem: "withheld" })])],
      ["not-offered"],
      "has the problem withheld",
    ],
  ]);
});

table([
  [
    "a departure counts although the node's clock is an hour slow",
    pod("p", "attic", selecting()),
    [node("attic", { left: [A], leftAt: "2025-01-31T23:00:00Z" }), node("garage", { devices: [A] })],
    ["device-left", "was-there"],
    "now fits garage",
  ],
]);
