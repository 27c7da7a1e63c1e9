import fc from "fast-check";
import { expect, test } from "vitest";
import { preferNeed, requireNeed, separate } from "../../../../agent/cli/pin/edits/merge.ts";
import { PREFERRED, REQUIRED } from "../../../../agent/core/kube/types.ts";
import { fits, placementOf } from "../../../../agent/core/scheduling/cluster/placement.ts";
import { parseNeed } from "../../../../agent/core/scheduling/need.ts";
import { nodeSets, pins, podSpecs } from "../../../core/scheduling/arbitraries.ts";

const zigbee = parseNeed("zigbee", "hwlabel");
const HAS_ZIGBEE = { key: "hwlabel/zigbee", operator: "In", values: ["true"] };
const IN_ZONE = { key: "zone", operator: "In", values: ["a"] };
const withTerms = (...nodeSelectorTerms) => ({ affinity: { nodeAffinity: { [REQUIRED]: { nodeSelectorTerms } } } });
const requiring = (...matchExpressions) => withTerms({ matchExpressions });
const count = (operator, bound) => ({ key: "hwlabel/zigbee.count", operator, values: [String(bound)] });
const fitting = (spec, nodes) => nodes.filter((node) => fits(placementOf(spec), node));

test("a pinned pod fits exactly the nodes that it fitted before and that have the device", () => {
  const seen = { narrowed: 0, unchanged: 0, refused: 0 };
  const property = fc.property(podSpecs, nodeSets, pins, (spec, nodes, { label, atLeast, has }) => {
    const need = parseNeed(label, "hwlabel", atLeast);
    const merged = requireNeed(spec, need);
    const expectedOf = (each) => fitting(each, nodes).filter((node) => has(node.labels));
    if ("refusal" in merged) {
      seen.refused++;
      // A refusal is right only if no node with the device fits some one alternative.
      const alternatives = placementOf(spec).map((term) => withTerms(term));
      expect(alternatives.length === 0 || alternatives.some((each) => expectedOf(each).length === 0)).toBe(true);
      return;
    }
    expect(fitting(merged.spec, nodes)).toEqual(expectedOf(spec));
    expect(requireNeed(merged.spec, need).spec).toBe(merged.spec);
    expect(merged.spec.nodeSelector).toEqual(spec.nodeSelector);
    expect(merged.spec.affinity?.podAntiAffinity).toEqual(spec.affinity?.podAntiAffinity);
    expect(merged.spec.affinity?.nodeAffinity?.[PREFERRED]).toEqual(spec.affinity?.nodeAffinity?.[PREFERRED]);
    if (merged.spec === spec) seen.unchanged++;
    else if (expectedOf(spec).length > 0) seen.narrowed++;
  });
  fc.assert(property, { seed: 6, numRuns: 3000 });
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(50);
});

test("a preference changes no node's fit, and is added once", () => {
  const property = fc.property(podSpecs, nodeSets, pins, (spec, nodes, { label, atLeast }) => {
    const need = parseNeed(label, "hwlabel", atLeast);
    const merged = preferNeed(spec, need, 100);
    fc.pre("spec" in merged);
    expect(fitting(merged.spec, nodes)).toEqual(fitting(spec, nodes));
    expect(preferNeed(merged.spec, need, 100).spec).toBe(merged.spec);
  });
  fc.assert(property, { seed: 6, numRuns: 500 });
});

test("the requirement joins every term but the empty ones and those that have it", () => {
  const byName = { matchFields: [{ key: "metadata.name", operator: "In", values: ["a"] }] };
  const spec = withTerms({ matchExpressions: [IN_ZONE] }, {}, byName, { matchExpressions: [HAS_ZIGBEE, IN_ZONE] });
  expect(requireNeed(spec, zigbee)).toEqual({
    spec: withTerms(
      { matchExpressions: [IN_ZONE, HAS_ZIGBEE] },
      {},
      { ...byName, matchExpressions: [HAS_ZIGBEE] },
      { matchExpressions: [HAS_ZIGBEE, IN_ZONE] },
    ),
  });
});

test.each([
  ["a nodeSelector", { nodeSelector: { "hwlabel/zigbee": "true" } }],
  ["Exists", requiring({ key: "hwlabel/zigbee", operator: "Exists" })],
  ["a count", requiring(count("Gt", 1))],
])("a pod that needs the device through %s is already pinned", (_, spec) => {
  expect(requireNeed(spec, zigbee).spec).toBe(spec);
});

test("a higher count joins a lower one, and a lower one adds nothing", () => {
  const two = requiring(count("Gt", 1));
  expect(requireNeed(two, parseNeed("zigbee", "hwlabel", 3)).spec).toEqual(requiring(count("Gt", 1), count("Gt", 2)));
  expect(requireNeed(two, parseNeed("zigbee", "hwlabel", 1)).spec).toBe(two);
});

test.each([
  [requiring({ key: "hwlabel/zigbee", operator: "DoesNotExist" }), undefined, "!hwlabel/zigbee"],
  [requiring({ key: "hwlabel/zigbee", operator: "DoesNotExist" }), 2, "!hwlabel/zigbee"],
  [requiring({ ...HAS_ZIGBEE, operator: "NotIn" }), undefined, "hwlabel/zigbee!=true"],
  [{ nodeSelector: { "hwlabel/zigbee": "false" } }, undefined, "hwlabel/zigbee=false"],
  [requiring(count("Lt", 2)), 2, "hwlabel/zigbee.count<2"],
  [withTerms({ matchExpressions: [IN_ZONE] }, { matchExpressions: [count("In", 1)] }), 2, "hwlabel/zigbee.count=1"],
  [withTerms({}), undefined, "no node fits"],
])("a contradiction is refused and named (%#)", (spec, atLeast, named) => {
  expect(requireNeed(spec, parseNeed("zigbee", "hwlabel", atLeast)).refusal).toContain(named);
});

test("separating appends to the anti-affinity once, and is refused where replicas must share a node", () => {
  const labels = { app: "web", tier: "front" };
  const selector = { matchLabels: { app: "web" } };
  const other = { topologyKey: "zone", labelSelector: selector };
  const perNode = { topologyKey: "kubernetes.io/hostname", labelSelector: selector };
  const { spec } = separate({ affinity: { podAntiAffinity: { [REQUIRED]: [other] } } }, selector, labels);
  expect(spec).toEqual({ affinity: { podAntiAffinity: { [REQUIRED]: [other, perNode] } } });
  expect(separate(spec, selector, labels).spec).toBe(spec);
  expect(separate({ affinity: { podAffinity: { [REQUIRED]: [perNode] } } }, selector, labels).refusal).toMatch(
    /one node/,
  );
});
