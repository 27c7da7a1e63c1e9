import data from "./catalog.json" with { type: "json" };
import { type Glob, parseGlob } from "./glob.ts";
import type { Match, Rule } from "./rule.ts";

type Alternative = Partial<Record<"usb" | "pci" | "class" | "product" | "manufacturer", string>>;

export function catalogRules(): Rule[] {
  return data.entries.map(({ name, match }) => ({ name, match: match.map(toMatch), labels: new Map() }));
}

/** What a USB ID is, if unrelated products share it. */
export function sharedIdOwner(id: string): string | undefined {
  return data.sharedIds.find((shared) => shared.id === id)?.what;
}

function toMatch(alternative: Alternative): Match {
  const list = (text: string | undefined): string[] | undefined => (text === undefined ? undefined : [text]);
  const globs = (text: string | undefined): Glob[] | undefined => list(text)?.map(parseGlob);
  return {
    usb: list(alternative.usb),
    pci: list(alternative.pci),
    class: list(alternative.class),
    product: globs(alternative.product),
    manufacturer: globs(alternative.manufacturer),
  };
}
