// The guard keeps each running container on its own devices, and off all others. docs/internals/guard.md has the design.
import { readFileSync, readlinkSync, statSync } from "node:fs";
import { basename } from "node:path";
import { Loop } from "../../core/daemon/loop.ts";
import { replaceFile } from "../../core/daemon/replace-file.ts";
import type { Sysfs } from "../../core/devices/sysfs.ts";
import { Backoff } from "../../core/kube/backoff.ts";
import { isTaken } from "../../core/offers/container-paths.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { messageOf } from "../../core/text/errors.ts";
import { keyOfShare, type PluginApi } from "../allocation/allocations.ts";
import type { ContainerDevice, ContainerEdits, Mount } from "../container/container-edits.ts";
import type { DeviceLink, DeviceNodes } from "../container/device-nodes.ts";
import type { OfferedDevice } from "../discovery/device-registry.ts";
import type { PresentDevice } from "../udev/udev.ts";
import { threadsOf } from "./cgroups.ts";
import { type Container, Holders } from "./holders.ts";
import type { PodNode } from "./pod-node.ts";

export interface GuardParts {
  readonly api: PluginApi;
  readonly runDir: string;
  readonly nodes: Pick<DeviceNodes, "links" | "rawUsb">;
  /** Undefined on a machine with no pod cgroups, and a reason on a node whose containers cannot be found. */
  readonly findNode: () => PodNode | string | undefined;
  readonly status: Pick<Status, "log" | "logOnce" | "setProblem">;
}

export interface Offered {
  readonly devices: readonly OfferedDevice[];
  /** Those that have their nodes. */
  readonly present: readonly PresentDevice[];
  readonly sysfs: Sysfs;
  readonly isHeld: (share: string) => boolean;
  readonly isDeviceHeld: (key: string) => boolean;
  /** A device has arrived that has not been recognised yet. */
  readonly isSettling: boolean;
}

export interface RunningContainer {
  readonly podUid: string;
  readonly name: string;
  /** Empty unless this release gave it a device. */
  readonly shares: readonly string[];
  /** Why it can be neither followed nor ended. */
  readonly unguarded?: string;
}

interface SeenLink extends DeviceLink {
  /** Of the witness. sysfs gives each new folder a new inode, even where a USB address comes round again. */
  readonly inode: number;
}

/** It is kept in /run, so it lasts exactly as long as the containers and the numbers that it speaks of. */
interface SavedState {
  readonly links: readonly (readonly [string, SeenLink])[];
  readonly holders: readonly Container[];
}

// An event comes as the runtime or systemd begins its work, and none as it ends. So more passes follow, at growing gaps.
const MIN_GAP_MS = 50;
const SETTLE_MS = 30_000;
// systemd and the runtimes write one of these whenever they attach a container's filter anew.
const LIMIT_FILES = ["pids.max", "cpu.weight", "memory.max"];

/** Decides when to pass over the node's containers: when a device's link changes, and when a cgroup does. */
export class Guard {
  /** Set if no container on this node can be followed or ended. */
  cannotGuard: string | undefined;
  /** Undefined until the first pass, and on a machine with no pod cgroups. */
  containers: readonly RunningContainer[] | undefined;
  #attached: { readonly node: PodNode; readonly holders: Holders } | undefined;
  #controls: { readonly signal: AbortSignal; readonly onChange: () => void } | undefined;
  #loop: Loop | undefined;
  #watch: ((folders: readonly string[], files: readonly string[]) => void) | undefined;
  #offered: Offered | undefined;
  #links: ReadonlyMap<string, SeenLink> = new Map();
  #saved = "";
  #lastEventAt = 0;
  #lastPassAt = Number.NEGATIVE_INFINITY;
  /** By the job that failed. */
  readonly #failures = new Map<string, string>();
  readonly #retry = new Backoff({ firstMs: 200 });

  constructor(private readonly parts: GuardParts) {}

