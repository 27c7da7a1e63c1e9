import type { OfferedDevice } from "../discovery/device-registry.ts";
import { overlap } from "../discovery/observed-devices.ts";
import type { KnownDevice } from "../discovery/recognise.ts";
import { type Allocation, keyOfShare, type PluginApi } from "./allocations.ts";

/** What the kubelet or the scheduler hands out: a device has one for each holder that it may have. */
export interface Share {
  /** A DNS label that lasts as long as the device's key. */
  readonly id: string;
  readonly name: string;
  readonly device: OfferedDevice;
  /** The device is usable, and nothing conflicts. */
  readonly available: boolean;
  /** Why it may get no new holder, as the end of a sentence about its device. */
  readonly conflict?: string;
}

export interface Accounts {
  readonly api: PluginApi;
  readonly prefix: string;
  readonly holds: readonly Allocation[];
  readonly known: readonly KnownDevice[];
}

/**
 * Kubernetes counts holders by resource and ID alone. After a change of the name, the prefix, the API or `shares`,
 * it would count a device's earlier holders nowhere, so their shares are kept back until they have gone.
 */
export function sharesOf(device: OfferedDevice, { api, prefix, holds, known }: Accounts): Share[] {
  const { key, offer } = device;
  const itself = known.find((other) => other.key === key);
  const kin = new Set(known.filter((other) => itself && overlap(itself, other)).map((other) => other.key)).add(key);
  const onIt = holds.filter(({ id }) => kin.has(keyOfShare(id) ?? ""));
  const foreign = onIt.find(
    (hold) => hold.api !== api || hold.resource !== `${prefix}/${offer.name}` || keyOfShare(hold.id) !== key,
  );
  const held = new Set(onIt.filter((hold) => hold !== foreign && keyOfShare(hold.id) === key).map(({ id }) => id));
  const ids = Array.from({ length: offer.shares }, (_, index) => `${key}-${index}`);
  const surplus = [...held].filter((id) => !ids.includes(id));
  const open = new Set(ids.filter((id) => !held.has(id)).slice(0, Math.max(0, offer.shares - held.size)));

  const conflictOf = (id: string): string | undefined => {
    if (foreign) return `is still held ${foreign.api === api ? `as ${foreign.resource}` : `through ${foreign.api}`}`;
    const fits = open.has(id) || (held.has(id) && held.size <= offer.shares && !surplus.includes(id));
    return fits ? undefined : `has as many holders as its ${offer.shares} shares allow`;
  };
  return [...ids, ...surplus].map((id) => {
    const conflict = conflictOf(id);
    return { id, name: offer.name, device, conflict, available: !conflict && !device.trouble };
  });
}
