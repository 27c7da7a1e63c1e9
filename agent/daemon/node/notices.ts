import type { Departure } from "../../inventory/annotation.ts";
import { seatOf } from "../../inventory/departures.ts";
import type { InventoryEntry } from "../../inventory/entry.ts";
import type { EventRecord } from "../../kube/requests/events.ts";
import type { Shortfall } from "./shortfalls.ts";

/** The key makes a second try harmless. */
export type KeyedNotice = EventRecord & { readonly key: string };

export function arrivalNotice(entry: InventoryEntry, at: string): KeyedNotice {
  const message = `${describe(entry)} arrived at ${entry.port}`;
  return { type: "Normal", reason: "DeviceAdded", message, at, key: at + seatOf(entry) };
}

export function departureNotice({ entry, leftAt, unobserved }: Departure): KeyedNotice {
  const place = entry.port ? ` ${entry.port}` : "";
  const message = `${describe(entry)} has left${place}${unobserved ? ", while no agent was running" : ""}`;
  return { type: "Normal", reason: "DeviceRemoved", message, at: leftAt, key: leftAt + seatOf(entry) };
}

export function shortfallNotice({ name, expected, missing }: Shortfall, at: string): KeyedNotice {
  const counts = `${expected} expected, ${expected - missing} present`;
  const common = { at, key: `${at} ${name} ${missing}` };
  return missing > 0
    ? { type: "Warning", reason: "DeviceMissing", message: `${name} is missing: ${counts}`, ...common }
    : { type: "Normal", reason: "DeviceRestored", message: `${name} is back: ${counts}`, ...common };
}

function describe({ bus, vendorId, productId, product, names }: InventoryEntry): string {
  const details = [product?.slice(0, 126), names?.join(", ")].filter(Boolean).join("; ");
  return `${bus} device${vendorId ? ` ${vendorId}:${productId}` : ""}${details ? ` (${details})` : ""}`;
}
