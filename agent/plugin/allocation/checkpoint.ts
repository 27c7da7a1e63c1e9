import { copyFileSync, readFileSync, rmSync, statSync } from "node:fs";
import { chmod, open, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { replaceFile } from "../../core/daemon/replace-file.ts";
import type { Status } from "../../core/telemetry/status.ts";
import { codeOf, Failure, messageOf } from "../../core/text/errors.ts";
import type { KnownDevice } from "../discovery/recognise.ts";
import { reportProblems } from "../problems.ts";
import { type Allocation, keyOfShare, PLUGIN_APIS } from "./allocations.ts";

export interface CheckpointData {
  readonly known: readonly KnownDevice[];
  readonly holds: readonly Allocation[];
}

interface CheckpointFile {
  readonly data?: CheckpointData;
  /** Why it has no data, if it exists. */
  readonly error?: string;
  readonly isOutdated?: boolean;
}

const VERSION = 1;
// A full disk still allows a change of mode, so a file that could not be replaced is marked by making it read-only.
const OUTDATED_MODE = 0o400;
const CURRENT_MODE = 0o600;

/**
 * Which device has which key, and what is held. It is on the node's disk, since pods and their claims outlive a reboot.
 * A copy in the run folder, which is in memory, carries the plugin through a restart when the disk is full or damaged.
 */
export class Checkpoint {
  #wanted = "";
  /** Undefined after a write that failed. */
  #saved: string | undefined;
  #writing: Promise<string | undefined> = Promise.resolve(undefined);

  constructor(
    private readonly path: string,
    private readonly copyPath: string,
    private readonly status: Status,
  ) {}

  /** `isLost` means that there was a checkpoint, and nothing of it could be read. */
  load(): CheckpointData & { readonly isLost: boolean } {
    const disk = read(this.path);
    if (disk.error) {
      this.status.logOnce("checkpoint read", "warn", [`cannot read ${this.path}: ${disk.error}`]);
      attempt(() => copyFileSync(this.path, `${this.path}.damaged`));
    }
    // The copy is written first, so it is never behind.
    const copy = read(this.copyPath);
    if (copy.data) return { ...copy.data, isLost: false };
    if (!disk.data) return { known: [], holds: [], isLost: !!disk.error };
    const { known, holds } = disk.data;
    return { known, holds: disk.isOutdated ? pinnedToPlaces(disk.data) : holds, isLost: false };
  }

  /** Resolves once these or later data are on the disk, or to why they are not. */
  save({ known, holds }: CheckpointData): Promise<string | undefined> {
    const text = JSON.stringify({ version: VERSION, known, holds });
    if (text !== this.#wanted) this.#writeCopy(text);
    this.#wanted = text;
    this.#writing = this.#writing.then(() => this.#write(this.#wanted));
    return this.#writing;
  }

  #writeCopy(text: string): void {
    try {
      replaceFile(this.copyPath, text, { mode: CURRENT_MODE });
    } catch {
      attempt(() => rmSync(this.copyPath));
    }
  }

  async #write(text: string): Promise<string | undefined> {
    if (text === this.#saved) return undefined;
    const draft = `${this.path}.new`;
    try {
      await writeFile(draft, text, { mode: CURRENT_MODE, flush: true });
      await rename(draft, this.path);
      const folder = await open(dirname(this.path));
      await folder.sync().finally(() => folder.close());
      this.#saved = text;
      reportProblems(this.status, "checkpoint", []);
      return undefined;
    } catch (error) {
      await Promise.allSettled([chmod(this.path, OUTDATED_MODE), rm(draft)]);
      this.#saved = undefined;
      const problem = `cannot save what is held, and will keep trying: ${messageOf(error)}`;
      reportProblems(this.status, "checkpoint", [problem]);
      return messageOf(error);
    }
  }
}

/** Throws only for a newer version's file, which the plugin must neither guess at nor overwrite. */
function read(path: string): CheckpointFile {
  try {
    const { version, known, holds } = JSON.parse(readFileSync(path, "utf8"));
    if (version > VERSION)
      throw new Failure(`a newer hwlabel wrote ${path}; run that version, or delete the file to start afresh`);
    if (version !== VERSION || !known.every(isKnownDevice) || !holds.every(isAllocation))
      return { error: `it is not a record of version ${VERSION}` };
    // Earlier releases also stored the numbers that each holder had been given.
    for (const hold of holds) delete hold.history;
    return { data: { known, holds }, isOutdated: (statSync(path).mode & 0o777) === OUTDATED_MODE };
  } catch (error) {
    if (error instanceof Failure) throw error;
    return { error: codeOf(error) === "ENOENT" ? undefined : messageOf(error) };
  }
}

/** A checkpoint that could not be saved may have missed a twin's arrival, so a held device is trusted only in its port. */
function pinnedToPlaces({ holds, known }: CheckpointData): Allocation[] {
  const places = new Map<string | undefined, string>(known.map(({ key, byPlace }) => [key, byPlace]));
  return holds.map((hold) => ({ unconfirmed: { exceptAt: places.get(keyOfShare(hold.id)) }, ...hold }));
}

function isKnownDevice({ key, byPlace }: KnownDevice): boolean {
  return keyOfShare(`${key}-0`) === key && typeof byPlace === "string";
}

function isAllocation(allocation: Allocation): boolean {
  const { id, api, resource, claim = "", slots, taken = [], paths = {}, holders = [] } = allocation;
  const texts = [
    resource,
    claim,
    ...taken,
    ...Object.values(paths).flatMap((list) => [...list]),
    ...holders.flatMap(({ namespace, pod, container, since }) => [namespace, pod, container, since]),
  ];
  return (
    !!keyOfShare(id) &&
    PLUGIN_APIS.includes(api) &&
    texts.every((text) => typeof text === "string") &&
    slots.every((slot) => /^\w[\w.-]*$/.test(slot))
  );
}

/** For a step that is only a courtesy, or whose failure leaves nothing more to try. */
function attempt(work: () => void): void {
  try {
    work();
  } catch {}
}
