import type { Device } from "../devices/device.ts";
import { sortedUnique } from "../text/compare.ts";
import { matches } from "./match.ts";
import { type Match, ownMatches, type Rule } from "./rule.ts";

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
