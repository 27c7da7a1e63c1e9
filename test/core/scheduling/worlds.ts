// Small random clusters. Each has its own namespace and topology keys, so that one API server holds them all.
import fc from "fast-check";
import { REQUIRED } from "../../../agent/core/kube/types.ts";
import {
  claim,
  node,
  offered,
  PLACED,
  pod,
  selecting,
  slice,
  stick,
  storing,
  template,
  term,
  volume,
  ZIGBEE,
} from "./objects.ts";

const sometimes = <T>(arbitrary: fc.Arbitrary<T>, oneIn: number) =>
  fc.oneof({ weight: oneIn - 1, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary });
const rarely = (oneIn: number) => sometimes(fc.constant(true), oneIn);
const list = <T>(arbitrary: fc.Arbitrary<T>, minLength: number, maxLength: number) =>
  fc.array(arbitrary, { minLength, maxLength });
const someNode = fc.nat(3);

const nodes = fc.record({
  zone: fc.constantFrom("x", "x", "y", "y", "z", undefined),
  sticks: fc.constantFrom(0, 1, 1, 1, 2),
  cpu: fc.constantFrom("1500m", "2", "4"),
  memory: fc.constantFrom("1Gi", "1G", "2Gi"),
  pods: fc.constantFrom("2", "3", "110", "110"),
  tainted: rarely(6),
  cordoned: rarely(10),
  // It has no device plugin, so DRA serves the resource.
  draOnly: rarely(3),
});

const group = fc.record({
  key: fc.constantFrom("host", "zone"),
  labels: fc.constantFrom({ app: "a" }, { app: "b" }, { tier: "db" }),
});
const quantities = fc.record({
  cpu: fc.constantFrom("0", "250m", "0.5", "1", "1500m"),
  memory: fc.constantFrom("0", "100Mi", "512Mi", "5e8"),
});
const common = {
  labels: fc.record({ app: fc.constantFrom("a", "b", "c"), tier: sometimes(fc.constant("db"), 2) }),
  requests: quantities,
  init: sometimes(list(fc.record({ requests: quantities, sidecar: fc.boolean() }), 1, 2), 5),
  port: sometimes(
    fc.record({ hostIP: fc.constantFrom("", "10.0.0.1", "10.0.0.2"), protocol: fc.constantFrom("TCP", "TCP", "UDP") }),
    3,
  ),
  shuns: sometimes(group, 5),
};
const assignedPods = fc.record({ ...common, on: someNode, holds: rarely(3) });
const stranded = fc.record({
  ...common,
  by: fc.constantFrom("label", "label", "resource", "claim"),
  tolerant: rarely(3),
  joins: sometimes(list(group, 1, 2), 4),
  spread: sometimes(
    fc.record({
      group,
      maxSkew: fc.constantFrom(1, 1, 2),
      minDomains: sometimes(fc.constant(3), 4),
      nodeAffinityPolicy: fc.constantFrom("Honor", "Ignore"),
      nodeTaintsPolicy: fc.constantFrom("Honor", "Ignore"),
    }),
    3,
  ),
  volumeOn: sometimes(list(someNode, 1, 2), 6),
  serialOn: sometimes(someNode, 3),
});

export const worlds = fc.record({
  nodes: list(nodes, 4, 4),
  assignedPods: list(assignedPods, 3, 7),
  stranded: list(stranded, 3, 3),
  // The stranded pods all requested the stick, and their node has a new one with this many shares.
  swappedFor: sometimes(fc.constantFrom(2, 3, 4), 4),
});

/** The objects of a world, in an order in which they can be created. The stranded pods' stick has left their node. */
export function objectsOf(world, namespace: string) {
  const nameOf = (index: number) => `${namespace}-n${index}`;
  const serialsOn = (index: number) => Array.from({ length: world.nodes[index].sticks }, (_, n) => `${index}s${n}`);
  const termOf = ({ key, labels }) => term(labels, `${namespace}/${key}`);
  const place = (name: string, zone?: string) => ({
    world: namespace,
    [`${namespace}/host`]: name,
    [`${namespace}/zone`]: zone,
  });

  const podOf = (name: string, on: string, { labels, requests, init, port, shuns, joins }, more, extra = {}) =>
    pod(name, on, {
      metadata: { namespace },
      labels,
      requests: { ...requests, ...extra },
      ports: port && [{ containerPort: 80, hostPort: 80, ...port }],
      initContainers: init?.map(({ requests, sidecar }, index) => ({
        name: `init${index}`,
        image: "example.com/init",
        resources: { requests },
        restartPolicy: sidecar ? "Always" : undefined,
      })),
      affinity: {
        podAffinity: joins && { [REQUIRED]: joins.map(termOf) },
        podAntiAffinity: shuns && { [REQUIRED]: [termOf(shuns)] },
      },
      ...more,
    });

  const home = `${namespace}-home`;
  const { swappedFor: shares } = world;
  const gone = offered(stick("gone"), { problem: "absent", shares: 3, holders: ["s0", "s1", "s2"], namespace });
  const swapped = shares && { devices: [stick("new")], plugin: { devices: [gone, offered(stick("new"), { shares })] } };
  const others = [
    node(home, { left: [stick("gone")], labels: place(home, "x"), offers: { [ZIGBEE]: `${shares ?? 0}` }, ...swapped }),
    ...world.nodes.flatMap(({ zone, sticks, tainted, cordoned, draOnly, ...room }, index) => [
      node(nameOf(index), {
        devices: serialsOn(index).map((serial) => stick(serial)),
        labels: place(nameOf(index), zone),
        offers: draOnly ? room : { ...room, [ZIGBEE]: String(sticks) },
        spec: { unschedulable: cordoned, taints: tainted && [{ key: "k", effect: "NoSchedule" }] },
      }),
      slice(nameOf(index), serialsOn(index)),
    ]),
    ...world.assignedPods.flatMap((each, index) => {
      const [serial] = each.holds ? serialsOn(each.on) : [];
      const assigned = podOf(`r${index}`, nameOf(each.on), each, {}, serial && { [ZIGBEE]: "1" });
      return serial ? [assigned, claim(`r${index}`, { namespace, holds: [nameOf(each.on), serial] })] : [assigned];
    }),
    ...world.stranded.flatMap(({ volumeOn, serialOn }, index) => [
      ...(volumeOn ? volume(`${namespace}-s${index}`, { namespace, nodes: volumeOn.map(nameOf) }) : []),
      template(`s${index}`, { namespace, serial: serialOn === undefined ? undefined : `${serialOn}s0` }),
    ]),
  ];
  const pods = world.stranded.map((each, index) => {
    const { group, ...limits } = each.spread ?? {};
    const by = swapped ? "resource" : each.by;
    const more = {
      status: { startTime: PLACED },
      ...(by === "resource" ? { nodeSelector: { world: namespace } } : selecting(ZIGBEE, { world: namespace })),
      ...(each.volumeOn && storing(`${namespace}-s${index}`)),
      resourceClaims: by === "claim" ? [{ name: "stick", resourceClaimTemplateName: `s${index}` }] : undefined,
      tolerations: each.tolerant && [{ key: "k", operator: "Exists" }],
      topologySpreadConstraints: group && [{ ...termOf(group), ...limits, whenUnsatisfiable: "DoNotSchedule" }],
    };
    return podOf(`s${index}`, home, each, more, by === "resource" && { [ZIGBEE]: "1" });
  });
  return { others, stranded: pods };
}
