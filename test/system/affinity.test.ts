import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { requireNeed } from "../../agent/cli/pin/edits/merge.ts";
import { pinText } from "../../agent/cli/pin/pin.ts";
import { nodeFactsOf } from "../../agent/core/scheduling/cluster/node-facts.ts";
import { fits, placementOf } from "../../agent/core/scheduling/cluster/placement.ts";
import { obstaclesOn } from "../../agent/core/scheduling/filters/node.ts";
import { parseNeed } from "../../agent/core/scheduling/need.ts";
import { layouts } from "../cli/pin/yaml/layouts.ts";
import { nodeSets, pins, podSpecs } from "../core/scheduling/arbitraries.ts";
import { CONTAINERS, PODS, podsOf } from "../follow/workloads.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { waitFor } from "../support/wait.ts";

const seed = 6;
const [nodes] = fc.sample(nodeSets, { seed, numRuns: 1 });
let cluster: ControlPlane;

// Each node lacks one resource of its own, and a probe asks for them all. Affinity and taints are filtered first,
// so the scheduler's message names the resource of exactly those nodes that passed.
const resourceOf = (node: string) => `example.com/${node}`;
const limits = Object.fromEntries(nodes.map(({ name }) => [resourceOf(name), "1"]));
const PROBE = [{ ...CONTAINERS[0], resources: { limits } }];

beforeAll(async () => {
  cluster = await startControlPlane({ scheduler: true });
  for (const { name, labels } of nodes) {
    await cluster.createNode(name, labels);
    const capacity = { ...limits, [resourceOf(name)]: "0" };
    await cluster.request("PATCH", `/api/v1/nodes/${name}/status`, { status: { capacity, allocatable: capacity } });
  }
});
afterAll(() => cluster?.stop());

/** The nodes that the real scheduler finds fit for each spec. */
async function schedulerVerdicts(batch: string, specs: object[]) {
  for (const [index, spec] of specs.entries()) {
    const metadata = { name: `${batch}-${String(index).padStart(3, "0")}`, labels: { batch } };
    await cluster.request("POST", PODS, { metadata, spec: { ...spec, containers: PROBE } });
  }
  const said = (pod) => pod.status.conditions?.find(({ type }) => type === "PodScheduled")?.message;
  const messages = await waitFor(
    "the scheduler's verdicts",
    async () => {
      const all = (await podsOf(cluster, `batch=${batch}`)).map(said);
      return all.every(Boolean) && all;
    },
    300_000,
  );
  return messages.map((message) => nodes.map(({ name }) => name).filter((name) => message.includes(resourceOf(name))));
}

test("the evaluator agrees with the real scheduler, before a pin and after", async () => {
  const samples = fc.sample(fc.tuple(podSpecs, pins), { seed, numRuns: 150 }).flatMap(([spec, pin]) => {
    const merged = requireNeed(spec, parseNeed(pin.label, "hwlabel", pin.atLeast));
    return "spec" in merged ? [{ spec, pinned: merged.spec, has: pin.has }] : [];
  });
  const specs = samples.flatMap(({ spec, pinned }) => [spec, pinned]);
  const verdicts = await schedulerVerdicts("affinity", specs);

  const evaluated = specs.map((spec) => nodes.filter((node) => fits(placementOf(spec), node)).map(({ name }) => name));
  expect(specs.map((spec, i) => [spec, evaluated[i]])).toEqual(specs.map((spec, i) => [spec, verdicts[i]]));
  for (const [index, { has }] of samples.entries()) {
    const holders = nodes.filter(({ labels }) => has(labels)).map(({ name }) => name);
    expect(verdicts[2 * index + 1]).toEqual(verdicts[2 * index].filter((name) => holders.includes(name)));
  }
  expect(new Set(verdicts.map(String)).size).toBeGreaterThan(20);
});

test("tolerations are read as the real scheduler reads them", async () => {
  const [key, value] = [fc.constantFrom("k", "l"), fc.constantFrom("", "v", "w")];
  const effect = fc.constantFrom("NoSchedule", "NoExecute", "PreferNoSchedule");
  const taints = fc.uniqueArray(fc.record({ key, value, effect }), { maxLength: 2, selector: (taint) => taint.key });
  const toleration = fc.oneof(
    fc.record({ key, value, effect, operator: fc.constant("Equal") }, { requiredKeys: ["key"] }),
    fc.record({ key, effect, operator: fc.constant("Exists") }, { requiredKeys: ["operator"] }),
  );
  const tainted = [];
  for (const [index, each] of fc.sample(taints, { seed, numRuns: nodes.length }).entries()) {
    const patch = { spec: { taints: each } };
    tainted.push(nodeFactsOf(await cluster.request("PATCH", `/api/v1/nodes/${nodes[index].name}`, patch)));
  }
  const specs = fc.sample(fc.record({ tolerations: fc.array(toleration, { maxLength: 3 }) }), { seed, numRuns: 60 });
  const evaluated = specs.map(({ tolerations }) =>
    tainted.filter((node) => obstaclesOn(node, tolerations).length === 0).map(({ name }) => name),
  );
  expect(evaluated).toEqual(await schedulerVerdicts("taints", specs));
  expect(new Set(evaluated.map(String)).size).toBeGreaterThan(5);
});

test("kubectl reads a pinned file as the merged affinity, in any layout and through anchors", async () => {
  const request = { label: "zigbee", need: parseNeed("zigbee", "hwlabel") };
  const read = async (text: string) =>
    JSON.parse(await cluster.kubectl(["create", "--dry-run=server", "-o", "json", "-f", "-"], text));
  const pinnable = podSpecs.filter((spec) => "spec" in requireNeed(spec, request.need));
  for (const [spec, layout] of fc.sample(fc.tuple(pinnable, layouts), { seed, numRuns: 25 })) {
    const pod = { apiVersion: "v1", kind: "Pod", metadata: { name: "p" }, spec: { ...spec, containers: CONTAINERS } };
    const text = layout.write(pod).replace(/^kind: Service/, "");
    const expected = await read(JSON.stringify({ ...pod, spec: requireNeed(pod.spec, request.need).spec }));
    expect((await read(pinText(text, "f", request).text)).spec.affinity).toEqual(expected.spec.affinity);
  }

  const lax =
    'apiVersion: v1\nkind: Pod\nmetadata: {\nname: p\n}\nspec:\n  containers: [{name: c,\n  image: c, args: ["a\n  b"]}]\n';
  expect((await read(pinText(lax, "f", request).text)).spec).toMatchObject({
    containers: [{ args: ["a b"] }],
    affinity: requireNeed({}, request.need).spec.affinity,
  });

  const pod = (name: string, spec: string) =>
    `- {apiVersion: v1, kind: Pod, metadata: {name: ${name}}, spec: ${spec}}\n`;
  const base = pod("a", "&base {hostname: inherited, containers: [{name: c, image: c}]}");
  const list = `apiVersion: v1\nkind: List\nitems:\n${base}${pod("b", "*base")}${pod("c", "{hostname: own, <<: *base}")}`;
  const fields = "jsonpath={.spec.hostname}:{..matchExpressions[0].key} ";
  const pinned = pinText(list, "f", { ...request, name: "a" }).text;
  expect(
    await cluster.kubectl(["create", "--dry-run=client", "--validate=false", "-o", fields, "-f", "-"], pinned),
  ).toBe("inherited:hwlabel/zigbee inherited: inherited: ");
});
