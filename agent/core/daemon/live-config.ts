import { type Config, ConfigError, loadConfig, type Sources } from "../config/config.ts";
import type { Settings } from "../config/settings.ts";
import type { Status } from "../telemetry/status.ts";
import { messageOf } from "../text/errors.ts";

/** Rules from outside the config file. */
export interface RuleSource {
  /** Starts or stops reading them, as the settings ask. Resolves once the first try to read them has ended. */
  follow(settings: Settings, onChange: () => void, signal: AbortSignal): Promise<void>;
  addTo(file: Config): Config;
}

/** Called only once `deviceRules` is on, so that nobody else loads the code. */
export type LoadRuleSource = () => Promise<RuleSource>;

/** The last good config file, with the DeviceRules added if it asks for them. */
export class LiveConfig {
  #file: Config;
  /** Merged when it is next needed, so that a burst of changed objects costs one merge for each scan. */
  #merged: Config | undefined;
  #deviceRules: RuleSource | undefined;
  #followDeviceRules = async (): Promise<void> => {};
  #reloads: Promise<unknown> = Promise.resolve();
  #pathsOfBroken: readonly string[] = [];

  constructor(
    file: Config,
    private readonly sources: Sources,
    private readonly status: Status,
  ) {
    this.#file = file;
    status.logOnce("config-warnings", "warn", file.warnings);
  }

  get current(): Config {
    this.#merged ??= this.#deviceRules?.addTo(this.#file) ?? this.#file;
    return this.#merged;
  }

  /** Reads the DeviceRules, from now on whenever the file asks for them. */
  start(loadDeviceRules: LoadRuleSource | undefined, onChange: () => void, signal: AbortSignal): Promise<void> {
    const changed = (): void => {
      this.#merged = undefined;
      onChange();
    };
    this.#followDeviceRules = async () => {
      const { settings } = this.#file;
      if (settings.deviceRules !== "off") this.#deviceRules ??= await loadDeviceRules?.();
      const firstTry = this.#deviceRules?.follow(settings, changed, signal);
      this.#merged = undefined;
      await firstTry;
    };
    return this.#followDeviceRules();
  }

  /** The config with the DeviceRules as they are now, for a command that makes one pass. */
  async readOnce(loadDeviceRules: LoadRuleSource): Promise<Config> {
    const done = new AbortController();
    await this.start(loadDeviceRules, () => {}, done.signal);
    done.abort();
    return this.current;
  }

  /** The files and folders to watch. They include those that a broken config names, which may appear later. */
  get paths(): readonly string[] {
    return [...new Set([...this.#file.paths, ...this.#pathsOfBroken])];
  }

  /** Resolves to whether the config, or what is wrong with it, changed. Reloads queue up, so that an older one cannot finish last. */
  reload(): Promise<boolean> {
    const changed = this.#reloads.then(() => this.#load());
    this.#reloads = changed;
    return changed;
  }

  async #load(): Promise<boolean> {
    const { status } = this;
    const before = this.#file;
    try {
      this.#file = await loadConfig(this.sources, before);
    } catch (error) {
      if (error instanceof ConfigError) this.#pathsOfBroken = error.paths;
      const message = `the config is broken, so the last good one stays in force: ${messageOf(error)}`;
      status.countError("config");
      status.logOnce("config", "error", [message]);
      return status.setProblem("config", message);
    }
    this.#pathsOfBroken = [];
    const wasBroken = status.setProblem("config", undefined);
    status.logOnce("config", "error", []);
    if (this.#file === before) return wasBroken;
    await this.#followDeviceRules();
    this.#merged = undefined;

    const { settings, warnings } = this.#file;
    const fixed = (["listen", "nodeName"] as const).filter(
      (name) => JSON.stringify(settings[name]) !== JSON.stringify(before.settings[name]),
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
