import { escapeGlob, matchesGlob, parseGlob } from "../rules/glob.ts";
import { fitsId } from "../rules/match.ts";
import { parseIdPattern } from "../rules/rule.ts";
import type { Entry } from "./entry.ts";

export function hasId({ vendorId, productId }: Entry, pattern: string): boolean {
  return vendorId !== undefined && productId !== undefined && fitsId(pattern, { vendorId, productId });
}

/** Whether a user's word is this device's ID, name, port, serial or by-id path. */
export function isCalled(entry: Entry, word: string): boolean {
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

export function mentions(entry: Entry, word: string): boolean {
  return matchesGlob(parseGlob(`*${escapeGlob(word)}*`), `${entry.manufacturer ?? ""} ${entry.product ?? ""}`);
}

export function deviceName({ manufacturer, product }: Entry): string {
  return [manufacturer, product].filter(Boolean).join(" ");
}
