import type { Config } from "../core/config/config.ts";
import type { Controls, Output } from "../core/daemon/output.ts";
import type { Snapshot } from "../core/daemon/snapshot.ts";
import { Sysfs } from "../core/devices/sysfs.ts";
import { Backoff } from "../core/kube/backoff.ts";
import type { Status } from "../core/telemetry/status.ts";
import { Allocations, type PluginApi } from "./allocation/allocations.ts";
import type { Checkpoint } from "./allocation/checkpoint.ts";
import { type DeviceNodes, nodesWanted } from "./container/device-nodes.ts";
import { DeviceRegistry } from "./discovery/device-registry.ts";
import type { Guard } from "./guard/guard.ts";
import { describeShare, type Plan, type PlanInput, planShares } from "./plan.ts";

/** The plan in force, with the sysfs in which its devices are. */
export interface AppliedPlan extends Plan {
  readonly sysfs: Sysfs;
}

export interface ControllerParts {
  readonly api: PluginApi;
  readonly checkpoint: Checkpoint;
  readonly nodes: DeviceNodes;
  readonly guard: Guard;
  /** Only under DRA. */
  readonly claimSpecs?: { write(plan: AppliedPlan): void };
  readonly status: Status;
  readonly now: () => number;
}

interface Observed {
  readonly snapshot: Snapshot;
  readonly config: Config;
}

/** Makes a plan whenever the devices, the allocations or the containers change, and applies it to the node. */
export class Controller implements Output {
  /** Whoever changes these calls `sync`. */
  readonly allocations: Allocations;
  readonly #registry: DeviceRegistry;
  readonly #checkpointLost: boolean;
  readonly #listeners: (() => void)[] = [];
  readonly #writeRetries = new Backoff();
  #controls: Controls | undefined;
  /** The latest scan, until the registry has taken it. */
  #pending: Observed | undefined;
  #tracked: { readonly config: Config; readonly sysfs: Sysfs } | undefined;
  #plan: AppliedPlan | undefined;
  #runtimeRefusal: string | undefined;
  #saving = Promise.resolve();
  #saveFailure: string | undefined;
  #scans = 0;

  constructor(private readonly parts: ControllerParts) {
    const { known, holds, isLost } = parts.checkpoint.load();
    this.#checkpointLost = isLost;
    this.#registry = new DeviceRegistry(known);
    this.allocations = new Allocations(holds, new Set(known.map(({ key }) => key)), parts.api);
  }

  /** Undefined until the first devices are confirmed. */
  get plan(): AppliedPlan | undefined {
    return this.#plan;
  }

  /** For those who only pass a plan on, and so may hear of it in any order. */
  onPlan(listener: () => void): void {
    this.#listeners.push(listener);
  }

