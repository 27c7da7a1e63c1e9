import type { Config } from "../core/config/config.ts";
import type { Offer } from "../core/config/offer.ts";
import type { Controls, Output } from "../core/daemon/output.ts";
import type { Snapshot } from "../core/daemon/snapshot.ts";
import { Sysfs } from "../core/devices/sysfs.ts";
import type { ProblemCause } from "../core/inventory/allocations.ts";
import { backoffMs } from "../core/kube/backoff.ts";
import { observeDevices } from "../core/offers/observed-devices.ts";
import type { Status } from "../core/telemetry/status.ts";
import { Allocations, type PluginApi } from "./allocation/allocations.ts";
import type { Checkpoint } from "./allocation/checkpoint.ts";
import { describeShare, type Share, sharesOf } from "./allocation/shares.ts";
import { recordNumbers } from "./allocation/staleness.ts";
import { AWAITING_LIST, keysInDoubt, UNCONFIRMED } from "./allocation/unconfirmed.ts";
import { type DeviceNodes, nodesWanted } from "./container/device-nodes.ts";
import { DeviceRegistry, type OfferedDevice } from "./discovery/device-registry.ts";

export interface DeviceStateParts {
  readonly api: PluginApi;
  readonly nodes: DeviceNodes;
  readonly checkpoint: Checkpoint;
  readonly status: Status;
  readonly now: () => number;
}

/** Turns each snapshot into the shares that both of the kubelet's APIs hand out. */
export class DeviceState implements Output {
  readonly allocations: Allocations;
  /** By ID. Undefined until the first devices are confirmed. */
  shares: ReadonlyMap<string, Share> | undefined;
  offers: readonly Offer[] = [];
  prefix = "";
  /** Whether the last scan could read everything. */
  complete = false;
  sysfs: Sysfs | undefined;
  /** The offered names that the kubelet knows of. */
  registered: ReadonlySet<string> = new Set();
  /** Why the container runtime can serve no claim, if it cannot. */
  runtimeRefusal: string | undefined;
  readonly #registry: DeviceRegistry;
  readonly #isLost: boolean;
  readonly #listeners: (() => void)[] = [];
  #controls: Controls | undefined;
  #pending: readonly [Snapshot, Config] | undefined;
  #scans = 0;
  #saving = Promise.resolve();
  #saveFailure: string | undefined;
  /** Set while the checkpoint or a node cannot be written. */
  #retry: { readonly at: number; readonly failures: number } | undefined;

  constructor(private readonly parts: DeviceStateParts) {
    const { known, holds, isLost } = parts.checkpoint.load();
    this.#isLost = isLost;
    this.#registry = new DeviceRegistry(known);
    this.allocations = new Allocations(holds, new Set(known.map(({ key }) => key)), parts.api);
  }

  sharesNamed(name: string): Share[] {
    return [...(this.shares?.values() ?? [])].filter((share) => share.name === name);
  }

