import { sharedIdOwner } from "../rules/catalog.ts";
import { escapeGlob, matchesGlob } from "../rules/glob.ts";
import { fitsId } from "../rules/match.ts";
import { parseIdPattern } from "../rules/rule.ts";
import { printable } from "../text/printable.ts";
import { entryKey, type InventoryEntry } from "./entry.ts";

export function hasId({ vendorId, productId }: InventoryEntry, pattern: string): boolean {
  return vendorId !== undefined && productId !== undefined && fitsId(pattern, { vendorId, productId });
}

/** Whether a user's word is this device's ID, name, port, serial or by-id path. */
export function isCalled(entry: InventoryEntry, word: string): boolean {
  const id = parseIdPattern(word);
  if (id) return hasId(entry, id);
  return [
    entry.port,
    entry.port?.replace(/^0000:/, ""),
    entry.serial,
    ...(entry.names ?? []),
    ...(entry.serialPaths ?? []),
  ].includes(word);
}

/** Whether a user's word is part of a text, in any case, as the text is or as it is shown. */
export function mentions(text: string, word: string): boolean {
  return [text, printable(text)].some((form) => form.toLowerCase().includes(word.toLowerCase()));
}

export function deviceName({ manufacturer, product }: InventoryEntry): string {
  return [manufacturer, product].filter(Boolean).join(" ");
}

export interface Suggestion {
  /** Fields and values, as a config would have them. */
  readonly match: Readonly<Record<string, string>>;
  readonly notes: readonly string[];
}

// From the most stable to the least: a port changes when someone moves the plug.
const FURTHER_FIELDS = ["product", "manufacturer", "serial", "port"] as const;
type FurtherField = (typeof FURTHER_FIELDS)[number];

/**
 * A match for the devices that a user's word picked, or undefined if they are not of one kind. A serial that was typed
 * stays in it, since a twin may be on a node that was not looked at.
 */
export function matchFor(
  picked: readonly InventoryEntry[],
  others: readonly InventoryEntry[],
  word: string,
): Suggestion | undefined {
  const [first] = picked;
  if (!first) return undefined;
  const shares = (field: keyof InventoryEntry): boolean => picked.every((entry) => entry[field] === first[field]);
  const typedSerial = first.serial && shares("serial") && [first.serial, ...(first.serialPaths ?? [])].includes(word);
  const required = typedSerial ? (["serial"] as const) : [];
  if (picked.every((entry) => entryKey(entry) === entryKey(first)))
    return narrowestMatch(first, [...picked.slice(1), ...others], required);

  if (!first.vendorId || !(["bus", "vendorId", "productId"] as const).every(shares)) return undefined;
  const kind: InventoryEntry = {
    ...first,
    ...Object.fromEntries(FURTHER_FIELDS.filter((field) => !shares(field)).map((field) => [field, undefined])),
  };
  // Several adapters on one bridge chip may be anything.
  if (!typedSerial && ownerOf(kind) && isGeneric(kind)) return undefined;
  const { match, notes } = narrowestMatch(kind, others, required);
  const unmeant = typedSerial ? [`${picked.length} devices have this serial, so the rule matches them all`] : [];
  return { match, notes: [...notes, ...unmeant] };
}

/** The ID, and only as many further fields as it takes to tell the device from the others, and from strangers with a shared ID. */
export function narrowestMatch(
  device: InventoryEntry,
  others: readonly InventoryEntry[],
  required: readonly FurtherField[] = [],
): Suggestion {
  if (!device.vendorId) return { match: { subsystem: device.bus, name: escapeGlob(device.port ?? "") }, notes: [] };
  const id = `${device.vendorId}:${device.productId}`;
  const twins = others.filter((other) => other.bus === device.bus && `${other.vendorId}:${other.productId}` === id);
  const tellsApart = (field: FurtherField, twin: InventoryEntry): boolean =>
    !matchesGlob(escapeGlob(device[field] ?? ""), twin[field] ?? "");
  const available = FURTHER_FIELDS.filter((field) => device[field]);

  // Start from every field, and drop each that the rest can do without, the least stable first.
  let fields = available;
  const separable = twins.filter((twin) => available.some((field) => tellsApart(field, twin)));
  for (const field of available.filter((field) => !required.includes(field)).reverse()) {
    const rest = fields.filter((kept) => kept !== field);
    if (separable.every((twin) => rest.some((kept) => tellsApart(kept, twin)))) fields = rest;
  }

  const notes: string[] = [];
  const owner = ownerOf(device);
  if (owner && !fields.includes("serial")) {
    const generic = isGeneric(device);
    // A serial such as 0001 is on every unit.
    const extra = generic && (device.serial?.length ?? 0) > 4 ? "serial" : "product";
    fields = available.filter((field) => field === extra || fields.includes(field));
    if (generic && extra !== "serial")
      notes.push(
        `${id} is shared (${owner}) and this device has no serial of its own, so the rule may match strangers`,
      );
  }
  if (fields.includes("port"))
    notes.push("only its port tells this device from its twin, so the rule stops matching if it is moved");
  if (separable.length < twins.length)
    notes.push("nothing known tells this device from its twins, so the rule matches them all");
  return {
    match: { [device.bus]: id, ...Object.fromEntries(fields.map((field) => [field, escapeGlob(device[field] ?? "")])) },
    notes,
  };
}

function ownerOf({ bus, vendorId, productId }: InventoryEntry): string | undefined {
  return bus === "usb" ? sharedIdOwner(`${vendorId}:${productId}`) : undefined;
}

/** A bridge chip's own product string is as shared as its ID. */
function isGeneric({ product }: InventoryEntry): boolean {
  return !product || /\b(uart|serial|bridge|ft\d{3}|cp210)|^usb/i.test(product);
}
