// One small random cluster for the model test. It knows where each stick really is, and plays what has no real
// counterpart in the test: the kubelets, and the agents' and plugins' reports, which may lag behind the truth.
import fc from "fast-check";
import {
  apartFrom,
  HOSTNAME,
  node,
  offered,
  pod,
  REGISTERED,
  slice,
  stick,
  taintRule,
  template,
  term,
  ZIGBEE,
} from "../core/scheduling/objects.ts";
import type { ControlPlane } from "../support/control-plane/control-plane.ts";
import { collectionOf, create } from "./create.ts";

const HOUR_MS = 3_600_000;
const KEYBOARD = { bus: "usb", vendorId: "046d", productId: "c31c", port: "1-9" };
export const URGENT = "urgent";

const oneIn = (count: number) => fc.constantFrom(true, ...Array(count - 1).fill(false));
const list = <T>(item: fc.Arbitrary<T>, minLength: number, maxLength: number) =>
  fc.array(item, { minLength, maxLength });
const someNode = fc.nat(2);

const workloads = fc.record({
  kind: fc.constantFrom("Deployment", "Deployment", "Deployment", "OrderedReady", "OrderedReady", "Parallel", "Job"),
  replicas: fc.constantFrom(1, 1, 2),
  backoffLimit: fc.constantFrom(0, 6),
  by: fc.constantFrom("label", "label", "offer", "offer", "offer", "admin"),
  cpu: fc.constantFrom("0", "0", "1", "1500m"),
  hasPort: oneIn(6),
  shunsItself: oneIn(6),
  emptyDir: fc.constantFrom(...Array(6).fill(undefined), "plain", "opted-in"),
  isUrgent: oneIn(5),
  onlyOn: fc.constantFrom(...Array(8).fill(undefined), 0, 1),
  // It is Ready only while its device works.
  probes: fc.boolean(),
});

const rounds = fc.record({
  changes: list(
    fc.record({
      kind: fc.constantFrom("move", "move", "move", "swap", "swap", "pull", "plug", "taint", "step-clock"),
      from: someNode,
      to: someNode,
    }),
    2,
    4,
  ),
  // A plugin has no grace, so it is never the last to know.
  lags: list(fc.record({ kubelet: oneIn(3), agent: oneIn(4) }), 3, 3),
});

export const plans = fc.record({
  api: fc.constantFrom(undefined, "device-plugin", "device-plugin", "dra", "dra"),
  shares: fc.constantFrom(1, 1, 2),
  nodes: list(
    fc.record({
      sticks: fc.constantFrom(0, 1, 1, 2),
      cpu: fc.constantFrom("2", "4"),
      skewHours: fc.constantFrom(-1, 0, 1),
    }),
    3,
    3,
  ),
  workloads: list(workloads, 2, 4),
  rounds: list(rounds, 3, 3),
});

export class World {
  /** The pods that a kubelet has started, by UID. They stay here once they have gone. */
  started = new Map();
  #nodes;
  #serials = 0;
  #taints = 0;

