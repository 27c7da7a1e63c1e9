import { type Device, hasIds } from "../devices/device.ts";
import { compareText, sortedUnique } from "../text/compare.ts";
import { isAboutBus, matches } from "./match.ts";
import { isFromCatalog, type Match, ownMatches, type Rule } from "./rule.ts";

interface Alternative {
  readonly rule: Rule;
  readonly match: Match;
}

/** Rules in name order, so that their order in a file means nothing, and indexed so that a device meets only a few. */
export interface RuleSet {
  readonly rules: readonly Rule[];
  readonly byVendor: Readonly<Record<Device["bus"], ReadonlyMap<string, readonly Alternative[]>>>;
}

const ANY_VENDOR = "*";

/** A user's rule replaces the catalog entry of the same name, unless it extends it. */
export function ruleSet(catalog: readonly Rule[], own: readonly Rule[]): RuleSet {
  const byName = new Map(catalog.map((rule) => [rule.name, rule]));
  for (const rule of own) {
    const entry = byName.get(rule.name);
    const match = entry && rule.extend ? [...rule.match, ...entry.match] : rule.match;
    byName.set(rule.name, entry ? { ...rule, match, entry } : rule);
  }
  const rules = [...byName.values()].sort((a, b) => compareText(a.name, b.name));
  return {
    rules,
    byVendor: { usb: index(rules, "usb"), pci: index(rules, "pci"), subsystem: index(rules, "subsystem") },
  };
}

function index(rules: readonly Rule[], bus: Device["bus"]): Map<string, Alternative[]> {
  const byVendor = new Map<string, Alternative[]>();
  for (const rule of rules) {
    for (const match of rule.match.filter((match) => isAboutBus(match, bus))) {
      const vendors = (match.usb ?? match.pci ?? [ANY_VENDOR]).map((id) => id.split(":")[0] ?? ANY_VENDOR);
      for (const vendor of new Set(vendors)) {
        if (!byVendor.has(vendor)) byVendor.set(vendor, []);
        byVendor.get(vendor)?.push({ rule, match });
      }
    }
  }
  return byVendor;
}

export function rulesMatching({ byVendor }: RuleSet, device: Device): Rule[] {
  const found: Rule[] = [];
  for (const vendor of hasIds(device) ? [device.vendorId, ANY_VENDOR] : [ANY_VENDOR]) {
    for (const { rule, match } of byVendor[device.bus].get(vendor) ?? []) {
      if (!found.includes(rule) && matches(match, device)) found.push(rule);
    }
  }
  return found.filter((rule) => !whyUncounted(rule, device));
}

/** A catalog name, extended or not, counts whole devices that can be used. Other rules see every device. */
export function whyUncounted(rule: Rule, device: Device): "blocked" | "a virtual function" | undefined {
  if (!isFromCatalog(rule)) return undefined;
  if (device.bus === "usb" && device.blocked) return "blocked";
  return device.bus === "pci" && device.virtualFunction ? "a virtual function" : undefined;
}

type AttributesOf = (device: Device) => string[];

export interface ScanNeeds {
  readonly subsystems: ReadonlyMap<string, AttributesOf>;
  readonly onlyNames: ReadonlyMap<string, readonly string[]>;
  readonly attributes?: AttributesOf;
}

/** What a scan must read for these rules beyond the USB and PCI devices' own fields, so that it reads nothing else. */
export function scanNeeds(rules: readonly Rule[], exclude: readonly Match[]): ScanNeeds {
  const all = [...rules.flatMap((rule) => rule.match), ...exclude];
  const readers = all.filter((match) => attributesNamed(match).length > 0);
  const attributesOf: AttributesOf = (device) =>
    sortedUnique(
      readers.flatMap((match) =>
        matches({ ...match, attributes: undefined, not: undefined }, device) ? attributesNamed(match) : [],
      ),
    );
  const subsystems = new Set(all.flatMap((match) => match.subsystem ?? []));

  // The catalog wants three of the dozens of `misc` devices. A user's subsystems are read whole, for `--explain`.
  const own = [...rules.filter((rule) => rule.origin).flatMap(ownMatches), ...exclude];
  const ownSubsystems = new Set(own.flatMap((match) => match.subsystem ?? []));
  const onlyNames = new Map<string, string[]>();
  for (const subsystem of [...subsystems].filter((name) => !ownSubsystems.has(name))) {
    const names = all.filter((match) => match.subsystem?.includes(subsystem)).flatMap((match) => match.name ?? "*");
    if (!names.some((name) => /[*?]/.test(name))) onlyNames.set(subsystem, names);
  }
  return {
    subsystems: new Map([...subsystems].map((name) => [name, attributesOf])),
    onlyNames,
    attributes: readers.some((match) => !match.subsystem) ? attributesOf : undefined,
  };
}

function attributesNamed({ attributes, not = [] }: Match): string[] {
  return [...(attributes?.keys() ?? []), ...not.flatMap(attributesNamed)];
}
