// Decides what happens to each running container. Everything that touches one is behind `Containers`.
import { messageOf } from "../../core/text/errors.ts";
import type { DeviceLink } from "../container/device-nodes.ts";
import type { ContainerCgroup } from "./cgroups.ts";
import { type Entry, entriesFor, type WriteResult } from "./container-files.ts";
import type { FilterRules } from "./filters.ts";
import type { HeldFile, Identity } from "./markers.ts";

/** What can be done to the node's containers. A step that this node does not allow throws, and says why. */
export interface Containers {
  readonly identify: (container: ContainerCgroup) => Identity | "starting" | undefined;
  readonly isWrapped: (cgroup: string) => boolean;
  /** Returns whether the runtime's own filter was the only one until now. */
  readonly enforce: (cgroup: string, rules: FilterRules) => boolean;
  /** Undefined if the container has no process. */
  readonly write: (container: Container, entries: readonly Entry[]) => WriteResult | undefined;
  readonly hasOpen: (cgroup: string, numbers: readonly string[]) => Promise<boolean>;
  readonly end: (cgroup: string) => void;
  /** Whether any device of the node has this number. */
  readonly isInUse: (number: string) => boolean;
}

/** A container, and what the guard has done to it. This is saved, so that the next plugin goes on from there. */
export interface Container extends ContainerCgroup, Identity {
  /** The numbers of its devices at the last pass, all of which it may have opened. */
  numbers: readonly string[];
  /** Numbers that it has lost, but may have opened when they were already another device's. */
  suspects: readonly string[];
  /** Its filter is left as the runtime made it until a number changes. */
  isWrapped: boolean;
  /** The files whose paths are links. */
  linked: readonly string[];
  /** The entries that were last written in full, as JSON. */
  written?: string;
  transient: readonly string[];
  /** Why it cannot be followed. */
  notFollowed?: string;
  /** Why it must end. */
  ending?: string;
  /** Why the last try to end it failed. */
  notEnded?: string;
}

export interface Pass {
  readonly cgroups: readonly ContainerCgroup[];
  /** By `KEY.SLOT`. A file that is away has none. */
  readonly links: ReadonlyMap<string, DeviceLink>;
  /** A device has arrived that the plugin has not recognised yet. It may be a holder's own, back at its old number. */
  readonly isSettling: boolean;
  readonly now: number;
}

export interface HoldersParts {
  readonly containers: Containers;
  /** Is called before any filter allows a new number. */
  readonly save: () => void;
  /** Asks for another pass. */
  readonly wake: () => void;
}

// Far longer than the kubelet waits for a container to be created. A cgroup that shows no name by then is a sandbox.
const IDENTIFY_MS = 5 * 60_000;

export class Holders {
  /** Whether the last pass met a container that the runtime is still setting up. */
  isAnyStarting = false;
  /** Why the last pass could not identify some container. */
  unread: string | undefined;
  #known: Map<string, Container>;
  /** When each cgroup that has shown no name was first seen, and whether it has been given up as a sandbox. */
  #unnamed = new Map<string, { readonly since: number; readonly isSandbox: boolean }>();
  readonly #searching = new Set<string>();

  constructor(
    private readonly parts: HoldersParts,
    saved: readonly Container[],
  ) {
    this.#known = new Map(saved.map((container) => [container.cgroup, container]));
  }

  /** Every running container of a pod, whether or not it holds a device. */
  get all(): Container[] {
    return [...this.#known.values()];
  }

  /** All filters come before any files: they are what holds if a container has tampered with its /dev. */
  update(pass: Pass): void {
    this.#discover(pass);
    const holders = this.all.filter(({ files }) => files.length > 0);
    for (const holder of holders) noteNumbers(holder, pass.links);
    this.parts.save();
    const filterProblems = holders.map((holder) => this.#renewFilter(holder));
    for (const [index, holder] of holders.entries()) {
      if (filterProblems[index]) this.#end(holder, filterProblems[index]);
    }
    for (const [index, holder] of holders.entries()) {
      holder.notFollowed = filterProblems[index] ?? this.#renewFiles(holder, pass.links);
      if (holder.ending) this.#end(holder, holder.ending);
      else this.#checkOpenFiles(holder, pass.isSettling);
    }
  }

  #discover({ cgroups, now }: Pass): void {
    const known = new Map<string, Container>();
    const unnamed = new Map<string, { since: number; isSandbox: boolean }>();
    this.unread = undefined;
    this.isAnyStarting = false;
    for (const { cgroup, podUid } of cgroups) {
      const container = this.#known.get(cgroup);
      const { since = now, isSandbox = false } = this.#unnamed.get(cgroup) ?? {};
      if (container) known.set(cgroup, container);
      else if (isSandbox) unnamed.set(cgroup, { since, isSandbox });
      else {
        try {
          const identity = this.parts.containers.identify({ cgroup, podUid });
          if (identity === "starting") this.isAnyStarting = true;
          else if (identity) known.set(cgroup, untouched({ cgroup, podUid }, identity));
          else unnamed.set(cgroup, { since, isSandbox: now - since > IDENTIFY_MS });
        } catch (error) {
          this.unread ??= `${messageOf(error)}, in the pod ${podUid}`;
        }
      }
    }
    this.#known = known;
    this.#unnamed = unnamed;
  }

  /** Returns what went wrong. */
  #renewFilter(holder: Container): string | undefined {
    const given = givenNumbers(holder.files);
    const allow = holder.numbers;
    const refuse = given.filter((number) => !allow.includes(number));
    const isAsGiven = refuse.length === 0 && allow.length === given.length;
    const { containers } = this.parts;
    if (holder.isPrivileged) return undefined;
    try {
      // An earlier plugin may have wrapped it, and failed to save that.
      if (isAsGiven && !holder.isWrapped && !containers.isWrapped(holder.cgroup)) return undefined;
      const wasOpen = containers.enforce(holder.cgroup, { allow, refuse });
      holder.isWrapped = true;
      if (wasOpen) holder.suspects = union(holder.suspects, refuse);
      return undefined;
    } catch (error) {
      // A filter that only lacks a file that has appeared since the start, as when a driver binds, does no harm.
      return refuse.length > 0 || holder.isWrapped ? messageOf(error) : undefined;
    }
  }

