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
  readonly holders?: readonly Omit<DeviceHolder, "stale">[];
  /** The device's numbers since the container was given them, oldest first. Empty if it is known not to run. */
  readonly history?: readonly NumberPeriod[];
}

export interface NumberPeriod {
  readonly since: string;
  /** By slot, such as `c188:0`. */
  readonly numbers: Readonly<Record<string, string>>;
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
  /** False until the kubelet's first list. Until then it may have holders that the checkpoint lacks. */
  listed = false;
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

  get all(): Allocation[] {
    return [...this.#entries.values()].map(({ allocation }) => allocation);
  }

  /** When the kubelet's list could next end an allocation that it has left out. */
  get dueAt(): number | undefined {
    const times = [...this.#entries.values()].flatMap(({ unlistedSince }) => unlistedSince ?? []);
    return times.length > 0 ? Math.min(...times) + MAX_UNLISTED_MS : undefined;
  }

  ofDevice(key: string): readonly Allocation[] {
    this.#byDevice ??= groupBy(this.all, ({ id }) => keyOfShare(id) ?? "");
    return this.#byDevice.get(key) ?? [];
  }

  readonly isHeld = (key: string): boolean => this.ofDevice(key).length > 0;

  add(allocation: Allocation): void {
    this.#delete(allocation);
    this.#entries.set(identityOf(allocation), { allocation });
  }

  update(allocation: Allocation, fields: Partial<Allocation>): void {
    const entry = this.#entries.get(identityOf(allocation));
    if (!entry) return;
    entry.allocation = { ...entry.allocation, ...fields };
    this.#byDevice = undefined;
  }

  release(claim: string): void {
    for (const allocation of this.all) if (allocation.claim === claim) this.#delete(allocation);
  }

  /** Takes the kubelet's list, with an item for each container and share. Returns whether that changed anything. */
  reconcile(list: readonly Allocation[], now: number): boolean {
    const before = JSON.stringify([this.listed, this.all]);
    const listed = groupBy(list, identityOf);
    for (const allocation of list) if (!this.#entries.has(identityOf(allocation))) this.#adopt(allocation);
    this.listed = true;

    for (const [identity, entry] of this.#entries) {
      const { allocation } = entry;
      const holders = listed.get(identity)?.flatMap((item) => item.holders ?? []);
      // The kubelet tells a running DRA driver when a claim ends, and never lists one that only init containers use.
      const outlastsList = this.api === "dra" && !!allocation.claim;
      const isSettled = holders || (outlastsList && allocation.holders?.length === 0);
      entry.unlistedSince = isSettled ? undefined : (entry.unlistedSince ?? now);
      if (holders) this.update(allocation, { holders: withFirstSeen(holders, allocation.holders) });
      if (now - (entry.unlistedSince ?? now) < MAX_UNLISTED_MS) continue;
      entry.unlistedSince = undefined;
      if (outlastsList) this.update(allocation, { holders: [] });
      else this.#delete(allocation);
    }
    return JSON.stringify([this.listed, this.all]) !== before;
  }

  #adopt(allocation: Allocation): void {
    const key = keyOfShare(allocation.id);
    // A later list could bring back a claim that was unprepared while the list was on its way.
    if (!key || (this.listed && allocation.api === "dra" && this.api === "dra")) return;
    this.add(this.listed || this.savedKeys.has(key) ? allocation : { ...allocation, unconfirmed: {} });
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

function identityOf({ id, api, resource }: Allocation): string {
  return `${id} ${api === "dra" ? api : resource}`;
}
