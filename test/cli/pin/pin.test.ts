import { load, loadAll } from "js-yaml";
import { expect, test } from "vitest";
import { REQUIRED } from "../../../agent/core/kube/types.ts";
import { parseNeed } from "../../../agent/core/scheduling/need.ts";
import { affinity, at, pin } from "./pinning.ts";

const workload = (kind: string, name = "web") =>
  `kind: ${kind}\nmetadata:\n  name: ${name}\nspec:\n  template:\n    spec:\n      containers: []\n`;
const podWith = (lines: string) => `kind: Pod\nmetadata: {name: p}\nspec:\n${lines}\n`;
const podWithTerms = (terms: string) =>
  podWith(`  affinity:\n    nodeAffinity:\n      ${REQUIRED}:\n        nodeSelectorTerms:\n${terms}`);

test.each(["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"])("a %s's template is pinned", (kind) => {
  const { text, notes } = pin(workload(kind));
  expect(load(text).spec.template.spec).toEqual({ containers: [], affinity });
  expect(notes).toEqual([`${kind.toLowerCase()}/web now requires hwlabel/zigbee`]);
});

test("a CronJob's and a Pod's specs are pinned", () => {
  const cronJob = pin("kind: CronJob\nspec: {jobTemplate: {spec: {template: {spec: {a: 1}}}}}\n").text;
  expect(load(cronJob).spec.jobTemplate.spec.template.spec).toEqual({ a: 1, affinity });
  expect(load(pin(podWith("  a: 1")).text).spec).toEqual({ a: 1, affinity });
});

test("other documents keep their bytes, and --name chooses among workloads", () => {
  const others = "# top\n---\nkind:   Service # odd\ndata: |\n  ---\n...\n---\n---\n";
  const [web, db] = [workload("Deployment"), workload("StatefulSet", "db")];
  expect(pin(`${others}${web}---\n${db}`).text).toBe(`${others}${pin(web).text}---\n${pin(db).text}`);
  for (const name of ["db", "StatefulSet/db"]) {
    expect(pin(`${others}${web}---\n${db}`, { name }).text).toBe(`${others}${web}---\n${pin(db).text}`);
  }
});

test("the items of a List and a stream of JSON objects are pinned", () => {
  const items = [load(workload("Job")), { kind: "Service" }, load(workload("Deployment"))];
  const affinities = (all) => all.map((item) => item.spec?.template.spec.affinity);
  const list = JSON.parse(pin(JSON.stringify({ kind: "List", items }, null, 2)).text);
  const stream = pin(items.map((item) => `${JSON.stringify({ ...item, note: '}"' })}\n`).join("")).text;
  expect(affinities(list.items)).toEqual([affinity, undefined, affinity]);
  expect(affinities(loadAll(stream.replaceAll("\n", "\n---\n")).slice(0, 3))).toEqual([affinity, undefined, affinity]);
});

test("an already pinned file comes back as it was, in whatever order its terms stand", () => {
  const zigbee = "{values: ['true'], operator: In, key: hwlabel/zigbee}";
  const zone = "{key: zone, operator: Exists}";
  const terms = [`[${zigbee}, ${zone}]`, `[${zone},${zigbee}]`, "[]"].map(
    (each) => `        - matchExpressions: ${each}`,
  );
  for (const order of [terms, terms.toReversed()]) {
    const text = podWithTerms(order.join("\n"));
    expect(pin(text)).toEqual({ text, splices: [], notes: ["pod/p already requires hwlabel/zigbee"] });
  }
});

test.each([
  [".", "replicas: 1\n", { replicas: 1, affinity }],
  ["affinity", "affinity: {}\n", { affinity }],
  [".", "{}\n", { affinity }],
  ["controller", "controller:\nx: 1\n", { controller: { affinity }, x: 1 }],
  ["controller.pod.affinity", "x: 1\n", { x: 1, controller: { pod: { affinity } } }],
  [".spec.sets[1]", "spec: {sets: [{}, {x: 1}]}\n", { spec: { sets: [{}, { x: 1, affinity }] } }],
  ['"a.b".c\\.d', "a.b: {c.d: {}}\n", { "a.b": { "c.d": { affinity } } }],
  ["template", "template: {spec: {containers: []}}\n", { template: { spec: { containers: [], affinity } } }],
])("--path %s reaches into %j", (path, text, expected) => {
  expect(load(pin(text, at(path)).text)).toEqual(expected);
});

test("--separate selects the workload's own pods, and warns of a rolling update that would wait", () => {
  const selected = (text: string, more = {}) =>
    load(pin(text, { separate: true, ...more }).text).spec.template.spec.affinity.podAntiAffinity[REQUIRED];
  const by = (matchLabels) => [{ labelSelector: { matchLabels }, topologyKey: "kubernetes.io/hostname" }];
  const deployment = `${workload("Deployment")}  selector: {matchLabels: {app: web}}\n`;
  expect(selected(deployment)).toEqual(by({ app: "web" }));
  expect(selected(`${workload("Job")}    metadata: {labels: {v: "1"}}\n`)).toEqual(by({ v: "1" }));
  expect(selected(workload("Job"))).toEqual(by({ "job-name": "web" }));
  expect(selected(workload("Job"), { selector: { a: "b" } })).toEqual(by({ a: "b" }));
  expect(pin(deployment, { separate: true }).notes[1]).toMatch(/rolling update will wait/);
  expect(pin(`${deployment}  strategy: {type: Recreate}\n`, { separate: true }).notes).toHaveLength(1);
});

