import { dump, load, loadAll } from "js-yaml";
import { expect, test } from "vitest";
import { REQUIRED } from "../../../../agent/core/kube/types.ts";
import { affinity, at, HAS_ZIGBEE, pin, request, requiring } from "../pinning.ts";

const app = { image: { repository: "example.com/radio", tag: "1" } };
const main = { containers: { app } };
const ON_ARM = { key: "kubernetes.io/arch", operator: "In", values: ["arm64"] };
const apart = {
  podAntiAffinity: { [REQUIRED]: [{ topologyKey: "zone", labelSelector: { matchLabels: { a: "b" } } }] },
};

const yaml = (data) => dump(data, { noRefs: true });
const release = (values, spec = {}, name = "radio") =>
  yaml({ kind: "HelmRelease", metadata: { name }, spec: { chartRef: { name: "app-template" }, ...spec, values } });
const valuesOf = ({ text }) => load(text).spec.values;

test.each([
  ["a values file", (values) => values],
  ["the values of a chart that depends on it", (values) => ({ "app-template": values })],
  [
    "a HelmRelease",
    (values) => ({ kind: "HelmRelease", spec: { chart: { spec: { chart: "app-template" } }, values } }),
  ],
  [
    "a HelmRelease that names it otherwise",
    (values) => ({ kind: "HelmRelease", spec: { chartRef: { name: "x" }, values } }),
  ],
  ["an Application", (valuesObject) => ({ kind: "Application", spec: { source: { helm: { valuesObject } } } })],
  [
    "an Application's second source",
    (valuesObject) => ({ kind: "Application", spec: { sources: [{}, { helm: { valuesObject } }] } }),
  ],
])("the controller is found in %s", (_, wrap) => {
  const { text, notes } = pin(yaml(wrap({ controllers: { main } })));
  expect(load(text)).toEqual(wrap({ controllers: { main: { ...main, pod: { affinity } } } }));
  expect(notes).toEqual(["controller main now requires hwlabel/zigbee"]);
});

test.each([[{}], [at("spec.values.controllers.radio.pod.affinity")]])(
  "the edit goes under a key that is an alias, and every line stays (%j)",
  (more) => {
    const above = `kind: HelmRelease
metadata:
  name: &app radio
spec:
  chartRef: {name: app-template}
  values:
    controllers:
      *app :
        containers:
          main:
            image: {repository: example.com/radio, tag: "1"}
            env:
              TZ: \${TIMEZONE}
`;
    const added = yaml({ pod: { affinity } })
      .replaceAll("'", '"')
      .replace(/^(?=.)/gm, "        ");
    const below = "    service:\n      app: {controller: *app}\n";
    expect(pin(above + below, more).text).toBe(above + added + below);
  },
);

test("with several controllers it asks which, and counts none that is disabled", () => {
  const controllers = { web: main, off: { ...main, enabled: false }, gone: null, cron: main };
  expect(() => pin(release({ controllers }))).toThrow(
    "app.yaml:8: helmrelease/radio: which controller? Give --controller with one of: web, cron",
  );
  expect(() => pin(release({ controllers }), { controller: "off" })).toThrow('no controller "off" that runs');
  const pinned = { ...controllers, web: { ...main, pod: { affinity } } };
  expect(valuesOf(pin(release({ controllers }), { controller: "web" })).controllers).toEqual(pinned);
  expect(valuesOf(pin(release({ controllers: { ...controllers, cron: null } }))).controllers.web).toEqual(pinned.web);
});

test("of several releases, --controller pins those that have it", () => {
  const [one, two] = [release({ controllers: { main } }), release({ controllers: { web: main } }, {}, "two")];
  expect(pin(`${one}---\n${two}`).text).toBe(`${pin(one).text}---\n${pin(two).text}`);
  expect(pin(`${one}---\n${two}`, { controller: "web" }).text).toBe(`${one}---\n${pin(two).text}`);
});

test("beside a workload, a release is pinned only when it is chosen", () => {
  const text = `${release({ controllers: { main } })}---\nkind: Pod\nmetadata: {name: p}\nspec: {containers: []}\n`;
  expect(pin(text).notes).toEqual([
    "pod/p now requires hwlabel/zigbee",
    "helmrelease/radio is left as it is; choose it with --name",
  ]);
  expect(loadAll(pin(text, { name: "radio" }).text)[0].spec.values.controllers.main.pod).toEqual({ affinity });
});

