import { type Device, hasIds } from "../devices/device.ts";
import { shortHash } from "../text/hash.ts";

/** A device as the cluster sees it: only fields that survive a replug. */
export interface InventoryEntry {
  /** `usb`, `pci`, or the subsystem of a device that a rule names. */
  readonly bus: string;
  readonly vendorId?: string;
  readonly productId?: string;
  readonly class?: string;
  readonly manufacturer?: string;
  readonly product?: string;
  readonly serial?: string;
  /** Absent where like devices are folded into one entry. */
  readonly port?: string;
  readonly drivers?: readonly string[];
  readonly names?: readonly string[];
  readonly serialPaths?: readonly string[];
}

export const ENTRY_TEXT_FIELDS = [
  "bus",
  "vendorId",
  "productId",
  "class",
  "manufacturer",
  "product",
  "serial",
  "port",
] as const;
export const ENTRY_LIST_FIELDS = ["drivers", "names", "serialPaths"] as const;

/** Hubs, bridges and subsystem devices are listed only when a rule names them. */
export function isPlumbing(device: { readonly bus: string; readonly class?: string }): boolean {
  if (device.class === undefined) return true;
  return device.class.startsWith(device.bus === "usb" ? "09" : "06");
}

export function entriesOf(
  devices: Iterable<{ readonly device: Device; readonly names: readonly string[] }>,
): InventoryEntry[] {
  const entries: InventoryEntry[] = [];
  for (const { device, names } of devices)
    if (names.length > 0 || !isPlumbing(device)) entries.push(entryOf(device, names));
  return entries;
}

export function entryOf(device: Device, names: readonly string[] = []): InventoryEntry {
  const fields = hasIds(device) ? device : { bus: device.subsystem, port: device.name, drivers: device.drivers };
  return canonical({ ...fields, names });
}

/** Known fields only, in one order, so that equal meaning gives equal JSON. */
export function canonical(fields: InventoryEntry): InventoryEntry {
  const entry: { -readonly [Field in keyof InventoryEntry]: InventoryEntry[Field] } = { bus: fields.bus };
  for (const field of ENTRY_TEXT_FIELDS) if (fields[field]) entry[field] = fields[field];
  for (const field of ENTRY_LIST_FIELDS) if (fields[field]?.length) entry[field] = fields[field].toSorted();
  return entry;
}

export function entryKey(entry: InventoryEntry): string {
  return JSON.stringify(entry);
}

export function fingerprint(entry: InventoryEntry): string {
  return shortHash(entryKey(entry));
}

/** The by-id path goes too, since it spells out the serial. */
export function withoutSerial(entry: InventoryEntry): InventoryEntry {
  return entry.serial ? canonical({ ...entry, serial: undefined, serialPaths: undefined }) : entry;
}

export function withoutPlace(entry: InventoryEntry): InventoryEntry {
  return canonical({ ...entry, serial: undefined, serialPaths: undefined, port: undefined });
}

export function saysNoMoreThan(entry: InventoryEntry, other: InventoryEntry): boolean {
  return (
    ENTRY_TEXT_FIELDS.every((field) => entry[field] === undefined || entry[field] === other[field]) &&
    ENTRY_LIST_FIELDS.every((field) => (entry[field] ?? []).every((item) => other[field]?.includes(item)))
  );
}
