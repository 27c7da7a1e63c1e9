import { existsSync } from "node:fs";
import { messageOf } from "../../core/text/errors.ts";
import type { CgroupFilters } from "./cgroup-filters.ts";
import type { ContainerFile } from "./container-dev.ts";
import { markersIn, planFilters } from "./filter-plan.ts";
import type { MarkedAllocation } from "./markers.ts";

export interface HoldersParts {
  readonly filters: Pick<CgroupFilters, "markedFilters" | "apply" | "forgetUnused">;
  readonly allocationOf: (marker: number) => MarkedAllocation | undefined;
  readonly linkOf: (hostPath: string) => ContainerFile["link"];
  /** False if the container has no process. */
  readonly writeFiles: (cgroup: string, marker: number, files: readonly ContainerFile[]) => boolean;
}

/** A container whose device filter has a marker. */
export interface Holder {
  readonly markers: readonly number[];
  /** The files that were last written into it, as JSON. */
  readonly written?: string;
  /** Why it could not be brought up to date. That is normal for a moment while it starts or ends. */
  readonly failure?: { readonly reason: string; readonly since: number };
}

/** Finds the holders among the node's containers, and keeps their filters and paths on their own devices. */
export class Holders {
  /** By cgroup. */
  all: ReadonlyMap<string, Holder> = new Map();

  constructor(private readonly parts: HoldersParts) {}

  update(cgroups: readonly string[], now: number): void {
    const holders = new Map<string, Holder>();
    for (const cgroup of cgroups) {
      const holder = this.#follow(cgroup, now);
      if (holder) holders.set(cgroup, holder);
    }
    this.all = holders;
    this.parts.filters.forgetUnused();
  }

  #follow(cgroup: string, now: number): Holder | undefined {
    const { filters, writeFiles } = this.parts;
    const before = this.all.get(cgroup);
    let markers = before?.markers ?? [];
    try {
      const marked = filters.markedFilters(cgroup);
      // At a daemon-reload systemd detaches the filter that crun gave it, and systemd 257 does not attach it again.
      if (marked.length > 0) markers = [...new Set(marked.flatMap(({ rules }) => markersIn(rules)))];
      const [marker] = markers;
      if (marker === undefined) return undefined;

      const files = this.#filesOf(markers);
      const numbers = files.flatMap(({ link }) => link?.number ?? []);
      const plan = planFilters(marked, numbers);
      if (!plan) throw new Error("it has several device filters, which allow different devices");
      // The filter comes first: it is what holds if the container has tampered with its /dev.
      filters.apply(cgroup, plan);

      const wanted = JSON.stringify(files);
      const isWritten = before?.written === wanted || writeFiles(cgroup, marker, files);
      return { markers, written: isWritten ? wanted : undefined };
    } catch (error) {
      if (!existsSync(cgroup)) return undefined;
      return { markers, failure: { reason: messageOf(error), since: before?.failure?.since ?? now } };
    }
  }

  #filesOf(markers: readonly number[]): ContainerFile[] {
    const all = markers.flatMap((marker) => {
      const allocation = this.parts.allocationOf(marker);
      if (!allocation) throw new Error(`the record of its marker ${marker} is missing or damaged`);
      return allocation.files;
    });
    // Two offers may name one `path`, and the runtime has then picked a file for it. Only the filter guards that path.
    const isOwn = (path: string, name: string): boolean =>
      all.every((other) => other.name === name || !other.paths.includes(path));
    return all.map(({ name, hostPath, paths }) => ({
      name,
      paths: paths.filter((path) => isOwn(path, name)),
      link: this.parts.linkOf(hostPath),
    }));
  }
}