const defaultPodOptions = { affinity: { ...requiring(ON_ARM), ...apart } };
const both = { ...requiring(ON_ARM, HAS_ZIGBEE), ...apart };

test("a default affinity is edited where it is if it is one controller's, and else copied", () => {
  expect(valuesOf(pin(release({ defaultPodOptions, controllers: { main } })))).toEqual({
    defaultPodOptions: { affinity: both },
    controllers: { main },
  });
  const copied = pin(release({ defaultPodOptions, controllers: { main, other: main } }), { controller: "main" });
  expect(valuesOf(copied)).toEqual({
    defaultPodOptions,
    controllers: { main: { ...main, pod: { affinity: both } }, other: main },
  });
  expect(copied.notes[1]).toMatch(/^spec.values.defaultPodOptions.affinity is copied/);
});

test("a controller's own affinity hides the default, unless the strategy is merge", () => {
  const values = { defaultPodOptions, controllers: { main: { ...main, pod: { affinity: { podAffinity: {} } } } } };
  const own = (more) => valuesOf(pin(release({ ...values, ...more }))).controllers.main.pod.affinity;
  expect(own({})).toEqual({ podAffinity: {}, ...affinity });
  expect(own({ defaultPodOptionsStrategy: "merge" })).toEqual({ podAffinity: {}, ...requiring(ON_ARM, HAS_ZIGBEE) });
});

test("a default nodeSelector counts", () => {
  const selecting = (value) =>
    release({ defaultPodOptions: { nodeSelector: { "hwlabel/zigbee": value } }, controllers: { main } });
  expect(pin(selecting("true")).text).toBe(selecting("true"));
  expect(() => pin(selecting("false"))).toThrow("contradicts");
});

const withOwn = { ...main, pod: { affinity: apart } };

test.each([
  "spec",
  "spec.values",
  "spec.values.affinity",
  "spec.values.defaultPodOptions",
  "spec.values.defaultPodOptions.affinity",
  "spec.values.controllers",
  "spec.values.controllers.main",
  "spec.values.controllers.main.containers.app",
  "spec.values.controllers.main.pod.affinity.podAntiAffinity",
  "spec.values.pod.affinity",
])("--path %s, which the chart ignores, is refused", (path) => {
  expect(() => pin(release({ controllers: { main: withOwn } }), at(path))).toThrow(
    /^app.yaml:\d+: app-template ignores .*; leave out --path/,
  );
});

test("a path that the chart reads is taken", () => {
  const some = pin(release({ controllers: { main, withOwn } }), at("spec.values.defaultPodOptions"));
  expect(valuesOf(some).defaultPodOptions).toEqual({ affinity });
  expect(some.notes[1]).toContain("controller withOwn has an affinity of its own, and so is not pinned");

  const merging = release({ defaultPodOptionsStrategy: "merge", controllers: { withOwn } });
  expect(valuesOf(pin(merging, at("spec.values.defaultPodOptions"))).defaultPodOptions).toEqual({ affinity });
  const raw = release({ controllers: { main }, rawResources: { pod: { spec: {} } } });
  expect(valuesOf(pin(raw, at("spec.values.rawResources.pod.spec"))).rawResources.pod.spec).toEqual({ affinity });
  expect(load(pin(yaml({ controllers: { main }, redis: {} }), at("redis")).text).redis).toEqual({ affinity });
  expect(valuesOf(pin(release(app), at("spec.values")))).toEqual({ ...app, affinity });
});

test("a path may name a controller that only the values beneath define, or a post-renderer's patch", () => {
  const overlay = release({ controllers: { main } }, { valuesFrom: [{ name: "base" }] });
  const pinned = pin(overlay, at("spec.values.controllers.worker.pod.affinity"));
  expect(valuesOf(pinned).controllers).toEqual({ main, worker: { pod: { affinity } } });
  expect(pinned.notes[1]).toContain("a patch replaces");
  expect(() => pin(overlay, at("spec.values.controllers.mian.pod.affinity"))).toThrow('no controller "mian"');

  const rendered = release({ controllers: { main } }, { postRenderers: [{ spec: {} }] });
  const { postRenderers } = load(pin(rendered, at("spec.postRenderers[0].spec")).text).spec;
  expect(postRenderers).toEqual([{ spec: { affinity } }]);
});

