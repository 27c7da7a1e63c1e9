import type { Config } from "../../config/config.ts";
import type { Offer } from "../../config/offer.ts";
import { Sysfs } from "../../devices/sysfs.ts";
import type { Status } from "../../telemetry/status.ts";
import { Failure } from "../../text/errors.ts";
import type { Controls, Output } from "../output.ts";
import type { Snapshot } from "../snapshot.ts";
import { type Allocation, Allocations, keyOfShare, type PluginApi } from "./allocation/allocations.ts";
import type { Checkpoint } from "./allocation/checkpoint.ts";
import { type Share, sharesOf } from "./allocation/shares.ts";
import { containerPaths } from "./container/container-paths.ts";
import { type DeviceNodes, nodesWanted, witnessOf } from "./container/device-nodes.ts";
import type { SlottedFile } from "./discovery/contents.ts";
import { DeviceRegistry, type OfferedDevice, UNREADABLE } from "./discovery/device-registry.ts";
import { describeLocation, observeDevices } from "./discovery/observed-devices.ts";

export interface DeviceStateParts {
  readonly api: PluginApi;
  readonly nodes: DeviceNodes;
  readonly record: Checkpoint;
  readonly listAllocations: () => Promise<readonly Allocation[] | undefined>;
  readonly status: Status;
  readonly now: () => number;
}

export interface Mount {
  readonly hostPath: string;
  readonly containerPath: string;
}

export interface ContainerDevice extends Mount {
  /** `c188:0` */
  readonly number: string;
  /** A folder of sysfs that goes when this plug of the device ends. */
  readonly witness: string;
}

/** What a container gets. The mounts are read-only. */
export interface ContainerEdits {
  readonly devices: readonly ContainerDevice[];
  readonly mounts: readonly Mount[];
}

const CONFLICT_POLL_MS = 2000;
const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 30_000;
const NO_LIST = "the kubelet's pod-resources socket does not answer, so every holder is taken to be still there";

/** What both of the kubelet's APIs share: which devices there are to give, their nodes, and who holds them. */
export class DeviceState implements Output {
  /** Undefined until the first devices are confirmed. */
  shares: readonly Share[] | undefined;
  offers: readonly Offer[] = [];
  prefix = "";
  /** For the metrics, by name. */
  registered: ReadonlySet<string> = new Set();
  readonly refusals = new Map<string, number>();
  readonly #registry: DeviceRegistry;
  readonly #holds: Allocations;
  readonly #listeners: (() => void)[] = [];
  #controls: Controls | undefined;
  #sysfs: Sysfs | undefined;
  #scans = 0;
  /** Set while the record or a node could not be written. */
  #retry: { readonly at: number; readonly waitMs: number } | undefined;

  constructor(private readonly parts: DeviceStateParts) {
    const { known, holds } = parts.record.load();
    this.#registry = new DeviceRegistry(known);
    this.#holds = new Allocations(holds, parts.api);
  }

  get holds(): readonly Allocation[] {
    return this.#holds.all;
  }

