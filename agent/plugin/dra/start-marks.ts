import { lstatSync, lutimesSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { type Allocation, keyOfShare, type NumberPeriod } from "../allocation/allocations.ts";
import type { Mount } from "../container/container-edits.ts";
import { prune } from "../container/links.ts";

/**
 * Tells whether a claim's container has restarted since a replug, which no call of DRA does. After a replug the claim's
 * spec mounts /dev/null through a new link. The runtime follows that link at a start, which sets its access time.
 * Only a metric depends on this. On a file system with `noatime`, a restart goes unnoticed.
 */
export class StartMarks {
  constructor(private readonly folder: string) {}

  /** Empty before the first replug, and if the link cannot be made. */
  mountsFor(allocation: Allocation): Mount[] {
    const period = allocation.history?.slice(1).at(-1);
    if (!period) return [];
    const hostPath = this.#pathOf(allocation, period);
    try {
      if (!lstatSync(hostPath, { throwIfNoEntry: false })) {
        mkdirSync(dirname(hostPath), { recursive: true });
        symlinkSync("/dev/null", hostPath);
        lutimesSync(hostPath, 0, 0);
      }
    } catch {
      return [];
    }
    return [{ hostPath, containerPath: `/dev/hwlabel/.present/${keyOfShare(allocation.id)}-replugged` }];
  }

  /** The last period after a replug in which a container started. */
  readonly lastStartOf = (allocation: Allocation): NumberPeriod | undefined =>
    allocation.history?.findLast(
      (period) => lstatSync(this.#pathOf(allocation, period), { throwIfNoEntry: false })?.atimeMs,
    );

  keepOnly(allocations: readonly Allocation[]): void {
    const paths = allocations.flatMap((each) => (each.history ?? []).map((period) => this.#pathOf(each, period)));
    prune(this.folder, new Set(paths));
  }

  #pathOf({ id, claim }: Allocation, { since }: NumberPeriod): string {
    return `${this.folder}/${claim}/${keyOfShare(id)}-${Date.parse(since)}`;
  }
}