  start(controls: Controls): void {
    this.#controls = controls;
    this.parts.guard.start({ signal: controls.signal, onChange: () => this.#syncUnlessStopped() });
  }

  observe(snapshot: Snapshot, config: Config): void {
    this.#pending = { snapshot, config };
  }

  async reconcile(): Promise<number | undefined> {
    const now = this.parts.now();
    if (this.#pending) this.#track(this.#pending);
    else if (this.#writeRetries.failures > 0 && !this.#writeRetries.isWaiting(now)) this.sync();

    const needsRescan = this.#needsRescan;
    if (needsRescan) void this.#controls?.rescan();
    const times = [needsRescan ? undefined : this.#registry.rescanAt, this.#writeRetries.retryAt];
    const due = times.filter((time) => time !== undefined);
    return due.length > 0 ? Math.min(...due) : undefined;
  }

  /** Resolves once the plan reflects a new scan, and a second one if that found a device that needs confirming. */
  async rescan(): Promise<void> {
    await this.#scanOnce();
    if (this.#needsRescan) await this.#scanOnce();
  }

  observeRuntime(refusal: string | undefined): void {
    if (refusal === this.#runtimeRefusal) return;
    this.#runtimeRefusal = refusal;
    this.sync();
  }

  /** Plans and applies. It never waits, so no request of the kubelet is served between two of its steps. */
  sync(): void {
    // A device that the first scan could not confirm must not seem to have left.
    if (!this.#tracked || (this.#scans === 1 && this.#registry.rescanAt !== undefined)) return;
    const { config, sysfs } = this.#tracked;
    const { nodes, guard, claimSpecs } = this.parts;
    const { allocations } = this;
    const input = this.#inputFrom(config);
    const intended = planShares(input);

    // 1. The nodes that the runtime copies into a new container. A device whose nodes fail is not offered.
    const wanted = nodesWanted(intended.devices, allocations);
    const nodeFailures = nodes.keep(wanted, sysfs, allocations.isHeld);
    const achieved = nodeFailures.size > 0 ? planShares({ ...input, nodeFailures }) : intended;
    const plan = { ...achieved, sysfs };
    // 2. Running containers, before anything slower, so that they lose an old number at once.
    const held = new Set(plan.allocations.map(({ id }) => id));
    const isSettling = this.#registry.rescanAt !== undefined;
    guard.follow({
      devices: plan.devices,
      present: wanted.filter(({ key }) => !nodeFailures.has(key)),
      sysfs,
      isHeld: (share) => held.has(share),
      isDeviceHeld: allocations.isHeld,
      isSettling,
    });
    // 3. The CDI specs, from which a claim's container may start at any moment.
    claimSpecs?.write(plan);
    // 4. The kubelet, the API server and the log.
    this.#plan = plan;
    for (const listener of this.#listeners) listener();
    this.#logWarnings(plan);
    // 5. The checkpoint. A lost one is replaced only once the kubelet has said what it held.
    if (allocations.listed || !this.#checkpointLost) this.#saving = this.#save();

    this.#scheduleRetry(nodeFailures.size > 0 || !!this.#saveFailure);
  }

  /** Waits for the disk, and returns why the plan is not on it, if it is not. */
  async flush(): Promise<string | undefined> {
    await this.#saving;
    return this.#saveFailure;
  }

  async stop(): Promise<void> {
    await this.flush();
  }

  get #needsRescan(): boolean {
    const { rescanAt } = this.#registry;
    return rescanAt !== undefined && rescanAt <= this.parts.now();
  }

  async #scanOnce(): Promise<void> {
    await this.#controls?.rescan();
    if (this.#pending) this.#track(this.#pending);
  }

  #track({ snapshot, config }: Observed): void {
    const before = this.#tracked?.sysfs;
    const sysfs = before?.root === config.scan.sysfsRoot ? before : new Sysfs(config.scan.sysfsRoot);
    this.#pending = undefined;
    this.#registry.update({ snapshot, config, sysfs, isHeld: this.allocations.isHeld, now: this.parts.now() });
    this.#tracked = { config, sysfs };
    this.#scans++;
    this.sync();
  }

  #inputFrom({ settings, offers }: Config): PlanInput {
    return {
      prefix: settings.prefix,
      offers,
      devices: this.#registry.devices,
      known: this.#registry.known,
      allocations: this.allocations,
      checkpointLost: this.#checkpointLost,
      saveFailure: this.#saveFailure,
      nodeFailures: new Map(),
      cannotGuard: this.parts.guard.cannotGuard,
      containers: this.parts.guard.containers,
      runtimeRefusal: this.#runtimeRefusal,
    };
  }

  #logWarnings({ shares }: Plan): void {
    const warnings = new Set<string>();
    for (const share of shares.values()) {
      const warning = share.problem?.message ?? share.device.warning;
      if (warning) warnings.add(describeShare(share, warning));
    }
    this.parts.status.logOnce("offers", "warn", [...warnings]);
  }

  async #save(): Promise<void> {
    const failure = await this.parts.checkpoint.save({ known: this.#registry.known, holds: this.allocations.all });
    if (failure === this.#saveFailure) return;
    this.#saveFailure = failure;
    this.#syncUnlessStopped();
  }

  #syncUnlessStopped(): void {
    if (!this.#controls?.signal.aborted) this.sync();
  }

  #scheduleRetry(hasFailed: boolean): void {
    const now = this.parts.now();
    if (!hasFailed) this.#writeRetries.reset();
    else if (!this.#writeRetries.isWaiting(now)) {
      this.#writeRetries.fail(now);
      this.#controls?.requeue();
    }
  }
}
