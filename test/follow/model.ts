// Runs the built follow over many random small clusters at once, with the real scheduler and controllers as judges.
import fc from "fast-check";
import { expect, onTestFinished } from "vitest";
import { ZIGBEE_CLASS } from "../core/scheduling/objects.ts";
import { type ControlPlane, startControlPlane } from "../support/control-plane/control-plane.ts";
import { waitFor } from "../support/wait.ts";
import { create } from "./create.ts";
import { FOLLOW_RULES, startFollow } from "./workloads.ts";
import { plans, URGENT, World } from "./world.ts";

const PATIENCE_MS = 40_000;
const QUIET_TURNS = 5;

/** Fails if an eviction does not help, or does harm. Returns the evicted pods, and the reasons given for the others. */
export async function checkRandomClusters(options: { seed: number; worlds: number; rounds: number }) {
  const cluster = await startControlPlane({
    scheduler: true,
    controllers: true,
    featureGates: "DRADeviceTaints=true",
    apiServerFlags: ["--runtime-config=resource.k8s.io/v1alpha3=true"],
  });
  onTestFinished(cluster.stop);
  const { kubeconfig } = await cluster.serviceAccount("follow", FOLLOW_RULES);
  await create(cluster, ZIGBEE_CLASS);
  await cluster.request("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", {
    metadata: { name: URGENT },
    value: 10,
  });
  const worlds = fc
    .sample(plans, { seed: options.seed, numRuns: options.worlds, unbiased: true })
    .map((plan, index) => new World(cluster, `w${index}`, plan));
  await Promise.all(worlds.map((world) => world.create()));
  await settle(cluster, worlds);

  const reasons = [];
  for (let round = 0; round < options.rounds; round++) {
    for (const world of worlds) await world.play(round);
    for (const reports of ["lagging", "current"]) {
      if (reports === "current") for (const world of worlds) world.catchUp();
      await settle(cluster, worlds);
      const judges = worlds.map((world) => judgeFromNow(world, reports === "current"));
      const faults = () => judges.flatMap((judge) => judge());

      const follow = await startFollow(kubeconfig);
      const isDone = async () => {
        await runKubelets(cluster, worlds);
        return follow.logs().findLast(({ msg }) => msg === "judged the pods")?.movable === 0 && faults().length === 0;
      };
      // A timeout is not the finding: the faults are.
      await waitFor("follow to finish", isDone, PATIENCE_MS).catch(() => {});
      await follow.stop();
      await settle(cluster, worlds);
      await waitFor(
        "the last new pods",
        () => runKubelets(cluster, worlds).then(() => faults().length === 0),
        15_000,
      ).catch(() => {});
      expect(faults(), `seed ${options.seed}, round ${round}, ${reports} reports\n${follow.output.stderr}`).toEqual([]);
      reasons.push(
        ...follow
          .logs()
          .filter(({ msg }) => msg === "the pod stays")
          .map(({ why }) => why),
      );
    }
  }
  const evicted = worlds.flatMap(({ started, plan }) =>
    [...started.values()]
      .filter(({ isEvicted }) => isEvicted)
      .map(({ workload, by }) => ({ kind: workload.kind, by, api: plan.api })),
  );
  return { evicted, reasons };
}

/** Gives a function that lists what has gone wrong in a world since now. The hardware must not change meanwhile. */
function judgeFromNow(world: World, reportsAreCurrent: boolean) {
  const records = () => [...world.started.values()];
  const earlier = new Set(records().filter(({ isEvicted }) => isEvicted));
  const working = records().filter((record) => world.works(record));
  return () => {
    const faults = [];
    const note = (isFault: boolean, { name, workload, by }, text: string) => {
      if (isFault)
        faults.push(`${world.name}/${name} (${workload.kind}, ${world.plan.api ?? "no plugin"}, ${by}) ${text}`);
    };
    const evicted = records().filter((record) => record.isEvicted && !earlier.has(record));
    const spared = working.filter(({ isEvicted }) => !isEvicted);
    for (const record of evicted) {
      const count = (list) => list.filter(({ workload }) => workload === record.workload).length;
      const workingNow = records().filter((each) => !each.isEvicted && world.works(each));
      note(
        count(workingNow) < count(spared) + count(evicted),
        record,
        "was evicted, and no working pod took its place",
      );
      note(!record.hasLostDevice, record, "was evicted, though its device never left");
      note(record.workload.emptyDir === "plain", record, "was evicted, and lost its emptyDir");
    }
    // The scheduler may preempt for a pod that was waiting anyway, but not for a replacement.
    const mayBeOurs =
      evicted.some(({ workload }) => workload.isUrgent) || !world.plan.workloads.some(({ isUrgent }) => isUrgent);
    for (const record of spared)
      note(mayBeOurs && !world.works(record), record, "was not evicted, but lost its device");
    for (const record of records()) note(reportsAreCurrent && world.mustMove(record), record, "was not moved");
    return faults;
  };
}

/** Gives a text that changes whenever a pod does. */
async function runKubelets(cluster: ControlPlane, worlds: World[]) {
  const { items: pods } = await cluster.request("GET", "/api/v1/pods");
  const { items: claims } = await cluster.request("GET", "/apis/resource.k8s.io/v1/resourceclaims");
  const own = (items, { name }: World) => items.filter(({ metadata }) => metadata.namespace === name);
  await Promise.all(worlds.map((world) => world.runKubelets(own(pods, world), own(claims, world))));
  return pods
    .map(({ metadata, spec, status }) => [metadata.uid, spec.nodeName, metadata.deletionTimestamp, status.phase])
    .join();
}

/** Until the controllers and the scheduler have nothing more to do. */
async function settle(cluster: ControlPlane, worlds: World[]) {
  let last: string | undefined;
  let quietTurns = 0;
  await waitFor("the pods to settle", async () => {
    const state = await runKubelets(cluster, worlds);
    quietTurns = state && state === last ? quietTurns + 1 : 0;
    last = state;
    return quietTurns >= QUIET_TURNS;
  });
}
