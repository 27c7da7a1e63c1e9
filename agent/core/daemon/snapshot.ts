import type { Config } from "../config/config.ts";
import type { Device, Scan } from "../devices/device.ts";
import { type Identity, identify } from "../devices/identity.ts";
import { type DeviceLabels, labelDevices } from "../labels/device-labels.ts";

export interface FoundDevice {
  readonly device: Device;
  readonly identity: Identity;
  /** What rules and the catalog call it, sorted. */
  readonly names: readonly string[];
}

/** What one scan found, as plain data. */
export interface Snapshot
  extends Pick<Scan, "problems" | "modules">,
    Pick<DeviceLabels, "labels" | "named" | "warnings"> {
  /** Every device that the config does not exclude. */
  readonly devices: readonly FoundDevice[];
  readonly excluded: readonly Device[];
  /** Only a complete snapshot shows that a device is absent. */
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
  const { devices: namesOf, labels, named, warnings } = labelDevices(scan, config.labelling);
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
  return { devices, excluded, labels, named, warnings, problems, modules, complete, takenAt, withFleeting };
}

/** How many devices have each name. */
export function countNames({ devices }: Snapshot): Map<string, number> {
  const counts = new Map<string, number>();
  for (const name of devices.flatMap(({ names }) => names)) counts.set(name, (counts.get(name) ?? 0) + 1);
  return counts;
}
