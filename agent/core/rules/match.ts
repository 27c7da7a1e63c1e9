import { type Device, hasIds, type IdDevice, idOf, interfaceNumbersOf } from "../devices/device.ts";
import { sortedUnique } from "../text/compare.ts";
import { parseQuantity } from "../text/quantity.ts";
import { type Glob, matchesGlob } from "./glob.ts";
import { isRange, type Match, type NumberRange, type Rule, TEXT_FIELDS, type TextField } from "./rule.ts";

export interface Miss {
  readonly field: string;
  readonly wanted: readonly string[];
  readonly found: readonly string[];
  /** For `atLeast` and `atMost`: why the attribute fails them. */
  readonly reason?: "is not a number" | "is out of range";
  /** For `not`: the match that rules the device out. */
  readonly veto?: Match;
}

export function matches(match: Match, device: Device): boolean {
  if (!isSameKind(match, device) || !hasId(match, device) || !hasClass(match, device)) return false;
  return detailMisses(match, device).length === 0;
}

/** The fields that the device fails; undefined if the match is about another kind of device. */
export function misses(match: Match, device: Device): Miss[] | undefined {
  if (!isSameKind(match, device)) return undefined;
  const failed: Miss[] = [];
  if (hasIds(device) && !hasId(match, device))
    failed.push({ field: device.bus, wanted: match[device.bus] ?? [], found: [idOf(device)] });
  if (hasIds(device) && !hasClass(match, device))
    failed.push({ field: "class", wanted: match.class ?? [], found: sortedUnique(classesOf(device)) });
  return [...failed, ...detailMisses(match, device)];
}

/** Whether the device matches, or could if all of it were known. */
export function mayMatch(match: Match, device: Device): boolean {
  const known = knownPartOf(match, device);
  if (!known) return matches(match, device);
  return matches(known, device) && !match.not?.some((veto) => matches(within(match, veto), device));
}

/** The fields of a match that can be judged on this device, without `not`; undefined if all can. */
function knownPartOf(match: Match, device: Device): Match | undefined {
  if (device.bus === "usb" && (device.partial || device.blocked)) {
    const { usb, pci, subsystem, port, manufacturer, product, serial } = match;
    const place = { usb, pci, subsystem, port };
    // A blocked device shows its strings, but no interfaces.
    return device.partial ? place : { ...place, manufacturer, product, serial };
  }
  const { unreadAttributes } = device;
  if (!unreadAttributes) return undefined;
  const attributes = [...(match.attributes ?? [])].filter(([name]) => !unreadAttributes.includes(name));
  return { ...match, attributes: new Map(attributes), not: undefined };
}

/** A `not` that names no subsystem is about the subsystem of its match. */
function within({ subsystem }: Match, veto: Match): Match {
  return { ...veto, subsystem: veto.subsystem ?? subsystem };
}

/** The USB interfaces that a rule picks on a device that it matches; undefined if it picks the whole device. */
export function interfacesMatched(rule: Rule, device: Device): number[] | undefined {
  const met = rule.match.filter((match) => matches(match, device));
  // An extension that names an interface narrows what the catalog's entry matches too.
  const own = met.filter((match) => !rule.entry?.match.includes(match));
  const deciding = own.length > 0 ? own : met;
  if (device.bus !== "usb" || deciding.length === 0 || deciding.some((match) => !match.interface)) return undefined;
  return interfaceNumbersOf(device).filter((number) => deciding.some((match) => match.interface?.includes(number)));
}

export function fitsId(pattern: string, device: Pick<IdDevice, "vendorId" | "productId">): boolean {
  const vendorFits = pattern.startsWith("*") || pattern.startsWith(device.vendorId);
  return vendorFits && (pattern.endsWith("*") || pattern.endsWith(device.productId));
}

export function isAboutBus(match: Match, bus: Device["bus"]): boolean {
  if (bus === "subsystem") return match.subsystem !== undefined;
  return !match.subsystem && !match[bus === "usb" ? "pci" : "usb"];
}

function isSameKind(match: Match, device: Device): boolean {
  if (device.bus === "subsystem") return match.subsystem?.includes(device.subsystem) ?? false;
  return isAboutBus(match, device.bus);
}

function hasId(match: Match, device: Device): boolean {
  return !hasIds(device) || (match[device.bus]?.some((pattern) => fitsId(pattern, device)) ?? true);
}

