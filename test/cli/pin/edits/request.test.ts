import { dump, load } from "js-yaml";
import { expect, test } from "vitest";
import { parseDeviceLimit } from "../../../../agent/cli/pin/edits/request.ts";
import { at, request } from "../pinning.ts";

const NAME = "hwlabel/zigbee";
const limits = { [NAME]: 1 };
const app = { name: "app", image: "radio" };
const pod = (spec, metadata = {}) =>
  dump({ kind: "Pod", metadata: { name: "p", ...metadata }, spec }, { noRefs: true });
const podWith = (resources) => pod({ containers: [{ ...app, resources }] });

test.each([
  [undefined, 1, { limits }],
  [null, 1, { limits }],
  [{ requests: { cpu: "1" } }, 1, { requests: { cpu: "1" }, limits }],
  [{ limits: { memory: "1Gi" } }, 2, { limits: { memory: "1Gi", [NAME]: 2 } }],
  [{ limits: { [NAME]: "1" }, requests: limits }, 2, { limits: { [NAME]: 2 }, requests: { [NAME]: 2 } }],
  [{ requests: { [NAME]: 3 } }, 1, { limits: { [NAME]: 3 }, requests: { [NAME]: 3 } }],
  [{ limits: { [NAME]: 0 } }, 1, { limits }],
])("resources of %j, asked for %i, become %j, and nothing else changes", (before, count, resources) => {
  const { text } = request(podWith(before), {}, count);
  expect(load(text).spec).toEqual({ containers: [{ ...app, resources }] });
  expect(request(text, {}, count)).toMatchObject({
    text,
    notes: expect.arrayContaining([expect.stringContaining("pod/p already requests")]),
  });
});

test("with several containers it asks which, and an init container needs its name", () => {
  const [side, init] = [
    { ...app, name: "side" },
    { ...app, name: "init" },
  ];
  const text = pod({ containers: [app, side], initContainers: [init] });
  expect(() => request(text)).toThrow(/^app.yaml:6: pod.p: which container\? Give --container with one of: app, side$/);
  expect(() => request(text, { container: "sid" })).toThrow('no container "sid"');
  expect(load(request(text, { container: "side" }).text).spec.containers).toEqual([
    app,
    { ...side, resources: { limits } },
  ]);
  expect(load(request(text, { container: "init" }).text).spec.initContainers[0].resources).toEqual({ limits });
  expect(request(pod({ containers: [app], initContainers: [init] })).notes[0]).toBe(
    "pod/p now requests hwlabel/zigbee in container app",
  );
  expect(request(request(text, { container: "side" }).text, { container: "app" }).notes[1]).toContain(
    "container side requests hwlabel/zigbee too",
  );
});

test("a container that shares its resources through an anchor gets the device alone", () => {
  const containers = (first: string, second: string) =>
    `kind: Pod\nspec:\n  containers:\n  - {name: a, image: a, resources: &same ${first}}\n  - {name: b, image: b, resources: ${second}}\n`;
  const { text, notes } = request(containers("{limits: {cpu: 1}}", "*same"), { container: "a" });
  expect(text).toBe(containers("{limits: {cpu: 1, hwlabel/zigbee: 1}}", "{limits: {cpu: 1}}"));
  expect(notes.at(-1)).toMatch(/^app.yaml:5: \*same is written out/);
});

test.each([
  [".", "resources: {}\n", { resources: { limits } }],
  ["server.resources", "a: 1\n", { a: 1, server: { resources: { limits } } }],
  [
    "pod",
    "pod: {spec: {containers: [{name: c}]}}\n",
    { pod: { spec: { containers: [{ name: "c", resources: { limits } }] } } },
  ],
])("--path %s reaches the resources in %j", (path, text, expected) => {
  expect(load(request(text, at(path)).text)).toEqual(expected);
});

const rolling = (rollingUpdate) => ({ strategy: { rollingUpdate } });

test.each([
  ["Deployment", {}, true],
  ["Deployment", { replicas: 3 }, true],
  ["Deployment", { replicas: 4 }, false],
  ["Deployment", { strategy: { type: "Recreate" } }, false],
  ["Deployment", rolling({ maxUnavailable: 1 }), false],
  ["Deployment", rolling({ maxUnavailable: "50%" }), true],
  ["Deployment", rolling({ maxSurge: 0 }), false],
  ["Deployment", { replicas: 8, ...rolling({ maxUnavailable: 0 }) }, true],
  ["DaemonSet", {}, false],
  ["DaemonSet", { updateStrategy: { rollingUpdate: { maxSurge: "10%", maxUnavailable: 0 } } }, true],
  ["StatefulSet", {}, false],
])("a %s with %j would wait for its own device: %s", (kind, spec, waits) => {
  const { notes } = request(dump({ kind, spec: { ...spec, template: { spec: { containers: [app] } } } }));
  expect(notes.join().includes("a rolling update will wait for ever")).toBe(waits);
});

test("--separate adds its anti-affinity beside the request", () => {
  const { spec } = load(request(pod({ containers: [app] }, { labels: { a: "b" } }), { separate: true }).text);
  expect(Object.keys(spec.affinity)).toEqual(["podAntiAffinity"]);
  expect(spec.containers[0].resources).toEqual({ limits });
});

test.each([
  [
    podWith({ limits: { [NAME]: "many" } }),
    {},
    "app.yaml:10: pod/p: resources.limits.hwlabel/zigbee: expected a whole",
  ],
  [podWith({ limits: [] }), {}, "app.yaml:9: spec.containers[0].resources.limits: expected a mapping"],
  [pod({ hostname: "patch" }), {}, "there is no container"],
  ["image: radio\n", at("."), "give a --path that ends in resources"],
  [
    pod({ containers: [app] }, { uid: "1", ownerReferences: [{ kind: "StatefulSet", name: "db", controller: true }] }),
    {},
    "hwlabel pin --request zigbee -f -",
  ],
])("what cannot take a request is refused with its cause (%#)", (text, more, message) => {
  expect(() => request(text, more)).toThrow(message);
});

test("a name gets the prefix, another plugin's resource is taken as it is, and what is never offered is refused", () => {
  expect(parseDeviceLimit("zigbee", "lab.example.com").resource).toBe("lab.example.com/zigbee");
  expect(parseDeviceLimit("nvidia.com/mig-1g.5gb", "hwlabel").resource).toBe("nvidia.com/mig-1g.5gb");
  for (const name of ["0403:6001", "usb.0403.6001", "zigbee.count", "zigbee=true", "kubernetes.io/arch", ""]) {
    expect(() => parseDeviceLimit(name, "hwlabel")).toThrow("--request: expected a name");
  }
});
