import type { Glob } from "./glob.ts";

export const TEXT_FIELDS = ["manufacturer", "product", "serial", "port", "driver", "name"] as const;
export type TextField = (typeof TEXT_FIELDS)[number];

/** Limits on a numeric attribute, as Kubernetes quantities such as `16Gi`. Both are inclusive. */
export interface NumberRange {
  readonly atLeast?: string;
  readonly atMost?: string;
}

export type AttributeTest = readonly Glob[] | NumberRange;

export function isRange(test: AttributeTest): test is NumberRange {
  return !Array.isArray(test);
}

/** One device must meet every field given, and a field is met by any of its values. */
export interface Match extends Partial<Readonly<Record<TextField, readonly Glob[]>>> {
  /** `10c4:ea60`, where either half may be `*`. */
  readonly usb?: readonly string[];
  readonly pci?: readonly string[];
  readonly subsystem?: readonly string[];
  /** Leading hex digits. */
  readonly class?: readonly string[];
  /** Two hex digits each, of the same USB device or interface as `class`. */
  readonly subclass?: readonly string[];
  readonly protocol?: readonly string[];
  /** The USB device has an interface with one of these numbers. An offer then gives only those interfaces. */
  readonly interface?: readonly number[];
  readonly attributes?: ReadonlyMap<string, AttributeTest>;
  /** Met if the device meets none of these. One that names no bus is about the same kind of device as its match. */
  readonly not?: readonly Match[];
}

export interface Rule {
  readonly name: string;
  /** Alternatives. */
  readonly match: readonly Match[];
  readonly labels: ReadonlyMap<string, string>;
  /** Adds to the catalog's entry of this name, instead of replacing it. */
  readonly extend?: boolean;
  /** `file:line`, or undefined for a catalog entry. */
  readonly origin?: string;
  /** In a rule set: the catalog's entry that this rule extends or replaces. */
  readonly entry?: Rule;
}

/** A user's own alternatives, without those that a rule has from the catalog. */
export function ownMatches({ match, entry }: Rule): readonly Match[] {
  return match.filter((alternative) => !entry?.match.includes(alternative));
}

/** Whether the rule is a catalog entry or extends one. A rule that replaces an entry takes nothing from it. */
export function isFromCatalog(rule: Rule): boolean {
  return !rule.origin || !!rule.extend;
}

/** Dotless, so that it cannot collide with an ID label, and short enough to take `.count`. */
export const RULE_NAME = /^[A-Za-z0-9](?:[\w-]{0,55}[A-Za-z0-9])?$/;

export function isRuleName(text: string): boolean {
  return RULE_NAME.test(text);
}

export const RULE_NAME_FORM = "a name such as zigbee: up to 57 letters, digits, - and _, with no dot";

/** `0x10C4:0xEA60` as `10c4:ea60`; undefined if it is no ID. */
export function parseIdPattern(text: string): string | undefined {
  const found = /^(?:0x)?([0-9a-f]{4}|\*)\s*:\s*(?:0x)?([0-9a-f]{4}|\*)$/.exec(text.trim().toLowerCase());
  return found ? `${found[1]}:${found[2]}` : undefined;
}