function hasClass(match: Match, device: Device): boolean {
  return !match.class || !hasIds(device) || beginsWithAny(match.class, classesOf(device));
}

function beginsWithAny(wanted: readonly string[], codes: readonly string[]): boolean {
  return wanted.some((digits) => codes.some((code) => code.startsWith(digits)));
}

function detailMisses(match: Match, device: Device): Miss[] {
  const failed: Miss[] = [];
  const check = (field: string, globs: readonly Glob[], found: readonly string[]): void => {
    if (!fitsAny(globs, found)) failed.push({ field, wanted: globs, found });
  };
  if (device.bus === "usb") failed.push(...subclassMisses(match, device.classCodes ?? []));
  for (const field of TEXT_FIELDS) {
    const globs = match[field];
    if (globs) check(field, globs, textsOf(device, field));
  }
  if (match.interface) {
    const found = device.bus === "usb" ? interfaceNumbersOf(device) : [];
    if (!match.interface.some((number) => found.includes(number)))
      failed.push({ field: "interface", wanted: match.interface.map(String), found: found.map(String) });
  }
  for (const [name, test] of match.attributes ?? []) {
    const field = `attributes.${name}`;
    const whole = listed(device.attributes?.get(name));
    if (isRange(test)) failed.push(...rangeMisses(field, test, whole));
    else if (!fitsAny(test, whole)) check(field, test, whole.flatMap(entriesOf));
  }
  for (const veto of match.not ?? []) {
    if (mayMatch(within(match, veto), device)) failed.push({ field: "not", wanted: [], found: [], veto });
  }
  return failed;
}

/** A phone's `ff4201` is ADB, but `ff0001` on one interface and `0a4200` on another are not. */
function subclassMisses({ class: classes, subclass, protocol }: Match, classCodes: readonly string[]): Miss[] {
  if (!subclass && !protocol) return [];
  const subclassOf = (code: string): string => code.slice(2, 4);
  const protocolOf = (code: string): string => code.slice(4);
  const ofClass = classCodes.filter((code) => !classes || beginsWithAny(classes, [code]));
  const ofSubclass = ofClass.filter((code) => !subclass || subclass.includes(subclassOf(code)));
  if (subclass && ofSubclass.length === 0)
    return [{ field: "subclass", wanted: subclass, found: sortedUnique(ofClass.map(subclassOf)) }];
  if (protocol && !ofSubclass.some((code) => protocol.includes(protocolOf(code))))
    return [{ field: "protocol", wanted: protocol, found: sortedUnique(ofSubclass.map(protocolOf)) }];
  return [];
}

const DECIMAL_OR_HEX = /^(?:[+-]?\d+(?:\.\d+)?|0x[0-9a-f]+)$/i;

function rangeMisses(field: string, { atLeast, atMost }: NumberRange, found: readonly string[]): Miss[] {
  const wanted = [[atLeast && `at least ${atLeast}`, atMost && `at most ${atMost}`].filter(Boolean).join(" and ")];
  const [text = ""] = found;
  if (!DECIMAL_OR_HEX.test(text)) return [{ field, wanted, found, reason: "is not a number" }];
  const number = Number(text);
  const isOutside = (atLeast && number < parseQuantity(atLeast)) || (atMost && number > parseQuantity(atMost));
  return isOutside ? [{ field, wanted, found, reason: "is out of range" }] : [];
}

function fitsAny(globs: readonly Glob[], texts: readonly string[]): boolean {
  return globs.some((glob) => texts.some((text) => matchesGlob(glob, text)));
}

/** A device tree's lists, such as `compatible`, end each entry with a zero byte. */
function entriesOf(attribute: string): string[] {
  return attribute.replace(/\0$/, "").split("\0");
}

function classesOf(device: IdDevice): string[] {
  return device.bus === "usb" ? [device.class, ...device.interfaceClasses] : [device.class];
}

function textsOf(device: Device, field: TextField): readonly string[] {
  if (field === "driver") return device.drivers;
  if (field === "name") return device.bus === "subsystem" ? [device.name] : [];
  if (field === "port") return hasIds(device) ? [device.port] : [];
  return device.bus === "usb" ? listed(device[field]) : [];
}

function listed(text: string | undefined): string[] {
  return text === undefined ? [] : [text];
}
