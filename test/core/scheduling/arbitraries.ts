import fc from "fast-check";
import { PREFERRED, REQUIRED } from "../../../agent/core/kube/types.ts";

export const NODE_NAMES = ["n0", "n1", "n2", "n3", "n4", "n5", "n6", "n7", "n8", "n9"];

const VALUES: Record<string, string[]> = {
  zone: ["a", "b", ""],
  rank: ["1", "2", "10", "007", "x"],
  "example.com/gpu": ["intel", "amd"],
  "hwlabel/zigbee": ["true"],
  "hwlabel/zigbee.count": ["1", "2", "3"],
  "hwlabel/usb.0403.6001": ["true"],
};

const key = fc.constantFrom(...Object.keys(VALUES));
const valuesOf = (name: string) => fc.constantFrom(...VALUES[name]);

const requirement = key.chain((name) =>
  fc.oneof(
    fc.record({
      key: fc.constant(name),
      operator: fc.constantFrom("In", "NotIn"),
      values: fc.uniqueArray(valuesOf(name), { minLength: 1, maxLength: 2 }),
    }),
    fc.record({ key: fc.constant(name), operator: fc.constantFrom("Exists", "Exists", "DoesNotExist") }),
    fc.record({
      key: fc.constantFrom("rank", "hwlabel/zigbee.count"),
      operator: fc.constantFrom("Gt", "Lt"),
      values: fc.tuple(fc.constantFrom("0", "1", "2", "3", "7", "08", "x")),
    }),
  ),
);

const field = fc.record({
  key: fc.constant("metadata.name"),
  operator: fc.constantFrom("In", "NotIn", "NotIn"),
  values: fc.tuple(fc.constantFrom(...NODE_NAMES)),
});

const some = <T>(arbitrary: fc.Arbitrary<T>, freq = 3) => fc.option(arbitrary, { nil: undefined, freq });
const plain = <T>(value: T): T => JSON.parse(JSON.stringify(value));

const term = fc.record({
  matchExpressions: some(fc.array(requirement, { maxLength: 2 }), 8),
  matchFields: fc.oneof(fc.constant(undefined), fc.constant(undefined), fc.array(field, { maxLength: 1 })),
});

const selectorEntry = key.chain((name) => valuesOf(name).map((value) => [name, value]));

/** Any nodeSelector and affinity that the API server accepts. */
export const podSpecs = fc
  .record({
    nodeSelector: some(fc.array(selectorEntry, { maxLength: 1 }).map(Object.fromEntries), 2),
    affinity: some(
      fc.record({
        nodeAffinity: some(
          fc.record({
            [REQUIRED]: some(fc.record({ nodeSelectorTerms: fc.array(term, { minLength: 1, maxLength: 3 }) }), 8),
            [PREFERRED]: some(
              fc.array(fc.record({ weight: fc.constant(5), preference: zoneTerm() }), { maxLength: 1 }),
            ),
          }),
          8,
        ),
        podAntiAffinity: some(
          fc.constant({ [REQUIRED]: [{ topologyKey: "zone", labelSelector: { matchLabels: { app: "other" } } }] }),
          2,
        ),
      }),
      8,
    ),
  })
  .map(plain);

function zoneTerm() {
  return fc.constant({ matchExpressions: [{ key: "zone", operator: "In", values: ["a"] }] });
}

const nodeLabels = fc
  .record({
    zone: some(valuesOf("zone")),
    rank: some(valuesOf("rank")),
    gpu: some(valuesOf("example.com/gpu")),
    sticks: fc.nat(3),
    adapter: fc.boolean(),
  })
  .map(({ zone, rank, gpu, sticks, adapter }) =>
    plain({
      zone,
      rank,
      "example.com/gpu": gpu,
      ...(sticks > 0 && { "hwlabel/zigbee": "true", "hwlabel/zigbee.count": String(sticks) }),
      ...(adapter && { "hwlabel/usb.0403.6001": "true", "hwlabel/usb.0403.6001.count": "1" }),
    }),
  );

export const nodeSets = fc
  .array(nodeLabels, { minLength: NODE_NAMES.length, maxLength: NODE_NAMES.length })
  .map((all) => all.map((labels, index) => ({ name: NODE_NAMES[index], labels: labels as Record<string, string> })));

type Labels = Record<string, string>;

/** What to pin, with a test for the device that shares no code with the product. */
export const pins = fc.constantFrom(
  { label: "zigbee", atLeast: undefined, has: (labels: Labels) => "hwlabel/zigbee" in labels },
  { label: "zigbee", atLeast: 1, has: (labels: Labels) => "hwlabel/zigbee" in labels },
  { label: "zigbee", atLeast: 2, has: (labels: Labels) => Number(labels["hwlabel/zigbee.count"]) >= 2 },
  { label: "0403:6001", atLeast: undefined, has: (labels: Labels) => "hwlabel/usb.0403.6001" in labels },
  { label: "example.com/gpu", atLeast: undefined, has: (labels: Labels) => "example.com/gpu" in labels },
  { label: "example.com/gpu=amd", atLeast: undefined, has: (labels: Labels) => labels["example.com/gpu"] === "amd" },
);