test.each([
  [release({ controllers: { main } }), at("spec.values.controllers.worker.pod.affinity"), 'no controller "worker"'],
  [release({ controllers: { main } }), at("spec.values.controllers.mian.pod.affinity"), 'no controller "mian"'],
  [release({ controllers: { main } }).replace("HelmRelease", "Helmrelease"), {}, 'did you mean "HelmRelease"?'],
  ["apiVersion: helm.toolkit.fluxcd.io/v2\nspec: {}\n", {}, "app.yaml:1: kind: missing"],
  ["apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\n", {}, "found none of"],
  ["kind: HelmRelease\nspec: {values: {}}\n", {}, "found none of"],
  [release({}), {}, "spec.values has no enabled controller"],
  [release({ defaultPodOptions, controllers: { main: { ...main, pod: { affinity: {} } } } }), {}, "an empty affinity"],
  [release({ controllers: { main: { ...main, pod: [] } } }), {}, "controllers.main.pod: expected a mapping"],
  [yaml({ controllers: { main } }), { separate: true }, "--separate needs the pods' labels"],
  [yaml({ controllers: { gc: { enabled: true } } }), {}, "found none of"],
])("what cannot be pinned in a release is refused with its cause (%#)", (text, more, message) => {
  expect(() => pin(text, more)).toThrow(message);
});

test.each([
  ["values beneath them", release({ controllers: { main } }, { valuesFrom: [{ name: "base" }] })],
  ["no chart", release({ controllers: { main } }, { chartRef: null })],
  ["no image", yaml({ controllers: { main: { pod: { hostNetwork: true } } } })],
])("values with %s get the warning of a patch", (_, text) => {
  expect(pin(text).notes[1]).toContain("a patch replaces any nodeAffinity");
});

test.each([
  [{}, "radio"],
  [{ targetNamespace: "home" }, "home-radio"],
  [{ targetNamespace: "home", releaseName: "z2m" }, "z2m"],
])("--separate selects the pods of the release that Flux makes of %j", (spec, instance) => {
  const { pod } = valuesOf(pin(release({ controllers: { main } }, spec), { separate: true })).controllers.main;
  expect(pod.affinity.podAntiAffinity[REQUIRED][0].labelSelector).toEqual({
    matchLabels: { "app.kubernetes.io/instance": instance },
  });
});

test("a request keeps the resources that a container has by default", () => {
  const resources = { limits: { memory: "1Gi" }, requests: { cpu: "10m" } };
  const after = (more, group = "containers") =>
    valuesOf(
      request(
        release({ controllers: { main: { defaultContainerOptions: { resources }, [group]: { app }, ...more } } }),
        {
          container: "app",
        },
      ),
    ).controllers.main[group].app.resources;
  const only = { limits: { "hwlabel/zigbee": 1 } };
  expect(after({})).toEqual({ ...resources, limits: { memory: "1Gi", "hwlabel/zigbee": 1 } });
  expect(after({ defaultContainerOptionsStrategy: "merge" })).toEqual(only);
  expect(after({ applyDefaultContainerOptionsToInitContainers: false }, "initContainers")).toEqual(only);
});

test("a request's path may name a container, but not the defaults of the pods", () => {
  const text = release({ controllers: { main: { containers: { app, side: app } } } });
  expect(request(text, at("spec.values.controllers.main.containers.side")).text).toBe(
    request(text, { container: "side" }).text,
  );
  expect(() => request(text, at("spec.values.defaultPodOptions"))).toThrow("app-template ignores");
});

test.each([
  [{}, false],
  [{ strategy: "RollingUpdate" }, true],
  [{ strategy: "RollingUpdate", rollingUpdate: { unavailable: 1 } }, false],
  [{ strategy: "RollingUpdate", rollingUpdate: { maxUnavailable: 1 } }, false],
  [{ strategy: "RollingUpdate", type: "statefulset" }, false],
  [{ strategy: "RollingUpdate", type: "daemonset", rollingUpdate: { maxSurge: 1 } }, true],
])("a controller with %j would wait for its own device: %s", (more, waits) => {
  const { notes } = request(release({ controllers: { main: { ...main, ...more } } }));
  expect(notes.join().includes("will wait for ever")).toBe(waits);
});
