import { KEY_PATTERN } from "../discovery/recognise.ts";

export const PLUGIN_APIS = ["device-plugin", "dra"] as const;
export type PluginApi = (typeof PLUGIN_APIS)[number];

/** One share of a device that a pod has. */
export interface Allocation {
  /** The device's key, a dash, and the number of the share. */
  readonly id: string;
  readonly api: PluginApi;
  /** `hwlabel/zigbee`, under either API. Empty for a claim that only the kubelet's list has told of. */
  readonly resource: string;
  readonly claim?: string;
  /** The files that it was given, which its container needs at every start. */
  readonly slots: readonly string[];
  /** The paths that other claims of its container had by then. */
  readonly taken?: readonly string[];
}

const SHARE_ID = new RegExp(`^(${KEY_PATTERN.source})-\\d+$`);
// A new holder is listed a moment after it is admitted, and a kubelet that has just started lists its pods one by one.
const UNLISTED_MS = 5000;

export function keyOfShare(id: string): string | undefined {
  return SHARE_ID.exec(id)?.[1];
}

/** Who has what. The device plugin API never says that a pod has ended, so such a hold lasts until the kubelet stops listing it. */
export class Allocations {
  #unlistedSince = new Map<Allocation, number>();

  constructor(
    public all: readonly Allocation[],
    private readonly api: PluginApi,
  ) {}

  /** When the kubelet's list could next end a hold that it has left out. */
  get dueAt(): number | undefined {
    return this.#unlistedSince.size > 0 ? Math.min(...this.#unlistedSince.values()) + UNLISTED_MS : undefined;
  }

  readonly isHeld = (key: string): boolean => this.all.some(({ id }) => keyOfShare(id) === key);

  add(hold: Allocation): void {
    this.all = [...this.all.filter((other) => !isSame(other, hold)), hold];
  }

  release(claim: string): void {
    this.all = this.all.filter((hold) => hold.claim !== claim);
  }

  reconcile(listed: readonly Allocation[], now: number): void {
    // The kubelet tells a running DRA driver when each claim begins and ends.
    const followsList = (hold: Allocation): boolean => hold.api !== "dra" || this.api !== "dra";
    const unlisted = this.all.filter(
      (hold) => (followsList(hold) || !hold.claim) && !listed.some((other) => isSame(other, hold)),
    );
    const since = unlisted.map((hold) => [hold, this.#unlistedSince.get(hold) ?? now] as const);
    this.#unlistedSince = new Map(since.filter(([, time]) => now - time < UNLISTED_MS));
    this.all = this.all.filter((hold) => !unlisted.includes(hold) || this.#unlistedSince.has(hold));
    for (const hold of listed)
      if (keyOfShare(hold.id) && followsList(hold) && !this.all.some((other) => isSame(other, hold))) this.add(hold);
  }
}

function isSame(a: Allocation, b: Allocation): boolean {
  return a.id === b.id && a.api === b.api && (a.api === "dra" || a.resource === b.resource);
}
