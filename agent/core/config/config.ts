import { dirname, resolve } from "node:path";
import type { ScanRequest } from "../devices/scanner.ts";
import type { Labelling } from "../labels/device-labels.ts";
import { format } from "../labels/formats.ts";
import { catalogRules } from "../rules/catalog.ts";
import { patternWarnings } from "../rules/pattern-warnings.ts";
import type { Rule } from "../rules/rule.ts";
import { type RuleSet, ruleSet, scanNeeds } from "../rules/rule-set.ts";
import { UsageError } from "../text/errors.ts";
import type { TextFile } from "../text/yaml-tree.ts";
import { readTextFile, readTextFiles } from "./files.ts";
import { type FlagsAndEnv, valueFromFlagsOrEnv } from "./flags-and-env.ts";
import type { Expectation } from "./lists.ts";
import { CONFIG_LISTS, checkExtensions, checkNamesAreGiven } from "./lists.ts";
import { companionNames, type Offer, sharedPathWarnings } from "./offer.ts";
import type { RecordOf } from "./schema.ts";
import { fallbackOf, SETTINGS, type Setting, type Settings } from "./settings.ts";
import { type Fields, fields, itemOf, mistake, unknownField, type Value } from "./value.ts";

export { valueFromFlagsOrEnv };

export interface Sources extends FlagsAndEnv {
  readonly platform: string;
  /** Called with each file after it is read and before it is parsed. */
  readonly onRead?: (files: readonly TextFile[]) => void;
  /** For a command that also takes a file of Kubernetes objects in place of a config. */
  readonly addObjects?: (defaults: Config, documents: readonly Value[]) => Promise<Config>;
}

/** What the user has declared, without the catalog. */
export interface Declared {
  readonly settings: Settings;
  readonly ownRules: readonly Rule[];
  readonly offers: readonly Offer[];
  readonly expectations: readonly Expectation[];
}

export interface Config extends Declared {
  readonly scan: ScanRequest;
  readonly labelling: Labelling;
  /** Set only while some rules cannot be read: the names whose rules are all known. Any other may have more. */
  readonly certainNames?: ReadonlySet<string>;
  /** The names that DeviceRules give or extend. */
  readonly deviceRuleNames?: ReadonlySet<string>;
  readonly warnings: readonly string[];
  /** The files and folders that the config was read from. */
  readonly paths: readonly string[];
  readonly texts: readonly TextFile[];
}

/** A mistake in the config. The message says where it is. */
export class ConfigError extends UsageError {
  constructor(
    message: string,
    /** The files and folders that the load tried to read, even missing ones. A change to one may fix the config. */
    readonly paths: readonly string[],
  ) {
    super(message);
  }
}

/** Flags override variables, which override the file. Returns `previous` if no file changed. Throws a ConfigError. */
export async function loadConfig(sources: Sources, previous?: Config): Promise<Config> {
  const { values } = sources.flags;
  const path = values ?? valueFromFlagsOrEnv("config", sources)?.content;
  const paths = typeof path === "string" ? [path] : [];
  try {
    const [file] = paths.map((name) => readTextFile(name, values === undefined ? "--config" : "--values"));
    if (previous && isUnchanged(previous, file)) return previous;
    if (file) sources.onRead?.([file]);
    const written = await readWritten(file, sources);
    if (written.settings.nfdRules) paths.push(written.settings.nfdRules);
    const config = { ...(await assemble(written, sources)), paths };
    if (!written.objects) return config;
    if (sources.addObjects) return await sources.addObjects(config, written.objects);
    throw new UsageError(`${path} holds Kubernetes objects, not a config; apply DeviceRules, and set --device-rules`);
  } catch (error) {
    throw error instanceof UsageError ? new ConfigError(error.message, paths) : error;
  }
}

/** Reads a config file's text with no I/O, flags or variables. With no file it returns the defaults. */
export async function readDeclared(file: TextFile | undefined): Promise<Declared> {
  const { settings, rules = [], offer = [], expect = [] } = await readWritten(file, { flags: {}, env: {} });
  return { settings, ownRules: rules.map(itemOf), offers: offer.map(itemOf), expectations: expect.map(itemOf) };
}

/** The user's rules together with the catalog. */
export function ruleSetOf({ settings, ownRules }: Pick<Declared, "settings" | "ownRules">): RuleSet {
  if (!settings.formats.includes("hwlabel")) return ruleSet([], []);
  return ruleSet(settings.catalog ? catalogRules() : [], ownRules);
}

interface Written extends RecordOf<typeof CONFIG_LISTS> {
  readonly file: TextFile | undefined;
  readonly settings: Settings;
  readonly warnings: readonly string[];
  /** The file's documents, if they are Kubernetes objects. */
  readonly objects?: readonly Value[];
  /** From a chart's values, which hold the rules and not their path. */
  readonly nfdRules?: readonly TextFile[];
}

