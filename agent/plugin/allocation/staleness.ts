// A container keeps the device numbers that it started with. A replug can give its device others.
import type { StaleAccess } from "../../core/inventory/allocations.ts";
import { filesHeld, type OfferedDevice } from "../discovery/device-registry.ts";
import type { Allocation, Allocations, NumberPeriod } from "./allocations.ts";
import type { Share } from "./shares.ts";

const MAX_PERIODS = 8;

/** What `liveReplug` says of the containers that hold a share. */
export interface ReplugFollower {
  /** They reach the device whenever it is usable. */
  readonly isFollowed: (id: string) => boolean;
  readonly whyNotFollowed: (id: string) => string | undefined;
}

/** Says which running containers can no longer reach a device that is plugged in. */
export class Staleness {
  /** Set if `liveReplug` is on. */
  follower: ReplugFollower | undefined;
  /** Set under DRA: the last period after a replug in which a container of the claim is known to have started. */
  lastStartOf: ((allocation: Allocation) => NumberPeriod | undefined) | undefined;

  constructor(
    private readonly state: {
      readonly shares: ReadonlyMap<string, Share> | undefined;
      readonly allocations: Allocations;
    },
  ) {}

  /** For a reader who knows when each container started. */
  accessOf(allocation: Allocation): StaleAccess | undefined {
    const { id, api, history = [] } = allocation;
    const last = history.at(-1);
    if (!last || !this.#mayBeStale(allocation)) return undefined;
    const stale = { since: last.since, message: this.follower?.whyNotFollowed(id) };
    // The device plugin hears of each start, and begins the history again.
    if (api === "device-plugin") return this.isStale(allocation) ? stale : undefined;
    const except = history.flatMap((period, index) => {
      const next = history[index + 1];
      return next && hasSameNumbers(period, last) ? [[period.since, next.since] as const] : [];
    });
    return except.length > 0 ? { ...stale, except } : stale;
  }

  /** As far as the plugin can tell alone. */
  isStale(allocation: Allocation): boolean {
    if (!this.#mayBeStale(allocation)) return false;
    const [started, last] = [this.lastStartOf?.(allocation) ?? allocation.history?.[0], allocation.history?.at(-1)];
    return !!started && !!last && !hasSameNumbers(started, last);
  }

  #mayBeStale({ id, claim, history = [] }: Allocation): boolean {
    const device = this.state.shares?.get(id)?.device;
    if (history.length < 2 || !device || device.trouble) return false;
    if (!this.follower) return true;
    // Only one of a claim's shares of a device is followed.
    const shares = claim
      ? this.state.allocations.ofDevice(device.key).filter((other) => other.claim === claim)
      : [{ id }];
    return !shares.some((share) => this.follower?.isFollowed(share.id));
  }
}

/** Adds a period to the history of each allocation whose device has other numbers now. */
export function recordNumbers(devices: readonly OfferedDevice[], allocations: Allocations): void {
  const held = devices.flatMap((device) => allocations.ofDevice(device.key).map((each) => [each, device] as const));
  for (const [allocation, device] of held) allocations.update(allocation, { history: historyOf(allocation, device) });
}

function historyOf({ history, slots }: Allocation, device: OfferedDevice): Allocation["history"] {
  if (device.trouble || device.unread || history?.length === 0) return history;
  const given = filesHeld(device, slots).filter(({ slot }) => slots.length === 0 || slots.includes(slot));
  const numbers = Object.fromEntries(given.map(({ slot, number }) => [slot, number]));
  const [period, last] = [{ since: new Date().toISOString(), numbers }, history?.at(-1)];
  if (!history || !last) return [period];
  if (hasSameNumbers(last, period)) return history;
  // The first period stays, since a container that never restarts has its numbers.
  return [...history.slice(0, 1), ...history.slice(1).slice(2 - MAX_PERIODS), period];
}

/** A file that only one of them has is ignored: a libusb program takes files away when it detaches their driver. */
function hasSameNumbers(a: NumberPeriod, b: NumberPeriod): boolean {
  return Object.entries(a.numbers).every(([slot, number]) => (b.numbers[slot] ?? number) === number);
}