  /** Returns what went wrong. If that leaves a path out of date, the holder must end. */
  #renewFiles(holder: Container, links: Pass["links"]): string | undefined {
    const files = holder.files.map((file) => ({ ...file, link: links.get(file.name) }));
    const moved = files.filter(({ given, link }) => given !== link?.number);
    // A built-in device, such as a GPU, keeps the runtime's plain nodes for as long as it keeps its numbers.
    const toLink = files.filter(
      (file) => file.link?.permanence === "removable" || moved.includes(file) || holder.linked.includes(file.name),
    );
    const entries = entriesFor(toLink, new Set(files.flatMap(({ paths }) => paths)));
    const wanted = JSON.stringify(entries);
    if (toLink.length === 0 || wanted === holder.written) return undefined;

    let { problem } = holder;
    try {
      const result = problem ? undefined : this.parts.containers.write(holder, entries);
      if (!result && !problem) return undefined;
      problem ??= result?.problem;
      holder.transient = result?.transient ?? holder.transient;
    } catch (error) {
      problem = messageOf(error);
    }
    holder.linked = toLink.map(({ name }) => name);
    if (!problem) holder.written = wanted;
    else if (holder.written || moved.some(({ given }) => given)) holder.ending ??= problem;
    return problem;
  }

  /** A filter is consulted only at `open`, so it does not take back a file that was opened before it was narrowed. */
  #checkOpenFiles(holder: Container, isSettling: boolean): void {
    const { containers, wake } = this.parts;
    const { cgroup } = holder;
    if (this.#searching.has(cgroup)) return;
    // A file of a device that has left is dead, and harmless.
    holder.suspects = holder.suspects.filter(
      (number) => !holder.numbers.includes(number) && containers.isInUse(number),
    );
    const { suspects } = holder;
    if (suspects.length === 0 || isSettling) return;
    this.#searching.add(cgroup);
    void containers
      .hasOpen(cgroup, suspects)
      .then(
        (isOpen) => (isOpen ? "it has another device open" : undefined),
        (error: unknown) => `it may have another device open, and its files cannot be read: ${messageOf(error)}`,
      )
      .then((reason) => {
        this.#searching.delete(cgroup);
        holder.suspects = holder.suspects.filter((number) => !suspects.includes(number));
        holder.ending ??= reason;
        wake();
      });
  }

  #end(holder: Container, reason: string): void {
    holder.ending ??= reason;
    try {
      this.parts.containers.end(holder.cgroup);
      holder.notEnded = undefined;
    } catch (error) {
      holder.notEnded = messageOf(error);
    }
  }
}

function untouched(cgroup: ContainerCgroup, identity: Identity): Container {
  const { files } = identity;
  const transient = files.map(({ kernelName }) => kernelName).filter((name) => name !== undefined);
  return {
    ...cgroup,
    ...identity,
    numbers: givenNumbers(files),
    suspects: [],
    isWrapped: false,
    linked: [],
    transient,
  };
}

function noteNumbers(holder: Container, links: Pass["links"]): void {
  const current = holder.files.map(({ name }) => links.get(name)?.number).filter((number) => number !== undefined);
  const lost = holder.numbers.filter((number) => !current.includes(number));
  holder.suspects = union(holder.suspects, lost);
  holder.numbers = [...new Set(current)];
}

function givenNumbers(files: readonly HeldFile[]): string[] {
  return [...new Set(files.map(({ given }) => given).filter((number) => number !== undefined))];
}

function union(some: readonly string[], others: readonly string[]): string[] {
  return [...new Set([...some, ...others])];
}
