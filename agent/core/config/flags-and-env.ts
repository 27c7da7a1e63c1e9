import { CALL_SETTINGS, PLUGIN_SETTINGS, SETTINGS, type Setting } from "./settings.ts";
import type { Value } from "./value.ts";

/** What a command is given apart from the config file. */
export interface FlagsAndEnv {
  /** By setting name, and only those that were given. */
  readonly flags: Readonly<Record<string, unknown>>;
  readonly env: Readonly<Record<string, string | undefined>>;
}

export const EVERY_SETTING: ReadonlyMap<string, Setting> = new Map(
  Object.entries({ ...SETTINGS, ...CALL_SETTINGS, ...PLUGIN_SETTINGS }),
);

export function flagOf(name: string): string {
  return `--${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`;
}

function variableOf(name: string): string {
  return `HWLABEL_${name.replace(/[A-Z]/g, "_$&").toUpperCase()}`;
}

/** A setting's flag, or else its environment variable. An empty variable counts as unset. */
export function valueFromFlagsOrEnv(name: string, { flags, env }: FlagsAndEnv): Value | undefined {
  if (flags[name] !== undefined) return { origin: flagOf(name), path: "", content: String(flags[name]) };
  for (const variable of [variableOf(name), EVERY_SETTING.get(name)?.otherVariable ?? []].flat()) {
    const content = env[variable];
    if (content?.trim()) return { origin: variable, path: "", content };
  }
  return undefined;
}
