import { fitsId } from "../rules/match.ts";
import { parseIdPattern } from "../rules/rule.ts";
import { printable } from "../text/printable.ts";
import type { InventoryEntry } from "./entry.ts";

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
