import type { Config } from "../../config/config.ts";
import { type Departure, INVENTORY, parseInventory, unfold } from "../../inventory/annotation.ts";
import { compareEntries } from "../../inventory/compare.ts";
import { keepDepartures, withoutReturned } from "../../inventory/departures.ts";
import { entriesOf, entryOf, type InventoryEntry } from "../../inventory/entry.ts";
import type { NodeMetadata } from "../../kube/types/core.ts";
import type { Snapshot } from "../snapshot.ts";
import { type Clock, timingOf } from "./clock.ts";
import { type GraceTimers, nextRelease } from "./grace.ts";
import { settleEntries, shownAs } from "./settle.ts";

export interface HistoryListener {
  onArrival(entry: InventoryEntry): void;
  onDeparture(departure: Departure): void;
}

// The API server forgets an Event after an hour, and could then not tell that it is a repeat.
const REANNOUNCE_MS = 50 * 60_000;

/** Which devices have come and gone. It needs no API server, and takes up where the Node's annotation left off. */
export class DeviceHistory {
  /** Those seen by this process, of devices that have not come back. */
  departures: readonly Departure[] = [];
  dueAt: number | undefined;
  /** Undefined until the first complete scan, which only sets the scene. */
  #present: readonly InventoryEntry[] | undefined;
  #holds: GraceTimers = new Map();
  /** What the annotation listed when it was first read, until a complete scan has been compared with that. */
  #recalled: { readonly entries: readonly InventoryEntry[]; readonly whole: boolean } | undefined;
  #nodeRead = false;
  /** The recalled entries that this process has never seen. */
  #unobserved = new WeakSet<InventoryEntry>();
  #last: Reach | undefined;

  constructor(
    private readonly listener: HistoryListener,
    private readonly clock: Clock,
  ) {}

  observe(snapshot: Snapshot, config: Config, node: NodeMetadata | undefined): void {
    if (node && !this.#nodeRead) this.#recall(node);
    if (snapshot.glance) return;
    if (!snapshot.complete) {
      // A device may have come back while it could not be seen, so the grace starts again.
      this.#holds = new Map();
      this.dueAt = undefined;
      return;
    }
    const timing = timingOf(snapshot, config, this.clock);
    const shown = shownAs(config.settings.deviceAnnotation);
    const entries = entriesOf(snapshot.devices).map(shown);
    const before = this.#joinRecalled((this.#present ?? entries).map(shown), shown);
    if (snapshot.withFleeting) {
      const fleeting = { entries: entriesOf(snapshot.withFleeting.devices).map(shown), complete: false };
      this.#holds = settleEntries(before, fleeting, this.#holds, timing).holds;
    }
    const settled = settleEntries(before, { entries, complete: true }, this.#holds, timing);
    this.#present = settled.entries;
    this.#holds = settled.holds;
    this.dueAt = nextRelease(settled.holds, timing);

    // A change of config can add an entry or take one away, though no device has moved.
    const [then, now] = [this.#last, reachOf(snapshot, config)];
    this.#last = now;
    for (const entry of settled.arrived) if (!then || isAbsent(entry, then)) this.listener.onArrival(entry);
    const left = settled.left
      .filter(({ entry }) => isAbsent(entry, now))
      .map(({ entry, since }): Departure => {
        const leftAt = this.clock.dateOf(since);
        return this.#unobserved.has(entry) ? { entry, leftAt, unobserved: true } : { entry, leftAt };
      });
    this.departures = keepDepartures([...left, ...withoutReturned(this.departures, entries, settled.arrived)]);
    for (const departure of left) this.listener.onDeparture(departure);
  }

  #recall(node: NodeMetadata): void {
    this.#nodeRead = true;
    const inventory = parseInventory(node.annotations?.[INVENTORY]);
    if (typeof inventory === "string") return;
    this.#recalled = { entries: unfold(inventory), whole: inventory.omitted === 0 };
    const recently = this.clock.dateOf(this.clock.now() - REANNOUNCE_MS);
    for (const departure of inventory.departures.toReversed())
      if (departure.unannounced && departure.leftAt > recently) this.listener.onDeparture(departure);
  }

  /** Adds the devices that have gone since the annotation was written, to wait out a grace like any other. */
  #joinRecalled(
    present: readonly InventoryEntry[],
    shown: (entry: InventoryEntry) => InventoryEntry,
  ): readonly InventoryEntry[] {
    if (!this.#recalled) return present;
    const { entries, whole } = this.#recalled;
    this.#recalled = undefined;
    const known = [...present, ...this.departures.map(({ entry }) => entry)];
    const { arrived, faded } = compareEntries(entries.map(shown), known);
    // Once this process has scanned, it has announced arrivals itself. Other buses are listed only while a rule asks.
    if (whole && !this.#present)
      for (const entry of arrived)
        if (entry.vendorId && !entry.class?.match(/^(09$|06..)/)) this.listener.onArrival(entry);
    const gone = faded.flatMap(({ before, now }) => (now ? [] : [before]));
    this.#unobserved = new WeakSet(gone);
    return [...present, ...gone];
  }
}

/** What a complete scan looked at, and all that it found, listed or not. */
interface Reach {
  readonly buses: ReadonlySet<string>;
  readonly unlisted: ReadonlySet<string>;
}

function reachOf({ devices, excluded }: Snapshot, { scan }: Config): Reach {
  const unlisted = [
    ...excluded,
    ...devices.filter((found) => entriesOf([found]).length === 0).map(({ device }) => device),
  ];
  const places = unlisted
    .map((device) => entryOf(device))
    .flatMap((entry) => [placeOf(entry), placeOf({ ...entry, port: undefined })]);
  return { buses: new Set(["usb", "pci", ...scan.subsystems.keys()]), unlisted: new Set(places) };
}

/** For an entry that the scan did not list. */
function isAbsent(entry: InventoryEntry, { buses, unlisted }: Reach): boolean {
  return buses.has(entry.bus) && !unlisted.has(placeOf(entry));
}

function placeOf({ bus, vendorId, productId, port }: InventoryEntry): string {
  return JSON.stringify([bus, vendorId, productId, port]);
}
