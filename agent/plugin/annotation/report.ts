import type { DeviceHolder, DeviceProblem, NodeAllocations, ReportedDevice } from "../../core/inventory/allocations.ts";
import { canonical, entryOf, type InventoryEntry, withoutSerial } from "../../core/inventory/entry.ts";
import { groupBy } from "../../core/inventory/fold.ts";
import { type Allocation, keyOfShare, nameOfHolder } from "../allocation/allocations.ts";
import type { Share } from "../allocation/shares.ts";
import type { Staleness } from "../allocation/staleness.ts";
import { UNCONFIRMED } from "../allocation/unconfirmed.ts";
import type { DeviceState } from "../device-state.ts";

type Problem = Omit<DeviceProblem, "since">;

/** What the annotation should say. `previous` supplies what a restart forgets: where a device was, and since when. */
export function reportAllocations(
  state: DeviceState,
  staleness: Staleness,
  previous: NodeAllocations | undefined,
  withSerials: boolean,
): NodeAllocations {
  const { allocations, prefix, offers, runtimeRefusal } = state;
  const sharesByKey = groupBy(state.shares?.values() ?? [], ({ device }) => device.key);
  const earlier = new Map(previous?.devices.map((device) => [device.id, device]));
  // A pod can hold a device that is no longer offered.
  const keys = new Set([...sharesByKey.keys(), ...allocations.all.flatMap(({ id }) => keyOfShare(id) ?? [])]);

  const devices = [...keys].sort().map((id): ReportedDevice => {
    const [shares, held, before] = [sharesByKey.get(id) ?? [], allocations.ofDevice(id), earlier.get(id)];
    const device = shares[0]?.device;
    const entry = device?.device ? shortEntry(entryOf(device.device)) : before?.entry;
    const problem = problemOf(shares, held, runtimeRefusal);
    const since = (before?.problem?.cause === problem?.cause && before?.problem?.since) || new Date().toISOString();
    return {
      id,
      name: device?.offer.name ?? held[0]?.resource.split("/")[1] ?? before?.name ?? "",
      entry: entry && (withSerials ? entry : withoutSerial(entry)),
      shares: device?.offer.shares ?? 0,
      held: held.length,
      free: runtimeRefusal ? 0 : shares.filter(({ available, allocation }) => available && !allocation).length,
      problem: problem && { ...problem, since },
      holders: holdersOf(held, staleness),
    };
  });
  const { api } = allocations;
  return { api, prefix, liveReplug: !!staleness.follower, offers: offers.map(({ name }) => name), devices, omitted: 0 };
}

function shortEntry({ bus, vendorId, productId, product, serial, port }: InventoryEntry): InventoryEntry {
  return canonical({ bus, vendorId, productId, product, serial, port });
}

function problemOf(
  shares: readonly Share[],
  held: readonly Allocation[],
  runtimeRefusal?: string,
): Problem | undefined {
  const device = shares[0]?.device;
  if (!device)
    return held.some(({ unconfirmed }) => unconfirmed && !unconfirmed.exceptAt)
      ? { cause: "unconfirmed", message: UNCONFIRMED }
      : { cause: "unmatched", message: "is no longer offered" };
  if (device.trouble) return { cause: device.cause ?? "other", message: device.trouble };
  if (runtimeRefusal) return { cause: "no-cdi", message: `cannot be given to a claim: ${runtimeRefusal}` };
  const blocked = shares.find(({ conflictCause }) => conflictCause);
  return blocked?.conflictCause && { cause: blocked.conflictCause, message: `${blocked.conflict}` };
}

/** A container that has several shares of the device is listed once. */
function holdersOf(held: readonly Allocation[], staleness: Staleness): DeviceHolder[] {
  const holders = held.flatMap((allocation) => {
    const stale = staleness.accessOf(allocation);
    return (allocation.holders ?? []).map((holder) => ({ ...holder, stale }));
  });
  return [...new Map(holders.map((each) => [nameOfHolder(each), each])).values()];
}