const livePod = (ownerReferences, labels = {}) =>
  JSON.stringify({ kind: "Pod", metadata: { name: "p", uid: "1", labels, ownerReferences }, spec: {} });
const owner = (kind: string, name: string) => [{ kind, name, controller: true }];

test.each([
  [
    livePod(owner("ReplicaSet", "web-5d9"), { "pod-template-hash": "5d9" }),
    {},
    "pin its owner, deployment/web, instead",
  ],
  [livePod(owner("StatefulSet", "db")), {}, "pin its owner, statefulset/db, instead"],
  [livePod(undefined), {}, "cannot change, and this one has no owner"],
  [podWith("  nodeSelector: {hwlabel/zigbee: 'false'}"), {}, "app.yaml:3: pod/p: hwlabel/zigbee contradicts"],
  [podWith("  nodeSelector: {a: yes}"), {}, "app.yaml:4: spec.nodeSelector.a: expected a string, got yes; put it in"],
  [podWith("  affinity: []"), {}, "app.yaml:4: spec.affinity: expected a mapping, got a list"],
  [podWithTerms("        - matchExpression: []"), {}, /app.yaml:8: .*unknown field; did you mean "matchExpressions"/],
  [podWithTerms("        - matchExpressions: [{key: a}]"), {}, /app.yaml:8: .*operator: expected one of In, NotIn/],
  [`a: 1\n---\n${podWith("  a: 1\n  a: 2")}`, {}, 'app.yaml:7: "a" is set twice'],
  ["a: {{ .Values.a }}-x\n", {}, "render any Helm template first"],
  [podWith("  affinity: *shared"), {}, 'app.yaml:4: no anchor "shared"'],
  ["kind: Service\n", {}, "found none of Deployment"],
  ["", {}, "app.yaml is empty"],
  [workload("deployment"), {}, 'app.yaml:1: kind: "deployment" is no workload; did you mean "Deployment"?'],
  [`\`\`\`yaml\n${workload("Job")}\`\`\`\n`, {}, "remove the Markdown fence"],
  [podWith('  a: "open\n  b: [1]'), {}, "app.yaml:4: not valid YAML or JSON: Missing closing"],
  [podWith("  a: [1,\n  b: 2"), {}, "app.yaml:5: not valid YAML or JSON: Flow sequence"],
  ["kind: Deployment\nspec: {}\n", {}, "app.yaml:2: spec.template.spec: a Deployment needs a pod spec here"],
  [workload("Job"), { name: "wbe" }, 'nothing is named "wbe"; did you mean "web"?'],
  ["controller: {}\n", at("contoller.affinity"), 'there is no contoller; did you mean "controller"?'],
  ["x: 1\n", at("controller"), "to create it, give --path controller.affinity"],
  ["x: 1\n", at("x"), "app.yaml:1: x: expected a mapping, got 1"],
  ["x: 1\n", { ...at("."), separate: true }, "--separate needs the pods' labels"],
])("what cannot be pinned is refused with its cause (%#)", (text, more, message) => {
  expect(() => pin(text, more)).toThrow(message);
});

test("aliases that multiply without end are refused", () => {
  const levels = Array.from({ length: 30 }, (_, level) => `a${level + 1}: &a${level + 1} [*a${level}, *a${level}]\n`);
  expect(() => pin(`a0: &a0 x\n${levels.join("")}`, at("."))).toThrow("aliases expand to more than 2 MiB");
});

const IMAGE = { containers: [{ name: "main", image: "radio" }] };
const deployment = (spec, more = {}) =>
  JSON.stringify({ kind: "Deployment", metadata: { name: "radio" }, spec: { ...more, template: { spec } } });
const selector = { matchLabels: { app: "radio" } };

test.each([
  ["no containers", deployment({ priorityClassName: "high" })],
  ["a container with no image", deployment({ containers: [{ name: "main" }] }, { selector })],
  ["no selector", deployment(IMAGE)],
])("a workload with %s is a patch, and gets a warning that it replaces the terms of its base", (_, text) => {
  expect(pin(text).notes[1]).toMatch(
    /^warning: deployment.radio: .*a patch replaces any .*nodeSelectorTerms of its base/,
  );
  expect(pin(text, { weight: 1 }).notes[1]).toMatch(/replaces any nodeAffinity.preferred/);
  expect(pin(text, { separate: true, selector: { a: "b" } }).notes[2]).toMatch(/replaces any podAntiAffinity.required/);
});

test("a whole workload gets no such warning, nor does a patch that has terms already", () => {
  expect(pin(deployment(IMAGE, { selector })).notes).toHaveLength(1);
  expect(pin(deployment({ affinity }), { need: parseNeed("coral", "hwlabel") }).notes).toEqual([
    "deployment/radio now requires hwlabel/coral",
  ]);
});

test("a key that an alias repeats is refused", () => {
  expect(() => pin("name: &app radio\n*app : {}\nradio: {}\n", at("."))).toThrow('app.yaml:3: "radio" is set twice');
});

test("directives stay with their document", () => {
  const text = `%YAML 1.1\n---\nkind: Service\n...\n%YAML 1.1\n---\n${workload("Job")}`;
  expect(loadAll(pin(text).text)[1].spec.template.spec.affinity).toEqual(affinity);
});
