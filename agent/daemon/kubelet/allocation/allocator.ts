import { Failure } from "../../../text/errors.ts";
import { type ContainerEdits, containerEdits } from "../container/container-edits.ts";
import type { DeviceNodes } from "../container/device-nodes.ts";
import type { DeviceState } from "../device-state.ts";
import { filesHeld, UNREADABLE } from "../discovery/device-registry.ts";
import { type Allocation, keyOfShare } from "./allocations.ts";
import type { HolderSync } from "./holder-sync.ts";
import { describeShare, type Share } from "./shares.ts";

/** Answers the kubelet's requests for shares, under either API. */
export class Allocator {
  /** How often a container was refused its device, by offered name. */
  readonly refusals = new Map<string, number>();

  constructor(
    private readonly state: DeviceState,
    private readonly holders: HolderSync,
    private readonly nodes: DeviceNodes,
  ) {}

  /** Reads the devices and their holders again, since a kernel event can be late or lost. */
  async refresh(): Promise<void> {
    await Promise.all([this.state.rescan(), this.holders.sync()]);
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

  /** Records all the shares of one container or claim, or none. A device that has just left may still be allocated. */
  allocate(ids: readonly string[], claim?: string, taken?: readonly string[]): ContainerEdits {
    const { allocations } = this.state;
    const added = ids.map((id): Allocation => {
      const share = this.#share(id);
      const { allocation: before, resource, conflict, device } = share;
      if (before && before.claim !== claim) throw this.#refusal(share, "is held by another claim");
      if (conflict && !(before && claim)) throw this.#refusal(share, conflict);
      if (device.files.length === 0) throw this.#refusal(share, `${device.trouble}`);
      return { id, api: allocations.api, resource, claim, slots: device.files.map(({ slot }) => slot), taken };
    });
    for (const allocation of added) allocations.add(allocation);
    this.state.publish();
    return this.editsFor(ids, taken);
  }

  release(claim: string): void {
    this.state.allocations.release(claim);
    this.state.publish();
  }

  editsFor(ids: readonly string[], taken?: readonly string[]): ContainerEdits {
    const shares = new Map(ids.toSorted().map((id) => [keyOfShare(id), this.#share(id)]));
    const devices = [...shares.values()].map(({ device, allocation }) => ({
      ...device,
      files: filesHeld(device, allocation?.slots ?? []),
    }));
    return containerEdits(devices, this.state, this.nodes, taken);
  }

  #faultOf({ device: { key, trouble, files }, allocation }: Share): string | undefined {
    const slots = [...files.map(({ slot }) => slot), ...(allocation?.slots ?? [])];
    const lost = slots.find((slot) => !this.nodes.leadsToDevice(key, slot));
    return trouble ?? (lost && `no longer has its file ${lost}; if that is meant, delete the pod`);
  }

  #notOffered(id: string): string {
    return `the device ${keyOfShare(id) ?? id} is not offered on this node${this.state.shares ? "" : " yet"}`;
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
