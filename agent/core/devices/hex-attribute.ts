import { quoted } from "../text/printable.ts";
import { NotADevice } from "./each-device.ts";
import type { Sysfs } from "./sysfs.ts";

const HEX = /^[0-9a-f]+$/;

/** USB writes `10c4` and PCI `0x10de`; both come back as plain lower-case digits. */
export function optionalHex(sysfs: Sysfs, path: string, digits: number): string | undefined {
  const text = sysfs.attribute(path)?.toLowerCase();
  if (text === undefined) return undefined;
  const hex = text.startsWith("0x") ? text.slice(2) : text;
  if (hex.length === digits && HEX.test(hex)) return hex;
  throw new Error(`${sysfs.path(path)}: expected ${digits} hex digits, got ${quoted(text)}`);
}

export function requiredHex(sysfs: Sysfs, path: string, digits: number): string {
  const hex = optionalHex(sysfs, path, digits);
  if (hex === undefined) throw new NotADevice();
  return hex;
}
