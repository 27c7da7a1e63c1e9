import { groupBy } from "../../../inventory/fold.ts";
import { KEY_PATTERN } from "../discovery/recognise.ts";

export const PLUGIN_APIS = ["device-plugin", "dra"] as const;
export type PluginApi = (typeof PLUGIN_APIS)[number];

/** One share of a device that a pod has. */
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
}

const SHARE_ID = new RegExp(`^(${KEY_PATTERN.source})-\\d+$`);
// A new holder is listed a moment after it is admitted, and a kubelet that has just started lists its pods one by one.
const MAX_UNLISTED_MS = 5000;

export function keyOfShare(id: string): string | undefined {
  return SHARE_ID.exec(id)?.[1];
}

/** Who has what. The device plugin API never says that a pod has ended, so its shares last while the kubelet lists them. */
export class Allocations {
  readonly #entries = new Map<string, { readonly allocation: Allocation; unlistedSince?: number }>();
  #byDevice: Map<string, Allocation[]> | undefined;

  constructor(
    saved: readonly Allocation[],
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

  release(claim: string): void {
    for (const allocation of this.all) if (allocation.claim === claim) this.#delete(allocation);
  }

  /** Takes the kubelet's list, and returns whether that changed anything. */
  reconcile(listed: readonly Allocation[], now: number): boolean {
    // The kubelet tells a running DRA driver when each claim begins and ends.
    const followsList = ({ api }: Allocation): boolean => api !== "dra" || this.api !== "dra";
    const identities = new Set(listed.map(identityOf));
    const before = JSON.stringify(this.all);
    for (const [identity, entry] of this.#entries) {
      const stays = identities.has(identity) || (entry.allocation.claim && !followsList(entry.allocation));
      entry.unlistedSince = stays ? undefined : (entry.unlistedSince ?? now);
      if (now - (entry.unlistedSince ?? now) >= MAX_UNLISTED_MS) this.#delete(entry.allocation);
    }
    for (const allocation of listed)
      if (keyOfShare(allocation.id) && followsList(allocation) && !this.#entries.has(identityOf(allocation)))
        this.add(allocation);
    return JSON.stringify(this.all) !== before;
  }

  #delete(allocation: Allocation): void {
    this.#entries.delete(identityOf(allocation));
    this.#byDevice = undefined;
  }
}

function identityOf({ id, api, resource }: Allocation): string {
  return `${id} ${api === "dra" ? api : resource}`;
}
