import type { ProblemCause } from "../../core/inventory/allocations.ts";
import { overlap } from "../../core/offers/identifiers.ts";
import { describeLocation } from "../../core/offers/observed-devices.ts";
import type { OfferedDevice } from "../discovery/device-registry.ts";
import type { KnownDevice } from "../discovery/recognise.ts";
import { type Allocation, type Allocations, keyOfShare } from "./allocations.ts";

/** What the kubelet or the scheduler hands out: a device has one for each holder that it may have. */
export interface Share {
  /** A DNS label that lasts as long as the device's key. */
  readonly id: string;
  readonly name: string;
  /** `hwlabel/zigbee` */
  readonly resource: string;
  readonly device: OfferedDevice;
  /** Its holder under this API. A claim keeps its share when the device gets another name. */
  readonly allocation?: Allocation;
  /** The device is usable, and nothing conflicts. */
  readonly available: boolean;
  /** Why it may get no new holder, as the end of a sentence about its device. */
  readonly conflict?: string;
  /** Set if the conflict is a fault, and not just a device with all its shares in use. */
  readonly conflictCause?: ProblemCause;
}

export interface ShareContext {
  readonly prefix: string;
  readonly allocations: Allocations;
  readonly known: readonly KnownDevice[];
  /** While the checkpoint cannot be saved, no new holder could be recorded. */
  readonly saveFailure: string | undefined;
}

/**
 * Kubernetes counts holders by resource and ID alone. After a change of the name, the prefix, the API or `shares`,
 * it would not count a device's earlier holders, so their shares are kept back until they have gone.
 */
export function sharesOf(device: OfferedDevice, { prefix, allocations, known, saveFailure }: ShareContext): Share[] {
  const [{ key, offer }, { api }] = [device, allocations];
  const resource = `${prefix}/${offer.name}`;
  const itself = known.find((other) => other.key === key);
  const overlapping = known.filter((other) => other.key !== key && itself && overlap(itself, other));
  const isOwn = (other: Allocation): boolean =>
    other.api === api && [resource, ""].includes(other.resource) && keyOfShare(other.id) === key;
  const all = [device, ...overlapping].flatMap((each) => allocations.ofDevice(each.key));
  // A holder of another interface may have been given this one too, before the device was split.
  const reachesThis = ({ slots }: Allocation): boolean =>
    slots.length === 0 ||
    slots.includes("usb") ||
    device.files.some(({ slot, companion }) => !companion && slots.includes(slot));
  const foreign =
    all.find((allocation) => !isOwn(allocation)) ??
    device.siblings.flatMap((sibling) => allocations.ofDevice(sibling)).find(reachesThis);
  const held = new Set(all.filter(isOwn).map(({ id }) => id));
  const ids = new Set(Array.from({ length: offer.shares }, (_, index) => `${key}-${index}`));
  const open = new Set([...ids].filter((id) => !held.has(id)).slice(0, Math.max(0, offer.shares - held.size)));

  const current = new Map(
    allocations
      .ofDevice(key)
      .flatMap((each) => (each.api === api && (api === "dra" || isOwn(each)) ? [[each.id, each]] : [])),
  );

  const conflictOf = (id: string): [conflict?: string, cause?: ProblemCause] => {
    if (foreign) {
      const how = foreign.api === api ? `as ${foreign.resource || "another name"}` : `through ${foreign.api}`;
      return [`is still held ${how}`, "conflict"];
    }
    if (saveFailure && !held.has(id))
      return [`is kept back, as the checkpoint cannot be saved: ${saveFailure}`, "write-failed"];
    const fits = open.has(id) || (held.has(id) && held.size <= offer.shares && ids.has(id));
    return fits ? [] : [`has as many holders as its ${offer.shares} shares allow`];
  };
  return [...new Set([...ids, ...allocations.ofDevice(key).map(({ id }) => id)])].map((id) => {
    const [conflict, conflictCause] = conflictOf(id);
    const available = !conflict && !device.trouble;
    return { id, name: offer.name, resource, device, allocation: current.get(id), conflict, conflictCause, available };
  });
}

/** A whole sentence, such as `hwlabel/zigbee: the device 10c4:ea60 at 1-2 is not plugged in`. */
export function describeShare({ resource, device: { device, key, interfaces } }: Share, predicate: string): string {
  return `${resource}: the device ${device ? describeLocation(device, interfaces) : key} ${predicate}`;
}
