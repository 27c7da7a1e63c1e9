import { distance } from "fastest-levenshtein";
import { type Device, hasIds, idOf } from "../devices/device.ts";
import { quoted } from "../text/printable.ts";
import { sharedIdOwner } from "./catalog.ts";
import { type Miss, matches, misses } from "./match.ts";
import { type AttributeTest, isRange, type Match, ownMatches, type Rule, TEXT_FIELDS } from "./rule.ts";
import { whyUncounted } from "./rule-set.ts";

export interface Explanation {
  readonly rule: string;
  readonly origin: string;
  /** What a user's rule does to the catalog's entry of its name. */
  readonly catalog?: "extends" | "replaces";
  readonly matched: readonly string[];
  readonly excluded: readonly string[];
  /** Devices that would have had the name, but for the reason given. */
  readonly passedOver?: readonly { readonly device: string; readonly reason: string }[];
  readonly nearest?: { readonly device: string; readonly misses: readonly Omit<Miss, "veto">[] };
}

export function explainRule(rule: Rule, devices: readonly Device[], included: ReadonlySet<Device>): Explanation {
  const counted = devices.filter((device) => counts(rule, device));
  const passedOver = devices.flatMap((device) => {
    const reason = included.has(device) && !counts(rule, device) && whyPassedOver(rule, device);
    return reason ? [{ device: describeDevice(device), reason }] : [];
  });
  const isExplained = counted.length > 0 || devices.some((device) => whyRuledOut(rule, device));
  return {
    rule: rule.name,
    origin: rule.origin ?? "catalog",
    catalog: rule.entry && (rule.extend ? "extends" : "replaces"),
    matched: counted.filter((device) => included.has(device)).map(describeDevice),
    excluded: counted.filter((device) => !included.has(device)).map(describeDevice),
    passedOver: passedOver.length > 0 ? passedOver : undefined,
    nearest: isExplained ? undefined : nearestMiss(rule, devices),
  };
}

function counts(rule: Rule, device: Device): boolean {
  return rule.match.some((match) => matches(match, device)) && !whyUncounted(rule, device);
}

function whyPassedOver(rule: Rule, device: Device): string | undefined {
  const lostName = rule.entry && !rule.extend && counts(rule.entry, device);
  if (lostName) return "this rule replaces the catalog's entry; add extend: true to keep both";
  return whyRuledOut(rule, device);
}

function whyRuledOut(rule: Rule, device: Device): string | undefined {
  if (rule.match.some((match) => matches(match, device))) return `it is ${whyUncounted(rule, device)}`;
  for (const match of rule.match) {
    const failed = misses(match, device) ?? [];
    const veto = failed.every((miss) => miss.veto) ? failed[0]?.veto : undefined;
    if (veto) return `it is ruled out by not: ${describeMatch(veto)}`;
  }
  return undefined;
}

/** As it would be written in a config file, with long lists cut. */
function describeMatch(match: Match): string {
  const list = (items: readonly string[]): string => {
    const shown = [...items.slice(0, 4), ...(items.length > 4 ? ["..."] : [])].join(", ");
    return items.length > 1 ? `[${shown}]` : shown;
  };
  const values = (items: readonly string[]): string => list(items.map((item) => quoted(item)));
  const describeTest = (test: AttributeTest): string =>
    isRange(test) ? JSON.stringify(test).replaceAll('"', "").replace(/[:,]/g, "$& ") : values(test);
  const attributes = [...(match.attributes ?? [])].map(([name, test]) => `${name}: ${describeTest(test)}`);
  const fields = [
    ...(["usb", "pci", "subsystem", "class", "subclass", "protocol", ...TEXT_FIELDS] as const).flatMap((field) =>
      match[field] ? `${field}: ${values(match[field])}` : [],
    ),
  ];
  if (match.interface) fields.push(`interface: ${list(match.interface.map(String))}`);
  if (match.attributes) fields.push(`attributes: {${attributes.join(", ")}}`);
  if (match.not) fields.push(`not: ${list(match.not.map(describeMatch))}`);
  return `{${fields.join(", ")}}`;
}

export function describeDevice(device: Device): string {
  if (!hasIds(device)) return `${device.subsystem} ${device.name}`;
  const product = device.bus === "usb" && device.product ? ` ${quoted(device.product)}` : "";
  return `${device.bus} ${idOf(device)}${product} at ${device.port}`;
}

/** Ways in which a rule is likely to match more than its author means. */
export function looseness(rule: Rule): string[] {
  return ownMatches(rule)
    .flatMap(loosenessOf)
    .map((text) => `${rule.origin}: rule ${rule.name} ${text}`);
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
  for (const match of ownMatches(rule)) {
    for (const device of devices) {
      const failed = misses(match, device);
      // For a catalog entry, only a device with an ID that it lists is worth a mention.
      if (!failed || (!rule.origin && (!namesVendor(match) || failed.some(isIdMiss)))) continue;
      const cost = failed.reduce((sum, miss) => sum + costOf(miss), 0);
      if (!best || cost < best.cost) best = { device, misses: failed, cost };
    }
  }
  const shown = ({ veto, ...miss }: Miss): Miss => (veto ? { ...miss, wanted: [describeMatch(veto)] } : miss);
  return best && { device: describeDevice(best.device), misses: best.misses.map(shown) };
}

function namesVendor({ usb, pci }: Match): boolean {
  return (usb ?? pci ?? []).some((id) => !id.startsWith("*"));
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