  start(controls: { readonly signal: AbortSignal; readonly onChange: () => void }): void {
    this.#controls = controls;
    const onCrash = (error: unknown): void => this.parts.status.log.error(`the guard failed: ${messageOf(error)}`);
    this.#loop = new Loop(async () => this.#passWhenDue(), onCrash, controls.signal);
    this.#attach();
  }

  /** Runs as soon as the plugin's own nodes have changed, so that an old number is taken back at once. */
  follow(offered: Offered): void {
    this.#offered = offered;
    if (this.#attached) {
      const { node, holders } = this.#attached;
      // The kubelet does not list every holder.
      const running = new Set(holders.all.flatMap(({ shares }) => shares.map(keyOfShare)));
      node.udev.keep(offered.present, offered.sysfs, (key) => offered.isDeviceHeld(key) || running.has(key));
      const hasChanged = this.#attempt("read the devices' links", () => this.#updateLinks(node));
      if (hasChanged || !this.containers || holders.all.some(({ suspects }) => suspects.length > 0)) {
        this.#pass();
        this.#wake();
      }
    }
    this.#attempt("open the addresses of raw USB", () => this.parts.nodes.rawUsb.openAddresses());
    this.#announce();
  }

  /** Adds what lets the guard find the container. It throws rather than let one start that could not be found. */
  editsFor(shares: readonly string[], edits: ContainerEdits): ContainerEdits {
    // Whoever asks is a kubelet, which a plugin that was run by hand may have started before.
    this.#attach();
    const node = this.#attached?.node;
    if (!node) return edits;
    const kernelNames = this.#kernelNames(edits.devices);
    const mounts = [...edits.mounts, ...node.markers.mountsFor(shares, edits.devices, kernelNames)];
    // A pod with a user namespace cannot mount from /run before Linux 6.3, and a device such as `tun` needs no record.
    const owners = edits.devices.filter(({ permanence }) => permanence !== "permanent").map(({ owner }) => owner);
    if (owners.length > 0) mounts.push(...node.udev.mountsFor(owners));
    const isRemovable = edits.devices.some(({ permanence }) => permanence === "removable");
    if (this.parts.api === "dra" && isRemovable) mounts.push(whilePluginRuns());
    return { devices: [...edits.devices, ...kernelNames], mounts };
  }

  #attach(): void {
    if (this.#attached || !this.#controls) return;
    const { findNode, status } = this.parts;
    const node = findNode();
    if (typeof node !== "object") {
      this.cannotGuard = node;
      if (node) status.logOnce("guard", "error", [`USB devices are withheld: ${node}`]);
      return;
    }
    const { cannotFollow, cannotEnd } = node;
    this.cannotGuard = cannotFollow && cannotEnd && `${cannotFollow}, and ${cannotEnd}`;
    if (this.cannotGuard) status.log.error(`USB devices are withheld: ${this.cannotGuard}`);
    else if (cannotFollow) status.log.warn(`a container is restarted when its device is unplugged: ${cannotFollow}`);

    const saved = this.#load();
    this.#links = new Map(saved.links);
    const parts = { containers: node, save: () => this.#save(), wake: this.#onEvent };
    this.#attached = { node, holders: new Holders(parts, saved.holders) };
    const { signal } = this.#controls;
    this.#watch = this.#attempt("watch cgroups", () => node.watch(this.#onEvent, signal));
    // A container may be half-way through its start.
    this.#onEvent();
  }

  readonly #onEvent = (): void => {
    this.#lastEventAt = performance.now();
    this.#wake();
  };

  /** A pass must not begin in the middle of the call that asked for it. */
  #wake(): void {
    queueMicrotask(() => this.#loop?.wake());
  }

