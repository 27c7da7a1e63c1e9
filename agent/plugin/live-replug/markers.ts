import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import type { ContainerDevice } from "../container/container-edits.ts";
import type { SystemCalls } from "../container/system-calls.ts";
import { markerNumber, receiptNumber } from "./filter-plan.ts";

/** What a container with the marker was allocated. It never changes. */
export interface MarkedAllocation {
  readonly shares: readonly string[];
  readonly files: readonly MarkedFile[];
}

export interface MarkedFile {
  /** The device's key and the file's slot. */
  readonly name: string;
  readonly hostPath: string;
  readonly paths: readonly string[];
}

const IN_CONTAINER = "/dev/hwlabel/.markers";
const MINOR_COUNT = 2 ** 20;

export function markerPath(marker: number): string {
  return `${IN_CONTAINER}/${marker}`;
}

/**
 * Keeps the nodes of markers and receipts, which filter-plan.ts explains:
 *
 *     N-HASH        the marker c4095:N
 *     N-HASH.json   its allocation
 *     KEY.SLOT      the receipt for that file's current number
 *
 * The kubelet repeats Allocate's answer at every start of the container, and a missing node would fail that start.
 * So the folder is on the node's disk, and stays through a reboot and after liveReplug is turned off.
 */
export class Markers {
  readonly #allocations = new Map<number, MarkedAllocation>();
  /** The nodes that this process has made, with their numbers. */
  readonly #made = new Map<string, string>();

  constructor(
    private readonly folder: string,
    private readonly makeNode: SystemCalls["makeNode"],
  ) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (const name of readdirSync(folder).filter((file) => file.endsWith(".json"))) {
      const [marker, text] = [Number.parseInt(name, 10), readFileSync(`${folder}/${name}`, "utf8")];
      if (name === `${marker}-${hashOf(text)}.json`) this.#allocations.set(marker, JSON.parse(text));
    }
  }

  get all(): ReadonlyMap<number, MarkedAllocation> {
    return this.#allocations;
  }

  /** The marker and receipts to give along with these devices. The same allocation always gets the same marker. */
  mark(shares: readonly string[], devices: readonly ContainerDevice[]): ContainerDevice[] {
    const numbers = new Map(devices.map(({ hostPath, number }) => [hostPath, number]));
    const files = [...numbers.keys()].map((hostPath) => ({
      name: hostPath.split("/").slice(-3, -1).join("."),
      hostPath,
      paths: devices.filter((device) => device.hostPath === hostPath).map(({ containerPath }) => containerPath),
    }));
    const receipts = files.map(({ name, hostPath }) => this.renewReceipt(name, `${numbers.get(hostPath)}`));
    return [this.#markerFor({ shares: shares.toSorted(), files }), ...receipts];
  }

  renewReceipt(name: string, number: string): ContainerDevice {
    return this.#node(name, receiptNumber(number), `${IN_CONTAINER}/${name}`);
  }

  /** Also removes the receipts that no other marker needs. */
  remove(marker: number): void {
    const allocation = this.#allocations.get(marker);
    if (!allocation) return;
    this.#allocations.delete(marker);
    const needed = new Set([...this.#allocations.values()].flatMap(({ files }) => files.map(({ name }) => name)));
    const receipts = allocation.files.map(({ name }) => name).filter((name) => !needed.has(name));
    const own = `${marker}-${hashOf(JSON.stringify(allocation))}`;
    for (const name of [own, ...receipts, `${own}.json`]) {
      rmSync(`${this.folder}/${name}`, { force: true });
      this.#made.delete(name);
    }
  }

  #markerFor(allocation: MarkedAllocation): ContainerDevice {
    const text = JSON.stringify(allocation);
    const hash = hashOf(text);
    // Counting from 1 instead would give a running container's marker to another allocation, were the folder ever lost.
    let marker = Number.parseInt(hash, 16) % MINOR_COUNT;
    while (JSON.stringify(this.#allocations.get(marker) ?? allocation) !== text) marker = (marker + 1) % MINOR_COUNT;
    if (!this.#allocations.has(marker)) {
      writeFileSync(`${this.folder}/${marker}-${hash}.json`, text, { mode: 0o600, flush: true });
      this.#allocations.set(marker, allocation);
    }
    return this.#node(`${marker}-${hash}`, markerNumber(marker), markerPath(marker));
  }

  #node(name: string, number: string, containerPath: string): ContainerDevice {
    const [hostPath, spare] = [`${this.folder}/${name}`, `${this.folder}/new`];
    if (this.#made.get(name) !== number) {
      rmSync(spare, { force: true });
      this.makeNode(spare, number);
      renameSync(spare, hostPath);
      this.#made.set(name, number);
    }
    return { hostPath, containerPath, number };
  }
}

function hashOf(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 12);
}
