import fc from "fast-check";
import { Alias, isMap, isScalar, Pair, Scalar, visit, YAMLMap } from "yaml";
import { requiring } from "../pinning.ts";
import { layouts } from "../yaml/layouts.ts";

export const ON_ARM = { key: "kubernetes.io/arch", operator: "In", values: ["arm64"] };

// The writer gives an anchor to an object that stands in several places, and so controllers share their parts.
const sharing = <Value>(values: fc.Arbitrary<Value>) => fc.tuple(values, values);
const pods = fc
  .constantFrom(undefined, null, "plain", "arm")
  .map((kind) => (kind === "arm" ? { affinity: requiring({ ...ON_ARM }) } : kind && { hostname: `\${HOST}` }));
const resources = fc
  .constantFrom(undefined, null, "{}", '{"limits": {"memory": "1Gi"}}', '{"requests": {"cpu": 1}, "limits": null}')
  .map((json) => json && JSON.parse(json));

/** HelmReleases of two controllers with two containers each, written with anchors, aliases as keys and merge keys. */
export const releases = fc
  .record({
    pods: sharing(pods),
    resources: sharing(resources),
    picks: fc.array(fc.nat(1), { minLength: 8, maxLength: 8 }),
    dice: fc.array(fc.nat(4), { minLength: 17, maxLength: 17 }),
    layout: layouts,
  })
  .map(({ pods, resources, picks, dice, layout }) => {
    let picked = 0;
    const pick = (pair) => pair[picks[picked++]];
    const container = () => ({
      image: { repository: "radio" },
      env: { TZ: `\${TZ:=UTC}` },
      resources: pick(resources),
    });
    const controller = () => ({ pod: pick(pods), containers: { radio: container(), side: container() } });
    const radio = controller();
    const values = { controllers: { radio, other: pick([radio, controller()]) }, service: { controller: "radio" } };
    const data = { kind: "HelmRelease", metadata: { name: "radio" }, spec: { chartRef: { name: "radio" }, values } };
    return { layout, text: layout.write(data, (document) => addTricks(document, dice)) };
  });

function addTricks(document, dice: number[]) {
  let throws = 0;
  const roll = () => dice[throws++ % dice.length];
  let anchored = false;
  visit(document, {
    Scalar(_, node) {
      if (node.value !== "radio" || roll() === 0) return;
      if (anchored) return new Alias("app");
      anchored = true;
      node.anchor = "app";
    },
    Map(key, node, path) {
      const isMerged = key === "value" && isScalar(path.at(-1).key) && path.at(-1).key.source === "<<";
      if (isMerged || !isMap(node) || node.items.length === 0 || roll() > 0) return;
      const merged = new YAMLMap();
      merged.items = node.items.splice(0, 1);
      node.items.unshift(new Pair(Object.assign(new Scalar("<<"), { source: "<<", type: "PLAIN" }), merged));
    },
  });
}