  /** The listener is called as soon as the device nodes have been written. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  start(controls: Controls): void {
    this.#controls = controls;
  }

  observe(snapshot: Snapshot, config: Config): void {
    this.#pending = [snapshot, config];
  }

  /** It must not wait: a USB device is confirmed by reading its files between one scan and the next. */
  async reconcile(): Promise<number | undefined> {
    const now = this.parts.now();
    if (this.#pending) this.#track(...this.#pending);
    else if (this.#retry && this.#retry.at <= now) this.publish();
    if (this.#needsRescan) void this.#controls?.rescan();
    const due = [this.#needsRescan ? [] : (this.#registry.rescanAt ?? []), this.#retry?.at ?? []].flat();
    return due.length > 0 ? Math.min(...due) : undefined;
  }

  /** Resolves once the shares reflect a new scan, and a second one if that found a new device. */
  async rescan(): Promise<void> {
    for (let scans = 0; scans === 0 || (scans === 1 && this.#needsRescan); scans++) {
      await this.#controls?.rescan();
      if (this.#pending) this.#track(...this.#pending);
    }
  }

  /** The plugin is ready while the kubelet knows of every offered name. */
  noteRegistered(names: Iterable<string>): void {
    this.registered = new Set(names);
    this.parts.status.ready = !!this.shares && this.offers.every(({ name }) => this.registered.has(name));
  }

  /** Brings the device nodes and the shares up to date, and begins to save. Call it after changing `allocations`. */
  publish(): void {
    // Each USB device takes two scans to confirm, and must not seem to have left in between.
    if (!this.sysfs || (this.#scans === 1 && this.#registry.rescanAt !== undefined)) return;
    const { nodes, status } = this.parts;
    const { allocations, prefix } = this;
    const { known } = this.#registry;
    const confirmed = this.#confirmedDevices();
    const failures = nodes.keep(nodesWanted(confirmed, allocations), this.sysfs, allocations.isHeld);
    this.#noteWrites(failures.size === 0 && !this.#saveFailure);
    recordNumbers(confirmed, allocations);
    const shares = confirmed.flatMap((each) => {
      const failure = failures.get(each.key);
      const device = failure ? withTrouble(each, "write-failed", `has no device node: ${failure}`) : each;
      return sharesOf(device, { prefix, allocations, known, saveFailure: this.#saveFailure });
    });
    this.shares = new Map(shares.map((share) => [share.id, share]));
    const warnings = shares.flatMap((share) =>
      [share.conflict ?? share.device.warning ?? []].flat().map((text) => describeShare(share, text)),
    );
    status.logOnce("offers", "warn", [...new Set(warnings)]);
    for (const listener of this.#listeners) listener();
    nodes.rawUsb.openAddresses();
    // A lost checkpoint is replaced only once the kubelet has said what it held.
    if (!this.#awaitsList) this.#saving = this.#save();
  }

  /** Waits for the disk, and returns why what has been published is not on it, if it is not. */
  async flush(): Promise<string | undefined> {
    await this.#saving;
    return this.#saveFailure;
  }

  async stop(): Promise<void> {
    await this.flush();
  }

  get #awaitsList(): boolean {
    return this.#isLost && !this.allocations.listed;
  }

  #confirmedDevices(): OfferedDevice[] {
    const inDoubt = keysInDoubt(this.#registry.known, this.allocations);
    return this.#registry.devices.map((device) => {
      const doubt = this.#awaitsList ? AWAITING_LIST : inDoubt.has(device.key) && UNCONFIRMED;
      return doubt && !device.trouble ? withTrouble(device, "unconfirmed", doubt) : device;
    });
  }

  async #save(): Promise<void> {
    const { checkpoint } = this.parts;
    await checkpoint.save({ known: this.#registry.known, holds: this.allocations.all });
    if (checkpoint.failure === this.#saveFailure) return;
    this.#saveFailure = checkpoint.failure;
    if (!this.#controls?.signal.aborted) this.publish();
  }

  get #needsRescan(): boolean {
    return (this.#registry.rescanAt ?? Number.POSITIVE_INFINITY) <= this.parts.now();
  }

  #track(snapshot: Snapshot, config: Config): void {
    const { offers, settings, scan, certainNames } = config;
    this.#pending = undefined;
    if (this.sysfs?.root !== scan.sysfsRoot) this.sysfs = new Sysfs(scan.sysfsRoot);
    this.offers = offers;
    this.prefix = settings.prefix;
    this.complete = snapshot.complete;
    this.#registry.update({
      observedDevices: observeDevices(snapshot, config, this.sysfs),
      offers,
      certainNames,
      complete: snapshot.complete,
      isHeld: this.allocations.isHeld,
      now: this.parts.now(),
    });
    this.#scans++;
    this.publish();
  }

  #noteWrites(succeeded: boolean): void {
    const now = this.parts.now();
    if (succeeded) this.#retry = undefined;
    else if (!this.#retry || this.#retry.at <= now) {
      const failures = (this.#retry?.failures ?? 0) + 1;
      this.#retry = { at: now + backoffMs(failures), failures };
      this.#controls?.requeue();
    }
  }
}

function withTrouble(device: OfferedDevice, cause: ProblemCause, trouble: string): OfferedDevice {
  return { ...device, cause, trouble, warning: trouble };
}
