import { distance } from "fastest-levenshtein";
import { type Device, hasIds, idOf } from "../devices/device.ts";
import { quoted } from "../text/printable.ts";
import { sharedIdOwner } from "./catalog.ts";
import { type Miss, matches, misses } from "./match.ts";
import type { Match, Rule } from "./rule.ts";

export interface Explanation {
  readonly rule: string;
  readonly origin: string;
  readonly matched: readonly string[];
  readonly excluded: readonly string[];
  readonly nearest?: { readonly device: string; readonly misses: readonly Miss[] };
}

export function explainRule(rule: Rule, devices: readonly Device[], included: ReadonlySet<Device>): Explanation {
  const fitting = devices.filter((device) => rule.match.some((match) => matches(match, device)));
  return {
    rule: rule.name,
    origin: rule.origin ?? "catalog",
    matched: fitting.filter((device) => included.has(device)).map(describeDevice),
    excluded: fitting.filter((device) => !included.has(device)).map(describeDevice),
    nearest: fitting.length > 0 ? undefined : nearestMiss(rule, devices),
  };
}

export function describeDevice(device: Device): string {
  if (!hasIds(device)) return `${device.subsystem} ${device.name}`;
  const product = device.bus === "usb" && device.product ? ` ${quoted(device.product)}` : "";
  return `${device.bus} ${idOf(device)}${product} at ${device.port}`;
}

/** Ways in which a rule is likely to match more than its author means. */
export function looseness(rule: Rule): string[] {
  return rule.match.flatMap(loosenessOf).map((text) => `${rule.origin}: rule ${rule.name} ${text}`);
}

function loosenessOf(match: Match): string[] {
  if (match.product || match.serial || match.manufacturer || match.port) return [];
  const ids = match.usb ?? match.pci;
  if (!ids)
    return match.class ? ["has a class but no bus, and so matches both USB and PCI devices; add usb or pci"] : [];
  return ids.flatMap((id) => {
    const owner = match.usb && sharedIdOwner(id);
    if (owner)
      return [`rests on the shared ID ${id} (${owner}), which unrelated devices have too; add product or serial`];
    const vendorAlone = id.endsWith("*") && !id.startsWith("*") && !match.class && !match.driver;
    return vendorAlone
      ? [`rests on the vendor ${id.slice(0, 4)} alone, which matches all that it makes; add a product ID or class`]
      : [];
  });
}

function nearestMiss(rule: Rule, devices: readonly Device[]): Explanation["nearest"] {
  let best: { device: Device; misses: Miss[]; cost: number } | undefined;
  for (const match of rule.match) {
    for (const device of devices) {
      const failed = misses(match, device);
      if (!failed) continue;
      const cost = failed.reduce((sum, miss) => sum + costOf(miss), 0);
      if (!best || cost < best.cost) best = { device, misses: failed, cost };
    }
  }
  // For a catalog entry, only a device with the right ID is worth a mention.
  if (!best || (!rule.origin && best.misses.some(isIdMiss))) return undefined;
  return { device: describeDevice(best.device), misses: best.misses };
}

/** A wrong ID weighs by its edits, since it is most often a typing mistake; any other field weighs less than two. */
function costOf(miss: Miss): number {
  const [found] = miss.found;
  if (found === undefined) return 1.9;
  const edits = (wanted: string): number => distance(wanted.toLowerCase(), found.toLowerCase());
  if (!isIdMiss(miss))
    return 0.5 + Math.min(...miss.wanted.map((text) => edits(text) / Math.max(text.length, found.length)));
  const filled = (id: string): string => id.replace(/^\*/, found.slice(0, 4)).replace(/\*$/, found.slice(5));
  return 1 + Math.min(...miss.wanted.map((id) => edits(filled(id))));
}

function isIdMiss(miss: Miss): boolean {
  return miss.field === "usb" || miss.field === "pci";
}
