import { idNames } from "../../core/devices/id-names.ts";
import type { InventoryEntry } from "../../core/inventory/entry.ts";
import { deviceName } from "../../core/inventory/select.ts";

export type DeviceTitles = (entry: InventoryEntry) => string;

/** What people call a device: its own strings, or else what this machine's lists say of its ID. */
export function deviceTitles(): DeviceTitles {
  const lookUp = idNames();
  return (entry) => {
    if (entry.product || !entry.vendorId || !entry.productId) return deviceName(entry);
    const listed = lookUp(entry.bus, entry.vendorId, entry.productId);
    return deviceName({ ...entry, manufacturer: entry.manufacturer ?? listed.vendor, product: listed.product });
  };
}

export function idText({ vendorId, productId }: InventoryEntry): string {
  return vendorId ? `${vendorId}:${productId}` : "";
}