async function assemble(written: Written, { platform, onRead }: Sources): Promise<Omit<Config, "paths">> {
  const { file, settings, exclude = [], offer = [], expect = [] } = written;
  const own = (written.rules ?? []).map(itemOf);
  const ownFormat = settings.formats.includes("hwlabel");
  const rules = ruleSetOf({ settings, ownRules: own });
  checkExtensions(written.rules ?? []);
  checkNamesAreGiven([...offer, ...companionNames(offer), ...expect], rules.rules, settings);
  const nfdRules = settings.nfdRules ?? written.nfdRules;
  const nfd = nfdRules?.length ? await loadFeatureRules(nfdRules, onRead) : undefined;
  return {
    settings,
    scan: {
      sysfsRoot: settings.sysfsRoot,
      usbSource: settings.usbSource ?? (platform === "linux" ? "sysfs" : "libusb"),
      ...scanNeeds(rules.rules, exclude),
      modules: nfd?.needsModules ?? false,
    },
    labelling: {
      prefix: settings.prefix,
      formats: settings.formats.map((name) => format(name, settings)),
      rules,
      exclude,
      featureRules: nfd?.evaluate,
    },
    ownRules: own,
    offers: offer.map(itemOf),
    expectations: expect.map(itemOf),
    warnings: [
      ...written.warnings,
      ...(!ownFormat && own.length > 0 ? ["the rules give no labels, since the formats do not include hwlabel"] : []),
      ...patternWarnings(own, exclude),
      ...sharedPathWarnings(offer),
      ...(nfd?.warnings ?? []),
    ],
    texts: [...(file ? [file] : []), ...(nfd?.files ?? [])],
  };
}

function isUnchanged({ settings, texts }: Config, file: TextFile | undefined): boolean {
  try {
    const now = [
      ...(file ? [file] : []),
      ...(settings.nfdRules ? readTextFiles(settings.nfdRules, "--nfd-rules") : []),
    ];
    return JSON.stringify(now) === JSON.stringify(texts);
  } catch {
    // The new file may no longer name those rules.
    return false;
  }
}

const FILE_FIELDS = [...Object.keys(CONFIG_LISTS), ...Object.keys(SETTINGS), "$schema"];

async function readWritten(file: TextFile | undefined, flagsAndEnv: FlagsAndEnv): Promise<Written> {
  if (!file) return { file, settings: await readSettings(flagsAndEnv, new Map(), "."), warnings: [] };
  // The YAML parser is large, and loads only where there is a file.
  const { parseDocuments, readingWarnings } = await import("./document.ts");
  const warnings = readingWarnings(file);
  const documents = parseDocuments(file);
  const [root, second] = documents;
  const top: Fields = root ? fields(root, "a map of settings, such as rules:") : new Map();
  const chart = flagsAndEnv.flags.values ? (await import("./chart-values.ts")).configInValues(top) : undefined;
  const given = chart?.fields ?? top;
  if (given.has("kind")) return { ...(await readWritten(undefined, flagsAndEnv)), file, warnings, objects: documents };
  if (second) throw mistake(second, "a second document; the config is one map of settings");
  for (const [name, field] of given) if (!FILE_FIELDS.includes(name)) throw unknownField(field, name, FILE_FIELDS);
  const settings = await readSettings(flagsAndEnv, given, dirname(file.name));
  const lists = Object.entries(CONFIG_LISTS).map(([name, list]) => {
    const value = given.get(name);
    return [name, value && list.read(value)];
  });
  return {
    ...Object.fromEntries(lists),
    file,
    settings,
    warnings: [...warnings, ...(chart?.warnings ?? [])],
    nfdRules: chart?.nfdRules,
  };
}

async function readSettings(flagsAndEnv: FlagsAndEnv, inFile: Fields, folder: string): Promise<Settings> {
  const settings: Record<string, unknown> = {};
  for (const [name, setting] of Object.entries<Setting>(SETTINGS)) {
    const read = async (value: Value): Promise<unknown> => {
      if (value.content !== setting.fallback) await setting.check?.(value);
      return setting.form.read(value);
    };
    settings[name] = fallbackOf(setting);
    // A mistake in the file is reported even where a flag overrides it.
    const field = inFile.get(name);
    if (field && field.content !== null && field.content !== "") {
      const result = await read(field);
      settings[name] = setting.isPath ? resolve(folder, String(result)) : result;
    }
    const given = valueFromFlagsOrEnv(name, flagsAndEnv);
    if (given) settings[name] = await read(given);
  }
  return settings as Settings;
}

interface FeatureRules {
  readonly files: readonly TextFile[];
  readonly needsModules: boolean;
  readonly warnings: readonly string[];
  readonly evaluate: Labelling["featureRules"];
}

/** The code for NodeFeatureRules is large, and loads only where there are some. `source` is a path, or the files. */
async function loadFeatureRules(
  source: string | readonly TextFile[],
  onRead?: (files: readonly TextFile[]) => void,
): Promise<FeatureRules> {
  const files = typeof source === "string" ? readTextFiles(source, "--nfd-rules") : source;
  onRead?.(files);
  if (files.length === 0) {
    return {
      files,
      needsModules: false,
      warnings: [`${source} has no .yaml, .yml or .json file`],
      evaluate: undefined,
    };
  }
  const [{ parseNfdRules }, { evaluateNfdRules }, { readingWarnings }] = await Promise.all([
    import("../nfd/parse.ts"),
    import("../nfd/evaluate.ts"),
    import("./document.ts"),
  ]);
  const rules = parseNfdRules(files);
  const { needsModules } = rules;
  const warnings = [...files.flatMap(readingWarnings), ...rules.warnings];
  return { files, needsModules, warnings, evaluate: (scan, sawAllOf) => evaluateNfdRules(rules, scan, sawAllOf) };
}
