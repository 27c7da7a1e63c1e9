import type { PlacedFile } from "../core/offers/container-paths.ts";
import { Failure } from "../core/text/errors.ts";
import { type Allocation, keyOfShare } from "./allocation/allocations.ts";
import { type ContainerEdits, containerEdits, placeFiles } from "./container/container-edits.ts";
import type { DeviceNodes } from "./container/device-nodes.ts";
import type { AppliedPlan, Controller } from "./controller.ts";
import { NOT_READ } from "./discovery/device-registry.ts";
import type { Guard } from "./guard/guard.ts";
import type { HolderSync } from "./holder-sync.ts";
import { describeShare, type Plan, problemOfUnoffered, type Share } from "./plan.ts";

export type ShareRequest = Omit<Allocation, "api" | "resource" | "slots" | "marked" | "unconfirmed" | "holders">;

export interface EditParts {
  readonly nodes: DeviceNodes;
  readonly guard: Guard;
}

/** Answers the kubelet's requests for shares, under either API. What it throws is shown in the pod's events. */
export class Allocator {
  readonly #refusals = new Map<string, number>();

  constructor(private readonly parts: EditParts & { readonly controller: Controller; readonly holders: HolderSync }) {}

  /** How often a container was refused a device of this name. */
  refusalsOf(name: string): number {
    return this.#refusals.get(name) ?? 0;
  }

  /** Reads the devices and their holders again, since a kernel event can be late or lost. */
  async refresh(): Promise<void> {
    const { controller, holders } = this.parts;
    await Promise.all([controller.rescan(), holders.sync()]);
    await controller.flush();
  }

  /** Throws unless each share's paths lead to its device at this moment. */
  check(ids: readonly string[]): Share[] {
    return ids.map((id) => {
      const share = shareIn(this.#plan, id);
      const problem = whyPathsFail(share, this.parts.nodes) ?? (share.device.unread && NOT_READ.message);
      if (problem) throw this.#refusal(share, problem);
      return share;
    });
  }

  /**
   * Records all the shares of one container or claim, or throws and records none. The promise resolves once they are on
   * the disk. A device that has just left may still be allocated.
   */
  allocate(requests: readonly ShareRequest[]): Promise<void> {
    const { api, allocations } = this.#plan;
    const preparedClaims = new Set(allocations.map(({ claim }) => claim));
    const added = requests
      .filter(({ claim }) => !claim || !preparedClaims.has(claim))
      .map((request): Allocation => {
        const share = shareIn(this.#plan, request.id);
        const problem = whyNotAllocatable(share, request);
        if (problem) throw this.#refusal(share, problem);
        const slots = share.device.files.map(({ slot }) => slot);
        return { ...request, api, resource: share.resource, slots, marked: true };
      });
    for (const allocation of added) this.parts.controller.allocations.add(allocation);
    return this.#commit();
  }

  /** Resolves once the claim's end is on the disk. Until then a restart would bring the claim back. */
  release(claim: string): Promise<void> {
    this.parts.controller.allocations.release(claim);
    return this.#commit();
  }

  editsFor(ids: readonly string[]): ContainerEdits {
    return editsFor(this.#plan, ids, this.parts);
  }

  get #plan(): AppliedPlan {
    const { plan } = this.parts.controller;
    if (!plan) throw new Failure("the plugin has not confirmed its devices yet");
    return plan;
  }

  async #commit(): Promise<void> {
    const { controller } = this.parts;
    controller.sync();
    const failure = await controller.flush();
    if (failure) throw new Failure(`cannot save what is held: ${failure}`);
  }

  #refusal(share: Share, predicate: string): Failure {
    this.#refusals.set(share.name, this.refusalsOf(share.name) + 1);
    return new Failure(describeShare(share, predicate));
  }
}

/** What a container gets for these shares. By default, their files are placed as for a new holder. */
export function editsFor(
  plan: AppliedPlan,
  ids: readonly string[],
  { nodes, guard }: EditParts,
  placed?: readonly PlacedFile[],
): ContainerEdits {
  const devices = [...new Set(ids.toSorted().map((id) => shareIn(plan, id).device))];
  return guard.editsFor(ids, containerEdits(placed ?? placeFiles(devices, plan.offers), devices, plan.sysfs, nodes));
}

/** A sentence that says why an allocation's paths lead nowhere, if they do. Unlike `check`, it accepts an unread device. */
export function whyUnusable(plan: Plan, allocation: Allocation, nodes: DeviceNodes): string | undefined {
  const share = plan.shares.get(allocation.id);
  if (!share) return describeUnoffered(plan, allocation.id);
  const problem = whyPathsFail({ ...share, allocation }, nodes);
  return problem && describeShare(share, problem);
}

function shareIn(plan: Plan, id: string): Share {
  const share = plan.shares.get(id);
  if (!share) throw new Failure(describeUnoffered(plan, id));
  return share;
}

function describeUnoffered(plan: Plan, id: string): string {
  const key = keyOfShare(id) ?? id;
  return `the device ${key} ${problemOfUnoffered(key, plan).message}`;
}

function whyPathsFail({ device, allocation }: Share, nodes: DeviceNodes): string | undefined {
  if (device.problem) return device.problem.message;
  const slots = [...device.files.map(({ slot }) => slot), ...(allocation?.slots ?? [])];
  const lost = slots.find((slot) => !nodes.leadsToDevice(device.key, slot));
  return lost && `no longer has its file ${lost}; if that is meant, delete the pod`;
}

function whyNotAllocatable({ allocation, problem, device }: Share, request: ShareRequest): string | undefined {
  if (!request.adminClaim) {
    if (allocation?.claim) return "is held by another claim";
    if (problem) return problem.message;
  }
  // The kubelet's news of an unplug may be late. It then admits the pod, whose container waits for the device.
  const mayReturn = device.files.length > 0 && !["unconfirmed", "withheld"].includes(device.problem?.cause ?? "");
  return mayReturn ? undefined : (device.problem ?? NOT_READ).message;
}
