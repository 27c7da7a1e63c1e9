import type { Device } from "../devices/device.ts";
import data from "./catalog.json" with { type: "json" };
import { matches } from "./match.ts";
import type { Match, Rule } from "./rule.ts";

type Field = Exclude<keyof Match, "interface" | "attributes" | "not">;

/** As in a config file, a field has one value or a list. */
interface Alternative extends Partial<Record<Field, string | string[]>> {
  readonly not?: Alternative;
}

/** The program that people usually run with a catalog entry's devices, and what it needs in its container. */
export interface UsualSoftware {
  readonly name: string;
  /** Kinds of file. */
  readonly opens?: readonly string[];
  /** The USB interface that it uses, where the device's others serve another purpose. */
  readonly interface?: number;
  /** The catalog name of a device that it opens too. */
  readonly with?: string;
  /** Why no offer can serve it, as the rest of a sentence that starts with its name. */
  readonly caveat?: string;
}

export function catalogRules(): Rule[] {
  return data.entries.map(({ name, match }) => ({ name, match: match.map(toMatch), labels: new Map() }));
}

/** Undefined for a name that the catalog lacks. */
export function usualSoftware(name: string, device: Device): UsualSoftware | undefined {
  const candidates: readonly (UsualSoftware & { readonly when?: Alternative })[] =
    data.entries.find((entry) => entry.name === name)?.software ?? [];
  return candidates.find(({ when }) => !when || matches(toMatch(when), device));
}

/** The kinds of file that belong to a name. Undefined where those are all the default kinds. */
export function catalogKinds(name: string): readonly string[] | undefined {
  return data.entries.find((entry) => entry.name === name)?.kinds;
}

/** For a model that changes its USB ID as it loads firmware or enters its bootloader: the ID that it has at power-on. */
export function powerOnId(id: string): string | undefined {
  return data.changingIds.find(({ ids }) => ids.includes(id))?.ids[0];
}

/** Every ID that the catalog knows, shared ones too. */
export function catalogIds(): string[] {
  const named = catalogRules().flatMap(({ match }) => match.flatMap(({ usb, pci }) => usb ?? pci ?? []));
  return [...data.sharedIds.map(({ id }) => id), ...named].filter((id) => !id.startsWith("*"));
}

/** What a USB ID is, if unrelated products share it. */
export function sharedIdOwner(id: string): string | undefined {
  return data.sharedIds.find((shared) => shared.id === id)?.what;
}

function toMatch(alternative: Alternative): Match {
  const list = (field: Field): string[] | undefined => (alternative[field] ? [alternative[field]].flat() : undefined);
  return {
    usb: list("usb"),
    pci: list("pci"),
    subsystem: list("subsystem"),
    class: list("class"),
    subclass: list("subclass"),
    protocol: list("protocol"),
    product: list("product"),
    manufacturer: list("manufacturer"),
    driver: list("driver"),
    name: list("name"),
    not: alternative.not && [toMatch(alternative.not)],
  };
}
