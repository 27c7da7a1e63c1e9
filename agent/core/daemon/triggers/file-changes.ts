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
  #allWatched = true;

  constructor(
    private readonly onChange: () => void,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => {
      this.#unwatch();
      clearTimeout(this.#timer);
    });
  }

  /** Also reports a change soon after, to cover the time since the files were read. */
  follow(paths: readonly string[]): void {
    // A pipe, as in `--config <(...)`, would read as empty the second time.
    this.#paths = paths.some((path) => signatureOf(path) === "") ? [] : paths;
    this.#watch();
    this.#checkSoon();
  }

  /** The poll calls this, in case a watch could not be set up. A busy host can run out of inotify instances. */
  checkUnwatched(): void {
    if (!this.#allWatched) this.#check();
  }

  #check(): void {
    const signature = this.#paths.map(signatureOf).join();
    if (signature === this.#signature) return;
    this.#signature = signature;
    // A watch follows the old inode, so a replaced file needs a new one.
    this.#watch();
    this.onChange();
  }

  #watch(): void {
    this.#unwatch();
    this.#allWatched = true;
    if (this.signal.aborted) return;
    const fail = (): void => {
      this.#allWatched = false;
    };
    for (const path of new Set(this.#paths.flatMap((path) => [dirname(path), path]))) {
      try {
        this.#watchers.push(watch(path, this.#checkSoon).on("error", fail));
      } catch {
        fail();
      }
    }
  }

  #unwatch(): void {
    for (const watcher of this.#watchers.splice(0)) watcher.close();
  }

  readonly #checkSoon = (): void => {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#check();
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
