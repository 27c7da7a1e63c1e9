import type { Config } from "../../core/config/config.ts";
import type { Snapshot } from "../../core/daemon/snapshot.ts";
import { type Departure, INVENTORY, parseInventory, shownAs, unfold } from "../../core/inventory/annotation.ts";
import { entriesOf, entryOf, type InventoryEntry, isPlumbing } from "../../core/inventory/entry.ts";
import type { NodeMetadata } from "../../core/kube/types.ts";
import { compareEntries, keepDepartures, withoutReturned } from "../device-changes.ts";
import { arrivalEvent, departureEvent, type NodeEvent } from "../events.ts";
import { applyGrace, type Clock, type GraceTimers, nextRelease, timingOf } from "../grace.ts";

// The API server deletes an Event after an hour, and could then no longer reject its duplicate.
const REANNOUNCE_MS = 50 * 60_000;

/** Which devices have come and gone. It needs no API server, and takes up where the Node's annotation left off. */
export class DeviceHistory {
  /** The departures that this process has seen, of devices that have not come back. */
  departures: readonly Departure[] = [];
  dueAt: number | undefined;
  /** Undefined until the first scan, whose devices do not count as arrivals. */
  #present: readonly InventoryEntry[] | undefined;
  #timers: GraceTimers = new Map();
  /** What the annotation listed when it was first read, until a scan has been compared with that. */
  #published: { readonly entries: readonly InventoryEntry[]; readonly whole: boolean } | undefined;
  #nodeRead = false;
  /** The published devices that were already gone when this process started. */
  #unobserved = new WeakSet<InventoryEntry>();
  /** Whether the previous scan showed a device to be absent. */
  #wasAbsent = (_entry: InventoryEntry): boolean => true;

  constructor(
    private readonly record: (event: NodeEvent) => void,
    private readonly clock: Clock,
  ) {}

  observe(snapshot: Snapshot, config: Config, node: NodeMetadata | undefined): void {
    if (node && !this.#nodeRead) this.#readAnnotation(node);
    const { unknown, withFleeting } = snapshot;
    // The first scan is what later ones are compared with, so it must have seen the buses.
    if (unknown.wholeBus && !this.#present) return;
    const timing = timingOf(snapshot, config, this.clock);
    const shown = shownAs(config.settings.deviceAnnotation);
    const entries = entriesOf(snapshot.devices).map(shown);
    const before = this.#addPublished((this.#present ?? entries).map(shown), shown);
    // A device that came and went between two scans was present, which restarts its grace.
    if (withFleeting)
      this.#timers = applyGrace(
        before,
        entriesOf(withFleeting.devices).map(shown),
        unknown,
        this.#timers,
        timing,
      ).timers;
    const graced = applyGrace(before, entries, unknown, this.#timers, timing);
    this.#present = graced.entries;
    this.#timers = graced.timers;
    this.dueAt = nextRelease(graced.timers.values(), timing);

    // A change of config can add an entry or take one away, though no device has moved.
    const wasAbsent = this.#wasAbsent;
    const isAbsent = absenceTest(snapshot, config);
    this.#wasAbsent = (entry) => isAbsent(entry) && !unknown.hasDevice(entry);
    for (const entry of graced.arrived) if (wasAbsent(entry)) this.#recordArrival(entry);
    const left = graced.left
      .filter(({ entry }) => isAbsent(entry))
      .map(({ entry, since }): Departure => {
        const leftAt = this.clock.dateOf(since);
        return this.#unobserved.has(entry) ? { entry, leftAt, unobserved: true } : { entry, leftAt };
      });
    this.departures = keepDepartures([...left, ...withoutReturned(this.departures, entries, graced.arrived)]);
    for (const departure of left) this.record(departureEvent(departure));
  }

  #recordArrival(entry: InventoryEntry): void {
    this.record(arrivalEvent(entry, this.clock.dateOf(this.clock.now())));
  }

  #readAnnotation(node: NodeMetadata): void {
    this.#nodeRead = true;
    const inventory = parseInventory(node.annotations?.[INVENTORY]);
    if (typeof inventory === "string") return;
    this.#published = { entries: unfold(inventory), whole: inventory.omitted === 0 };
    const recently = this.clock.dateOf(this.clock.now() - REANNOUNCE_MS);
    for (const departure of inventory.departures.toReversed())
      if (departure.unannounced && departure.leftAt > recently) this.record(departureEvent(departure));
  }

  /** Adds the devices that have gone since the annotation was written, to wait out a grace like any other. */
  #addPublished(
    present: readonly InventoryEntry[],
    shown: (entry: InventoryEntry) => InventoryEntry,
  ): readonly InventoryEntry[] {
    if (!this.#published) return present;
    const { entries, whole } = this.#published;
    this.#published = undefined;
    const known = [...present, ...this.departures.map(({ entry }) => entry)];
    const { arrived, faded } = compareEntries(entries.map(shown), known);
    // After its first scan, `observe` records arrivals. Hubs, bridges and subsystem devices are listed only while a
    // rule names them, so one that is new to the list may have been there all along.
    if (whole && !this.#present) for (const entry of arrived) if (!isPlumbing(entry)) this.#recordArrival(entry);
    const gone = faded.filter(({ now }) => !now).map(({ before }) => before);
    this.#unobserved = new WeakSet(gone);
    return [...present, ...gone];
  }
}

/** Says whether a device that this scan does not list is really absent, and not just excluded, unnamed or not looked for. */
function absenceTest({ devices, excluded }: Snapshot, { scan }: Config): (entry: InventoryEntry) => boolean {
  const unnamed = devices.filter(({ device, names }) => names.length === 0 && isPlumbing(device));
  const unlisted = new Set<string>();
  for (const device of [...excluded, ...unnamed.map(({ device }) => device)]) {
    const entry = entryOf(device);
    unlisted.add(placeOf(entry));
    // A folded entry has no port.
    unlisted.add(placeOf({ ...entry, port: undefined }));
  }
  return (entry) => {
    const isOnScannedBus = entry.bus === "usb" || entry.bus === "pci" || scan.subsystems.has(entry.bus);
    const isLookedFor = isOnScannedBus && (scan.onlyNames?.get(entry.bus)?.includes(entry.port ?? "") ?? true);
    return isLookedFor && !unlisted.has(placeOf(entry));
  };
}

function placeOf({ bus, vendorId, productId, port }: InventoryEntry): string {
  return JSON.stringify([bus, vendorId, productId, port]);
}