  get rescanAt(): number | undefined {
    return this.#registry.rescanAt;
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  async start(controls: Controls): Promise<void> {
    this.#controls = controls;
    await this.#askKubelet();
  }

  observe(snapshot: Snapshot, { offers, settings, scan }: Config): void {
    if (this.#sysfs?.root !== scan.sysfsRoot) this.#sysfs = new Sysfs(scan.sysfsRoot);
    this.offers = offers;
    this.prefix = settings.prefix;
    const observedDevices = observeDevices(snapshot, offers, this.#sysfs);
    this.#registry.update({
      observedDevices,
      offers,
      complete: snapshot.complete,
      isHeld: this.#holds.isHeld,
      now: this.parts.now(),
    });
    this.#scans++;
    this.#publish();
  }

  /** A pod that ends moves the kernel's event count, so there is a scan, and this, soon after. */
  async reconcile(): Promise<number | undefined> {
    if (this.holds.length > 0) await this.#askKubelet();
    if (this.#retry && this.#retry.at <= this.parts.now()) this.#publish();
    const soon = this.parts.now() + CONFLICT_POLL_MS;
    if (this.shares?.some((share) => share.conflict)) return soon;
    const due = [this.#holds.dueAt, this.#retry?.at].filter((time) => time !== undefined);
    return due.length > 0 ? Math.max(Math.min(...due), soon) : undefined;
  }

  /** Looks at the devices and their holders anew, since an event can be late, or never come. */
  async refresh(): Promise<void> {
    await Promise.all([this.#controls?.rescan(), this.#askKubelet()]);
    if (this.rescanAt !== undefined && this.rescanAt <= this.parts.now()) await this.#controls?.rescan();
  }

  /** Throws unless each share's paths lead to its device at this moment. */
  check(ids: readonly string[]): void {
    for (const share of ids.map((id) => this.#share(id))) {
      const fault = this.#faultOf(share) ?? (share.device.unread && UNREADABLE);
      if (fault) throw this.#refusal(share, fault);
    }
  }

  /** Why the paths lead nowhere, if they do not. It counts no refusal, and an incomplete scan causes none. */
  obstacle(ids: readonly string[]): string | undefined {
    for (const id of ids) {
      const share = this.shares?.find((candidate) => candidate.id === id);
      if (!share) return this.#notOffered(id);
      const fault = this.#faultOf(share);
      if (fault) return this.#about(share, fault);
    }
    return undefined;
  }

  /** Records one container's or claim's shares, or none of them. A device that has just left may still be held. */
  hold(ids: readonly string[], claim?: string, taken?: readonly string[]): ContainerEdits {
    const holds = ids.map((id): Allocation => {
      const share = this.#share(id);
      const [{ files, trouble }, before] = [share.device, this.#holdOf(share)];
      if (before && before.claim !== claim) throw this.#refusal(share, "is held by another claim");
      if (share.conflict && !(before && claim)) throw this.#refusal(share, share.conflict);
      if (files.length === 0) throw this.#refusal(share, `${trouble}`);
      const slots = files.map(({ slot }) => slot);
      return { id, api: this.parts.api, resource: this.#resource(share), claim, slots, taken };
    });
    for (const hold of holds) this.#holds.add(hold);
    this.#publish();
    return this.editsFor(ids, taken);
  }

  release(claim: string): void {
    this.#holds.release(claim);
    this.#publish();
  }

  editsFor(ids: readonly string[], taken?: readonly string[]): ContainerEdits {
    const { nodes } = this.parts;
    const devices = [...new Set(ids.toSorted().map((id) => this.#share(id).device))];
    const placed = this.offers.flatMap((offer) =>
      containerPaths(
        offer,
        devices.filter((device) => device.offer.name === offer.name),
        this.offers,
        taken,
      ),
    );
    const witness = (key: string, { folder }: SlottedFile): string => {
      const contents = devices.find((device) => device.key === key)?.contents;
      return contents && this.#sysfs ? witnessOf(this.#sysfs, contents, folder) : "";
    };
    const raw = placed.some(({ file }) => file.kind === "usb");
    return {
      devices: placed.flatMap(({ key, file, paths }) =>
        paths.map((containerPath) => ({
          hostPath: nodes.hostPath(key, file.slot),
          containerPath,
          number: file.number,
          witness: witness(key, file),
        })),
      ),
      mounts: raw ? [{ hostPath: nodes.usbFolder, containerPath: "/dev/bus/usb" }] : [],
    };
  }

  /** The plugin is ready while the kubelet knows of every offered name. */
  noteRegistered(names: Iterable<string>): void {
    this.registered = new Set(names);
    this.parts.status.ready = !!this.shares && this.offers.every(({ name }) => this.registered.has(name));
  }

  async #askKubelet(): Promise<void> {
    const { listAllocations, status, now } = this.parts;
    const trouble: string[] = [];
    const listed = await listAllocations().catch(() => void trouble.push(NO_LIST));
    status.logOnce("holders", "warn", trouble);
    if (!listed) return;
    const before = JSON.stringify(this.holds);
    this.#holds.reconcile(listed, now());
    if (JSON.stringify(this.holds) !== before) this.#publish();
  }

  #publish(): void {
    // Each USB device takes two scans to confirm, and must not seem to have left in between.
    if (!this.#sysfs || (this.#scans === 1 && this.rescanAt !== undefined)) return;
    const { api, nodes, record, status } = this.parts;
    const { holds, prefix } = this;
    const { known } = this.#registry;
    const saved = record.save({ known, holds });
    const failures = nodes.keep(nodesWanted(this.#registry.devices, holds), this.#sysfs);
    this.#noteWrites(saved && failures.size === 0);
    const devices = this.#registry.devices.map((device): OfferedDevice => {
      const failure = failures.get(device.key);
      return failure
        ? { ...device, trouble: `has no device node: ${failure}`, warning: `has no device node: ${failure}` }
        : device;
    });
    this.shares = devices.flatMap((device) => sharesOf(device, { api, prefix, holds, known }));
    const warnings = this.shares.flatMap((share) =>
      [share.conflict ?? share.device.warning ?? []].flat().map((text) => this.#about(share, text)),
    );
    status.logOnce("offers", "warn", [...new Set(warnings)]);
    for (const listener of this.#listeners) listener();
  }

  #noteWrites(succeeded: boolean): void {
    const waitMs = this.#retry ? Math.min(2 * this.#retry.waitMs, MAX_RETRY_MS) : FIRST_RETRY_MS;
    const now = this.parts.now();
    if (succeeded) this.#retry = undefined;
    else if (!this.#retry || this.#retry.at <= now) {
      this.#retry = { at: now + waitMs, waitMs };
      this.#controls?.requeue();
    }
  }

  #faultOf(share: Share): string | undefined {
    const { key, trouble, files } = share.device;
    const slots = [...files.map(({ slot }) => slot), ...(this.#holdOf(share)?.slots ?? [])];
    const lost = slots.find((slot) => !this.parts.nodes.leadsToDevice(key, slot));
    return trouble ?? (lost && `no longer has its file ${lost}; if that is meant, delete the pod`);
  }

  #notOffered(id: string): string {
    return `the device ${keyOfShare(id) ?? id} is not offered on this node${this.shares ? "" : " yet"}`;
  }

  #share(id: string): Share {
    const share = this.shares?.find((candidate) => candidate.id === id);
    if (share) return share;
    throw new Failure(this.#notOffered(id));
  }

  #holdOf(share: Share): Allocation | undefined {
    return this.holds.find(
      ({ id, api, resource }) => id === share.id && api === this.parts.api && resource === this.#resource(share),
    );
  }

  #resource({ name }: Share): string {
    return `${this.prefix}/${name}`;
  }

  #about(share: Share, predicate: string): string {
    const { device, key } = share.device;
    return `${this.#resource(share)}: the device ${device ? describeLocation(device) : key} ${predicate}`;
  }

  #refusal(share: Share, predicate: string): Failure {
    this.refusals.set(share.name, (this.refusals.get(share.name) ?? 0) + 1);
    return new Failure(this.#about(share, predicate));
  }
}