  /** Gives the time of the next pass, if one is needed without an event. */
  #passWhenDue(): number | undefined {
    const holders = this.#attached?.holders;
    if (!holders || !this.#offered) return undefined;
    // However many events come, they cost one pass for each gap.
    if (performance.now() < this.#lastPassAt + MIN_GAP_MS) return this.#lastPassAt + MIN_GAP_MS;
    const isDone = this.#pass();
    this.#announce();
    const now = performance.now();
    const age = now - this.#lastEventAt;
    const settling = age < SETTLE_MS || holders.isAnyStarting ? now + Math.max(MIN_GAP_MS, age / 2) : undefined;
    if (isDone) this.#retry.reset();
    return isDone ? settling : Math.min(this.#retry.fail(now), settling ?? Number.POSITIVE_INFINITY);
  }

  /** Returns whether nothing is left to try again. */
  #pass(): boolean {
    if (!this.#attached || !this.#offered) return true;
    const { node, holders } = this.#attached;
    const { devices, isHeld, isSettling } = this.#offered;
    const found = this.#attempt("list the containers", () => node.findCgroups());
    // Without a list, the containers that are known are still guarded.
    const cgroups = found?.containers ?? holders.all;
    holders.update({ cgroups, links: this.#links, isSettling, now: performance.now() });
    this.#save();
    this.#noteFailure("read the mounts of a container", holders.unread);
    this.#report(node, holders);
    if (!found) return false;

    const wrapped = holders.all.filter(({ isWrapped }) => isWrapped);
    const limits = wrapped.flatMap(({ cgroup }) => LIMIT_FILES.map((file) => `${cgroup}/${file}`));
    const isWatching = this.#attempt("watch cgroups", () => {
      if (!this.#watch) throw new Error("it has no inotify instance, so it looks every half minute");
      this.#watch(found.parents, limits);
      return true;
    });
    this.#attempt("remove what ended containers have left", () => {
      node.keepPinsOf(cgroups.map(({ cgroup }) => cgroup));
      // The kubelet does not list every holder, so a record stays for as long as the plugin knows its device.
      const keys = new Set<string | undefined>(devices.map(({ key }) => key));
      const running = new Set(holders.all.flatMap(({ shares }) => shares));
      node.markers.prune((share) => running.has(share) || isHeld(share) || keys.has(keyOfShare(share)));
    });
    this.#lastPassAt = performance.now();
    return !!isWatching && !holders.unread && !holders.all.some(({ ending }) => ending);
  }

  /** Comes after a pass and the addresses of raw USB, since some programs try only once to open what is announced. */
  #announce(): void {
    if (!this.#attached) return;
    const { node, holders } = this.#attached;
    const withFiles = holders.all.filter(({ files }) => files.length > 0);
    node.udev.announce(
      withFiles.map(({ cgroup, files, notFollowed, ending }) => ({
        id: basename(cgroup),
        findPid: () => threadsOf(cgroup)[0],
        files: files.map(({ name }) => name),
        renewed: !notFollowed && !ending,
      })),
    );
  }

  #report(node: PodNode, holders: Holders): void {
    const warnings: string[] = [];
    const containers = holders.all.map((container): RunningContainer => {
      const { podUid, name, shares, ending, notFollowed } = container;
      const subject = `the container ${name} of the pod ${podUid}`;
      const cannotEnd = container.notEnded ?? node.cannotEnd;
      const reason = ending ?? notFollowed;
      if (reason && cannotEnd) {
        const unguarded = `${reason}, and ${cannotEnd}`;
        warnings.push(`${subject} is unguarded: ${unguarded}`);
        return { podUid, name, shares, unguarded };
      }
      if (ending) warnings.push(`ending ${subject} (${basename(container.cgroup)}): ${ending}`);
      else if (reason && !node.cannotFollow) warnings.push(`${subject} will be restarted at an unplug: ${reason}`);
      return { podUid, name, shares };
    });
    this.parts.status.logOnce("guard containers", "warn", warnings);
    if (JSON.stringify(containers) === JSON.stringify(this.containers)) return;
    this.containers = containers;
    // The controller may be the caller, in the middle of applying a plan.
    queueMicrotask(() => this.#controls?.onChange());
  }

  /**
   * The plugin has no link to a device that it has stopped offering, or cannot read, but that is no reason to take the
   * device from a running container. So a file keeps its last link until the kernel removes the witness.
   * Returns whether any link has changed.
   */
  #updateLinks({ udev }: PodNode): boolean {
    const offered = this.parts.nodes.links;
    const links = new Map<string, SeenLink>();
    for (const [name, link] of new Map<string, DeviceLink>([...this.#links, ...offered])) {
      const inode = statSync(link.witness, { throwIfNoEntry: false })?.ino;
      const isSamePlug = offered.has(name) || inode === this.#links.get(name)?.inode;
      if (inode !== undefined && isSamePlug) links.set(name, { ...link, inode, udevLinks: udev.linksOf(name) });
    }
    const hasChanged = JSON.stringify([...links]) !== JSON.stringify([...this.#links]);
    this.#links = links;
    return hasChanged;
  }

  /**
   * A program that lists serial ports at its first instruction needs the kernel's names. So does ALSA's mixer, which opens
   * a card again by the number that the kernel reports. A name is left out if it is an offer's `path`, which the same
   * container may have.
   */
  #kernelNames(devices: readonly ContainerDevice[]): ContainerDevice[] {
    const offerPaths = (this.#offered?.devices ?? [])
      .map(({ offer }) => offer.path)
      .filter((path) => path !== undefined);
    const taken = [...offerPaths, ...devices.map(({ containerPath }) => containerPath)];
    const added = new Map<string, ContainerDevice>();
    for (const device of devices) {
      const { kernelName } = device;
      if (kernelName && !isTaken(kernelName, taken)) added.set(kernelName, { ...device, containerPath: kernelName });
    }
    return [...added.values()];
  }

  /** Without it, the containers' mount tables still say what each was given. */
  #load(): SavedState {
    try {
      const { links, holders } = JSON.parse(readFileSync(this.#statePath, "utf8"));
      return { links: [...links], holders: [...holders] };
    } catch {
      return { links: [], holders: [] };
    }
  }

  #save(): void {
    const holders = this.#attached?.holders.all.filter(({ shares }) => shares.length > 0) ?? [];
    const state: SavedState = { links: [...this.#links], holders };
    const text = JSON.stringify(state);
    if (text === this.#saved) return;
    this.#attempt("save its state", () => {
      replaceFile(this.#statePath, text, { mode: 0o600 });
      this.#saved = text;
    });
  }

  get #statePath(): string {
    return `${this.parts.runDir}/guard.json`;
  }

  /** A failure of one job must not keep the guard from the others. */
  #attempt<Result>(what: string, work: () => Result): Result | undefined {
    try {
      const result = work();
      this.#noteFailure(what, undefined);
      return result;
    } catch (error) {
      this.#noteFailure(what, messageOf(error));
      return undefined;
    }
  }

  /** A failure is on the Node, where `status` finds it, until the same job succeeds. */
  #noteFailure(what: string, reason: string | undefined): void {
    if (reason) this.#failures.set(what, `the guard cannot ${what}: ${reason}`);
    else if (!this.#failures.delete(what)) return;
    const messages = [...this.#failures.values()];
    this.parts.status.logOnce("guard failures", "error", messages);
    this.parts.status.setProblem("guard", messages.join("; ") || undefined);
  }
}

/**
 * A container that starts while the plugin is down would keep plain device nodes, which reach whichever device takes
 * their numbers. The device plugin API makes it wait. DRA does not, so a claim mounts a file that ends with this process.
 */
function whilePluginRuns(): Mount {
  return { hostPath: `/proc/${readlinkSync("/proc/self")}/oom_score`, containerPath: "/dev/hwlabel/.present/plugin" };
}
