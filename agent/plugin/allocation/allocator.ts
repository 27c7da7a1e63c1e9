import type { PlacedFile } from "../../core/offers/container-paths.ts";
import { Failure } from "../../core/text/errors.ts";
import { type ContainerEdits, containerEdits, placeFiles } from "../container/container-edits.ts";
import type { DeviceNodes } from "../container/device-nodes.ts";
import type { DeviceState } from "../device-state.ts";
import { UNREADABLE } from "../discovery/device-registry.ts";
import { type Allocation, keyOfShare } from "./allocations.ts";
import type { HolderSync } from "./holder-sync.ts";
import { describeShare, type Share } from "./shares.ts";
import { UNCONFIRMED } from "./unconfirmed.ts";

export type ShareRequest = Pick<Allocation, "id" | "claim" | "taken" | "requester">;

/** Answers the kubelet's requests for shares, under either API. */
export class Allocator {
  /** How often a container was refused its device, by offered name. */
  readonly refusals = new Map<string, number>();
  /** Set by `liveReplug`, which adds to what each container gets. */
  extendEdits: ((ids: readonly string[], edits: ContainerEdits) => ContainerEdits) | undefined;

  constructor(
    private readonly state: DeviceState,
    private readonly holders: HolderSync,
    private readonly nodes: DeviceNodes,
  ) {}

  /** Reads the devices and their holders again, since a kernel event can be late or lost. */
  async refresh(): Promise<void> {
    await Promise.all([this.state.rescan(), this.holders.sync()]);
    await this.state.flush();
  }

  /** Throws unless each share's paths lead to its device at this moment. */
  check(ids: readonly string[]): void {
    for (const share of ids.map((id) => this.#share(id))) {
      const fault = this.#faultOf(share) ?? (share.device.unread && UNREADABLE);
      if (fault) throw this.#refusal(share, fault);
    }
  }

  /** Why the paths lead nowhere, if they do. Unlike `check`, it counts no refusal and accepts an incomplete scan. */
  obstacle(ids: readonly string[]): string | undefined {
    for (const id of ids) {
      const share = this.state.shares?.get(id);
      const fault = share && this.#faultOf(share);
      if (!share || fault) return share ? describeShare(share, `${fault}`) : this.#notOffered(id);
    }
    return undefined;
  }

  /** The device plugin's `check` at a container's start, which gives that container the current numbers or ends it. */
  checkStart(ids: readonly string[]): void {
    const { allocations, shares } = this.state;
    const held = ids.flatMap((id) => shares?.get(id)?.allocation ?? []);
    let starts = false;
    try {
      this.check(ids);
      starts = true;
    } finally {
      const outdated = held.filter(({ history }) => history?.length !== Number(starts));
      for (const allocation of outdated) allocations.update(allocation, { history: starts ? undefined : [] });
      if (outdated.length > 0) this.state.publish();
    }
  }

  /**
   * Records all the shares of one container or claim, or throws and records none. The promise resolves once they are on
   * the disk. A device that has just left may still be allocated.
   */
  allocate(requests: readonly ShareRequest[]): Promise<void> {
    const { allocations } = this.state;
    const added = requests.flatMap((request): Allocation[] => {
      const share = this.#share(request.id);
      const { allocation: before, resource, conflict, device } = share;
      if (before?.claim && before.claim !== request.claim) throw this.#refusal(share, "is held by another claim");
      if (before?.claim) return [];
      if (conflict) throw this.#refusal(share, conflict);
      if (device.files.length === 0 || device.cause === "unconfirmed") throw this.#refusal(share, `${device.trouble}`);
      return [{ ...request, api: allocations.api, resource, slots: device.files.map(({ slot }) => slot) }];
    });
    for (const allocation of added) allocations.add(allocation);
    return this.#commit();
  }

  /** Resolves once the claim's end is on the disk. Until then a restart would bring the claim back. */
  release(claim: string): Promise<void> {
    this.state.allocations.release(claim);
    return this.#commit();
  }

  /** What a container gets for these shares. By default, their files are placed as for a new holder. */
  editsFor(ids: readonly string[], placed?: readonly PlacedFile[]): ContainerEdits {
    const devices = [...new Set(ids.toSorted().map((id) => this.#share(id).device))];
    const { offers, sysfs } = this.state;
    const edits = containerEdits(placed ?? placeFiles(devices, offers), devices, sysfs, this.nodes);
    return this.extendEdits?.(ids, edits) ?? edits;
  }

  async #commit(): Promise<void> {
    this.state.publish();
    const failure = await this.state.flush();
    if (failure) throw new Failure(`cannot save what is held: ${failure}`);
  }

  #faultOf({ device: { key, trouble, files }, allocation }: Share): string | undefined {
    const slots = [...files.map(({ slot }) => slot), ...(allocation?.slots ?? [])];
    const lost = slots.find((slot) => !this.nodes.leadsToDevice(key, slot));
    return trouble ?? (lost && `no longer has its file ${lost}; if that is meant, delete the pod`);
  }

  #notOffered(id: string): string {
    const key = keyOfShare(id) ?? id;
    if (this.state.allocations.ofDevice(key).some(({ unconfirmed }) => unconfirmed && !unconfirmed.exceptAt))
      return `the device ${key} ${UNCONFIRMED}`;
    return `the device ${key} is not offered on this node${this.state.shares ? "" : " yet"}`;
  }

  #share(id: string): Share {
    const share = this.state.shares?.get(id);
    if (share) return share;
    throw new Failure(this.#notOffered(id));
  }

  #refusal(share: Share, predicate: string): Failure {
    this.refusals.set(share.name, (this.refusals.get(share.name) ?? 0) + 1);
    return new Failure(describeShare(share, predicate));
  }
}
