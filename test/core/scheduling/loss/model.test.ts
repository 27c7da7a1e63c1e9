// Random histories of plugs, unplugs and config changes on three nodes. The agent's own planner writes each node's
// annotation, and the judgement is held against what really happened to the stick that each pod uses.
import fc from "fast-check";
import { expect, test } from "vitest";
import { canonical } from "../../../../agent/core/inventory/entry.ts";
import { decideEviction } from "../../../../agent/core/scheduling/eviction.ts";
import { planInventory } from "../../../../agent/labeler/plan/inventory.ts";
import { clusterOf, LEFT, node, pod, selecting, stick, ZIGBEE } from "../objects.ts";

const NODES = ["n0", "n1", "n2"];
const MAKES = [{}, { vendorId: "1cf1", productId: "0030", product: "ConBee" }];
/** One rule matches both makes. Each node's config may give it another name, or drop it. */
const RULE_NAMES = ["zigbee", "radio", undefined];
const NO_GRACE = { now: 0, graceMs: 0, notBefore: 0 };

const someNode = fc.constantFrom(...NODES);
const place = fc.constantFrom(...NODES, "n0", undefined);
const histories = fc.record({
  sticks: fc.array(fc.record({ make: fc.constantFrom(...MAKES), on: place }), { minLength: 3, maxLength: 5 }),
  steps: fc.array(
    fc.oneof(
      fc.record({ stick: fc.nat(2), to: place }),
      fc.record({ start: fc.nat(2) }),
      fc.record({ configure: someNode, name: fc.constantFrom(...RULE_NAMES) }),
    ),
    { minLength: 2, maxLength: 10 },
  ),
});

/** After each step, what is decided about a pod that started with each stick, and what is true. */
function* play({ sticks, steps }) {
  const places = sticks.map(({ on }) => on);
  const names = new Map(NODES.map((name) => [name, "zigbee"]));
  const annotations = new Map<string, string>();
  const [hasMoved, wasConfigured] = [new Set<number>(), new Set<string>()];
  const entryOf = (index: number, on: string) =>
    canonical(stick(`s${index}`, { ...sticks[index].make, names: names.get(on) && [names.get(on)] }));
  const report = (name: string, departures = []) => {
    const devices = places.flatMap((on, index) => (on === name ? [entryOf(index, name)] : []));
    const seen = { entries: devices, complete: true, departures };
    const { text = annotations.get(name) } = planInventory(annotations.get(name), seen, "full", new Map(), NO_GRACE);
    annotations.set(name, text);
    const object = node(name, { devices });
    object.metadata.annotations["hwlabel/devices"] = text;
    return object;
  };
  for (const name of NODES) report(name);
  const pods = sticks.flatMap(({ on }, index) => (on ? [pod(`${index}`, on, selecting())] : []));

  for (const [second, step] of steps.entries()) {
    const from = "stick" in step && places[step.stick] !== step.to ? places[step.stick] : undefined;
    const departure = from && { entry: entryOf(step.stick, from), leftAt: LEFT.replace("07Z", `1${second}Z`) };
    if (from) hasMoved.add(step.stick);
    if ("stick" in step) places[step.stick] = step.to;
    else if ("start" in step) {
      // A new pod takes the stick where it is now, so earlier departures from that node are not its own.
      const on = places[step.start];
      if (on && names.get(on) === "zigbee") {
        pods.push(pod(`${step.start}`, on, selecting()));
        hasMoved.delete(step.start);
      }
    } else {
      names.set(step.configure, step.name);
      wasConfigured.add(step.configure);
    }
    const cluster = clusterOf([...NODES.map((name) => report(name, name === from ? [departure] : [])), ...pods]);
    const labelled = NODES.filter((name) => cluster.nodes.get(name).labels[ZIGBEE]);
    for (const facts of cluster.pods.values()) {
      const isStranded = !wasConfigured.has(facts.nodeName) && !labelled.includes(facts.nodeName);
      yield {
        isEvicted: Boolean(decideEviction(cluster, facts)?.targets.length),
        mustStay: !hasMoved.has(Number(facts.name)),
        mustMove: isStranded && labelled.length > 0,
      };
    }
  }
}

test("a pod whose stick never moved is never evicted, and one whose node has lost its last stick is", () => {
  let moves = 0;
  const holds = (history) => {
    for (const { isEvicted, mustStay, mustMove } of play(history)) {
      if (mustStay || mustMove) expect(isEvicted).toBe(mustMove);
      moves += Number(mustMove);
    }
  };
  fc.assert(fc.property(histories, holds), { seed: 1, numRuns: 400 });
  expect(moves).toBeGreaterThan(30);
});