  constructor(
    private readonly cluster: ControlPlane,
    readonly name: string,
    readonly plan,
  ) {
    this.#nodes = plan.nodes.map(({ sticks, cpu, skewHours }, index) => {
      const plugged = Array.from({ length: sticks }, () => this.#newSerial());
      return { name: `${name}-n${index}`, cpu, skewMs: skewHours * HOUR_MS, plugged, seen: new Set(plugged), sent: {} };
    });
    this.catchUp();
  }

  async create() {
    const { cluster, name } = this;
    const labels = { "resource.kubernetes.io/admin-access": "true" };
    await cluster.request("POST", "/api/v1/namespaces", { metadata: { name, labels } });
    await cluster.tryRequest("POST", `/api/v1/namespaces/${name}/serviceaccounts`, { metadata: { name: "default" } });
    for (const each of this.#nodes) {
      await create(cluster, node(each.name, { labels: { world: name }, offers: { cpu: each.cpu } }));
      if (this.plan.api === "dra") await create(cluster, slice(each.name, []));
    }
    await this.report();
    if (this.plan.api === "dra") {
      for (const by of ["offer", "admin"])
        await create(cluster, template(by, { namespace: name, adminAccess: by === "admin" || undefined }));
    }
    for (const index of this.plan.workloads.keys()) await cluster.request("POST", ...this.#workloadRequest(index));
  }

  /** Changes the hardware. Until `catchUp`, some kubelets and agents go on reporting what was there before. */
  async play(round: number) {
    const { changes, lags } = this.plan.rounds[round];
    for (const { kind, from, to } of changes) {
      const source = this.#nodes[from];
      const removed = ["move", "swap", "pull"].includes(kind) ? source.plugged.shift() : undefined;
      if (removed) source.leftAt = this.#timeOn(source);
      if (kind === "move" && removed) this.#plug(this.#nodes[to], removed);
      if (kind === "swap" || kind === "plug") this.#plug(source, this.#newSerial());
      if (kind === "step-clock") source.skewMs -= HOUR_MS;
      if (kind === "taint" && this.plan.api === "dra") {
        const { spec, metadata } = taintRule(
          { pool: this.#nodes[to].name },
          "NoSchedule",
          `${this.name}-${this.#taints++}`,
        );
        await this.cluster.request("POST", "/apis/resource.k8s.io/v1alpha3/devicetaintrules", { metadata, spec });
      }
    }
    // With no plugin, nothing but the agent could tell that a stick has gone.
    this.catchUp(lags.map(({ kubelet, agent }) => ({ kubelet, agent: agent && this.plan.api })));
    for (const record of this.started.values()) record.hasLostDevice ||= !this.works(record);
  }

  catchUp(lags = []) {
    for (const [index, each] of this.#nodes.entries()) {
      if (!lags[index]?.kubelet) each.kubeletSees = [...each.plugged];
      if (lags[index]?.agent) continue;
      const left = [...each.seen].filter((serial) => !each.plugged.includes(serial));
      each.agentSees = {
        devices: [KEYBOARD, ...each.plugged.map((serial) => stick(serial))],
        left: left.map((serial) => stick(serial)),
        leftAt: each.leftAt,
      };
    }
  }

  /** Whether a started pod runs, and has a device that is plugged in. */
  works({ isGone, on, by, serial }) {
    return !isGone && (by === "label" ? on.plugged.length > 0 : on.plugged.includes(serial));
  }

  /** A pod that nothing can keep from moving, while a node has a stick for it. */
  mustMove(record) {
    const { kind, cpu, hasPort, shunsItself, emptyDir, onlyOn } = record.workload;
    const isPlain =
      kind === "Deployment" && cpu === "0" && !hasPort && !shunsItself && !emptyDir && onlyOn === undefined;
    const hasTarget = this.#nodes.some(({ plugged }) => plugged.length > 0);
    return isPlain && hasTarget && record.by === "label" && !record.isGone && !this.works(record);
  }

  /** Does what the kubelets would for this world's pods: ends some, starts others, and says which are Ready. */
  async runKubelets(pods, claims) {
    const bound = pods.filter(({ spec }) => spec.nodeName);
    for (const each of bound.filter(({ metadata }) => metadata.deletionTimestamp)) await this.#end(each);
    const running = bound.filter(({ metadata }) => !metadata.deletionTimestamp);
    for (const each of running) if (!this.started.has(each.metadata.uid)) this.#start(each, claims);
    await this.report();
    for (const each of running) {
      const record = this.started.get(each.metadata.uid);
      if (!record) continue;
      const ready = this.works(record) || !record.workload.probes ? "True" : "False";
      if (each.status.conditions?.find(({ type }) => type === "Ready")?.status === ready) continue;
      const conditions = [{ type: "Ready", status: ready, lastTransitionTime: REGISTERED }];
      await this.#setStatus(each, { phase: "Running", startTime: record.startTime, conditions });
    }
  }

  /** Sends what has changed in the reports of each node. */
  async report() {
    const { api, shares } = this.plan;
    for (const each of this.#nodes) {
      const send = async (path: string, patch: object) => {
        if (each.sent[path] === JSON.stringify(patch)) return;
        each.sent[path] = JSON.stringify(patch);
        await this.cluster.request("PATCH", path, patch);
      };
      const plugin = api && { api, devices: [...each.seen].map((serial) => this.#pluginReportOn(each, serial)) };
      const { labels, annotations } = node(each.name, { ...each.agentSees, plugin }).metadata;
      const removed = Object.fromEntries((each.labelKeys ?? []).map((key) => [key, null]));
      each.labelKeys = [...new Set([...Object.keys(removed), ...Object.keys(labels)])];
      await send(`/api/v1/nodes/${each.name}`, { metadata: { labels: { ...removed, ...labels }, annotations } });
      if (api === "device-plugin") {
        const allocatable = { [ZIGBEE]: String(each.kubeletSees.length * shares) };
        await send(`/api/v1/nodes/${each.name}/status`, { status: { allocatable } });
      } else if (api === "dra") {
        const object = slice(each.name, each.kubeletSees, 1, shares);
        await send(`${collectionOf(object)}/${each.name}`, { spec: { devices: object.spec.devices } });
      }
    }
  }

  #pluginReportOn(on, serial: string) {
    const holders = this.#holdersOf(on, serial);
    const problem = on.plugged.includes(serial) ? undefined : "absent";
    const device = offered(stick(serial), { shares: this.plan.shares, problem, holders });
    const named = ({ name, startTime }) => ({ namespace: this.name, pod: name, container: "app", since: startTime });
    return { ...device, holders: holders.map(named) };
  }

  #holdersOf(on, serial: string) {
    return [...this.started.values()].filter(
      (each) => !each.isGone && each.by === "offer" && each.on === on && each.serial === serial,
    );
  }

  /** A pod that is sent to a stick which has gone is started without one, which never works. */
  #start({ metadata, spec, status }, claims) {
    const workload = this.plan.workloads[Number(metadata.labels.workload)];
    const on = this.#nodes.find(({ name }) => name === spec.nodeName);
    const by = this.#wayOf(workload);
    let serial: string | undefined;
    if (spec.resourceClaims) {
      const claim = claims.find(({ metadata }) => metadata.name === status.resourceClaimStatuses[0].resourceClaimName);
      if (!claim?.status.allocation) return;
      serial = claim.status.allocation.devices.results[0].device.split("-")[1];
    } else if (by === "offer") serial = on.plugged.find((each) => this.#holdersOf(on, each).length < this.plan.shares);
    const record = { name: metadata.name, workload, on, by, serial, startTime: this.#timeOn(on) };
    this.started.set(metadata.uid, { ...record, hasLostDevice: !this.works(record) });
  }

  /** A pod takes a few turns to end, so that a ReplicaSet's new pod has to wait for it. */
  async #end(object) {
    const record = this.started.get(object.metadata.uid) ?? { turnsEnding: Number.POSITIVE_INFINITY };
    record.isEvicted ||= object.status.conditions?.some(({ reason }) => reason === "EvictionByEvictionAPI");
    record.turnsEnding = (record.turnsEnding ?? 0) + 1;
    if (record.turnsEnding < 3) return;
    record.isGone = true;
    await this.report();
    // A Job counts its back-off from `finishedAt`, so an early one spares the test that wait.
    const state = { terminated: { exitCode: 143, finishedAt: REGISTERED } };
    const containerStatuses = [
      { name: "app", image: "example.com/app", imageID: "", ready: false, restartCount: 0, state },
    ];
    await this.#setStatus(object, { phase: "Failed", containerStatuses });
    const options = { gracePeriodSeconds: 0, preconditions: { uid: object.metadata.uid } };
    await this.cluster.tryRequest("DELETE", this.#pathOf(object), options);
  }

  /** A request for a pod that has just gone fails, and one that still matters is sent again in the next turn. */
  #setStatus(object, status: object) {
    const patch = { metadata: { uid: object.metadata.uid }, status };
    const contentType = "application/strategic-merge-patch+json";
    return this.cluster.tryRequest("PATCH", `${this.#pathOf(object)}/status`, patch, { contentType });
  }

  #pathOf({ metadata }) {
    return `/api/v1/namespaces/${this.name}/pods/${metadata.name}`;
  }

  #wayOf({ by }) {
    if (!this.plan.api) return "label";
    return by === "admin" && this.plan.api !== "dra" ? "offer" : by;
  }

  #workloadRequest(index: number): [string, object] {
    const workload = this.plan.workloads[index];
    const { kind, replicas, backoffLimit, cpu, hasPort, shunsItself, emptyDir, isUrgent, onlyOn } = workload;
    const by = this.#wayOf(workload);
    const hasClaim = by !== "label" && this.plan.api === "dra";
    // Opting in also accepts a failed Job and preemption, which this test would count as harm.
    const optsIn = emptyDir === "opted-in";
    const labels = { workload: String(index) };
    const { spec } = pod("", undefined, {
      nodeSelector: {
        world: this.name,
        [ZIGBEE]: by === "label" ? "true" : undefined,
        [HOSTNAME]: this.#nodes[onlyOn]?.name,
      },
      requests: { cpu, [ZIGBEE]: by === "offer" && !hasClaim ? "1" : undefined },
      resourceClaims: hasClaim ? [{ name: "stick", resourceClaimTemplateName: by }] : undefined,
      ports: hasPort ? [{ containerPort: 80, hostPort: 80 }] : undefined,
      volumes: emptyDir && [{ name: "data", emptyDir: {} }],
      priorityClassName: isUrgent && !optsIn ? URGENT : undefined,
      restartPolicy: kind === "Job" ? "Never" : "Always",
      terminationGracePeriodSeconds: 30,
      ...(shunsItself && apartFrom(term(labels))),
    });
    const metadata = { name: `app${index}` };
    const podTemplate = { metadata: { labels, annotations: optsIn ? { "hwlabel/follow": "true" } : {} }, spec };
    if (kind === "Job") {
      const limits = { backoffLimit: optsIn ? 6 : backoffLimit, podReplacementPolicy: "Failed" };
      const job = { ...limits, parallelism: replicas, completions: replicas, template: podTemplate };
      return [`/apis/batch/v1/namespaces/${this.name}/jobs`, { metadata, spec: job }];
    }
    const common = { replicas, selector: { matchLabels: labels }, template: podTemplate };
    const root = `/apis/apps/v1/namespaces/${this.name}`;
    if (kind === "Deployment") return [`${root}/deployments`, { metadata, spec: common }];
    return [`${root}/statefulsets`, { metadata, spec: { ...common, replicas: 2, podManagementPolicy: kind } }];
  }

  #plug(on, serial: string) {
    on.plugged.push(serial);
    on.seen.add(serial);
  }

  #newSerial() {
    return `${this.name}s${this.#serials++}`;
  }

  #timeOn({ skewMs }) {
    return new Date(Date.now() + skewMs).toISOString().replace(/\.\d+/, "");
  }
}
