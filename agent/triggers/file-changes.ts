import { type FSWatcher, readdirSync, statSync, watch } from "node:fs";
import { dirname, join } from "node:path";

// An editor saves in several steps.
const QUIET_MS = 100;

/** Notices changes to some files and folders. Their parents are watched, since editors and ConfigMaps replace a file rather than write to it. */
export class FileChanges {
  #paths: readonly string[] = [];
  #watchers: FSWatcher[] = [];
  #signature = "";
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly onChange: () => void) {}

  /** Also reports a change soon after, to cover the time since the files were read. */
  follow(paths: readonly string[]): void {
    if (paths.join("\0") === this.#paths.join("\0")) return;
    this.close();
    this.#paths = paths;
    for (const folder of new Set(paths.flatMap((path) => [dirname(path), path]))) {
      try {
        const watcher = watch(folder, this.#checkSoon);
        this.#watchers.push(watcher.on("error", () => watcher.close()));
      } catch {
        // A busy host runs out of inotify instances; the poll calls check() too.
      }
    }
    this.#checkSoon();
  }

  readonly check = (): void => {
    const signature = this.#paths.map(signatureOf).join();
    if (signature === this.#signature) return;
    this.#signature = signature;
    this.onChange();
  };

  close(): void {
    for (const watcher of this.#watchers.splice(0)) watcher.close();
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  readonly #checkSoon = (): void => {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.check();
    }, QUIET_MS);
  };
}

function signatureOf(path: string): string {
  try {
    const stats = statSync(path);
    if (stats.isFile()) return `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
    if (!stats.isDirectory()) return "";
    const files = readdirSync(path).filter((name) => /\.(ya?ml|json)$/i.test(name));
    return `folder ${files.map((name) => `${name} ${signatureOf(join(path, name))}`)}`;
  } catch {
    return "unreadable";
  }
}
