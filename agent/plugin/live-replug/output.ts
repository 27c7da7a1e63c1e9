import { basename } from "node:path";
import type { Controls, Output } from "../../core/daemon/output.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { messageOf } from "../../core/text/errors.ts";
import type { ContainerEdits, Mount } from "../container/container-edits.ts";
import type { DeviceNodes } from "../container/device-nodes.ts";
import type { DeviceState } from "../device-state.ts";
import type { WatchCgroups } from "./cgroup-watcher.ts";
import type { PodCgroups } from "./cgroups.ts";
import type { CurrentLinks } from "./current-links.ts";
import type { Holder, Holders } from "./holders.ts";
import type { Markers } from "./markers.ts";

export interface LiveReplugParts {
  readonly deviceState: Pick<DeviceState, "shares" | "allocations" | "complete" | "publish">;
  readonly nodes: Pick<DeviceNodes, "linkOf">;
  readonly markers: Markers;
  readonly links: CurrentLinks;
  readonly holders: Holders;
  readonly findCgroups: () => PodCgroups;
  readonly watchCgroups: (onEvent: () => void, signal: AbortSignal) => WatchCgroups;
  /** Further mounts for every container that is marked. */
  readonly mounts: readonly Mount[];
  readonly status: Pick<Status, "logOnce">;
  readonly now: () => number;
}

// An event comes as the runtime or systemd begins its work, and none as it ends. So more passes follow, at growing gaps.
const MIN_GAP_MS = 50;
const SETTLE_MS = 30_000;

/** Decides when to pass over the node's containers: when a device's link changes, and when a cgroup does. */
export class LiveReplug implements Output {
  #watch: WatchCgroups | undefined;
  #requeue = (): void => {};
  #lastEventAt = Number.NEGATIVE_INFINITY;
  #hasPassed = false;
  /** For each share with a running holder, why it is not followed, or undefined if it is. */
  #outcomes: ReadonlyMap<string, string | undefined> = new Map();
  #published = "[]";

  constructor(private readonly parts: LiveReplugParts) {}

  readonly isFollowed = (share: string): boolean => this.#outcomes.has(share) && !this.#outcomes.get(share);
  readonly whyNotFollowed = (share: string): string | undefined => this.#outcomes.get(share);

  /** Adds the marker and the receipts. If they cannot be saved, the container gets its devices without them. */
  readonly extendEdits = (shares: readonly string[], edits: ContainerEdits): ContainerEdits => {
    const { markers, mounts } = this.parts;
    const known = markers.all.size;
    const added = this.#attempt("mark a container", () => markers.mark(shares, edits.devices));
    if (markers.all.size > known) this.#onEvent();
    return added ? { devices: [...edits.devices, ...added], mounts: [...edits.mounts, ...mounts] } : edits;
  };

  /** Runs as soon as the plugin's own nodes have changed, so that an old number is taken back at once. */
  readonly onDevicesChanged = (): void => {
    this.#attempt("follow devices", () => {
      if (this.#updateLinks() || !this.#hasPassed) this.#pass();
    });
  };

  start({ requeue, signal }: Controls): void {
    // A pass must not begin in the middle of the call that asked for it.
    this.#requeue = () => queueMicrotask(requeue);
    this.#watch = this.#attempt("watch cgroups", () => this.parts.watchCgroups(this.#onEvent, signal));
    // A container may be half-way through its start.
    this.#lastEventAt = this.parts.now();
  }

  observe(): void {}

  async reconcile(): Promise<number | undefined> {
    const { deviceState, holders } = this.parts;
    if (!deviceState.shares) return undefined;
    this.#updateLinks();
    this.#pass();
    this.#attempt("remove old markers", () => this.#removeUnusedMarkers());
    const outcomes = JSON.stringify([...this.#outcomes]);
    if (outcomes !== this.#published) {
      this.#published = outcomes;
      deviceState.publish();
    }

    const now = this.parts.now();
    const failures = [...holders.all.values()].flatMap(({ failure }) => failure?.since ?? []);
    const age = now - Math.max(this.#lastEventAt, ...failures);
    return age < SETTLE_MS || failures.length > 0 ? now + Math.max(MIN_GAP_MS, age / 2) : undefined;
  }

  readonly #onEvent = (): void => {
    this.#lastEventAt = this.parts.now();
    this.#requeue();
  };

  #updateLinks(): boolean {
    const { markers, links, nodes } = this.parts;
    const files = [...markers.all.values()].flatMap((allocation) => allocation.files);
    const names = new Map(files.map(({ hostPath, name }) => [hostPath, name]));
    const changed = links.update(names.keys(), (hostPath) => nodes.linkOf(hostPath));
    this.#attempt("save the devices' numbers", () => {
      for (const [hostPath, name] of names) {
        const link = links.get(hostPath);
        if (link) markers.renewReceipt(name, link.number);
      }
      links.save();
    });
    if (changed) this.#requeue();
    return changed;
  }

  #pass(): void {
    const { markers, holders, findCgroups, status, now } = this.parts;
    this.#hasPassed = true;
    const { parents, containers } = markers.all.size > 0 ? findCgroups() : { parents: [], containers: [] };
    holders.update(containers, now());
    // systemd writes a unit's limits again whenever it attaches the unit's device filter again.
    const limits = [...holders.all.keys()].map((cgroup) => `${cgroup}/pids.max`);
    if (this.#watch) this.#attempt("watch cgroups", () => this.#watch?.(parents, limits));

    const lastingFailure = ({ failure }: Holder): string | undefined =>
      failure && now() - failure.since >= SETTLE_MS ? failure.reason : undefined;
    const outcomes = new Map<string, string | undefined>();
    const warnings: string[] = [];
    for (const [cgroup, holder] of holders.all) {
      const reason = lastingFailure(holder);
      if (reason) warnings.push(`liveReplug cannot follow the container ${basename(cgroup)}: ${reason}`);
      if (!reason && !holder.written) continue;
      for (const share of holder.markers.flatMap((marker) => markers.all.get(marker)?.shares ?? []))
        outcomes.set(share, outcomes.get(share) ?? reason);
    }
    this.#outcomes = outcomes;
    status.logOnce("live-replug containers", "warn", warnings);
  }

  /** The kubelet does not list every holder, so a marker stays for as long as the plugin knows its device. */
  #removeUnusedMarkers(): void {
    const { deviceState, markers, holders } = this.parts;
    if (!deviceState.complete) return;
    const running = new Set([...holders.all.values()].flatMap((holder) => holder.markers));
    const allocated = new Set(deviceState.allocations.all.map(({ id }) => id));
    const isKnown = (share: string): boolean => allocated.has(share) || !!deviceState.shares?.has(share);
    for (const [marker, { shares }] of markers.all)
      if (!running.has(marker) && !shares.some(isKnown)) markers.remove(marker);
  }

  /** A failure here must not keep a device from being handed out. */
  #attempt<Result>(what: string, work: () => Result): Result | undefined {
    const { status } = this.parts;
    try {
      const result = work();
      status.logOnce(`live-replug ${what}`, "warn", []);
      return result;
    } catch (error) {
      status.logOnce(`live-replug ${what}`, "warn", [`liveReplug cannot ${what}: ${messageOf(error)}`]);
      return undefined;
    }
  }
}
