import type { Config } from "../config/config.ts";
import type { Device, Scan } from "../devices/device.ts";
import { type Identity, identify } from "../devices/identity.ts";
import { type DeviceLabels, labelDevices } from "../labels/device-labels.ts";
import { someOf } from "../text/printable.ts";

export interface FoundDevice {
  readonly device: Device;
  readonly identity: Identity;
  /** What rules and the catalog call it, sorted. */
  readonly names: readonly string[];
}

/** What one scan found, as plain data. */
export interface Snapshot
  extends Pick<Scan, "problems" | "modules">,
    Pick<DeviceLabels, "labels" | "named" | "unknown" | "warnings"> {
  /** Every device that the config does not exclude. */
  readonly devices: readonly FoundDevice[];
  readonly excluded: readonly Device[];
  /** The scan had no problem. Otherwise `unknown` says what the problems hide. */
  readonly complete: boolean;
  /** When the scan began, on the monotonic clock: it cannot vouch for anything later. */
  readonly takenAt: number;
  /** This snapshot plus the fleeting devices, if any: those that arrived and left again between two scans. */
  readonly withFleeting?: Snapshot;
}

export function snapshotOf(
  scan: Scan,
  config: Config,
  { takenAt = performance.now(), fleeting = [] }: { takenAt?: number; fleeting?: readonly Device[] } = {},
): Snapshot {
  const { devices: namesOf, labels, named, unknown, warnings } = labelDevices(scan, config.labelling);
  const devices: FoundDevice[] = [];
  const excluded: Device[] = [];
  for (const [device, identity] of identify(scan.devices)) {
    const names = namesOf.get(device);
    if (names) devices.push({ device, identity, names });
    else excluded.push(device);
  }
  const { problems, modules } = scan;
  const complete = problems.length === 0;
  const withFleeting =
    fleeting.length > 0
      ? snapshotOf({ ...scan, devices: [...scan.devices, ...fleeting] }, config, { takenAt })
      : undefined;
  return { devices, excluded, labels, named, unknown, warnings, problems, modules, complete, takenAt, withFleeting };
}

/** What the scan could not read and which names depend on that, for the Node's annotations. Undefined if it is complete. */
export function describeUnknown({ problems, unknown }: Snapshot, { ownRules, labelling }: Config): string | undefined {
  if (problems.length === 0) return undefined;
  // The user's own names come first, since a long list is cut.
  const names = [...new Set([...ownRules, ...labelling.rules.rules].map(({ name }) => name))].filter(unknown.hasName);
  const held = names.length > 0 && !unknown.wholeBus ? `, such as the names ${someOf(names)},` : "";
  const others = problems.length > 1 ? ` (and ${problems.length - 1} more in the log)` : "";
  return `the scan is incomplete, so what depends on the unread part${held} stays as it was: ${problems[0]}${others}`;
}

/** How many devices have each name. */
export function countNames({ devices }: Snapshot): Map<string, number> {
  const counts = new Map<string, number>();
  for (const name of devices.flatMap(({ names }) => names)) counts.set(name, (counts.get(name) ?? 0) + 1);
  return counts;
}
