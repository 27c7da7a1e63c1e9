import { isHub } from "../../core/devices/device.ts";
import type { DeviceIdentifiers } from "../../core/offers/identifiers.ts";
import type { ObservedDevice } from "../../core/offers/observed-devices.ts";
import { powerOnId } from "../../core/rules/catalog.ts";

export interface IdHistory extends DeviceIdentifiers {
  /** Its `bySerial` under the other IDs that it has had. */
  readonly formerSerials?: readonly string[];
}

// Loading firmware or entering a bootloader takes seconds.
const MAX_CHANGE_MS = 60_000;
const MAX_FORMER_SERIALS = 4;

/**
 * Whether a USB device is a known one that has come back in the same connector with another ID. That takes the same
 * serial, as on a phone that changes mode, or a model that the catalog knows to change its serial too.
 */
export function hasChangedIds(known: IdHistory, observed: ObservedDevice, absentMs: number): boolean {
  const before = parse(known.byPlace);
  const now = parse(observed.byPlace);
  if (!before || !now || isHub(observed.device)) return false;
  if (before.rest !== now.rest && before.rest !== parse(observed.peerPlace)?.rest) return false;

  const serialBefore = parse(known.bySerial);
  const serialNow = parse(observed.bySerial);
  if (serialBefore && serialBefore.id === serialNow?.id) return false;
  if (serialBefore?.rest === serialNow?.rest && isUnique(known.bySerial)) return true;

  const model = powerOnId(now.id);
  if (!model || model !== powerOnId(before.id)) return false;
  // Under this ID the known device had another serial, so this is another unit.
  const isOtherSerial = (former: string): boolean =>
    parse(former)?.id === serialNow?.id && former !== observed.bySerial;
  if (isUnique(observed.bySerial) && known.formerSerials?.some(isOtherSerial)) return false;
  // At power-on these models have no serial of their own, so they are known by their port.
  const isAtPowerOn = !serialNow || serialNow.id === model;
  return isAtPowerOn || absentMs <= MAX_CHANGE_MS;
}

/** The `formerSerials` of a known device that is now seen with this `bySerial`. */
export function formerSerialsOf(known: IdHistory, bySerial: string | undefined): string[] | undefined {
  const all = new Set([known.bySerial ?? "", ...(known.formerSerials ?? [])]);
  const former = [...all].filter((serial) => serial !== bySerial && isUnique(serial)).slice(0, MAX_FORMER_SERIALS);
  return former.length > 0 ? former : undefined;
}

/** False for the serials that unrelated devices share, such as `0001`, `12345678`, `SERIAL` or the model's own ID. */
export function isUnique(bySerial: string | undefined): boolean {
  const { id = "", rest = "" } = parse(bySerial) ?? {};
  const serial = rest.toLowerCase().replace(/^0+/, "");
  const isPlaceholder =
    "1234567890abcdef 123456789abcdef".includes(serial) ||
    /^(.)\1*$/.test(serial) ||
    id.replace(":", "").endsWith(serial);
  return serial.length >= 5 && /\d/.test(serial) && !isPlaceholder;
}

/** Splits `usb 04e8:6860 serial R58M` or `usb 04e8:6860 at 0000:00:14.0/0002/3`. */
function parse(identifier: string | undefined): { id: string; rest: string } | undefined {
  const [, id, rest] = /^usb (\S+) (?:serial|at) (.*)$/s.exec(identifier ?? "") ?? [];
  return id && rest ? { id, rest } : undefined;
}
