import type { DeviceHolder } from "../../core/inventory/allocations.ts";
import { groupBy } from "../../core/inventory/fold.ts";
import { compareText } from "../../core/text/compare.ts";
import { KEY_PATTERN } from "../discovery/recognise.ts";

export const PLUGIN_APIS = ["device-plugin", "dra"] as const;
export type PluginApi = (typeof PLUGIN_APIS)[number];

/** One share of a device that a pod has. The checkpoint stores these as they are. */
export interface Allocation {
  /** The device's key, a dash, and the number of the share. */
  readonly id: string;
  readonly api: PluginApi;
  /** `hwlabel/zigbee`, under either API. Empty for a claim that is known only from the kubelet's list. */
  readonly resource: string;
  readonly claim?: string;
  /** The files that it was given, which its container needs at every start. */
  readonly slots: readonly string[];
  /** The paths that other claims of its container already had. */
  readonly taken?: readonly string[];
  /** In a claim that the scheduler made from `limits`: which of the pod's containers asked for it. */
  readonly requester?: string;
  /** A claim's paths in its containers, by slot. The kernel's own name for a file is not among them. */
  readonly paths?: Readonly<Record<string, readonly string[]>>;
  /** The checkpoint was lost or behind, so the key may now belong to a twin, unless the device is in this place. */
  readonly unconfirmed?: { readonly exceptAt?: string };
  /** The containers that the kubelet lists for it. Undefined until the kubelet has had time to list them. */
  readonly holders?: readonly DeviceHolder[];
  /** The `namespace/name` of a claim with admin access, which is given the device without taking the share. */
  readonly adminClaim?: string;
  /** The UIDs, by name, of the pods that a claim was reserved for when it was prepared. */
  readonly podUids?: Readonly<Record<string, string>>;
  /** Its containers get the guard's marker. Those that an earlier release admitted have none. */
  readonly marked?: boolean;
}

/** A share that a container is seen to have. */
export interface ListedShare extends Pick<Allocation, "id" | "api" | "resource"> {
  /** `namespace/name` */
  readonly claimName?: string;
  /** Absent for an init container, which only the guard sees. */
  readonly holder?: DeviceHolder;
}

const SHARE_ID = new RegExp(`^(${KEY_PATTERN.source})-\\d+$`);
// A new holder is listed a moment after it is admitted, and a kubelet that has just started lists its pods one by one.
const MAX_UNLISTED_MS = 5000;

export function keyOfShare(id: string): string | undefined {
  return SHARE_ID.exec(id)?.[1];
}

export function nameOfHolder({ namespace, pod, container }: DeviceHolder): string {
  return `${namespace}/${pod}/${container}`;
}

/** Who has what. The device plugin API never says that a pod has ended, so its shares last while the kubelet lists them. */
export class Allocations {
  #listed = false;
  readonly #entries = new Map<string, { allocation: Allocation; unlistedSince?: number }>();
  #byDevice: Map<string, Allocation[]> | undefined;

  constructor(
    saved: readonly Allocation[],
    /** The keys of the devices that the checkpoint had. */
    private readonly savedKeys: ReadonlySet<string>,
    readonly api: PluginApi,
  ) {
    for (const allocation of saved) this.add(allocation);
  }

  /** False until the kubelet's first list. Until then it may have holders that the checkpoint lacks. */
  get listed(): boolean {
    return this.#listed;
  }

  get all(): Allocation[] {
    return [...this.#entries.values()].map(({ allocation }) => allocation);
  }

  /** When the kubelet's list could next end an allocation that it has left out. */
  get dueAt(): number | undefined {
    const times = [...this.#entries.values()]
      .map(({ unlistedSince }) => unlistedSince)
      .filter((time) => time !== undefined);
    return times.length > 0 ? Math.min(...times) + MAX_UNLISTED_MS : undefined;
  }

  ofDevice(key: string): readonly Allocation[] {
    this.#byDevice ??= groupBy(this.all, ({ id }) => keyOfShare(id) ?? "");
    return this.#byDevice.get(key) ?? [];
  }

  readonly isHeld = (key: string): boolean => this.ofDevice(key).length > 0;

  /** Replaces the allocation of the same share, if there is one. */
  add(allocation: Allocation): void {
    this.#entries.set(identityOf(allocation), { allocation });
    this.#byDevice = undefined;
  }

  release(claim: string): void {
    for (const allocation of this.all) if (allocation.claim === claim) this.#delete(allocation);
  }

  /** Takes the kubelet's list, with an item for each container and share. Returns whether that changed anything. */
  reconcile(list: readonly ListedShare[], now: number): boolean {
    const before = JSON.stringify([this.#listed, this.all]);
    const identityOfListed = (share: ListedShare): string => {
      const asAdmin = identityOf({ ...share, adminClaim: share.claimName });
      return this.#entries.has(asAdmin) ? asAdmin : identityOf(share);
    };
    const listed = groupBy(list, identityOfListed);
    for (const [identity, [share]] of listed) if (share && !this.#entries.has(identity)) this.#adopt(share);
    this.#listed = true;

    for (const [identity, entry] of this.#entries) {
      const { allocation } = entry;
      const shares = listed.get(identity);
      // The kubelet tells a running DRA driver when a claim ends, and never lists one that only init containers use.
      const outlastsList = this.api === "dra" && !!allocation.claim;
      if (shares || (outlastsList && allocation.holders?.length === 0)) {
        const holders = (shares ?? []).map(({ holder }) => holder).filter((holder) => holder !== undefined);
        this.add({ ...allocation, holders: withFirstSeen(holders, allocation.holders) });
      } else if (entry.unlistedSince === undefined) entry.unlistedSince = now;
      else if (now - entry.unlistedSince >= MAX_UNLISTED_MS) {
        if (outlastsList) this.add({ ...allocation, holders: [] });
        else this.#delete(allocation);
      }
    }
    return JSON.stringify([this.#listed, this.all]) !== before;
  }

  #adopt({ id, api, resource }: ListedShare): void {
    const key = keyOfShare(id);
    // A later list could bring back a claim that was unprepared while the list was on its way.
    if (!key || (this.#listed && api === "dra" && this.api === "dra")) return;
    const isConfirmed = this.#listed || this.savedKeys.has(key);
    this.add({ id, api, resource, slots: [], unconfirmed: isConfirmed ? undefined : {} });
  }

  #delete(allocation: Allocation): void {
    this.#entries.delete(identityOf(allocation));
    this.#byDevice = undefined;
  }
}

/** In a fixed order, as the kubelet's own changes from one list to the next. */
function withFirstSeen(holders: readonly DeviceHolder[], before: readonly DeviceHolder[] = []): DeviceHolder[] {
  const byName = new Map(holders.map((holder) => [nameOfHolder(holder), holder]));
  for (const holder of before) if (byName.has(nameOfHolder(holder))) byName.set(nameOfHolder(holder), holder);
  return [...byName.values()].sort((a, b) => compareText(nameOfHolder(a), nameOfHolder(b)));
}

/** A share has one allocation under each resource and one for a claim, beside any number for admin claims. */
function identityOf({
  id,
  api,
  resource,
  adminClaim,
}: Pick<Allocation, "id" | "api" | "resource" | "adminClaim">): string {
  return api === "dra" ? `${id} claim ${adminClaim ?? ""}` : `${id} ${resource}`;
}
