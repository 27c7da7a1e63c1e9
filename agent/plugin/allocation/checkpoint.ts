import { copyFileSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { chmod, open, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { Status } from "../../core/telemetry/status.ts";
import { codeOf, messageOf } from "../../core/text/errors.ts";
import type { KnownDevice } from "../discovery/recognise.ts";
import { type Allocation, keyOfShare, PLUGIN_APIS } from "./allocations.ts";
import { pinnedToPlaces } from "./unconfirmed.ts";

export interface CheckpointData {
  readonly known: readonly KnownDevice[];
  readonly holds: readonly Allocation[];
}

interface CheckpointFile {
  readonly data?: CheckpointData;
  /** Why it has no data, if it exists. */
  readonly error?: string;
  readonly isNewer?: boolean;
  readonly isOutdated?: boolean;
  readonly writtenAt: number;
}

const VERSION = 1;
// A full disk still allows a change of mode, so a file that could not be replaced is marked by making it read-only.
const [CURRENT_MODE, OUTDATED_MODE] = [0o600, 0o400];

/**
 * Which device has which key, and what is held. It is on the node's disk, since pods and their claims outlive a reboot.
 * A copy in the run folder, which is in memory, carries the plugin through a restart when the disk is full or damaged.
 */
export class Checkpoint {
  /** Why the last write to the disk failed, if it did. */
  failure: string | undefined;
  #wanted = "";
  #saved = "";
  #writing = Promise.resolve();

  constructor(
    private path: string,
    private readonly copyPath: string,
    private readonly status: Pick<Status, "logOnce">,
  ) {}

  /** `isLost` means that there was a checkpoint, and nothing of it could be read. */
  load(): CheckpointData & { readonly isLost: boolean } {
    const [main, copy] = [read(this.path), read(this.copyPath)];
    let disk = main;
    if (main.error) this.status.logOnce("checkpoint read", "warn", [`cannot read ${this.path}: ${main.error}`]);
    if (main.isNewer) {
      this.path += `.v${VERSION}`;
      const own = read(this.path);
      if (own.writtenAt >= main.writtenAt) disk = own;
    } else if (main.error) attempt(() => copyFileSync(this.path, `${this.path}.damaged`));

    // The copy is written first, so it is behind only if an earlier release, which keeps none, has run since.
    if (copy.data && (!disk.data || copy.writtenAt >= disk.writtenAt)) return { ...copy.data, isLost: false };
    if (!disk.data) return { known: [], holds: [], isLost: !!main.error };
    const { known } = disk.data;
    const holds = disk.isOutdated ? pinnedToPlaces(disk.data.holds, known) : disk.data.holds;
    // With no copy the machine has rebooted, and every container starts with the current numbers.
    return { known, holds: copy.data ? holds : holds.map(({ history, ...rest }) => rest), isLost: false };
  }

  /** Resolves once these or later data are on the disk, or `failure` says why they are not. */
  save({ known, holds }: CheckpointData): Promise<void> {
    const text = JSON.stringify({ version: VERSION, known, holds });
    if (text !== this.#wanted) this.#writeCopy(text);
    this.#wanted = text;
    this.#writing = this.#writing.then(() => this.#write(this.#wanted));
    return this.#writing;
  }

  #writeCopy(text: string): void {
    try {
      writeFileSync(`${this.copyPath}.new`, text, { mode: CURRENT_MODE });
      renameSync(`${this.copyPath}.new`, this.copyPath);
    } catch {
      attempt(() => rmSync(this.copyPath));
    }
  }

  async #write(text: string): Promise<void> {
    if (text === this.#saved && !this.failure) return;
    const draft = `${this.path}.new`;
    try {
      await writeFile(draft, text, { mode: CURRENT_MODE, flush: true });
      await rename(draft, this.path);
      const folder = await open(dirname(this.path));
      await folder.sync().finally(() => folder.close());
      [this.#saved, this.failure] = [text, undefined];
    } catch (error) {
      await Promise.allSettled([chmod(this.path, OUTDATED_MODE), rm(draft)]);
      this.failure = messageOf(error);
    }
    const errors = this.failure ? [`cannot save what is held, and will keep trying: ${this.failure}`] : [];
    this.status.logOnce("checkpoint write", "error", errors);
  }
}

function read(path: string): CheckpointFile {
  let writtenAt = 0;
  try {
    const { mode, mtimeMs } = statSync(path);
    writtenAt = mtimeMs;
    const { version, known, holds } = JSON.parse(readFileSync(path, "utf8"));
    if (version > VERSION)
      return { writtenAt, isNewer: true, error: "a newer hwlabel wrote it, so it is left as it is" };
    if (version !== VERSION || !known.every(isKnownDevice) || !holds.every(isAllocation))
      return { writtenAt, error: `it is not a record of version ${VERSION}` };
    return { writtenAt, data: { known, holds }, isOutdated: (mode & 0o777) === OUTDATED_MODE };
  } catch (error) {
    return { writtenAt, error: codeOf(error) === "ENOENT" ? undefined : messageOf(error) };
  }
}

function isKnownDevice({ key, byPlace }: KnownDevice): boolean {
  return keyOfShare(`${key}-0`) === key && typeof byPlace === "string";
}

function isAllocation(allocation: Allocation): boolean {
  const { id, api, resource, claim = "", slots, taken = [], paths = {}, holders = [], history = [] } = allocation;
  const texts = [
    ...[resource, claim, ...taken],
    ...Object.values(paths).flatMap((list) => list.map((path) => path)),
    ...holders.flatMap(({ namespace, pod, container, since }) => [namespace, pod, container, since]),
    ...history.flatMap(({ since, numbers }) => [since, ...Object.values(numbers)]),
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
