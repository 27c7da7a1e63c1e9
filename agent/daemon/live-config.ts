import { type Config, ConfigError, loadConfig, type Sources } from "../config/config.ts";
import type { Status } from "../telemetry/status.ts";
import { messageOf } from "../text/errors.ts";

/** The last good config. */
export class LiveConfig {
  #reloads: Promise<unknown> = Promise.resolve();
  #pathsOfBroken: readonly string[] = [];

  constructor(
    public current: Config,
    private readonly sources: Sources,
    private readonly status: Status,
  ) {
    status.logOnce("config-warnings", "warn", current.warnings);
  }

  /** The files and folders to watch. They include those that a broken config names, which may appear later. */
  get paths(): readonly string[] {
    return [...new Set([...this.current.paths, ...this.#pathsOfBroken])];
  }

  /** Resolves to whether the config changed. Reloads queue up, so that an older one cannot finish last. */
  reload(): Promise<boolean> {
    const changed = this.#reloads.then(() => this.#load());
    this.#reloads = changed;
    return changed;
  }

  async #load(): Promise<boolean> {
    const { status, current } = this;
    try {
      this.current = await loadConfig(this.sources, current);
    } catch (error) {
      if (error instanceof ConfigError) this.#pathsOfBroken = error.paths;
      status.configValid = false;
      status.countError("config");
      status.logOnce("config", "error", [
        `the config is broken, so the last good one stays in force: ${messageOf(error)}`,
      ]);
      return false;
    }
    this.#pathsOfBroken = [];
    status.configValid = true;
    status.logOnce("config", "error", []);
    if (this.current === current) return false;

    const { settings, warnings } = this.current;
    const fixed = (["listen", "nodeName"] as const).filter(
      (name) => JSON.stringify(settings[name]) !== JSON.stringify(current.settings[name]),
    );
    status.log.level = settings.logLevel;
    status.log.info("reloaded the config");
    status.logOnce("config-warnings", "warn", [
      ...warnings,
      ...fixed.map((name) => `the new ${name} takes effect at the next start`),
    ]);
    return true;
  }
}
