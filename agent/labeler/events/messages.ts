import type { Departure } from "../../core/inventory/annotation.ts";
import { seatOf } from "../../core/inventory/departures.ts";
import type { InventoryEntry } from "../../core/inventory/entry.ts";
import type { EventRecord } from "../../core/kube/requests.ts";
import type { Shortfall } from "../absences/shortfalls.ts";

/** The key determines the Event's name, so a retry cannot make a duplicate. */
export type NodeEvent = EventRecord & { readonly key: string };

export function arrivalEvent(entry: InventoryEntry, at: string): NodeEvent {
  const message = `${describe(entry)} arrived at ${entry.port}`;
  return { type: "Normal", reason: "DeviceAdded", message, at, key: at + seatOf(entry) };
}

export function departureEvent({ entry, leftAt, unobserved }: Departure): NodeEvent {
  const place = entry.port ? ` ${entry.port}` : "";
  const message = `${describe(entry)} has left${place}${unobserved ? ", while no agent was running" : ""}`;
  return { type: "Normal", reason: "DeviceRemoved", message, at: leftAt, key: leftAt + seatOf(entry) };
}

export function shortfallEvent({ name, expected, missing }: Shortfall, at: string): NodeEvent {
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
