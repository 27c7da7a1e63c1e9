import type { Config } from "../../core/config/config.ts";
import type { Snapshot } from "../../core/daemon/snapshot.ts";
import { type Departure, INVENTORY, parseInventory, unfold } from "../../core/inventory/annotation.ts";
import { compareEntries } from "../../core/inventory/compare.ts";
import { keepDepartures, withoutReturned } from "../../core/inventory/departures.ts";
import { entriesOf, entryOf, type InventoryEntry } from "../../core/inventory/entry.ts";
import type { NodeMetadata } from "../../core/kube/types.ts";
import { type Clock, timingOf } from "../clock.ts";
import { arrivalEvent, departureEvent, type NodeEvent } from "../events/messages.ts";
import { applyGrace, shownAs } from "../plan/entry-grace.ts";
import { type GraceTimers, nextRelease } from "../plan/grace.ts";
import { entriesWithHeld, type HeldNames } from "./held-names.ts";

// The API server deletes an Event after an hour, and could then no longer reject its duplicate.
const REANNOUNCE_MS = 50 * 60_000;

/** Which devices have come and gone. It needs no API server, and takes up where the Node's annotation left off. */
export class DeviceHistory {
  /** The departures that this process has seen, of devices that have not come back. */
  departures: readonly Departure[] = [];
  dueAt: number | undefined;
  /** Undefined until the first complete scan, whose devices do not count as arrivals. */
  #present: readonly InventoryEntry[] | undefined;
  #timers: GraceTimers = new Map();
  /** What the annotation listed when it was first read, until a complete scan has been compared with that. */
  #published: { readonly entries: readonly InventoryEntry[]; readonly whole: boolean } | undefined;
  #nodeRead = false;
  /** The published devices that were already gone when this process started. */
  #unobserved = new WeakSet<InventoryEntry>();
  #lastScope: ScanScope | undefined;

  constructor(
    private readonly record: (event: NodeEvent) => void,
    private readonly clock: Clock,
  ) {}

  observe(snapshot: Snapshot, config: Config, node: NodeMetadata | undefined, held?: HeldNames): void {
    if (node && !this.#nodeRead) this.#readAnnotation(node);
    if (!snapshot.complete) {
      // An incomplete scan may have missed a device that came back, so the grace starts again.
      this.#timers = new Map();
      this.dueAt = undefined;
      return;
    }
    const timing = timingOf(snapshot, config, this.clock);
    const shown = shownAs(config.settings.deviceAnnotation);
    const entries = entriesWithHeld(snapshot, held).map(shown);
    const before = this.#addPublished((this.#present ?? entries).map(shown), shown);
    if (snapshot.withFleeting) {
      const fleeting = { entries: entriesWithHeld(snapshot.withFleeting, held).map(shown), complete: false };
      this.#timers = applyGrace(before, fleeting, this.#timers, timing).timers;
    }
    const graced = applyGrace(before, { entries, complete: true }, this.#timers, timing);
    this.#present = graced.entries;
    this.#timers = graced.timers;
    this.dueAt = nextRelease(graced.timers, timing);

    // A change of config can add an entry or take one away, though no device has moved.
    const [then, now] = [this.#lastScope, scopeOf(snapshot, config)];
    this.#lastScope = now;
    for (const entry of graced.arrived) if (!then || isAbsent(entry, then)) this.#recordArrival(entry);
    const left = graced.left
      .filter(({ entry }) => isAbsent(entry, now))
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
    if (whole && !this.#present)
      for (const entry of arrived) if (entry.vendorId && !entry.class?.match(/^(09$|06..)/)) this.#recordArrival(entry);
    const gone = faded.flatMap(({ before, now }) => (now ? [] : [before]));
    this.#unobserved = new WeakSet(gone);
    return [...present, ...gone];
  }
}

/** The buses that a complete scan looked at, and the devices that it found but that the annotation does not list. */
interface ScanScope {
  readonly buses: ReadonlySet<string>;
  readonly onlyNames: Config["scan"]["onlyNames"];
  readonly unlisted: ReadonlySet<string>;
}

function scopeOf({ devices, excluded }: Snapshot, { scan }: Config): ScanScope {
  const unlisted = [
    ...excluded,
    ...devices.filter((found) => entriesOf([found]).length === 0).map(({ device }) => device),
  ];
  const places = unlisted
    .map((device) => entryOf(device))
    .flatMap((entry) => [placeOf(entry), placeOf({ ...entry, port: undefined })]);
  return {
    buses: new Set(["usb", "pci", ...scan.subsystems.keys()]),
    onlyNames: scan.onlyNames,
    unlisted: new Set(places),
  };
}

/** Whether an entry that the scan did not list was really absent, and not just excluded or out of scope. */
function isAbsent(entry: InventoryEntry, { buses, onlyNames, unlisted }: ScanScope): boolean {
  const lookedFor = buses.has(entry.bus) && (onlyNames?.get(entry.bus)?.includes(entry.port ?? "") ?? true);
  return lookedFor && !unlisted.has(placeOf(entry));
}

function placeOf({ bus, vendorId, productId, port }: InventoryEntry): string {
  return JSON.stringify([bus, vendorId, productId, port]);
}
