import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { KINDS, objectKey, SOURCES } from "../../agent/core/scheduling/cluster/cluster.ts";
import { notInterned } from "../../agent/core/scheduling/cluster/intern.ts";
import { namesOf } from "../../agent/core/scheduling/cluster/node-facts.ts";
import { couldOvertake, decideEviction, withReplacements } from "../../agent/core/scheduling/eviction.ts";
import { SERVING_CLASS, ZIGBEE } from "../core/scheduling/objects.ts";
import { objectsOf, worlds } from "../core/scheduling/worlds.ts";
import { collectionOf, create } from "../follow/create.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { waitFor } from "../support/wait.ts";

const seed = Number(process.env.SEED ?? 1);
const numRuns = Number(process.env.WORLDS ?? 60);
let cluster: ControlPlane;

beforeAll(async () => {
  cluster = await startControlPlane({
    scheduler: true,
    controllers: ["resourceclaim-controller"],
    featureGates: "DRAExtendedResource=true",
  });
});
afterAll(() => cluster?.stop());

async function build(world, namespace: string) {
  await cluster.request("POST", "/api/v1/namespaces", { metadata: { name: namespace } });
  await cluster.tryRequest("POST", `/api/v1/namespaces/${namespace}/serviceaccounts`, {
    metadata: { name: "default" },
  });
  const { others, stranded } = objectsOf(world, namespace);
  for (const object of [...others, ...stranded]) await create(cluster, object);
  return stranded;
}

async function read() {
  const kinds = KINDS.map(async (kind) => {
    // This cluster serves no DeviceTaintRules.
    const { items } = kind === "devicetaintrules" ? { items: [] } : await cluster.request("GET", SOURCES[kind].path);
    return [kind, new Map(items.map((item) => [objectKey(item.metadata), SOURCES[kind].keep(item, notInterned)]))];
  });
  return { prefix: "hwlabel", ...Object.fromEntries(await Promise.all(kinds)) };
}

const pathOf = (pod) => `${collectionOf(pod)}/${pod.metadata.name}`;
const remove = (pod) => cluster.request("DELETE", pathOf(pod));
const recreate = (pod) => create(cluster, { ...pod, status: undefined, spec: { ...pod.spec, nodeName: undefined } });

/** The pod's node, or what the scheduler says once it has tried every node. */
async function outcomeOf(pod) {
  const { spec, status } = await cluster.request("GET", pathOf(pod));
  const said = status.conditions?.[0]?.message ?? "";
  return spec.nodeName ?? (/node\(s\)/.test(said) ? `Pending: ${said}` : undefined);
}

test("the scheduler places each pod that follow would evict, and none that it holds back", {
  timeout: 900_000,
}, async () => {
  await create(cluster, SERVING_CLASS);
  let left = await Promise.all(
    fc.sample(worlds, { seed, numRuns, unbiased: true }).map((world, index) => build(world, `w${index}`)),
  );
  const seen = { evicted: 0, together: 0, held: 0, healed: 0, servedByDra: 0, causes: new Set<string>() };

  while (left.length > 0) {
    const before = await read();
    const rounds = left.map(async (pods) => {
      // As many evictions as follow would make before any replacement has a node.
      const moves = [];
      for (const pod of pods) {
        const now = withReplacements(before, moves);
        const of = before.pods.get(objectKey(pod.metadata));
        const decision = decideEviction(now, of);
        if (decision.targets.length > 0 && !couldOvertake(now, of, decision))
          moves.push({ pod, of, targets: namesOf(decision.targets) });
      }
      if (moves.length > 0) {
        for (const { pod } of moves) await remove(pod);
        for (const { pod } of moves.toReversed()) await recreate(pod);
        for (const { pod, targets } of moves) {
          const message = `seed ${seed}: ${JSON.stringify(pod)}`;
          const isPlaced = expect.stringMatching(
            moves.length > 1 ? /^w\d+-(n\d|home)$/ : new RegExp(`^(${targets.join("|")})$`),
          );
          await expect.poll(() => outcomeOf(pod), { timeout: 60_000, interval: 250, message }).toEqual(isPlaced);
          const { spec, status } = await cluster.request("GET", pathOf(pod));
          if (spec.nodeName === pod.spec.nodeName) seen.healed++;
          if (status.extendedResourceClaimStatus?.requestMappings[0].resourceName === ZIGBEE) seen.servedByDra++;
        }
        seen.evicted += moves.length;
        seen.together += moves.length - 1;
        return pods.filter((pod) => !moves.some((move) => move.pod === pod));
      }

      const [pod, ...rest] = pods;
      const { blockers } = decideEviction(before, before.pods.get(objectKey(pod.metadata)));
      await remove(pod);
      await recreate(pod);
      const outcome = await waitFor("the scheduler", () => outcomeOf(pod));
      expect(outcome, `seed ${seed}: ${JSON.stringify([blockers, pod])}`).toMatch(/^Pending/);
      await remove(pod);
      seen.held++;
      for (const { cause } of blockers) seen.causes.add(cause);
      return rest;
    });
    left = (await Promise.all(rounds)).filter((pods) => pods.length > 0);
  }

  if (process.env.WORLDS) console.log(seen);
  expect(Math.min(seen.evicted, seen.held)).toBeGreaterThan(numRuns / 2);
  expect(Math.min(seen.together, seen.healed, seen.servedByDra)).toBeGreaterThan(0);
  expect([...seen.causes]).toEqual(
    expect.arrayContaining(["no-room", "port-taken", "neighbours", "spread", "volume", "held", "tainted"]),
  );
});
