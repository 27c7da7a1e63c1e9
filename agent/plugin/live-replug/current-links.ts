import { readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import type { DeviceLink } from "../container/device-nodes.ts";

interface SeenLink extends DeviceLink {
  /** Of the witness. sysfs gives each new folder a new inode, even where a USB address comes round again. */
  readonly inode?: number;
}

/**
 * Where each held file is now, by host path. The plugin has no link to a device that it has stopped offering, or cannot
 * read, but that is no reason to take the device from a running container. So a file keeps its last link until the
 * kernel removes the witness, also across a restart of the plugin.
 */
export class CurrentLinks {
  #links: ReadonlyMap<string, SeenLink>;
  #saved = "";

  constructor(private readonly path: string) {
    try {
      this.#links = new Map(JSON.parse(readFileSync(path, "utf8")));
    } catch {
      this.#links = new Map();
    }
  }

  get(hostPath: string): DeviceLink | undefined {
    return this.#links.get(hostPath);
  }

  /** Returns whether any link has changed. */
  update(hostPaths: Iterable<string>, linkOf: (hostPath: string) => DeviceLink | undefined): boolean {
    const links = [...hostPaths].flatMap((hostPath): [string, SeenLink][] => {
      const offered = linkOf(hostPath);
      const link = offered ?? this.#links.get(hostPath);
      const inode = link && statSync(link.witness, { throwIfNoEntry: false })?.ino;
      const isSamePlug = offered || inode === this.#links.get(hostPath)?.inode;
      return link && inode !== undefined && isSamePlug ? [[hostPath, { ...link, inode }]] : [];
    });
    const changed = JSON.stringify(links) !== JSON.stringify([...this.#links]);
    this.#links = new Map(links);
    return changed;
  }

  save(): void {
    const text = JSON.stringify([...this.#links]);
    if (text === this.#saved) return;
    writeFileSync(`${this.path}.new`, text, { mode: 0o600 });
    renameSync(`${this.path}.new`, this.path);
    this.#saved = text;
  }
}
